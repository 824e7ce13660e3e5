"""The shape of a node's output, from the shapes of its inputs."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mprules._text import member_label
from mprules.distributions.sizes import length_of
from mprules.engine.model.variables import Shape, Slot
from mprules.rules.spec.node import NodeSpec


@lru_cache(maxsize=256)
def _named_sizes(spec: NodeSpec, slots: tuple[Slot, ...], shapes: tuple[Shape, ...]) -> Mapping[str, int]:
    known = [(slot, shape) for slot, shape in zip(slots, shapes, strict=True) if shape is not None]
    for (interface, index), shape in known:
        domain = spec.domains.get(interface)
        if domain is not None and all(option.rank != len(shape) for option in domain.alternatives):
            label = member_label(interface, index)
            raise ValueError(f"{spec.name}'s {label} must be {domain.requirement}, but has shape {shape}.")
    return spec.tie_sizes((slot[0], member_label(*slot), shape) for slot, shape in known)


def output_shape(spec: NodeSpec, slots: tuple[Slot, ...], shapes: Sequence[Shape]) -> Shape:
    """`shapes` line up with `slots`; the output's may be None. Dimensions that do not match raise `ValueError`."""
    sizes = _named_sizes(spec, slots, tuple(shapes))
    if shapes[0] is not None:
        return shapes[0]
    options = spec.domains[spec.output].alternatives if spec.output in spec.domains else ()
    if len(options) == 1 and len(options[0].sizes) == options[0].rank:
        lengths = tuple(length_of(size, sizes) for size in options[0].sizes)
        return None if None in lengths else tuple(length for length in lengths if length)
    if spec.function is not None and None not in shapes[1:]:
        try:
            result = spec.function(*_ones(spec, slots[1:], shapes[1:]))
            return tuple(np.shape(result) if spec.is_deterministic else result.event_shape)
        except Exception as error:
            # Ones may lie outside the inputs' domains. If they cannot, it is the shapes that the definition refuses.
            if isinstance(error, ValueError) and any(shapes[1:]) and _takes_any_numbers(spec):
                raise
    return () if not options and all(shape == () for shape in shapes[1:]) else None


def _takes_any_numbers(spec: NodeSpec) -> bool:
    domains = [spec.domains.get(name) for name in spec.inputs]
    return all(
        domain and len(domain.alternatives) > 1 and not any(each.test for each in domain.alternatives)
        for domain in domains
    )


def _ones(spec: NodeSpec, slots: Sequence[Slot], shapes: Sequence[Shape]) -> list[Any]:
    arguments: dict[str, list[Any]] = {name: [] for name in spec.inputs}
    for (name, _), shape in zip(slots, shapes, strict=True):
        arguments[name].append(np.ones(shape or ())[()])
    return [values if name in spec.groups else values[0] for name, values in arguments.items()]
