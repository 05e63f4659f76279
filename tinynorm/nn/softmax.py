"""Softmax: turning scores into probabilities."""

from typing import Any

import numpy as np

from tinynorm.arguments import axis_of
from tinynorm.backend import Array
from tinynorm.engine.op import Op
from tinynorm.nn.shortcuts import largest, summed
from tinynorm.tensors.inputs import floats
from tinynorm.tensors.tensor import Tensor, run


class SoftmaxOp(Op):
    """y = eˣ / Σeˣ. As in a norm, x_i acts directly and through the shared sum:

    dx = y · (dy − Σ y·dy)
    """

    widen_to = np.float32

    def forward(self, x: Array, *, axis: int) -> Array:
        exps = np.exp(x - largest(x, axis))  # the shift cancels, and averts overflow
        self.axis, self.y = axis, exps / summed(exps, axis)
        return self.y

    def backward(self, dy: Array) -> Array:
        return self.y * (dy - summed(self.y * dy, self.axis))


class LogSoftmaxOp(Op):
    """y = x − log Σeˣ, so dx = dy − softmax(x) · Σdy."""

    widen_to = np.float32

    def forward(self, x: Array, *, axis: int) -> Array:
        shifted = x - largest(x, axis)
        self.axis, self.exps = axis, np.exp(shifted)
        self.total = summed(self.exps, axis)
        return shifted - np.log(self.total)

    def backward(self, dy: Array) -> Array:
        return dy - self.exps * (dy.sum(self.axis, keepdims=True) / self.total)


def softmax(input: Any, dim: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    return _along(SoftmaxOp(), floats(input), dim)


def log_softmax(input: Any, dim: int = -1) -> Tensor:
    """The logarithm of `softmax`, which stays finite where the probability rounds to 0."""
    return _along(LogSoftmaxOp(), floats(input), dim)


def _along(op: Op, x: Tensor, dim: int) -> Tensor:
    axis = axis_of("dim", dim, x.shape)
    return run(op, (x,), {"axis": axis}) if x.shape[axis] else x.copy()  # nothing has no maximum
