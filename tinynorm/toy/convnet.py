"""A small convolutional network, for the 8×8 digits or for square images of your own."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from tinynorm import nn
from tinynorm.arguments import whole_number
from tinynorm.norms.running import ChannelNorm
from tinynorm.toy.norms import FOR_IMAGES, Maker, block


class ConvNet(nn.Sequential):
    """Three blocks of 3×3 convolution, norm and ReLU, pooled twice, and a Linear to the classes.

    It takes images of shape (N, channels, size, size). `norm` is a name, or a function from the
    number of channels to a layer.
    """

    def __init__(
        self,
        norm: str | Maker = "batch",
        *,
        width: int = 16,
        classes: int = 10,
        channels: int = 1,
        size: int = 8,
    ) -> None:
        self.channels, self.size = whole_number("channels", channels), whole_number("size", size, 4)
        super().__init__(
            *block(nn.Conv2d(channels, width, 3, padding=1), norm, FOR_IMAGES),
            *block(nn.Conv2d(width, 2 * width, 3, padding=1), norm, FOR_IMAGES),
            nn.MaxPool2d(2),
            *block(nn.Conv2d(2 * width, 4 * width, 3, padding=1), norm, FOR_IMAGES),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(4 * width * (size // 4) ** 2, classes),
        )

    def forward(self, x: Any) -> Any:
        shape = np.shape(x)
        pooled = (shape[1], shape[2] // 4 * (shape[3] // 4)) if len(shape) == 4 else ()
        if pooled != (self.channels, (self.size // 4) ** 2):
            is_square = pooled and shape[2] == shape[3]
            raise ValueError(
                f"this ConvNet takes images of shape (N, {self.channels}, {self.size}, "
                f"{self.size}), not {shape}. "
                + (
                    f"For those, make it with channels={shape[1]}, size={shape[2]}."
                    if is_square
                    else "Put the channels on axis 1, and give it `channels` and `size`."
                )
            )
        return super().forward(x)

    def _with_channels_last(self) -> Self:
        """For each norm but the library's own for images, which look on axis 1."""
        for i, (before, norm) in enumerate(pairwise(self), 1):
            is_for_images = isinstance(norm, ChannelNorm | nn.GroupNorm | nn.LocalResponseNorm)
            if isinstance(before, nn.Conv2d) and not is_for_images:
                self[i] = ChannelsLast(norm)
        return self


class ChannelsLast(nn.Module):
    """Moves the channels to the last axis for a norm, and back."""

    def __init__(self, norm: nn.Module) -> None:
        self.norm = norm

    def forward(self, x: Any) -> Any:
        return np.moveaxis(self.norm(np.moveaxis(x, 1, -1)), -1, 1)
