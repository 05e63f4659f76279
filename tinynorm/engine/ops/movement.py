"""Ops that only move entries, so that backward moves each gradient back to where it came from."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tinynorm.backend import Array, device_of, is_array, library_of, to_device
from tinynorm.engine.higher import call
from tinynorm.engine.op import Op


class Reshape(Op):
    linear = True

    def forward(self, x: Array, *, shape: tuple[int, ...]) -> Array:
        self.shape = x.shape
        return x.reshape(shape)

    def backward(self, dy: Array) -> Array:
        return dy.reshape(self.shape)


class Transpose(Op):
    linear = True

    def forward(self, x: Array, *, axes: tuple[int, ...]) -> Array:
        self.axes = axes
        return x.transpose(axes)

    def backward(self, dy: Array) -> Array:
        return dy.transpose([self.axes.index(axis) for axis in range(dy.ndim)])


class Broadcast(Op):
    linear = broadcasts = True

    def forward(self, x: Array, *, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(x, shape)

    def backward(self, dy: Array) -> Array:
        return dy


class Index(Op):
    linear = True

    def forward(self, x: Array, *, index: tuple[Any, ...]) -> Array:
        self.index, self.shape = index, x.shape
        return x[index]

    def backward(self, dy: Array) -> Array:
        return call(Scatter, dy, index=self.index, shape=self.shape)


class Scatter(Op):
    """The reverse of Index: zeros of `shape`, with x added at `index`."""

    linear = True

    def forward(self, x: Array, *, index: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
        self.index, xp = index, library_of(x)
        if (
            xp is np
            and len(index) == 1
            and is_array(index[0])
            and index[0].dtype != bool
            and x.size * 8 < math.prod(shape)
        ):
            return self.into_few_rows(x, index[0].astype(np.intp) % shape[0], shape)
        if not any(is_array(part) and part.dtype != bool for part in index):
            y = xp.zeros(shape, x.dtype)
            y[index] = x
            return y
        # y[index] += x would count a repeat once. add.at does not, and is fastest on flat arrays.
        y = xp.zeros(math.prod(shape), np.float64)
        places = xp.arange(y.size).reshape(shape)[index]
        xp.add.at(y, places.ravel(), x.astype(np.float64).ravel())
        return y.astype(x.dtype, copy=False).reshape(shape)

    def into_few_rows(self, x: Array, rows: Array, shape: tuple[int, ...]) -> Array:
        """As for a few words of a large vocabulary: add up among those rows alone."""
        used, places = np.unique(rows, return_inverse=True)
        y = np.zeros(shape, x.dtype)
        y[used] = Scatter().forward(
            x, index=(places.reshape(rows.shape),), shape=(len(used), *shape[1:])
        )
        return y

    def backward(self, dy: Array) -> Array:
        return call(Index, dy, index=self.index)


class Concatenate(Op):
    linear = True

    def forward(self, *parts: Array, axis: int) -> Array:
        y = np.concatenate(parts, axis)
        edges = pairwise(accumulate((part.shape[axis] for part in parts), initial=0))
        self.places = [(slice(None),) * (axis % y.ndim) + (slice(*edge),) for edge in edges]
        return y

    def backward(self, dy: Array) -> Array:
        return tuple(dy[place] for place in self.places)


class Convert(Op):
    """The same numbers, in another dtype or on another device."""

    linear = True

    def forward(self, x: Array, *, dtype: np.dtype, device: str) -> Array:
        self.dtype, self.device = x.dtype, device_of(x)
        return to_device(x.astype(dtype, copy=False), device)

    def backward(self, dy: Array) -> Array:
        return call(Convert, dy, dtype=self.dtype, device=self.device)
