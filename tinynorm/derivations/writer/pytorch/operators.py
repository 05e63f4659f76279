"""The operators of PyTorch's dispatcher at which tracing stops, each spelled in NumPy.

A rule takes the first argument by position, and the others by the names in the operator's schema.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinynorm.derivations.writer import functions as f
from tinynorm.derivations.writer import moves, symbols
from tinynorm.derivations.writer.frames import callers, is_assertion, is_machinery
from tinynorm.derivations.writer.pytorch import formulas
from tinynorm.derivations.writer.symbols import FUNCTIONS, NotCovered, Symbol, plain, value_of

CASTS = "to", "_to_copy", "type_as", "convert_element_type"
FUSED = (
    "layer_norm rms_norm group_norm batch_norm instance_norm softmax log_softmax logsumexp nll_loss"
)
FUSED += " cosine_similarity"
END = 2**63 - 1  # of a slice that has none
ELEMENTWISE = {
    "neg": np.negative, "abs": np.absolute, "pow": np.power, "round": np.rint,
    "eq": np.equal, "ne": np.not_equal, "gt": np.greater, "lt": np.less, "ge": np.greater_equal,
    "le": np.less_equal, "bitwise_not": np.invert, "atan": np.arctan, "sgn": np.sign,
    "erf": symbols.erf, "sigmoid": symbols.sigmoid, "rsqrt": lambda x: x**-0.5,
    "erfc": symbols.SHORT_FOR["erfc"], "isfinite": np.isfinite, "detach": f.stop_gradient,
    "relu": lambda x: symbols.elementwise("maximum", np.maximum, x, 0, detail=1),
}  # fmt: skip
for name in {*symbols.ELEMENTWISE, *symbols.ON_INTEGERS, *symbols.SHORT_FOR} - {"add", "divide"}:
    if hasattr(np, name):
        ELEMENTWISE.setdefault(name, getattr(np, name))


def in_order(function: Callable) -> Callable:
    return lambda *first, **others: function(*first, *others.values())


def in_float32(formula: Callable) -> Callable:
    """As a kernel does: half precision is widened on the way in, and rounded on the way out."""

    def rule(x: Symbol, dtype: Any = None, **others: Any) -> Any:
        x = f.astype(x, dtype)
        result = formula(f.widened(x), **others)
        if isinstance(result, formulas.Updating):
            return result._replace(y=f.astype(result.y, f.dtype_of(x)))
        return f.astype(result, f.dtype_of(x))

    return rule


def axes(x: Symbol, dim: Any) -> Any:
    """To PyTorch, no axes mean all. And a single number has an axis 0 to sum over."""
    return None if dim is None or not x.ndim or (isinstance(dim, list) and not dim) else dim


def refuse(what: str) -> Any:
    raise NotCovered(what)


def scaled(x: Any, alpha: Any) -> Any:
    return x if not isinstance(alpha, Symbol) and alpha == 1 else alpha * x


def multiply(x: Any, other: Any) -> Symbol:
    """PyTorch spells a / x as reciprocal(x) · a."""
    node = x.node if isinstance(x, Symbol) else None
    is_number = not isinstance(other, Symbol) or other.node.is_number
    if is_number and node and node.op == "divide" and node.args[0] is node.graph.constant(1):
        return other / Symbol(node.args[1])
    return x if not isinstance(other, Symbol) and other == 1 else x * other


def divide(x: Any, other: Any, rounding_mode: Any = None) -> Any:
    if rounding_mode == "floor" and np.asarray(value_of(x)).dtype.kind != "f":
        return x // other
    return {None: np.positive, "floor": np.floor, "trunc": np.trunc}[rounding_mode](x / other)


def nan_to_num(x: Symbol, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Symbol:
    limits = f.finfo(f.dtype_of(x))
    y = f.where(np.isnan(x), 0.0 if nan is None else nan, x)
    y = f.where(x == np.inf, limits.max if posinf is None else posinf, y)
    return f.where(x == -np.inf, limits.min if neginf is None else neginf, y)


def reduction(op: str) -> Callable:
    def reduce(x: Symbol, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Symbol:
        return FUNCTIONS[op](x, axes(x, dim), dtype, keepdims=keepdim)

    return reduce


def extreme(op: str) -> Callable:
    """With `dim`, PyTorch gives the index as well, and all the gradient to the first of a tie."""

    def rule(x: Symbol, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
        if dim is None:
            return FUNCTIONS[op](x) if other is None else getattr(np, f"{op}imum")(x, other)
        index = FUNCTIONS[f"arg{op}"](x, dim := plain(dim), keepdims=True)
        both = moves.take_along_axis(x, index, dim, may_wrap=False), index
        return [y if keepdim else y.squeeze(dim) for y in both]

    return rule


def spread(op: str) -> Callable:
    def rule(x: Symbol, dim: Any = None, keepdim: bool = False, **how: Any) -> Symbol:
        ddof = (
            int(how.get("unbiased", True)) if how.get("correction") is None else how["correction"]
        )
        return FUNCTIONS[op](x, axes(x, dim), ddof=ddof, keepdims=keepdim)

    return in_float32(rule)


def with_mean(op: str) -> Callable:
    def rule(x: Symbol, dim: Any = None, keepdim: bool = False, **how: Any) -> tuple:
        return spread(op)(x, dim=dim, keepdim=keepdim, **how), reduction("mean")(x, dim, keepdim)

    return rule


def vector_norm(
    x: Symbol, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return in_float32(f.vector_norm)(
        f.astype(x, dtype), axis=axes(x, dim), keepdims=keepdim, ord=ord
    )


def sliced(x: Symbol, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Symbol:
    ends = [
        None if not isinstance(n, Symbol) and n == usual else n
        for n, usual in ((start, 0), (end, END), (step, 1))
    ]
    return x if all(n is None for n in ends) else moves.along(x, plain(dim), slice(*ends))


def squeeze(x: Symbol, dim: Any = None) -> Symbol:
    """Unlike NumPy's, it passes over an axis whose size is not 1."""
    return x.squeeze([k for k in f.axes_of(x, axes(x, dim)) if np.shape(x.node.value)[k] == 1])


def expand(x: Symbol, size: list) -> Symbol:
    old = [None] * (len(size) - x.ndim) + [*x.shape]
    size = [own if value_of(n) == -1 else n for n, own in zip(size, old)]
    return x if tuple(map(value_of, size)) == np.shape(x.node.value) else f.broadcast_to(x, size)


def flatten(x: Symbol, start_dim: int = 0, end_dim: int = -1) -> Symbol:
    first, last = (plain(k) % max(x.ndim, 1) for k in (start_dim, end_dim))
    return x if first == last else x.reshape(*x.shape[:first], -1, *x.shape[last + 1 :])


def chunk(x: Symbol, chunks: Any, dim: int = 0) -> list:
    width = (x.shape[plain(dim)] + (plain(chunks) - 1)) // plain(chunks)
    return split(x, width, dim, count_is_fixed=True)


def split(x: Symbol, split_size: Any, dim: int = 0, count_is_fixed: bool = False) -> list:
    dim = plain(dim)
    if isinstance(split_size, list):
        return moves.split(x, [*itertools.accumulate(split_size[:-1])], dim)
    count = (x.shape[dim] + split_size - 1) // split_size
    count = value_of(count) if count_is_fixed else symbols.frozen(count)
    return moves.split(x, [scaled(split_size, k) for k in range(1, count)], dim)


def unbind(x: Symbol, dim: Any = 0) -> list:
    """Along axis 0 it is a loop over the batch. Along another, the text can insist on the count."""
    count = x.shape[dim := plain(dim)]
    (count == value_of(count)).condition()
    return [moves.along(x, dim, k) for k in range(value_of(count) if dim else plain(count))]


def index_put(x: Symbol, indices: list, values: Symbol, accumulate: bool = False) -> Symbol:
    *before, mask = indices
    if accumulate or values.ndim or mask.dtype != bool or any(i is not None for i in before):
        refuse("writing into a tensor at indices (`where` or `cat` would do)")
    return f.where(mask[(..., *[None] * (x.ndim - len(before) - mask.ndim))], number(values), x)


def one_in_each_row(x: Symbol, dim: Any, index: Symbol) -> Symbol:
    shape = list(np.shape(x.node.value))
    shape[dim := plain(dim)] = 1
    if list(np.shape(index.node.value)) != shape:
        refuse("scattering other than one entry into each row")
    return moves.one_hot(index, x.shape[dim], dim)


def number(x: Any) -> Any:
    """A tensor that holds one given number, as that number."""
    is_one = isinstance(x, Symbol) and x.node.op == "full" and not x.ndim
    return Symbol(x.node.args[1]) if is_one else x


def padded(x: Symbol, pad: list, value: Any = None, mode: str = "constant") -> Symbol:
    ends = [pad[k : k + 2] for k in range(0, len(pad), 2)][::-1]
    return moves.pad(
        x, [[0, 0]] * (x.ndim - len(ends)) + ends, mode, 0.0 if value is None else value
    )


def arange(*first: Any, dtype: Any, **others: Any) -> Symbol:
    return f.arange(*first, *others.values(), dtype=dtype)


def new_full(x: Symbol, size: list, fill_value: Any, dtype: Any = None) -> Symbol:
    return f.full(size, fill_value, f.dtype_of(x) if dtype is None else dtype)


def filled(name: str, value: float) -> dict[str, Callable]:
    return {
        name: partial(f.full, fill_value=value),
        f"{name}_like": partial(f.full_like, fill_value=value),
        f"new_{name}": partial(new_full, fill_value=value),
    }


def cast(x: Symbol, dtype: Any = None, other: Any = None) -> Symbol:
    return f.astype(x, dtype if other is None else f.dtype_of(other))


def asserted(x: Symbol) -> bool:
    frame = next(frame for frame, _ in callers() if not is_machinery(frame))
    return bool(x.node.value) if is_assertion(frame) else x.condition()


def item(x: Symbol) -> Symbol:
    """A plain number passes no gradient on."""
    if not isinstance(x, Symbol):
        refuse("a count that the layer keeps, such as of its batches")
    return number(x) if number(x) is not x else symbols.new("item", x.node.value.item(), x)


# What is no step of the formula. Each answer is a number, or a list of them.
QUESTIONS: dict[str, Callable] = {
    "dim": lambda x: x.ndim,
    "sym_size": lambda x, *dim: x.shape[dim[0]] if dim else list(x.shape),
    "size": lambda x: [*map(plain, x.shape)],
    "sym_numel": lambda x: x.size,
    "numel": lambda x: plain(x.size),
    "is_contiguous": lambda x, *how: True,
    "sym_is_contiguous": lambda x, *how: True,
    "is_strides_like_format": lambda x, *how: False,
    "is_non_overlapping_and_dense": lambda x: True,
    "sym_storage_offset": lambda x: 0,
    "sym_stride": lambda x: [1] * x.ndim,
    "stride": lambda x: [1] * x.ndim,
    "is_nonzero": asserted,
    **dict.fromkeys(["item", "_local_scalar_dense"], item),
}


RULES: dict[str, Callable] = {
    **{name: in_order(function) for name, function in ELEMENTWISE.items()},
    "add": lambda x, other, alpha=1: x + scaled(other, alpha),
    "sub": lambda x, other, alpha=1: x - scaled(other, alpha),
    "rsub": lambda x, other, alpha=1: other - scaled(x, alpha),
    "mul": in_order(multiply),
    "div": divide,
    "nan_to_num": nan_to_num,
    "lerp": lambda x, end, weight: x + weight * (end - x),
    "where": lambda condition, **both: f.where(condition, *map(number, both.values())),
    "masked_fill": lambda x, mask, value: f.where(mask, number(value), x),
    **dict.fromkeys(["clamp", "clamp_min", "clamp_max"], f.clip),
    # Reductions and products
    **{op: reduction(op) for op in ("sum", "mean", "argmax", "argmin", "any", "all")},
    **{f"a{op}": reduction(op) for op in ("max", "min")},
    **{op: extreme(op) for op in ("max", "min")},
    **{op: spread(op) for op in ("var", "std")},
    **{f"{op}_mean": with_mean(op) for op in ("var", "std")},
    "linalg_vector_norm": vector_norm,
    "cumsum": in_order(moves.cumsum),
    **dict.fromkeys(["matmul", "mm", "bmm", "mv", "dot"], in_order(f.matmul)),
    "linear": lambda x, weight, bias=None: x @ weight.T if bias is None else x @ weight.T + bias,
    "einsum": lambda equation, tensors, path=None: f.einsum(equation, *tensors),
    # Moves
    **dict.fromkeys(["view", "reshape", "_unsafe_view"], in_order(moves.reshape)),
    "flatten": flatten,
    "permute": in_order(moves.transpose),
    "transpose": in_order(moves.swapaxes),
    "unsqueeze": in_order(moves.expand_dims),
    "squeeze": squeeze,
    "expand": expand,
    "slice": sliced,
    "select": lambda x, dim, index: moves.along(x, dim, index),
    "index": lambda x, indices: x[tuple(slice(None) if i is None else i for i in indices)],
    "index_select": lambda x, dim, index: moves.along(x, plain(dim), index),
    "embedding": lambda weight, indices, padding_idx=-1, **how: (
        weight[indices] if plain(padding_idx) < 0 else refuse("an embedding's padding_idx")
    ),
    "gather": lambda x, dim, index: moves.take_along_axis(x, index, plain(dim), may_wrap=False),
    "take_along_dim": lambda x, indices, dim: moves.take_along_axis(x, indices, plain(dim)),
    "masked_select": lambda x, mask: x[expand(mask, [*x.shape])],
    "diagonal": lambda x, offset=0, dim1=0, dim2=1: moves.diagonal(x, offset, dim1, dim2),
    "index_put": index_put,
    "scatter": lambda x, dim, index, src=None, value=None: f.where(
        one_in_each_row(x, dim, index), value if src is None else src, x
    ),
    "scatter_add": lambda x, dim, index, src: x + one_in_each_row(x, dim, index) * src,
    "one_hot": lambda x, num_classes=-1: (
        f.astype(moves.one_hot(x[..., None], num_classes, -1), np.int64)
        if value_of(num_classes) > 0
        else refuse("one_hot with no num_classes")
    ),
    "cat": in_order(moves.concatenate),
    "stack": in_order(moves.stack),
    "chunk": chunk,
    "split": split,
    "split_with_sizes": in_order(split),
    "unbind": unbind,
    "flip": in_order(moves.flip),
    "roll": lambda x, shifts, dims=(): moves.roll(x, shifts, dims or None),
    "tril": in_order(np.tril),
    "triu": in_order(np.triu),
    "repeat": in_order(moves.tile),
    "repeat_interleave": lambda x, repeats, dim=None: moves.repeat(x, repeats, plain(dim)),
    **dict.fromkeys(["pad", "constant_pad_nd"], padded),
    # Copies, casts and new tensors
    **dict.fromkeys(["clone", "alias", "contiguous", "lift_fresh"], lambda x: x),
    **dict.fromkeys(CASTS, cast),
    "copy": lambda x, src: cast(expand(src, [*x.shape]), other=x),
    "fill": lambda x, value: f.full_like(x, number(value)),
    "arange": arange,
    "eye": lambda n, dtype, m=None: f.eye(n, m, dtype),
    "full": f.full,
    "scalar_tensor": lambda value, dtype: f.full((), value, dtype),
    "full_like": f.full_like,
    "new_full": new_full,
    **filled("zeros", 0.0),
    **filled("ones", 1.0),
    # Formulas
    **{name: in_float32(vars(formulas)[name]) for name in FUSED.split()},
    **{
        name: vars(formulas)[name]
        for name in ("dropout", "gelu", "softplus", "elu", "xlogy", "hardtanh")
    },
    "nll_loss_nd": in_float32(formulas.nll_loss),
    "scaled_dot_product_attention": in_float32(formulas.attention),
    "celu": lambda x, alpha=1.0: formulas.elu(x, alpha, 1, 1 / alpha),
}
