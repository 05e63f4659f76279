"""Choosing a kernel by op, device and dtype. Whatever is not listed runs the reference."""

import functools
import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np

from tinynorm.arguments import one_of, require
from tinynorm.backend import Array
from tinynorm.engine.modes import setting
from tinynorm.engine.op import Op
from tinynorm.kernels import plans
from tinynorm.kernels.fused import FusedFrozenNorm, FusedNorm
from tinynorm.kernels.memory import keep_freed_memory
from tinynorm.kernels.plans import Shape

PLANS: dict[str, Any] = {
    "L2Normalize": plans.l2,
    "Normalize": plans.normalize,
    "BatchNormalize": plans.batch,
    "FrozenBatchNormalize": plans.frozen,
    "LayerNormalize": plans.layer,
    "GroupNormalize": plans.group,
    "InstanceNormalize": plans.group,
    "FrozenInstanceNormalize": plans.frozen,
    "RMSNormalize": plans.rms,
    "WeightNormalize": plans.weight,
}
DTYPES = {"cpu": "fd", "cuda": "efd"}  # NumPy's codes: e is float16, f float32 and d float64
FORCED: ContextVar[bool | None] = ContextVar("forced", default=None)

SMALLEST = 2048  # numbers: below this, a kernel saves too little to be worth compiling


def use_kernels(on: bool) -> AbstractContextManager[None]:
    """In this `with` block, force the fused kernels on or off.

    Left alone, they run where they are installed and pay. Second derivatives and `decompose`
    always use the plain ops.
    """
    return setting(FORCED, bool(one_of("on", on, (True, False))))


def choose(reference: Any, x: Array, options: dict[str, Any]) -> Op:
    """The op to run: a kernel that equals `reference`, or else `reference` itself.

    The two differ in their last bits, so the choice hangs on this call alone.
    """
    forced = FORCED.get()
    if forced is False or x.size < (1 if forced else SMALLEST) or reference.__name__ not in PLANS:
        return reference()
    device = "cpu" if type(x) is np.ndarray else "cuda"
    make = _maker(reference, device, x.dtype, x.shape, x.strides, forced, *options.items())
    return make()


@functools.lru_cache(maxsize=256)
def _maker(
    reference: Any, device: str, dtype: np.dtype, shape: Shape, strides: Shape, forced: Any,
    *options: Any,
) -> Callable[[], Op]:  # fmt: skip
    """What makes the op, worked out once for each kind of input."""
    planner, settings, order = PLANS[reference.__name__], dict(options), Shape()
    if dtype.char not in DTYPES[device] or not dtype.isnative or settings.get("p") == 1:
        return reference
    if not _load(device):
        if forced:
            require("numba", "fast", "use_kernels(True)")
        return reference
    lying = tuple(sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])))
    if planner in (plans.batch, plans.frozen) and list(lying) != sorted(lying):
        # BatchNorm treats all other axes alike, so take them as they lie, and spare a copy.
        order, shape = lying, tuple([shape[axis] for axis in lying])
        settings["axis"] = lying.index(settings["axis"])
    kernel = _load(device).kernel_for(planner(shape, **settings))
    return functools.partial(_twin(reference), kernel, order)


@functools.cache
def _twin(reference: Any) -> type[FusedNorm]:
    """A class for each norm, since a tape remembers only an op's class."""
    base = FusedFrozenNorm if PLANS[reference.__name__] is plans.frozen else FusedNorm
    return type("FusedNorm", (base,), {"reference": reference})


@functools.cache
def _load(device: str) -> Any:
    keep_freed_memory()
    if device == "cpu":
        try:
            require("numba", "fast", "a kernel")
        except ImportError:
            return None
    return importlib.import_module(f"tinynorm.kernels.{device}")
