"""The base class of every distribution and message."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy import ndarray

from mprules.tracing import Traced

from . import domains
from .domains import Domain
from .elementwise import Seed, Value, describe, everywhere
from .entry_laws import Law, ScipyLaw, checked_argument
from .errors import ImproperError
from .integrated_laws import integrated_law
from .support import zero_outside_support
from .validation import check_sizes_agree, is_checking, owned

_UNLIMITED = (domains.real, domains.real_vector, domains.real_matrix, domains.angle)
_new = object.__new__


def read_only(value: Value) -> Value:
    """A parameter as it is stored: a Python float, or a read-only array."""
    if type(value) is not ndarray:
        if isinstance(value, float | int):
            return float(value)
        if isinstance(value, Traced):
            return value
        value = np.asarray(value, dtype=float)
    if not value.ndim:
        return float(value)
    value.setflags(write=False)
    return value


def _stored(params: tuple[Value, ...]) -> tuple[Value, ...]:
    for param in params:
        if type(param) is float:
            continue
        if type(param) is not ndarray or not param.ndim:
            return tuple(map(read_only, params))
        param.setflags(False)  # type: ignore[call-arg]  # The keyword `write` would treble the cost.
    return params


if TYPE_CHECKING:
    from builtins import property as cached
else:

    def cached(compute):
        """A property of a distribution that is computed once."""
        name = compute.__name__

        def get(self):
            if self._cache is None:
                self._cache = {}
            elif name in self._cache:
                return self._cache[name]
            value = compute(self)
            if isinstance(value, ndarray | np.floating):
                value = read_only(value)
            self._cache[name] = value
            return value

        return property(get, doc=compute.__doc__)


__all__ = ["Distribution", "cached", "moment_distance", "read_only", "require_same_shape"]


class Distribution:
    """An immutable distribution or message, or a batch of them.

    A subclass lists its `parameters` and its `support`, and defines `logpdf` and whichever moments it has. It gets a
    validating constructor, a property per parameter, batching, comparison and pickling. It may define the class method
    `example(rng, shape)`; without one, the verifier draws its parameters at random.

    Each parameter is either shared by the batch or has one leading batch axis.
    """

    __slots__ = ("_cache", "_params")

    parameters: ClassVar[Mapping[str, Domain]] = {}
    """Each parameter's domain for a proper distribution, in constructor order. Empty on a family's base class."""
    representable: ClassVar[Mapping[str, Domain]] = {}
    """Wider domains that the constructor also accepts, for improper or degenerate messages."""
    support: ClassVar[Domain] = domains.real

    _accepted: ClassVar[dict[str, Domain]] = {}
    _checks: ClassVar[tuple[tuple[Domain, str], ...]] = ()
    _ranks: ClassVar[tuple[int, ...]] = ()
    _params: tuple[Value, ...]
    _cache: dict[str, Any] | None

    def __init_subclass__(cls) -> None:
        cls._accepted = {name: cls.representable.get(name, domain) for name, domain in cls.parameters.items()}
        cls._checks = tuple((domain, f"{cls.__name__}'s {name}") for name, domain in cls._accepted.items())
        if cls.parameters:
            cls._ranks = tuple(domain.rank for domain in cls.parameters.values())
        if "parameters" in vars(cls):
            for index, name in enumerate(cls.parameters):
                if name not in vars(cls):
                    setattr(cls, name, property(_parameter_getter(index)))
        if not cls.parameters and "__slots__" not in vars(cls):
            # It may keep its numbers in attributes of its own, which makes it one opaque value that never batches.
            cls._params, cls._cache = (), None  # type: ignore[misc]
        if inspect.isfunction(sample := vars(cls).get("sample")):
            setattr(cls, "sample", _taking_seeds(sample))  # noqa: B010
        if _needs_restricting(cls):
            setattr(cls, "logpdf", zero_outside_support(cls.logpdf))  # noqa: B010
        generic = cls.parameters and cls.__init__ is Distribution.__init__
        setattr(cls, "__signature__", _signature(cls.parameters) if generic else None)  # noqa: B010

    def __init__(self, *params: Value, **named: Value) -> None:
        if named or is_checking():
            params = self._validated(params, named)
        self._params = _stored(params)
        self._cache = None

    @classmethod
    def _validated(cls, params: tuple[Value, ...], named: dict[str, Value]) -> tuple[Value, ...]:
        if named or len(params) != len(cls._checks) or not params:
            params = cls._bound(params, named)
        checked = [owned(param, *check) for param, check in zip(params, cls._checks, strict=True)]
        if ndarray in map(type, checked):
            check_sizes_agree(cls.__name__, cls._accepted, checked)
        cls.check_together(*checked)
        return tuple(checked)

    @classmethod
    def _bound(cls, params: tuple[Value, ...], named: dict[str, Value]) -> tuple[Value, ...]:
        if not cls.parameters and (choices := cls.parametrisations()):
            names = ", ".join(choice.__name__ for choice in choices)
            raise TypeError(f"{cls.__name__} is a family; construct one of its parametrisations: {names}")
        try:
            return _signature(cls.parameters).bind(*params, **named).args
        except TypeError as error:
            raise TypeError(f"{cls.__name__}({', '.join(cls.parameters)}): {error}") from None

    @classmethod
    def check_together(cls, *params: Value) -> None:
        """Raise a `ValueError` for parameters that are each valid but do not go together."""

    @classmethod
    def unvalidated(cls, *params: Value) -> Self:
        """An instance that keeps `params` as they are: no check, no copy."""
        self = _new(cls)
        self._params = _stored(params)
        self._cache = None
        return self

    @classmethod
    def parametrisations(cls) -> list[type[Self]]:
        """This class and its subclasses, as far as they can be constructed from `parameters`."""
        found = [cls] if cls.parameters else []
        for subclass in cls.__subclasses__():
            found += subclass.parametrisations()
        return list(dict.fromkeys(found))

    @property
    def params(self) -> tuple[Value, ...]:
        return self._params

    @property
    def param_ranks(self) -> tuple[int, ...]:
        """How many axes each of `params` has without a batch axis."""
        return self._ranks

    def with_params(self, *params: Value) -> Self:
        """The same kind of distribution with other parameters, unvalidated."""
        return self.unvalidated(*params)

    def _taken(self, index: Any) -> Self:
        ranked = zip(self.params, self.param_ranks, strict=True)
        return self.with_params(*[select_param(param, rank, index) for param, rank in ranked])

    def __getitem__(self, index: Any) -> Self:
        """One element of a batch, or the batch at a slice, a mask or an array of positions."""
        if (size := self.batch_size) is None:
            raise TypeError(f"{self!r} is not a batch, so it has no elements. For an entry, index its mean.")
        if isinstance(index, str):
            raise TypeError(f"A batch is indexed by position, not by {index!r}. result.to_pandas(name) has the labels.")
        chosen = range(size)[index] if isinstance(index, int | np.integer) else np.arange(size)[index]
        return self._taken(chosen)

    __iter__ = None

    @property
    def structure(self) -> object:
        """Everything but `params`, as a hashable key. Distributions of one structure can be stacked into a batch."""
        return (type(self), id(self)) if not self._params and self._own_attributes() else type(self)

    def _own_attributes(self) -> dict[str, Any]:
        named = [field.name for field in fields(self)] if is_dataclass(self) else getattr(self, "__dict__", ())
        return {name: getattr(self, name) for name in named if name not in Distribution.__slots__}

    @property
    def batch_size(self) -> int | None:
        for param, rank in zip(self._params, self._ranks):  # noqa: B905  (a keyword doubles zip's cost)
            if type(param) is not float and param.ndim > rank:
                return len(param)
        return None

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one value: by default, that of the first parameter of the support's rank."""
        rank = self.support.rank
        if rank and rank not in self._ranks and {type(size) for size in self.support.sizes} == {int}:
            return tuple(map(int, self.support.sizes))
        if rank and (not self._params or rank not in self._ranks):
            return np.shape(self.mean)
        return tuple(self._params[self._ranks.index(rank)].shape[-rank:]) if rank else ()

    @property
    def dimension(self) -> int:
        """The length of a vector value, the number of rows of a matrix, and 1 for a number."""
        return (self.event_shape or (1,))[0]

    @property
    def bounds(self) -> tuple[Value, Value]:
        """The interval outside which the density is zero."""
        return self.support.bounds

    @property
    def is_proper(self) -> bool:
        """Whether it integrates to 1; for a batch, whether every element does."""
        if not self.representable:
            return True
        named = zip(self.parameters.items(), self._params, strict=False)
        return all(everywhere(domain.holds(param)) for (name, domain), param in named if name in self.representable)

    def require_proper(self, what: str) -> None:
        if not self.is_proper:
            raise self._lacks(what)

    def require_unbatched(self, what: str) -> None:
        if self.batch_size is not None:
            raise ValueError(f"{type(self).__name__}.{what} takes no batch; pick one element with take(d, index)")

    def _require(self, condition: Value, what: str, because: str) -> None:
        if not everywhere(condition):
            raise self._lacks(what, because)

    def _lacks(self, what: str, because: str = "it is improper") -> ImproperError:
        return ImproperError(f"{self!r} has no {what}: {because}")

    def sample_shape(self, n: int | None) -> tuple[int, ...]:
        """The leading axes of `sample(rng, n)`: draws, then the batch."""
        return tuple(size for size in (n, self.batch_size) if size is not None)

    if TYPE_CHECKING:

        @property
        def mean(self) -> Value: ...

        @property
        def variance(self) -> Value: ...

    @property
    def std(self) -> Value:
        return self.variance**0.5

    @property
    def harmonic_mean(self) -> Value:
        """1 / E[1/x], for a number that has `mean_inverse`."""
        return 1 / self.mean_inverse  # type: ignore[attr-defined]

    def logpdf(self, x: Value) -> Value:
        """The log-density at `x`, which may have leading axes. For an improper message it is unnormalised."""
        raise NotImplementedError(f"{type(self).__name__} does not define logpdf")

    def entropy(self) -> Value:
        raise NotImplementedError(f"{type(self).__name__} does not define entropy")

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        """One draw, or `n` draws along a new first axis. `rng` is a seed or a generator."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample")

    def cdf(self, x: Value) -> Value:
        """P(entry <= x) for each entry of each element. `x` broadcasts against the mean's shape."""
        x = checked_argument(x, "cdf's x", self.sample_shape(None) + self.event_shape, is_probability=False)
        with np.errstate(all="ignore"):
            return np.where(np.isnan(x), np.nan, np.clip(self._law.cdf(x), 0.0, 1.0))[()]

    def quantile(self, p: Value) -> Value:
        """For each entry, the least value at which `cdf` reaches `p`, which broadcasts against the mean's shape."""
        p = checked_argument(p, "quantile's p", self.sample_shape(None) + self.event_shape, is_probability=True)
        with np.errstate(all="ignore"):
            return np.asarray(self._law.ppf(p))[()]

    def interval(self, mass: Value = 0.95) -> tuple[Value, Value]:
        """For each entry, the ends of the central interval that holds this probability."""
        tail = (1 - checked_argument(mass, "interval's mass", (), is_probability=True)) / 2
        if callable(self.quantile) and getattr(self.quantile, "__func__", None) is not Distribution.quantile:
            return self.quantile(tail), self.quantile(1 - tail)  # A method of its own, which may take no arrays.
        tail = checked_argument(tail, "interval's mass", self.sample_shape(None) + self.event_shape, True)
        low, high = Distribution.quantile(self, np.stack([tail, 1 - tail]))
        return low, high

    @property
    def _law(self) -> Law:
        self.require_proper("distribution function or quantiles")
        return ScipyLaw(law) if hasattr(law := self.entrywise(), "dist") else law

    def entrywise(self) -> Law:
        """The distribution of each entry, with the `cdf`, `sf` and `ppf` of a frozen `scipy.stats` distribution.

        For a number it comes from `to_scipy` or else from `logpdf`. A family of vectors or matrices defines it.
        """
        if self.support.rank:
            raise NotImplementedError(f"{type(self).__name__} does not define entrywise, so it has no cdf or quantiles")
        with suppress(NotImplementedError):
            if hasattr(frozen := self.to_scipy(), "ppf"):
                return cast(Law, frozen)
        return integrated_law(self, "logpdf", is_normalised=True)

    def to_scipy(self) -> Any:
        """The frozen `scipy.stats` distribution."""
        raise NotImplementedError(f"{type(self).__name__} has no counterpart in scipy.stats")

    def distance_to(self, other: Distribution, floor: float = 0.0) -> Value:
        """The largest relative difference from `other`, whatever the variable's units. NaN is within no tolerance.

        A probability, or a point mass's value, counts as zero below `floor`.
        """
        if self.params and self.structure == other.structure:
            return reduce(np.maximum, self.parameter_distances(other, floor))
        return moment_distance(self, other)

    def parameter_distances(self, other: Distribution, floor: float = 0.0) -> list[Value]:
        """`distance_to` for each parameter, from a distribution of the same structure."""
        found = []
        own_domains = list(self.parameters.values()) or [domains.real] * len(self.params)
        for index, (domain, x, y) in enumerate(zip(own_domains, self.params, other.params, strict=True)):
            with np.errstate(invalid="ignore", divide="ignore"):
                if domain.bounds[0] == 0:
                    unit = floor if domain.bounds[1] == 1 else 0.0
                elif domain.square:
                    scale = np.sqrt(abs(x.diagonal(0, -2, -1)))
                    unit = scale[..., :, None] * scale[..., None, :]
                else:
                    unit = self._parameter_unit(index, y, floor)
                relative = np.where(x == y, 0.0, np.abs(x - y) / (np.abs(x) + unit))
            found.append(relative.max(tuple(range(-self.param_ranks[index], 0))))
        return found

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        """The size below which a parameter of either sign counts as zero.

        It is the step towards `changed` that would move the mean by a standard deviation, or double the variance.
        """
        moved = self.with_params(*self.params[:index], changed, *self.params[index + 1 :])
        try:
            effect = np.maximum(np.abs(moved.mean - self.mean) / self.std, np.abs(moved.variance / self.variance - 1))
        except (AttributeError, NotImplementedError, ValueError, ArithmeticError):
            return 0.0
        effect = effect.max(tuple(range(-self.support.rank, 0)))
        step = np.abs(changed - self.params[index]).max(tuple(range(-self.param_ranks[index], 0)))
        unit = np.where(effect == 0, floor, np.nan_to_num(step / effect))
        return unit.reshape(unit.shape + (1,) * self.param_ranks[index])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Distribution):
            return NotImplemented
        return self.structure == other.structure and all(map(np.array_equal, self.params, other.params))

    def __hash__(self) -> int:
        return hash((self.structure, *(np.add(param, 0.0).tobytes() for param in self.params)))

    def __setstate__(self, state: dict[str, Any] | tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        # Pickle and deepcopy hand arrays back writable.
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        for name, value in {**(attributes or {}), **slots}.items():
            object.__setattr__(self, name, value)
        for value in (*self._params, *(self._cache or {}).values()):
            if isinstance(value, ndarray):
                value.setflags(write=False)

    def __repr__(self) -> str:
        shown = [f"{name}={describe(param)}" for name, param in zip(self.parameters, self._params, strict=False)]
        shown = shown or [f"{name}={value!r}" for name, value in self._own_attributes().items()]
        return f"{type(self).__name__}({', '.join(shown)})"


def require_same_shape(a: Distribution, b: Distribution) -> None:
    if a.event_shape != b.event_shape:
        raise ValueError(f"the values of {a!r} have shape {a.event_shape}, but those of {b!r} have {b.event_shape}")


def moment_distance(a: Any, b: Any) -> Value:
    """`Distribution.distance_to` by mean and variance, for messages whose parameters cannot be compared."""
    if type(a) is not type(b):
        return np.inf
    try:
        moved = np.abs(a.mean - b.mean) / (np.abs(a.mean) + np.sqrt(a.variance))
        return np.max(np.maximum(moved, np.abs(a.variance - b.variance) / a.variance))
    except (AttributeError, ValueError):
        return 0.0 if a == b else np.inf


def select_param(param: Value, rank: int, index: Any) -> Value:
    if type(param) is float or param.ndim == rank:
        return param
    if isinstance(index, int | slice | np.integer):
        return param[index]
    index = np.asarray(index)
    if index.dtype == bool:
        return param.T.compress(index, -1).T
    if param.ndim > 1 and param.flags.c_contiguous:  # `take` would first copy the whole of its transpose.
        return np.asfortranarray(param.take(index.astype(np.intp, copy=False), 0))
    return param.T.take(index.astype(np.intp, copy=False), -1).T


def public_name(d: object) -> str:
    """The name of its class or, where that is private, of the family that users know it by."""
    classes = [type(d), getattr(d, "family", type(d)), *type(d).__mro__]
    return next(cls.__name__ for cls in classes if not cls.__name__.startswith("_"))


def generator(rng: Seed) -> Any:
    """The generator that a seed stands for, or the one given."""
    if hasattr(rng, "standard_normal"):
        return rng
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a seed, such as 0, or a numpy.random.Generator, but is {rng!r:.80}") from None


def _needs_restricting(cls: type[Distribution]) -> bool:
    """Whether an author has given it a `logpdf` or a support. The standard families keep to theirs by themselves."""
    owner = next(base for base in cls.__mro__ if "logpdf" in vars(base))
    if cls.__module__.startswith("mprules.") or owner is Distribution:
        return False
    is_new = owner is cls or not issubclass(owner, Distribution) or not {"support", "bounds"}.isdisjoint(vars(cls))
    is_limited = cls.bounds is not Distribution.bounds or cls.support not in _UNLIMITED
    return is_new and is_limited and inspect.isfunction(vars(owner)["logpdf"])


def _taking_seeds(sample: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(sample)
    def seeded(self: Distribution, rng: Seed = None, *args: Any, **keywords: Any) -> Value:
        return sample(self, generator(rng), *args, **keywords)

    return seeded


def _parameter_getter(index: int) -> Callable[[Distribution], Value]:
    return lambda self: self._params[index]


def _signature(names: Mapping[str, Domain]) -> inspect.Signature:
    return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names])
