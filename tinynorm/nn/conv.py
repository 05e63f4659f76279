"""Convolution."""

import math
from typing import Any

import numpy as np

from tinynorm.arguments import whole_number
from tinynorm.backend import Array
from tinynorm.blas import product, side_by_side
from tinynorm.engine.higher import call
from tinynorm.engine.op import Op
from tinynorm.module import Module, Parameter
from tinynorm.nn.init import _default
from tinynorm.nn.shortcuts import row_sums
from tinynorm.nn.windows import Fold, Unfold, Windows, batch_first, batch_last, over_images, pair
from tinynorm.tensors.inputs import fitting, floats
from tinynorm.tensors.tensor import Tensor, as_tensor


class Conv2dOp(Op):
    """A linear layer applied to every window. With one window a column, it is one matmul."""

    widen_to = np.float32

    def forward(self, x: Array, weight: Array, bias: Array, *, windows: Windows) -> Array:
        self.windows, self.weight = windows, weight
        self.matrix = weight.reshape(len(weight), math.prod(weight.shape[1:]))
        self.unfolded = call(Unfold, batch_last(x), windows=windows)
        self.columns = self.unfolded.reshape(
            self.matrix.shape[1], math.prod(windows.count) * len(x)
        )
        y = product(self.matrix, self.columns)
        y = y if bias is None else y + bias[:, None]
        return batch_first(y.reshape(len(weight), *windows.count, len(x)))

    def backward(self, dy: Array) -> tuple[Array, Array, Array]:
        dy = batch_last(dy).reshape(len(self.matrix), self.columns.shape[1])
        work = self.matrix.size * dy.shape[1] if self.needs[0] and self.needs[1] else 0
        dx, dweight = side_by_side([self.dx, self.dweight], dy, work)
        return dx, dweight, row_sums(dy) if self.needs[2] else None

    def dx(self, dy: Array) -> Array:
        if not self.needs[0]:
            return None
        dcolumns = product(self.matrix.T, dy).reshape(self.unfolded.shape)
        return batch_first(call(Fold, dcolumns, windows=self.windows))

    def dweight(self, dy: Array) -> Array:
        return product(self.columns, dy.T).T.reshape(self.weight.shape) if self.needs[1] else None


def conv2d(input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0) -> Tensor:
    """Slide `weight`, of shape (out, in, height, width), over images of shape (N, in, H, W)."""
    x = floats(input, weight)
    weight = as_tensor(weight, [x], any_numbers=True)
    if weight.ndim != 4 or (x.ndim > 2 and x.shape[-3] != weight.shape[1]):
        raise ValueError(
            f"the input has shape {x.shape} and the weight {weight.shape}: "
            "they must be (N, in_channels, H, W) and (out_channels, in_channels, height, width)"
        )
    bias, size = fitting("bias", bias, weight.shape[:1], x), weight.shape[2:]
    return over_images(Conv2dOp(), x, weight, bias, size=size, stride=stride, padding=padding)


class Conv2d(Module):
    """`conv2d` as a layer. `kernel_size`, `stride` and `padding` are numbers or pairs."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        *,
        bias: bool = True,
    ) -> None:
        self.in_channels = whole_number("in_channels", in_channels)
        self.out_channels = whole_number("out_channels", out_channels)
        self.kernel_size = pair("kernel_size", kernel_size)
        self.stride, self.padding = pair("stride", stride), pair("padding", padding, 0)
        window = (in_channels, *self.kernel_size)
        self.weight = Parameter(_default((out_channels, *window), math.prod(window)))
        self.bias = Parameter(_default((out_channels,), math.prod(window))) if bias else None

    def forward(self, x: Any) -> Tensor:
        return conv2d(x, self.weight, self.bias, self.stride, self.padding)
