"""Ops on whole matrices, which lie on the last two axes. Whitening is made of these."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tinynorm.backend import Array, library_of, strict_linalg
from tinynorm.blas import one_thread
from tinynorm.engine.op import Op


def t(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def careful(method: Callable) -> Any:
    """With the same bits on any number of cores, and an error for a singular matrix on a GPU."""

    @functools.wraps(method)
    def run(op: Op, a: Array, *others: Array, **options: Any) -> Array:
        with one_thread, strict_linalg(a):
            return method(op, a, *others, **options)

    return run


class Solve(Op):
    """y = a⁻¹ b. From a y = b, a change obeys a δy = δb − δa y."""

    @careful
    def forward(self, a: Array, b: Array) -> Array:
        self.a, self.y = a, np.linalg.solve(a, b)
        return self.y

    @careful
    def backward(self, dy: Array) -> Array:
        db = np.linalg.solve(t(self.a), dy)
        return -db @ t(self.y) if self.needs[0] else None, db


class Cholesky(Op):
    """The lower triangular y with y yᵀ = a. Then y⁻¹ δy is the lower half of y⁻¹ δa y⁻ᵀ."""

    @careful
    def forward(self, a: Array) -> Array:
        self.y = np.linalg.cholesky(a)
        return self.y

    @careful
    def backward(self, dy: Array) -> Array:
        inverse, inner = np.linalg.inv(self.y), t(self.y) @ dy
        return t(inverse) @ ((np.tril(inner) + np.tril(inner, -1)) / 2) @ inverse


class Eigh(Op):
    """a = v diag(w) vᵀ, for a symmetric a. An op has one result, so w is a row on top of v.

    Seen from the eigenvectors, a change is p = vᵀ δa v. Its diagonal is δw. Off the diagonal,
    p_ij turns vector j toward vector i, by p_ij / (w_j − w_i).
    """

    @careful
    def forward(self, a: Array) -> Array:
        w, v = np.linalg.eigh(a)
        self.y = np.concatenate([w[..., None, :], v], -2)
        return self.y

    @careful
    def backward(self, dy: Array) -> Array:
        w, v = self.y[..., :1, :], self.y[..., 1:, :]
        dw, dv = dy[..., :1, :], dy[..., 1:, :]
        j = t(v) @ dv
        dp = dw * eye(v) + over_gaps((j - t(j)) / 2, w, used=(dv != 0).any(-2))
        return v @ dp @ t(v)


class SVD(Op):
    """a = u diag(s) vᵀ, with s as a row on top of u and v. As in Eigh, let p = uᵀ δa v.

    The symmetric part of p turns u and v together, and the rest turns them apart. What δa has
    outside the span of u, or of v, tilts that vector by 1/s.
    """

    @careful
    def forward(self, a: Array, *, full_matrices: bool) -> Array:
        u, s, vh = np.linalg.svd(a, full_matrices)
        self.rows, count = a.shape[-2], s.shape[-1]
        self.y = np.concatenate([s[..., None, :], u[..., :count], t(vh)[..., :count]], -2)
        return self.y

    @careful
    def backward(self, dy: Array) -> Array:
        s, u, v = np.split(self.y, [1, 1 + self.rows], -2)
        ds, du, dv = np.split(dy, [1, 1 + self.rows], -2)
        used = (dy[..., 1:, :] != 0).any(-2)
        j, k = t(u) @ du, t(v) @ dv
        j_turn, k_turn = j - t(j), k - t(k)
        together = over_gaps(j_turn + k_turn, s, used)
        apart = (j_turn - k_turn) / (s + t(s) + (s + t(s) == 0))
        da = u @ (ds * eye(j) + (together + apart) / 2) @ t(v)
        if u.shape == v.shape:
            return da
        refuse_ties(negligible(s, s)[..., 0, :] & used)  # a tie with the vectors that were left out
        s = s + (s == 0)
        return da + ((du - u @ j) / s) @ t(v) + u @ t((dv - v @ k) / s)


def eye(a: Array) -> Array:
    return library_of(a).eye(a.shape[-1], dtype=bool)


def over_gaps(top: Array, w: Array, used: Array) -> Array:
    """top_ij / (w_j − w_i), and 0 on the diagonal. `used` says which vectors have a gradient."""
    tied = negligible(w - t(w), w)
    refuse_ties((tied & ~eye(top)).any(-1) & used)
    return np.where(tied, 0, top) / np.where(tied, 1, w - t(w))


def negligible(x: Array, w: Array) -> Array:
    return np.abs(x) <= 32 * np.finfo(w.dtype).eps * np.abs(w).max(-1, keepdims=True)


def refuse_ties(tied: Array) -> None:
    if tied.any():
        raise Tied()


class Tied(ValueError):
    """A formula here would divide by a gap of 0. engine/ties.py takes its limit, if it has one."""

    def __str__(self) -> str:
        return (
            "two eigenvalues or singular values are equal, up to rounding, so their vectors could "
            "point anywhere and have no gradient. Use float64, drop features that are constant or "
            "repeated, or whiten with np.linalg.cholesky, which has no such trouble."
        )
