"""Keeping the allocator and the cycle collector out of a run's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# glibc hands freed memory back to the system, and each iteration would then fault its arrays in again, page by page.
# It keeps up to twice the largest block that was ever freed, of at most 32 MB. This one is never touched.
np.empty(31 << 20, np.uint8)


@contextmanager
def paused_collection() -> Iterator[None]:
    """A large graph is millions of live objects, which the cycle collector would walk again and again for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
