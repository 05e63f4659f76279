"""Ops that combine many entries into one, so that backward spreads one gradient over many."""

import math
from collections.abc import Sequence

import numpy as np

from tinynorm.backend import Array
from tinynorm.blas import one_thread, product
from tinynorm.engine.op import Op


class Sum(Op):
    linear = True
    widen_to = np.float64  # in float16, 2048 + 1 is 2048

    def forward(self, x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
        total = x.sum(axes, keepdims=True)
        self.shape, self.kept = x.shape, total.shape
        return total if keepdims else total.squeeze(axes)

    def backward(self, dy: Array) -> Array:
        return np.broadcast_to(dy.reshape(self.kept), self.shape)


class Mean(Sum):
    def forward(self, x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
        self.count = math.prod([x.shape[axis] for axis in axes])
        return super().forward(x, axes=axes, keepdims=keepdims) / self.count

    def backward(self, dy: Array) -> Array:
        return super().backward(dy / max(self.count, 1))


class CumSum(Op):
    def forward(self, x: Array, *, axis: int) -> Array:
        self.axis = axis
        return np.cumsum(x, axis)

    def backward(self, dy: Array) -> Array:
        return np.flip(np.cumsum(np.flip(dy, self.axis), self.axis), self.axis)


class Max(Op):
    pick = "max"

    def forward(self, x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
        self.x, self.axes, self.y = x, axes, getattr(x, self.pick)(axes, keepdims=True)
        return self.y if keepdims else self.y.squeeze(axes)

    def backward(self, dy: Array) -> Array:
        winners = self.x == self.y  # tied winners share the gradient equally
        return np.where(winners, dy.reshape(self.y.shape), 0) / winners.sum(
            self.axes, keepdims=True
        )


class Min(Max):
    pick = "min"


class MatMul(Op):
    """y_ik = Σ_j a_ij b_jk, over the last two axes of each."""

    broadcasts = True

    def forward(self, a: Array, b: Array) -> Array:
        self.a, self.b = a, b
        return product(a, b)

    def backward(self, dy: Array) -> Array:
        a, b = self.a, self.b
        da = summed_over_batches(dy, b.swapaxes(-1, -2), a.ndim) if self.needs[0] else None
        db = summed_over_batches(a.swapaxes(-1, -2), dy, b.ndim) if self.needs[1] else None
        return da, db


def summed_over_batches(a: Array, b: Array, ndim: int) -> Array:
    """a @ b, as a gradient of `ndim` axes. One matrix that served a whole batch gets one sum.

    So the batch joins the inner axis, and no matrix is made for each of its members.
    """
    if ndim == 2 and a.ndim > 2:
        inner = math.prod(b.shape[:-1])
        a, b = np.moveaxis(a, -2, 0).reshape(a.shape[-2], inner), b.reshape(inner, b.shape[-1])
    return product(a, b)


class Einsum(Op):
    """A sum of products. Its derivative for one factor is the product of the rest, so that factor's
    gradient is the same sum with dy in its place. Each letter must stand in two terms or more.
    """

    widen_to = np.float32

    def forward(self, *factors: Array, terms: list[str], result: str) -> Array:
        self.factors, self.terms, self.result = factors, terms, result
        return contracted(factors, terms, result)

    def backward(self, dy: Array) -> tuple[Array, ...]:
        def gradient(i: int) -> Array:
            factors, terms = [*self.factors], [*self.terms]
            factors[i], terms[i] = dy, self.result
            return contracted(factors, terms, self.terms[i])

        return tuple([gradient(i) if need else None for i, need in enumerate(self.needs)])


def contracted(factors: Sequence[Array], terms: list[str], result: str) -> Array:
    with one_thread:
        return np.einsum(f"{','.join(terms)}->{result}", *factors, optimize=True)
