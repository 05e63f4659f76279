"""The linear layer."""

import math
from typing import Any

from tinynorm.arguments import axis_of, whole_number
from tinynorm.backend import Array
from tinynorm.blas import product
from tinynorm.engine.op import Op
from tinynorm.module import Module, Parameter
from tinynorm.nn.init import _default
from tinynorm.nn.shortcuts import row_sums
from tinynorm.tensors.inputs import fitting, floats
from tinynorm.tensors.tensor import Tensor, as_tensor, run


class LinearOp(Op):
    """y = x Wᵀ + b, so dx = dy W, dW = dyᵀ x, and db is dy summed over the rows."""

    def forward(self, x: Array, weight: Array, bias: Array) -> Array:
        self.shape, self.weight = x.shape, weight
        self.rows = as_rows(x)  # one large product is faster than many small ones
        y = product(self.rows, weight.T)
        return from_rows(y if bias is None else y + bias, x.shape)

    def backward(self, dy: Array) -> tuple[Array, Array, Array]:
        dy = as_rows(dy)
        dx = from_rows(product(dy, self.weight), self.shape) if self.needs[0] else None
        dweight = product(dy.T, self.rows) if self.needs[1] else None
        return dx, dweight, row_sums(dy.T) if self.needs[2] else None


def as_rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def from_rows(rows: Array, shape: tuple[int, ...]) -> Array:
    return rows if len(shape) == 2 else rows.reshape(*shape[:-1], rows.shape[1])


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """input @ weight.T + bias, for a weight of shape (out_features, in_features)."""
    x = floats(input, weight)
    weight = as_tensor(weight, [x], any_numbers=True)
    shape = weight.shape
    if len(shape) != 2 or x.shape[-1:] != shape[1:]:
        raise ValueError(
            f"the input has shape {x.shape} and the weight {shape}: the weight must be "
            "(out_features, in_features), with in_features the size of the input's last axis"
        )
    return run(LinearOp(), (x, weight, fitting("bias", bias, shape[:1], x)), {})


class Linear(Module):
    """`linear` as a layer."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        self.weight = Parameter(_default((out_features, in_features), in_features))
        self.bias = Parameter(_default((out_features,), in_features)) if bias else None

    def forward(self, x: Any) -> Tensor:
        return linear(x, self.weight, self.bias)


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        start = axis_of("start_dim", self.start_dim, x.shape)
        end = axis_of("end_dim", self.end_dim, x.shape) + 1
        if end <= start:
            raise ValueError(f"start_dim={self.start_dim} comes after end_dim={self.end_dim}")
        return x.reshape((*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]))
