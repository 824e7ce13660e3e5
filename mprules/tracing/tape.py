"""The record of one path through some code: every operation on traced numbers, and every branch taken on one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ids: TypeAlias = NDArray[np.intp]
"""An array of numbers, each given by its place on the tape. Slicing, transposing and joining act on these alone."""
Check: TypeAlias = Literal["finite", "number"] | None

ZERO = 0
"""The place of the constant 0, so that numpy pads ids with it as it would pad values."""
LANES = 8
"""Vector code may read and write this far past the end of an array, so each is followed by that much room."""
_MOST_INSTRUCTIONS = 5000


class Untraceable(TypeError):
    """The code does something that a tape cannot repeat."""


class Instruction(NamedTuple):
    """`result` is new on the tape, in row-major order. Where it fails the `check`, Python would raise or warn."""

    operation: str
    result: Ids
    operands: tuple[Ids, ...]
    check: Check = None


class Tape:
    """The instructions, and in `values` what each number was on this occasion.

    No constant, not even 0 or 1, simplifies an instruction. So the instructions alone decide the machine code.
    """

    def __init__(self) -> None:
        self.values = np.zeros(1024)
        self.size = ZERO + 1
        self.instructions: list[Instruction] = []
        self._varies = np.zeros(len(self.values), bool)
        self._parameters: list[Ids] = []
        self._prologue: list[Instruction] = []
        self._functions: list[Callable[..., Any]] = []
        self.refusal: str | None = None
        """Why the tape is useless. It is kept because the traced code may catch the exception."""

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable(reason)

    @contextmanager
    def recording(self, culprit: Callable[[], str] | None = None) -> Iterator[None]:
        """A block of traced code that has run on plain numbers before, so any error in it comes of tracing."""
        refusal = self.refusal
        # numpy stays silent, and `np.geterr` still shows which errors the code itself chooses to ignore.
        with np.errstate(all="call", call=lambda *_: None):
            try:
                yield
            except Exception as error:
                refusal = (
                    str(error)
                    if isinstance(error, Untraceable)
                    else self.refusal or f"it calls what takes only plain numbers: {error!r:.200}"
                )
        if refusal := refusal or self.refusal:
            raise Untraceable(f"{culprit()}: {refusal}" if culprit else refusal)

    def place(self, value: Any) -> Ids:
        """Put numbers on the tape. Unless an instruction then claims them, they are constants."""
        value = np.asarray(value)
        if value.dtype.kind not in "biu" and value.dtype != np.float64:
            self.refuse(f"it computes with values of type {value.dtype}")
        start, stop = self.size, self.size + value.size
        self.size = stop + LANES if value.ndim else stop
        if self.size > len(self.values):
            self.values = np.append(self.values, np.zeros(self.size))
            self._varies = np.append(self._varies, np.zeros(self.size, bool))
        self.values[start:stop] = value.ravel()
        return np.arange(start, stop).reshape(value.shape)

    def parameter(self, value: Any) -> Ids:
        """Put constants on the tape that `replay` may replace."""
        self._parameters.append(self.place(value))
        return self._parameters[-1].copy()

    def varies(self, *operands: Ids) -> bool:
        """Whether any of these numbers depends on an input."""
        return any(np.count_nonzero(self._varies[each]) for each in operands)

    def record(self, operation: str, value: Any, *operands: Ids, check: Check = None) -> Ids:
        """Note that an operation gave this value. The operands are copied, since an array may be changed in place."""
        result = self._noted(self.instructions, operation, value, operands, check)
        self._varies[result] = True
        return result

    def apply(self, operation: str, function: Callable[..., Any], *operands: Ids, check: Check = None) -> Ids:
        """Compute a function of some numbers. If they are all constants, so is the result, and kernels just read it."""
        value = function(*[self.values[each] for each in operands])
        if self.varies(*operands):
            return self.record(operation, value, *operands, check=check)
        self._functions.append(function)
        return self._noted(self._prologue, operation, value, operands, check)

    def _noted(self, notes: list[Instruction], name: str, value: Any, operands: Sequence[Ids], check: Check) -> Ids:
        if len(notes) == _MOST_INSTRUCTIONS:
            self.refuse(f"it takes more than {_MOST_INSTRUCTIONS} operations")
        result = self.place(value)
        notes.append(Instruction(name, result, tuple([each.copy() for each in operands]), check))
        return result.copy()

    def guard(self, condition: Ids) -> bool:
        """Whether a number is true. What follows on the tape holds only where it comes out the same way."""
        outcome = bool(self.values[condition])
        if self.varies(condition):
            self.record("guard" if outcome else "guard_not", (), condition)
        else:
            self.apply("guard", lambda truth: 0.0 if bool(truth) is outcome else np.nan, condition, check="finite")
        return outcome

    def replay(self, parameters: Sequence[Any]) -> bool:
        """Compute the constants again from other parameters. False, with the tape spoilt, if they take another path."""
        for ids, value in zip(self._parameters, parameters, strict=True):
            self.values[ids] = value
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            for function, (_, result, operands, check) in zip(self._functions, self._prologue, strict=True):
                self.values[result] = value = function(*[self.values[each] for each in operands])
                if check and (np.isnan(value) if check == "number" else ~np.isfinite(value)).any():
                    return False
            return True
        return False

    @cached_property
    def port_shapes(self) -> list[tuple[int, ...]]:
        """Once it is finished: the shape of each input and output."""
        ports = (each for each in self.instructions if each.operation in ("input", "output"))
        return [(*each.operands, each.result)[0].shape for each in ports]

    @cached_property
    def key(self) -> Hashable:
        """Once it is finished: equal for two tapes exactly if one kernel serves both."""
        return tuple(
            (operation, check, *[(ids.shape, ids.tobytes()) for ids in (result, *operands)])
            for operation, result, operands, check in self.instructions
        )
