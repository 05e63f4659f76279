"""The activation functions."""

import math
from typing import Any

import numpy as np

from tinynorm.arguments import one_of
from tinynorm.backend import Array, device_of, to_device
from tinynorm.engine.higher import call
from tinynorm.engine.op import Op
from tinynorm.module import Module
from tinynorm.nn.shortcuts import Mask, positive_part
from tinynorm.tensors.inputs import floats
from tinynorm.tensors.tensor import Tensor, as_tensor, run


class ReLUOp(Op):
    def forward(self, x: Array) -> Array:
        self.x = x
        return positive_part(x)

    def backward(self, dy: Array) -> Array:
        return call(Mask, dy, keep=self.x > 0)  # 0 at the kink, as in PyTorch


class SigmoidOp(Op):
    """y = 1 / (1 + e^−x), whose derivative is y (1 − y)."""

    def forward(self, x: Array) -> Array:
        # Written in e^−|x|, which cannot overflow, and loses nothing when y is close to 0 or 1.
        positive = x > 0
        self.small = np.exp(np.where(positive, -x, x))
        return np.where(positive, 1, self.small) / (1 + self.small)

    def backward(self, dy: Array) -> Array:
        return dy * self.small / (1 + self.small) ** 2


class NormalCdf(Op):
    """Φ(x): the chance that a standard normal draw is below x. NumPy has no erf; Python has."""

    def forward(self, x: Array) -> Array:
        self.x = x
        if isinstance(x, Tensor):
            return call(NormalCdf, x)
        y = np.vectorize(math.erfc, [x.dtype])(-to_device(x, "cpu") / math.sqrt(2)) / 2
        return to_device(np.asarray(y), device_of(x))

    def backward(self, dy: Array) -> Array:
        return dy * np.exp(-self.x * self.x / 2) / math.sqrt(2 * math.pi)


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """x · Φ(x). With `approximate="tanh"`, GPT-2's form of it, which is much faster here."""
    x = floats(input)
    if one_of("approximate", approximate, ("none", "tanh")) == "none":
        return x * run(NormalCdf(), (x,), {})
    # 1 + tanh(z) is 2 · sigmoid(2z).
    return x * sigmoid(x * (math.sqrt(8 / math.pi) * (1 + 0.044715 * x * x)))


def silu(input: Any) -> Tensor:
    """x · sigmoid(x)."""
    x = floats(input)
    return x * sigmoid(x)


def relu(input: Any) -> Tensor:
    """max(x, 0)."""
    return run(ReLUOp(), (input,), {})


def sigmoid(input: Any) -> Tensor:
    """1 / (1 + exp(−x))."""
    return run(SigmoidOp(), (floats(input),), {})


def tanh(input: Any) -> Tensor:
    """The hyperbolic tangent."""
    return as_tensor(input).tanh()


class ReLU(Module):
    """`relu` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return relu(x)


class Sigmoid(Module):
    """`sigmoid` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return sigmoid(x)


class Tanh(Module):
    """`tanh` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return tanh(x)


class GELU(Module):
    """`gelu` as a layer."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = one_of("approximate", approximate, ("none", "tanh"))

    def forward(self, x: Any) -> Tensor:
        return gelu(x, self.approximate)


class SiLU(Module):
    """`silu` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return silu(x)
