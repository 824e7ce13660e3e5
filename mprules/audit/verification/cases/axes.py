"""The axes of a node's variables, and the lengths that their declared sizes allow."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations_with_replacement, islice, permutations, zip_longest

from mprules.audit.verification.cases.extents import LARGEST, MIDDLE, OTHER_SIZES, SMALLEST
from mprules.distributions import Domain
from mprules.distributions.sizes import Axis, SizeMismatch, length_of, names_in, solve
from mprules.numerics.tables import Quantity

_MOST_COMBINATIONS = 600


def axes_of(name: str, domain: Domain) -> tuple[Hashable, ...]:
    """For each axis a fixed length, the name of a size, or a key that stands for an unnamed one."""
    return domain.sizes or tuple((name, 0 if domain.square else axis) for axis in range(domain.rank))


def length_of_axis(axis: Hashable, sizes: dict[Hashable, int]) -> int:
    """0 where an expression gives no length."""
    return (length_of(axis, sizes) or 0) if isinstance(axis, str | int) else sizes[axis]


def free_lengths(variables: Iterable[Quantity]) -> list[int]:
    """The lengths of the axes whose sizes are neither fixed nor computed from others."""
    return [
        length
        for variable in variables
        for size, length in zip_longest(variable.domain.sizes, variable.shape)
        if size is None or names_in(size) == (size,)
    ]


def is_long(layout: Iterable[Quantity]) -> bool:
    """Whether every free axis is above the smallest size."""
    return SMALLEST not in free_lengths(layout)


def has_computed_size(domain: Domain) -> bool:
    return any(isinstance(size, str) and names_in(size) != (size,) for size in domain.sizes)


def fits_sizes(domain: Domain, shape: tuple[int, ...], sizes: dict[Hashable, int]) -> bool:
    """Whether a shape agrees with the sizes that the domain declares."""
    axes = [Axis(size, length, "", shape) for size, length in zip(domain.sizes, shape, strict=False)]
    try:
        solve([*(Axis(name, length, "", ()) for name, length in sizes.items() if isinstance(name, str)), *axes])
    except SizeMismatch:
        return False
    return all(axis.size == axis.length for axis in axes if isinstance(axis.size, int))


def sizes_by_sum(count: int) -> Iterator[tuple[int, ...]]:
    """Sizes above the smallest for this many axes, the least in all first."""
    sizes = (MIDDLE, LARGEST, *OTHER_SIZES)
    sets = sorted(islice(combinations_with_replacement(sizes, count), _MOST_COMBINATIONS), key=sum)
    orders = (order for each in sets for order in dict.fromkeys(islice(permutations(each), _MOST_COMBINATIONS)))
    return islice(orders, _MOST_COMBINATIONS)


def has_classes(domain: Domain) -> bool:
    """Whether the first axis runs over classes, of which there are at least two."""
    return domain.rank > 0 and domain.bounds == (0, 1)
