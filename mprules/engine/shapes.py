"""The shape of a node's output, from the shapes of its inputs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mprules.engine.variables import Shape, Slot
from mprules.rules.nodes import NodeSpec
from mprules.rules.selectors import member_label


def output_shape(spec: NodeSpec, slots: Sequence[Slot], shapes: Sequence[Shape]) -> Shape:
    """`shapes` line up with `slots`; the output's may be None. Dimensions that do not match raise `ValueError`."""
    known = [(slot, shape) for slot, shape in zip(slots, shapes, strict=True) if shape is not None]
    for (interface, index), shape in known:
        domain = spec.domains.get(interface)
        if domain is not None and all(option.rank != len(shape) for option in domain.alternatives):
            label = member_label(interface, index)
            raise ValueError(f"{spec.name}'s {label} must be {domain.requirement}, but has shape {shape}.")
    sizes = spec.tie_sizes((slot[0], member_label(*slot), shape) for slot, shape in known)
    if shapes[0] is not None:
        return shapes[0]
    if spec.output not in spec.domains and all(shape == () for shape in shapes[1:]):
        return ()
    options = spec.domains[spec.output].alternatives if spec.output in spec.domains else ()
    if len(options) == 1 and len(options[0].sizes) == options[0].rank:
        lengths = tuple(sizes.get(size) if isinstance(size, str) else size for size in options[0].sizes)
        return None if None in lengths else tuple(length for length in lengths if length)
    if not spec.is_deterministic or spec.function is None or None in shapes[1:]:
        return None
    with suppress(Exception):  # Ones may lie outside the inputs' domains; the shape then stays unknown.
        return tuple(np.shape(spec.function(*_ones(spec, known))))
    return None


def _ones(spec: NodeSpec, shapes: Sequence[tuple[Slot, tuple[int, ...]]]) -> list[Any]:
    arguments: dict[str, list[Any]] = {name: [] for name in spec.inputs}
    for (name, _), shape in shapes:
        arguments[name].append(np.ones(shape)[()])
    return [values if name in spec.groups else values[0] for name, values in arguments.items()]
