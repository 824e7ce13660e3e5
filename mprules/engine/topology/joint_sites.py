"""A function of several normal variables on a loop reads them as one vector, so that its site keeps their correlations.

The vector is a linear function of them, so elimination takes in those sites and solves the loop.
"""

import operator
from collections.abc import Collection
from dataclasses import replace
from math import prod

import numpy as np

from mprules.distributions import PointMass
from mprules.engine.model.arguments import slots_of
from mprules.engine.model.formulas import Entries, Formula, Input, substituted
from mprules.engine.model.functions import function_spec, is_function, with_formula
from mprules.engine.model.operators import Operator, node_for
from mprules.engine.model.variables import Factor, Variable
from mprules.engine.topology.couplings import Algebra, algebra_at
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.loops import has_loop
from mprules.engine.topology.projections import Families, projections
from mprules.engine.topology.separation import has_free_output
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.rules.resolve.registry import registry


def with_joint_sites(
    topology: FactorGraph, project: Families | None, solves_loops: bool, has_products: bool
) -> FactorGraph:
    """The same graph, unless it has such functions. A variable that is projected stays an input of its own.

    If it `has_products` that may be integrated, those of two unknown numbers count as functions.
    """
    products = {node for node in topology.nodes if _is_product(node)} if has_products else set()
    functions = [
        node for node in topology.nodes if node in products or (len(node.vertices) > 2 and _is_nonlinear(node))
    ]
    if not (functions and solves_loops):
        return topology
    held = projections(topology, project)
    normals = _normals(topology, {*held.points, *held.families, *(node.vertices[0] for node in products)})
    joined = {node: [each.variable for each in node.vertices[1:] if each in normals] for node in functions}
    joined = {node: inputs for node, inputs in joined.items() if len(inputs) > 1}
    if not (joined and has_loop(topology, normals, lambda each: [(n, n.maps[at]) for n, at in topology.uses(each)])):
        return topology
    return topology.with_factors(
        {node: _on_vector(_as_function(node.factor), inputs) for node, inputs in joined.items()}
    )


def _is_nonlinear(node: Node) -> bool:
    """Whether it is a function, or a deterministic node with a real output whose rules send each input its own site."""
    spec = node.factor.spec
    if is_function(spec) or node.is_copy or node.active is False or spec.groups or not spec.is_deterministic:
        return is_function(spec)
    if not registry.dependencies(spec.node):
        return False
    declared = [
        registry.dependencies_for(spec.node, spec.whole(name), type(node.factor.algorithm)) for name in spec.inputs
    ]
    return all(declared) and spec.function is not None and algebra_at(node, 0) is Algebra.GAUSSIAN


def _is_product(node: Node) -> bool:
    factor = node.factor
    if factor.spec.node is not operator.mul or factor.algorithm is not factor.spec.algorithm or node.active is False:
        return False
    return has_free_output(node) and all(each.variable.shape == () and not each.known for each in node.vertices[1:])


def _as_function(factor: Factor) -> Factor:
    if is_function(factor.spec) or factor.spec.function is None:
        return factor
    inputs = factor.variables[1:]
    function = operator.mul if factor.spec.node is operator.mul else factor.spec.function  # It takes whole columns.
    spec = function_spec(Formula(function, tuple(map(Input, range(len(inputs))))), inputs)
    return replace(factor, spec=spec, slots=slots_of(spec, ()), algorithm=spec.algorithm)


def _normals(topology: FactorGraph, excluded: Collection[Vertex]) -> dict[Vertex, None]:
    """The unknown numbers and vectors that are declared real, and that no function or other family lies behind."""
    found: dict[Vertex, None] = {}
    for node in topology.nodes:
        output, *inputs = node.vertices
        is_unknown = output.node is node and not output.known and output not in excluded
        if is_unknown and output.variable.shape is not None and len(output.variable.shape) < 2 and _is_real(node):
            is_random = node in topology.copies or not node.factor.spec.is_deterministic
            found |= {output: None} if is_random or all(each.known or each in found for each in inputs) else {}
    return found


def _is_real(node: Node) -> bool:
    spec = node.factor.spec
    is_declared = spec.is_deterministic or spec.output in spec.domains
    return is_declared and not _is_nonlinear(node) and algebra_at(node, 0) is Algebra.GAUSSIAN


def _on_vector(function: Factor, members: list[Variable]) -> Factor:
    model, shapes = members[0].model, [each.shape or () for each in members]
    ends = np.cumsum([*map(prod, shapes)]).tolist()

    def operation(operator: Operator, operands: list[Variable], group: tuple[int, ...] = ()) -> Variable:
        plate = next((each.plate for each in operands if each.plate), None)
        output, spec = Variable(model, None, plate, (ends[-1],)), node_for(operator)
        slots = slots_of(spec, group)
        output.factor = Factor(spec, slots, [output, *operands], plate, function.site, spec.algorithm, None, True)
        return output

    terms = []
    for member, shape, place in zip(members, shapes, np.split(np.eye(ends[-1]), ends[:-1], 1), strict=True):
        value = PointMass(place.reshape(-1, *shape))
        terms.append(operation(operator.mul, [Variable(model, None, None, value.event_shape, value), member]))
    vector = operation(operator.add, terms, (len(terms),))
    vector.name = f"({', '.join(each.label for each in members)})"
    output, *before = function.variables
    inputs = [vector, *(each for each in before if each not in members)]
    parts = {each: Entries(end - prod(shape), shape) for each, end, shape in zip(members, ends, shapes, strict=True)}
    formula = substituted(function.spec.node.formula, [parts.get(each) or Input(inputs.index(each)) for each in before])
    spec = with_formula(function.spec, formula, inputs)
    return replace(function, spec=spec, slots=slots_of(spec, ()), variables=[output, *inputs])
