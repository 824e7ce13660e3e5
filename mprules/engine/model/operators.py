"""The nodes behind the arithmetic operators on variables."""

from collections.abc import Callable
from typing import Any

from mprules.rules.resolve.registry import nodespec, registry
from mprules.rules.spec.node import NodeSpec

Operator = Callable[[Any, Any], Any]

_NODES: dict[Operator, object] = {}


def define_operator(operator: Operator, node: object) -> None:
    """Make `node` compute a function of the `operator` module. By default, that function is its own node."""
    _NODES[operator] = node


def node_for(operator: Operator) -> NodeSpec:
    """The operator's node. If none is declared yet, the rule packages that come with the toolkit are imported."""
    if spec := registry.find_node(_NODES.get(operator, operator)):
        return spec
    from importlib.metadata import distribution

    for package in distribution("mprules").entry_points.select(group="mprules.rules"):
        package.load()
    return nodespec(_NODES.get(operator, operator))
