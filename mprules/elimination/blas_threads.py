"""One thread for many small factorisations. On a busy machine, threads that wait for each other are far slower."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

_limiting = Lock()
"""The limit is the whole process's, so two threads must not save and restore it across each other."""


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (The controller knows only the libraries that are loaded.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _limiting, _controller().limit(limits=1):
        yield
