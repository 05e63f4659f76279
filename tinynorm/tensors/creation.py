"""Making tensors. Random numbers are drawn on the CPU, so a seed means the same on every device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinynorm.arguments import whole_number
from tinynorm.tensors.tensor import Tensor

_generator = np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Restart the stream behind `randn`, `rand`, the layers' first weights and dropout."""
    _generator.bit_generator.state = np.random.PCG64(whole_number("seed", seed, least=0)).state


def generator() -> np.random.Generator:
    """The library's one stream of random numbers."""
    return _generator


def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """A Tensor with a copy of `data`. Python floats become float32, and an array keeps its dtype.

    `device` is "cpu" or "cuda". With `requires_grad`, ops on it are recorded and `backward` fills
    its `.grad`. `name` labels it on the tape.
    """
    return Tensor(data, dtype, device, requires_grad, name)


def zeros(*shape: Any, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Zeros, float32 unless told. The other options are those of `tensor`."""
    return Tensor(np.zeros(_shape(shape)), dtype or np.float32, **options)


def ones(*shape: Any, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Ones, float32 unless told. The other options are those of `tensor`."""
    return Tensor(np.ones(_shape(shape)), dtype or np.float32, **options)


def randn(*shape: Any, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Draws from the standard normal distribution. The options are those of `tensor`."""
    return Tensor(_generator.standard_normal(_shape(shape)), dtype or np.float32, **options)


def rand(*shape: Any, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """Uniform draws from [0, 1). The options are those of `tensor`."""
    kind: Any = dtype or np.float32
    below_one = 1 - float(np.finfo(kind).epsneg)  # or rounding could reach 1
    return Tensor(np.minimum(_generator.random(_shape(shape)), below_one), kind, **options)


def arange(*bounds: float, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`np.arange(start, stop, step)` as a Tensor, in which Python floats become float32."""
    values = np.arange(*bounds)
    return Tensor(values, dtype or (np.float32 if values.dtype.kind == "f" else None), **options)


def _shape(shape: tuple) -> Any:
    """Both `zeros(2, 3)` and `zeros((2, 3))`."""
    return shape[0] if len(shape) == 1 else shape


@contextmanager
def other_draws() -> Iterator[None]:
    """What is drawn in this block comes from far along the stream, and changes no later draw."""
    bits = generator().bit_generator
    before, bits.state = bits.state, bits.jumped().state  # type: ignore[attr-defined]
    try:
        yield
    finally:
        bits.state = before
