"""Matrix products that give the same bits on any number of cores, and share a machine fairly.

BLAS, which does NumPy's products, cuts them up by the number of its threads, so its rounding hangs
on the machine. It also keeps those threads spinning, and once two programs share the cores, each
runs over ten times as slowly. So we hold it to one thread, and cut up large products ourselves.
"""

import functools
import sys
import threading
from collections.abc import Callable, Sequence

import numpy as np

from tinynorm.backend import Array
from tinynorm.threads import SHARE, shared

# What each kind of BLAS reads when it is loaded.
VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
SMALL = 8192  # multiplications: BLAS wakes no thread for so few
JOB = 6_000_000  # multiplications: the least for which a whole job is handed to another core
PER_NUMBER = 100  # multiplications that take as long as a norm takes for one number


def product(a: Array, b: Array) -> Array:
    """a @ b."""
    if type(a) is not np.ndarray or type(b) is not np.ndarray:  # on a GPU, or on the tape
        return a @ b
    work = a.size * (b.shape[-1] if b.ndim > 1 else 1)
    if work <= SMALL:
        return a @ b
    if sys.platform == "emscripten" and a.ndim > 1 and a.shape[-1:] == b.shape[-2:-1]:
        # A browser's NumPy has no BLAS, and there einsum's loop is about twice as fast.
        return np.einsum("...ij,...jk->...ik", np.ascontiguousarray(a), np.ascontiguousarray(b))
    if b.ndim > 2 and b.strides[-1] > b.strides[-2] and b.shape[-2] * b.shape[-1] <= SMALL:
        b = b.copy()  # small matrices take half the time if their rows lie in order
    with one_thread:
        return in_parts(a, b, work // PER_NUMBER)


def in_parts(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    if size < 2 * SHARE or not a.ndim == b.ndim == 2:
        return a @ b
    y = np.empty((len(a), b.shape[1]), np.result_type(a, b))

    def rows(start: int, stop: int) -> None:
        np.matmul(a[start:stop], b, out=y[start:stop])

    def columns(start: int, stop: int) -> None:
        np.matmul(a, b[:, start:stop], out=y[:, start:stop])

    shared(rows if y.shape[0] >= y.shape[1] else columns, max(y.shape), size, ())
    return y


def side_by_side(jobs: Sequence[Callable], a: Array, work: int) -> list[Array]:
    """What each job makes of `a`. If each has `work` enough, in multiplications, it gets a core."""
    results: list[Array] = [None] * len(jobs)

    def some(start: int, stop: int) -> None:
        results[start:stop] = [job(a) for job in jobs[start:stop]]

    shared(some, len(jobs), len(jobs) * SHARE if type(a) is np.ndarray and work >= JOB else 0, ())
    return results


class OneThread:
    """Holds BLAS to one thread. That is for the whole process, so the last to leave undoes it."""

    def __init__(self) -> None:
        self.lock, self.users, self.before = threading.Lock(), 0, list[tuple]()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [(blas, n) for blas in libraries() if (n := blas.num_threads) > 1]
                for blas, _ in self.before:
                    blas.set_num_threads(1)
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                for blas, n in self.before:
                    blas.set_num_threads(n)


one_thread = OneThread()


@functools.cache
def libraries() -> list:
    """Those that can be told how many threads to use. A browser's has none."""
    if sys.platform == "emscripten":
        return []
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [blas for blas in found if "numpy.libs" in blas.filepath] or found  # SciPy has its own
