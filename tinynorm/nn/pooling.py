"""Pooling: one number for each window of each channel."""

from typing import Any

import numpy as np

from tinynorm.backend import Array
from tinynorm.engine.higher import call
from tinynorm.engine.op import Op
from tinynorm.module import Module
from tinynorm.nn.shortcuts import Mask
from tinynorm.nn.windows import Fold, Unfold, Windows, batch_first, batch_last, over_images, pair
from tinynorm.tensors.inputs import floats
from tinynorm.tensors.tensor import Tensor


class MaxPoolOp(Op):
    """Each window's gradient goes to its largest entry, and in a tie to the first of them."""

    widen_to = np.float32

    def forward(self, x: Array, *, windows: Windows) -> Array:
        self.windows = windows
        self.entries = call(Unfold, batch_last(x), windows=windows, fill=-np.inf)
        self.y = self.entries.max(1)
        return batch_first(self.y)

    def backward(self, dy: Array) -> Array:
        winners = [self.entries[:, 0] == self.y]
        taken = winners[0]
        for place in range(1, self.entries.shape[1]):
            winners.append((self.entries[:, place] == self.y) & ~taken)
            taken = taken | winners[-1]
        dy = batch_last(dy).copy()  # into batch-last order
        dentries = call(
            Mask, np.broadcast_to(dy[:, None], self.entries.shape), keep=np.stack(winners, 1)
        )
        return batch_first(call(Fold, dentries, windows=self.windows))


class AvgPoolOp(Op):
    """Each window's gradient is shared equally among its entries, the padding's zeros included."""

    widen_to = np.float32
    linear = True

    def forward(self, x: Array, *, windows: Windows) -> Array:
        entries = call(Unfold, batch_last(x), windows=windows)
        self.windows, self.shape = windows, entries.shape
        return batch_first(entries.mean(1))

    def backward(self, dy: Array) -> Array:
        dentries = np.broadcast_to(batch_last(dy)[:, None] / self.shape[1], self.shape)
        return batch_first(call(Fold, dentries, windows=self.windows))


def max_pool2d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0) -> Tensor:
    """The largest entry of each window. Unless `stride` is given, windows do not overlap."""
    return _pool(MaxPoolOp(), input, kernel_size, stride, padding)


def avg_pool2d(input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0) -> Tensor:
    """The mean of each window. Unless `stride` is given, windows do not overlap."""
    return _pool(AvgPoolOp(), input, kernel_size, stride, padding)


def _pool(op: Op, input: Any, size: Any, stride: Any, padding: Any) -> Tensor:
    if any(2 * p > k for p, k in zip(pair("padding", padding, 0), pair("kernel_size", size))):
        raise ValueError(f"padding={padding} must be at most half of kernel_size={size}")
    stride = size if stride is None else stride
    return over_images(op, floats(input), size=size, stride=stride, padding=padding)


class _Pool(Module):
    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        self.kernel_size, self.padding = (
            pair("kernel_size", kernel_size),
            pair("padding", padding, 0),
        )
        self.stride = self.kernel_size if stride is None else pair("stride", stride)


class MaxPool2d(_Pool):
    """`max_pool2d` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(_Pool):
    """`avg_pool2d` as a layer."""

    def forward(self, x: Any) -> Tensor:
        return avg_pool2d(x, self.kernel_size, self.stride, self.padding)
