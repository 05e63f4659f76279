"""NumPy asks a Tensor before it runs `np.sqrt(t)`. We answer with ops, or make sure none is due."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from tinynorm.backend import mixed_devices, protected, strict_linalg
from tinynorm.blas import one_thread
from tinynorm.engine.modes import RECORDING
from tinynorm.tensors.arrays import new_array
from tinynorm.tensors.linalg import same_batch
from tinynorm.tensors.numpy_functions import RECORDED, RECORDED_IF_NEEDED
from tinynorm.tensors.tensor import Tensor, as_tensor, wrap
from tinynorm.tensors.tracing import refuse_to_cut

# These give floats whose gradient is 0, so nothing is lost when they leave the tape.
FLAT = {np.sign, np.floor, np.ceil, np.rint, np.round, np.heaviside}
FLAT |= {np.zeros_like, np.ones_like, np.empty_like}
WRITERS = {"at", "copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal"}
READERS = {np.shape, np.ndim, np.size, *FLAT}  # which neither write nor give a view


def ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any], device: str) -> Any:
    if method != "__call__" or kwargs or ufunc.nout > 1:
        return function(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)
    if recorded := spelling_in_ops(ufunc, args):
        return recorded(*args)
    if any(isinstance(x, Tensor) and x.device != device for x in args):
        raise mixed_devices(name_of(ufunc))
    args = [
        new_array(x, None, device, float) if isinstance(x, list | np.ndarray) else x for x in args
    ]
    return wrap(off_the_tape(ufunc, args, {}))


def function(function: Callable, args: Any, kwargs: dict[str, Any]) -> Any:
    recorded = spelling_in_ops(function, [args, [*kwargs.values()]])
    if recorded and "out" not in kwargs and not isinstance(function, np.ufunc):
        return recorded(*args, **kwargs)
    if function in READERS:
        return off_the_tape(function, args, kwargs)
    if function is np.linalg.solve and len(args) == 2 and np.ndim(args[1]) > 1:
        args = same_batch(*[as_tensor(x, args, True) for x in args])
    tensors = tensors_in([args, [*kwargs.values()]])
    with one_thread, strict_linalg(tensors[0]) if tensors else nullcontext():
        return off_the_tape(function, args, kwargs)


def spelling_in_ops(function: Callable, args: Any) -> Callable | None:
    if function in RECORDED_IF_NEEDED and RECORDING.get():
        needed = any(tensor.requires_grad for tensor in tensors_in(args))
        return RECORDED_IF_NEEDED[function] if needed else None
    return RECORDED.get(function)


def off_the_tape(function: Callable, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a function on the numbers alone, unless that loses a gradient or changes a Tensor."""
    name = name_of(function) + (f" with {'=, '.join(kwargs)}=" if kwargs else "")
    is_writer = function.__name__ in WRITERS
    if tensors_in([kwargs.get("out"), args[:1] if is_writer else None]):
        raise TypeError(f"{name} cannot write into a Tensor: write t = ... instead")
    tensors = tensors_in([args, [*kwargs.values()]])
    is_harmless = isinstance(function, np.ufunc) or function in READERS

    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if isinstance(value, Tensor):  # the result may be a view, which the caller may write into
            return value._array if is_harmless else protected(value._array)
        return value

    args, kwargs = plain(args), {key: plain(value) for key, value in kwargs.items()}
    writes = is_writer or "out" in kwargs
    result = None if writes else function(*args, **kwargs)
    if function not in FLAT and (writes or has_floats(result)):
        for tensor in tensors:
            refuse_to_cut(tensor, f"{name}, which cannot be recorded,")
    return function(*args, **kwargs) if writes else writable(result)


def tensors_in(value: Any) -> list[Tensor]:
    if type(value) in (list, tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []


def has_floats(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(has_floats, value))
    return isinstance(value, float) or getattr(value, "dtype", np.dtype(int)).kind in "fc"


def writable(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(writable, value))
    return value.copy() if type(value) is np.ndarray and not value.flags.writeable else value


def name_of(function: Any) -> str:
    """As a user would write it: np.linalg.eig, or np.maximum.reduce."""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}"
