"""What NumPy does slowly, spelled another way. Skip this at a first reading."""

import functools
from typing import Any

import numpy as np

from tinynorm.backend import Array, library_of
from tinynorm.blas import product
from tinynorm.engine.higher import call
from tinynorm.engine.op import Op
from tinynorm.tensors.tensor import unwrap

SHORT = 128  # entries: NumPy takes longer to begin on such a row than to go through it


def positive_part(x: Array) -> Array:
    """np.maximum(x, 0)."""
    return x.clip(0, np.inf) if type(x) is np.ndarray and x.dtype.kind == "f" else np.maximum(x, 0)


def largest(x: Array, axis: int) -> Array:
    """x.max(axis, keepdims=True)."""
    if type(x) is not np.ndarray or axis < x.ndim - 1 or not 0 < x.shape[axis] <= SHORT:
        return x.max(axis, keepdims=True)
    starts = np.arange(0, x.size, x.shape[axis])
    return np.maximum.reduceat(x.ravel(), starts).reshape(*x.shape[:-1], 1)


def summed(x: Array, axis: int) -> Array:
    """x.sum(axis, keepdims=True)."""
    if axis < x.ndim - 1 or not 0 < x.shape[axis] <= SHORT:
        return x.sum(axis, keepdims=True)
    return row_sums(x.reshape(-1, x.shape[axis])).reshape(*x.shape[:-1], 1)


def row_sums(matrix: Array) -> Array:
    """matrix.sum(1)."""
    return product(matrix, ones(library_of(matrix), matrix.shape[1], matrix.dtype))


@functools.lru_cache(maxsize=8)
def ones(xp: Any, n: int, dtype: Any) -> Array:
    return xp.ones(n, dtype)


class Mask(Op):
    """np.where(keep, x, 0), which is ten times as slow. x · keep would make a NaN of inf · 0, so
    this multiplies x's bits, read as an integer.
    """

    linear = True

    def forward(self, x: Array, *, keep: Array) -> Array:
        self.keep = keep = unwrap(keep)
        if (size := x.dtype.itemsize) > 8:  # no integer is that wide
            return np.where(keep, x, 0)
        return (x.view(f"i{size}") * keep).view(x.dtype)

    def backward(self, dy: Array) -> Array:
        return call(Mask, dy, keep=self.keep)
