"""Matrix products that give the same bits on any number of cores, and share a machine fairly.

BLAS, which does NumPy's products, cuts them up by the number of its threads, so its rounding hangs
on the machine. It also keeps those threads spinning, and once two programs share the cores, each
runs over ten times as slowly. So we hold it to one thread, and cut up large products ourselves.
"""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tinynorm.backend import Array
from tinynorm.threads import SHARE, shared

# What each kind of BLAS reads when it is loaded.
VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
SMALL = 8192  # multiplications: BLAS wakes no thread for so few
PER_NUMBER = 100  # multiplications that take as long as a norm takes for one number
_lock, _limit, _users = threading.Lock(), ExitStack(), 0


def product(a: Array, b: Array) -> Array:
    """a @ b."""
    if type(a) is not np.ndarray or type(b) is not np.ndarray:  # on a GPU, or on the tape
        return a @ b
    work = a.size * (b.shape[-1] if b.ndim > 1 else 1)
    if work < SMALL:
        return a @ b
    if sys.platform == "emscripten" and a.ndim > 1 and a.shape[-1:] == b.shape[-2:-1]:
        # A browser's NumPy has no BLAS, and there einsum's loop is about twice as fast.
        return np.einsum("...ij,...jk->...ik", np.ascontiguousarray(a), np.ascontiguousarray(b))
    if any(blas.get_num_threads() > 1 for blas in libraries()):
        with one_thread():
            return in_parts(a, b, work // PER_NUMBER)
    return in_parts(a, b, work // PER_NUMBER)


def in_parts(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    if size < 2 * SHARE or not a.ndim == b.ndim == 2:
        return a @ b
    y = np.empty((len(a), b.shape[1]), np.result_type(a, b))

    def rows(start: int, stop: int) -> None:
        np.matmul(a[start:stop], b, out=y[start:stop])

    def columns(start: int, stop: int) -> None:
        np.matmul(a, b[:, start:stop], out=y[:, start:stop])

    shared(rows if y.shape[0] >= y.shape[1] else columns, max(y.shape), size)
    return y


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread. That is for the whole process, so the last to leave undoes it."""
    global _users
    with _lock:
        if not _users and libraries():
            _limit.enter_context(controller().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def libraries() -> list:
    """Those that can be told how many threads to use. A browser's has none."""
    return [] if sys.platform == "emscripten" else controller().lib_controllers


@functools.cache
def controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
