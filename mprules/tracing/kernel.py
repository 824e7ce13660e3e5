"""Running a tape as machine code over the rows of arrays."""

import ctypes
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .lowering import Lowering, has_any_strides
from .native import Code
from .routines import dispatcher
from .tape import LANES, ZERO, Ids, Tape

_RUN = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_WORK_AT_ONCE = 20_000_000
"""In numbers on a tape: a call returns after this much, some hundredths of a second, so that Ctrl-C is noticed."""
_compiling = Lock()
"""Were two threads to compile one routine, the copy that is not cached would be freed while it is still called."""
_MOST_PROGRAMS = 128


class _Program(NamedTuple):
    """`sources` gives, for each place in the workspace, the place on the tape that it starts from."""

    code: Code
    address: int
    sources: Ids


_programs: dict[Hashable, _Program] = {}


def _compiled(tape: Tape) -> _Program:
    if (program := _programs.get(key := tape.key)) is None:
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        lowering = Lowering(tape)
        code = Code(lowering.text(), data=lowering.gather_tables)
        sources = np.full(lowering.workspace_size + LANES, ZERO)
        sources[: tape.size] = np.arange(tape.size)
        for places, start in lowering.rearranged.items():
            sources[start : start + len(places)] = places
        program = _programs[key] = _Program(code, code.address("run"), sources)
    return program


class Kernel:
    """A tape bound to `arrays`: for each of its inputs and outputs in order, an array and an offset.

    At position i, each is read or written at row `rows[i]` plus its offset. The rows rise, or fall.
    """

    def __init__(self, tape: Tape, rows: NDArray[np.int64], arrays: Sequence[tuple[NDArray[np.float64], int]]) -> None:
        with _compiling:
            self._code, self.address, sources = _compiled(tape)
        workspace = tape.values[sources]
        entries, ends = [workspace.ctypes.data, rows.ctypes.data], (int(rows[0]), int(rows[-1]))
        for shape, (array, offset) in zip(tape.port_shapes, arrays, strict=True):
            entries += _table_entries(array, offset, shape, ends)
        table = np.array(entries, np.int64)
        self._alive = workspace, rows, arrays, table
        self.table = table.ctypes.data
        self.function: Any = _RUN(self.address)
        """Takes `table`, a start and a stop. Gives the first position at which a guard fails, or the stop."""
        self.steps_at_once = _WORK_AT_ONCE // len(workspace) + 1

    def first_step(self) -> Callable[[], int]:
        """A call that takes position 0 alone, and gives 1 if the guards hold. It serves while the kernel is alive."""
        return partial(self.function, ctypes.c_void_p(self.table), ctypes.c_int64(0), ctypes.c_int64(1))


def _table_entries(array: NDArray[np.float64], offset: int, shape: tuple[int, ...], ends: Sequence[int]) -> list[int]:
    """Machine code checks no bounds, so they are checked here, for the rows at both `ends`."""
    is_large = not has_any_strides(shape)
    fits = array.dtype == np.float64 and array.shape[1:] == shape and (array.flags.c_contiguous or not is_large)
    if not (fits and min(ends) + offset >= 0 and max(ends) + offset < len(array)):
        raise ValueError(f"an array of shape {array.shape} does not fit a kernel's rows of shape {shape}")
    addresses = [array.ctypes.data + offset * array.strides[0]]
    for length, stride in () if is_large else zip(shape, array.strides[1:], strict=True):
        addresses = [address + i * stride for address in addresses for i in range(length)]
    return [array.strides[0], *addresses]


def readable(batch: NDArray[Any]) -> NDArray[np.float64]:
    """A batch as a kernel can read it. Only large rows have to be contiguous."""
    return np.asarray(batch, float, order="K" if has_any_strides(batch.shape[1:]) else "C")


def run_any(kernels: Sequence[Kernel], start: int, stop: int) -> int:
    """Take each position with some kernel whose guards hold. Gives the first at which none does, or `stop`."""
    table: object
    if len(kernels) == 1:
        function, table = kernels[0].function, kernels[0].table
    else:
        entries = [len(kernels), *(each for kernel in kernels for each in (kernel.address, kernel.table))]
        with _compiling:
            function = _RUN(dispatcher().address("run"))
        table = (ctypes.c_uint64 * len(entries))(*entries)
    while start < stop:
        pause = min(stop, start + min(kernel.steps_at_once for kernel in kernels))
        if (start := function(table, start, pause)) < pause:
            break
    return start
