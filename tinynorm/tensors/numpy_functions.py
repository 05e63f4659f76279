"""NumPy's functions on Tensors: `np.sqrt(t)` arrives here, and is answered with ops.

That is how one `forward`, written in plain NumPy, runs on arrays and on Tensors alike.
"""

import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinynorm.engine.op import Op
from tinynorm.engine.ops import elementary, elementwise, movement, reductions
from tinynorm.tensors import linalg
from tinynorm.tensors.tensor import Tensor, as_tensor, matmul, run, unwrap


def primitive(op: type[Op]) -> Callable:
    return lambda *inputs: run(op(), inputs, {})


def method(name: str) -> Callable:
    return lambda x, *args, **kwargs: getattr(as_tensor(x), name)(*args, **kwargs)


def rearranging(function: Callable) -> Callable:
    """For a function that only moves entries: move their positions, and index by the result."""

    def recorded(x: Any, *args: Any, **kwargs: Any) -> Any:
        x = as_tensor(x, args)
        args = tuple([np.asarray(a) if isinstance(a, Tensor) else a for a in args])
        moved = function(np.arange(x.size).reshape(x.shape), *args, **kwargs)
        return x.reshape(-1)[moved]

    return recorded


def filled(x: Tensor, moved: np.ndarray, fill: Any = 0) -> Tensor:
    """The entries of x at the positions `moved`, which count from 1, and `fill` where that is 0."""
    return where(moved == 0, fill, concatenate([np.zeros(1, x.dtype), x.reshape(-1)])[moved])


def positions(x: Tensor) -> np.ndarray:
    return np.arange(1, x.size + 1).reshape(x.shape)


def pad(array: Tensor, pad_width: Any, mode: Any = "constant", **options: Any) -> Tensor:
    if mode == "constant":
        fill = np.pad(np.zeros(array.shape, array.dtype), pad_width, **options)
        return filled(as_tensor(array), np.pad(positions(array), pad_width), fill)
    if mode not in ("edge", "reflect", "symmetric", "wrap") or "odd" in options.values():
        raise TypeError(
            f"np.pad is not recorded for mode={mode!r} with {options}: "
            "use 'constant', 'edge', 'reflect', 'symmetric' or 'wrap', which only copy entries"
        )
    return rearranging(np.pad)(array, pad_width, mode)


def triangle(function: Callable) -> Callable:
    return lambda m, k=0: where(function(np.ones(m.shape[-2:], bool), k), m, 0)


def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    return rearranging(np.diagonal)(a, offset, axis1, axis2).sum(-1, dtype=dtype)


def sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    a, axis = (a.reshape(-1), 0) if axis is None else (a, axis)
    return rearranging(np.take_along_axis)(a, np.argsort(a.numpy(), axis, "stable"), axis)


def dot(a: Any, b: Any) -> Tensor:
    if np.ndim(b) > 2:
        raise TypeError("np.dot is not recorded for a second factor of over 2 axes: use @")
    return a * b if 0 in (np.ndim(a), np.ndim(b)) else matmul(a, b)


def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Tensor:
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    terms, spare = left.split(","), [c for c in string.ascii_letters if c not in subscripts]
    dots = [np.ndim(x) - len(t) + 3 if "..." in t else 0 for t, x in zip(terms, operands)]
    batch = "".join(spare[: max(dots)])
    terms = [term.replace("...", batch[len(batch) - n :]) for term, n in zip(terms, dots)]
    letters = sorted(set("".join(terms)))
    once = "".join(c for c in letters if left.count(c) == 1)
    result = result.replace("...", batch) if arrow else batch + once
    tensors = [as_tensor(x, operands) for x in operands]
    for term, x in zip(terms, tensors, strict=True):
        if len(set(term)) < len(term):
            raise TypeError(f"np.einsum is not recorded for a repeated letter, as in {term!r}")
        if len(term) != x.ndim:
            raise ValueError(f"np.einsum got the letters {term!r} for a shape of {x.shape}")
    # An axis of size 1 is broadcast, as if it had no letter.
    terms = ["".join(c for c, n in zip(t, x.shape) if n != 1) for t, x in zip(terms, tensors)]
    kept = "".join(c for c in result if c not in letters or c in "".join(terms))
    everywhere, dtype = "".join(terms) + kept, np.result_type(*[x.dtype for x in tensors])
    factors = []
    for term, x in zip(terms, tensors):
        alone = tuple([i for i, c in enumerate(term) if everywhere.count(c) == 1])
        x = (x.squeeze() if 1 in x.shape else x).astype(dtype)
        factors.append(x.sum(alone) if alone else x)
    terms = ["".join(c for c in term if everywhere.count(c) > 1) for term in terms]
    y = run(reductions.Einsum(), factors, {"terms": terms, "result": kept})
    dropped = [i for i, c in enumerate(result) if c not in kept]
    return expand_dims(y, dropped) if dropped else y


def splitting(function: Callable) -> Callable:
    def recorded(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
        x = as_tensor(ary)
        axis, cuts = normalize_axis_index(axis, x.ndim), np.asarray(indices_or_sections)
        parts = function(np.arange(x.shape[axis]), cuts)
        slices = [slice(part[0], part[-1] + 1) if len(part) else slice(0) for part in parts]
        return [x[(slice(None),) * axis + (part,)] for part in slices]

    return recorded


def concatenate(arrays: Sequence, axis: int | None = 0) -> Tensor:
    if axis is None:
        return concatenate([as_tensor(x, arrays).reshape(-1) for x in arrays])
    return run(movement.Concatenate(), list(arrays), {"axis": axis})


def stack(arrays: Sequence, axis: int = 0) -> Tensor:
    return concatenate([expand_dims(as_tensor(x, arrays), axis) for x in arrays], axis)


def expand_dims(x: Tensor, axis: Any) -> Tensor:
    return x.reshape(np.expand_dims(x._array, axis).shape)


def moveaxis(x: Tensor, source: Any, destination: Any) -> Tensor:
    labelled = np.empty(tuple(range(x.ndim)))  # axis i has size i, so its shape names its axes
    return x.transpose(np.moveaxis(labelled, source, destination).shape)


def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(unwrap(condition))
    a, b = choices
    if np.isscalar(a) and np.isscalar(b):  # two Python floats would make float64
        a = as_tensor(a, [condition])
    return run(elementwise.Where(), (as_tensor(condition, choices).astype(bool), a, b), {})


def full_like(x: Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    ones = np.ones_like(x, dtype)
    return as_tensor(ones * fill_value).astype(ones.dtype)


def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = x if low is None else where(x < low, low, x)  # at a bound, x keeps its gradient
    return x if high is None else where(x > high, high, x)


def cumsum(x: Tensor, axis: int | None = None) -> Tensor:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    return run(reductions.CumSum(), [x], {"axis": axis})


METHODS = ["sum", "mean", "var", "std", "max", "min", "swapaxes", "squeeze", "astype"]
REARRANGING: list = [np.flip, np.roll, np.tile, np.repeat, np.take, np.diagonal]
RECORDED: dict[Callable, Callable] = {
    np.add: primitive(elementwise.Add),
    np.subtract: primitive(elementwise.Subtract),
    np.multiply: primitive(elementwise.Multiply),
    np.divide: primitive(elementwise.Divide),
    np.power: primitive(elementwise.Power),
    np.exp: primitive(elementwise.Exp),
    np.log: primitive(elementwise.Log),
    np.sqrt: primitive(elementwise.Sqrt),
    np.tanh: primitive(elementwise.Tanh),
    np.abs: primitive(elementwise.Abs),
    np.fabs: primitive(elementwise.Abs),
    np.maximum: primitive(elementwise.Maximum),
    np.minimum: primitive(elementwise.Minimum),
    np.sin: primitive(elementary.Sin),
    np.cos: primitive(elementary.Cos),
    np.log1p: primitive(elementary.Log1p),
    np.expm1: primitive(elementary.Expm1),
    np.negative: lambda x: x * -1,
    np.positive: lambda x: x.astype(x.dtype),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.hypot: primitive(elementary.Hypot),
    np.matmul: matmul,
    np.dot: dot,
    np.vecdot: lambda a, b: (a * b).sum(-1),
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.einsum: einsum,
    np.linalg.norm: linalg.norm,
    np.cumsum: cumsum,
    np.amax: method("max"),
    np.amin: method("min"),
    np.add.reduce: lambda x, axis=0, **options: x.sum(axis, **options),
    np.average: lambda x, axis=None, **options: x.mean(axis, **options),
    np.where: where,
    np.clip: clip,
    np.concatenate: concatenate,
    np.stack: stack,
    np.split: splitting(np.split),
    np.broadcast_to: lambda x, shape: run(movement.Broadcast(), [x], {"shape": shape}),
    np.reshape: lambda x, shape: x.reshape(shape),
    np.ravel: method("ravel"),
    np.transpose: lambda x, axes=None: x.transpose(axes),
    np.expand_dims: expand_dims,
    np.moveaxis: moveaxis,
    np.copy: method("copy"),
    np.full_like: full_like,
    **{getattr(np, name): method(name) for name in METHODS},
    **{function: rearranging(function) for function in REARRANGING},
}
# Where no gradient is needed, these give just what NumPy does.
RECORDED_IF_NEEDED: dict[Callable, Callable] = {
    np.cosh: primitive(elementary.Cosh),
    np.sinh: primitive(elementary.Sinh),
    np.logaddexp: primitive(elementary.LogAddExp),
    np.linalg.eigh: linalg.eigh,
    np.linalg.svd: linalg.svd,
    np.linalg.inv: linalg.inv,
    np.linalg.solve: linalg.solve,
    np.linalg.cholesky: linalg.cholesky,
    np.trace: trace,
    np.diag: lambda v, k=0: filled(v, np.diag(positions(v), k)),
    np.tril: triangle(np.tril),
    np.triu: triangle(np.triu),
    np.pad: pad,
    np.sort: sort,
    np.array_split: splitting(np.array_split),
    np.take_along_axis: rearranging(np.take_along_axis),
}
