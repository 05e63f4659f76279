"""A stand-in for an array, which computes as the array would and notes each step in a graph.

It does what goes entry by entry. functions.py and moves.py add the rest, to FUNCTIONS.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tinynorm.derivations.writer.frames import authors_line, callers, is_assertion, is_in
from tinynorm.derivations.writer.graph import MASKS, REDUCTIONS, STEPS, Node, behind

MOST_STEPS = 400
FUNCTIONS: dict[str, Callable] = {}
ELEMENTWISE = {"add", "subtract", "multiply", "divide", "power", "negative", "maximum", "minimum"}
ELEMENTWISE |= {"sqrt", "exp", "expm1", "log", "log1p", "absolute", "logaddexp", "hypot", "erf"}
ELEMENTWISE |= {"sin", "cos", "sinh", "cosh", "tanh", "arctan", *STEPS, *MASKS - REDUCTIONS}
ON_INTEGERS = {"floor_divide", "remainder"}
PYTHONS: dict[str, Any] = {  # on plain numbers, so that a size stays a whole number
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow,
    "floor_divide": operator.floordiv, "remainder": operator.mod, "equal": operator.eq,
    "not_equal": operator.ne, "floor": math.floor, "ceil": math.ceil, "trunc": math.trunc,
    "rint": round,
}  # fmt: skip
SHORT_FOR: dict[str, Any] = {
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "positive": lambda x: x,
    "fabs": abs,
    "exp2": lambda x: 2.0**x,
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "expit": lambda x: sigmoid(x),
    "erfc": lambda x: 1 - erf(x),
    "ndtr": lambda x: (1 + erf(x / math.sqrt(2))) / 2,
    "isfinite": lambda x: ~(np.isinf(x) | np.isnan(x)),
    "logical_and": lambda a, b: is_true(a) & is_true(b),
    "logical_or": lambda a, b: is_true(a) | is_true(b),
    "logical_not": lambda x: ~is_true(x),
    "vecdot": lambda a, b: (a * b).sum(-1),
}


class NotCovered(Exception):
    """Forward did something that has no rule. It is no TypeError, which an operator swallows."""


class Pinned(Exception):
    """Forward needs an option as a plain number, as for an axis, so it cannot stay a symbol."""


class Symbol(NDArrayOperatorsMixin):
    def __init__(self, node: Node) -> None:
        self.node = node

    def lift(self, x: Any) -> "Symbol":
        """Anything that forward computes with, as a part of this graph."""
        if isinstance(x, Symbol):
            return x
        if isinstance(x, slice):
            parts = [self.lift(part) for part in (x.start, x.stop, x.step)]
            return new("slice", slice(*map(value_of, parts)), *parts)
        if isinstance(x, np.ndarray | list | range) and np.ndim(x):
            return table(np.asarray(x), self.lift(None))
        if not isinstance(x, int | float | str | np.generic | np.ndarray | None):
            raise NotCovered(f"computing with a {type(x).__name__} that is none of its inputs")
        plain = x.item() if isinstance(x, np.generic | np.ndarray) else x
        return Symbol(self.node.graph.constant(plain))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if isinstance(kwargs.get("out", [0])[0], Symbol) and kwargs["out"][0] is args[0]:
            del kwargs["out"]  # `a += b`, which we read as `a = a + b`
        if method != "__call__" or kwargs:
            how = f".{method}" if method != "__call__" else f" with {min(kwargs)}="
            raise NotCovered(f"np.{name}{how}")
        symbols = [self.lift(arg) for arg in args]
        if name in SHORT_FOR or name == "matmul":
            return (SHORT_FOR.get(name) or FUNCTIONS[name])(*symbols)
        is_whole = all(x.node.is_number or x.dtype.kind != "f" for x in symbols)
        if name not in ELEMENTWISE and not (name in ON_INTEGERS and is_whole):
            raise NotCovered(f"np.{name}" if hasattr(np, name) else f"the function {name}")
        whole = as_a_sigmoid(name, *symbols)
        return elementwise(name, ufunc, *symbols) if whole is None else whole

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("shape", "ndim", "size") and len(args) == 1:
            return getattr(args[0], name)
        if name not in FUNCTIONS:
            raise NotCovered(f"{function.__module__.replace('numpy', 'np')}.{name}")
        return FUNCTIONS[name](*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise (AttributeError if name[0] == "_" else NotCovered)(f".{name}")
        return functools.partial(FUNCTIONS[name], self)

    def __getitem__(self, index: Any) -> "Symbol":
        return FUNCTIONS["index"](self, index)

    ndim = property(lambda self: np.ndim(self.node.value))
    size = property(lambda self: product(self.shape))
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    @property
    def shape(self) -> tuple:
        return tuple(size(self.node, axis) for axis in range(self.ndim))

    @property
    def dtype(self) -> np.dtype:
        """It remembers whose it is, so that `y.astype(x.dtype)` stays just that."""
        return np.dtype(np.asarray(self.node.value).dtype, metadata={"of": self})

    # Leaving the graph

    def __bool__(self) -> bool:
        frame = next(frame for frame, _ in callers() if not is_in(frame, __name__))
        return bool(self.node.value) if is_assertion(frame) else self.condition()

    def condition(self) -> bool:
        if not self.node.is_number or any(node.op == "item" for node in behind([self.node])):
            raise NotCovered("an `if` on an array's values (`where` would do)")
        if self.node.op != "constant":
            self.node.graph.conditions[self.node] = bool(self.node.value)
        return bool(self.node.value)

    def __index__(self) -> int:
        return operator.index(plain(self, "an input as an index into a fixed table, or as a count"))

    def __float__(self) -> float:
        return float(plain(self))

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        if self.node.is_number:
            holder = np.empty((), object)  # as for np.prod(x.shape)
            holder[()] = self
            return holder
        if any(is_in(frame, "tinynorm.tensors") for frame, _ in callers()):
            raise NotCovered("tinynorm's own functions (the same formula in NumPy would do)")
        raise NotCovered("making a plain array of it, as writing into one or indexing a table does")

    def __setitem__(self, index: Any, value: Any) -> None:
        raise NotCovered("writing into an array (`where` or `concatenate` would do)")

    def __iter__(self) -> Any:
        raise NotCovered("a loop over an array")

    __hash__ = object.__hash__


def new(op: str, value: Any, *args: Any, detail: Any = None) -> Symbol:
    """A step of forward. At least one of its arguments is a symbol already."""
    args = lifted(*args)
    graph = args[0].node.graph
    node = graph.node(op, *(arg.node for arg in args), detail=detail)
    graph.arrays += node.value is None and not node.is_number
    node.value = value.item() if node.is_number and isinstance(value, np.generic) else value
    if graph.arrays > MOST_STEPS:
        raise NotCovered(f"a forward of more than {MOST_STEPS} steps")
    return Symbol(node)


def lifted(*args: Any) -> tuple[Symbol, ...]:
    return tuple(map(next(arg for arg in args if isinstance(arg, Symbol)).lift, args))


def value_of(x: Any) -> Any:
    return x.node.value if isinstance(x, Symbol) else x


def plain(x: Any, how: str = "taking a plain number out of an array") -> Any:
    """A number's value, for good: so an option is pinned, and a size must stay what it is."""
    if isinstance(x, Symbol) and x.node.op != "constant":
        if not x.node.is_number:
            raise NotCovered(how)
        if x.node.options:
            raise Pinned(*x.node.options)
        frozen(x)
    return value_of(x)


def frozen(x: Symbol) -> Any:
    (x == x.node.value).condition()
    x.node.graph.frozen.append(authors_line(callers()))
    return x.node.value


def table(values: np.ndarray, dtype: Symbol) -> Symbol:
    return new("table", values, dtype, detail=repr(values.tolist()))


def product(numbers: Any) -> Any:
    return functools.reduce(operator.mul, numbers) if len(numbers) else 1


def size(node: Node, axis: int) -> Symbol:
    """The size of an axis, told by the earliest array that has it: x's, and not that of x * x."""
    shape = np.shape(node.value)
    n, back = shape[axis], axis - len(shape)
    if node.op in REDUCTIONS and axis in node.detail:
        return Symbol(node.graph.constant(1))
    if node.op == "reshape" and node.args[axis + 1].value != -1:
        return Symbol(node.args[axis + 1])
    if node.op == "transpose":
        return size(node.args[0], node.detail[axis])
    if node.op == "matmul" and back >= -2:
        return size(node.args[back], np.ndim(node.args[back].value) + back)
    if node.op in (*ELEMENTWISE, *REDUCTIONS, "matmul", "cast", "where", "sigmoid"):
        for arg in sorted(node.args, key=lambda arg: -np.size(arg.value)):
            if np.ndim(arg.value) >= -back and np.shape(arg.value)[back] == n:
                return size(arg, np.ndim(arg.value) + back)
    return new("size", n, Symbol(node), detail=axis)


def elementwise(op: str, function: Callable, *args: Any, detail: Any = None) -> Symbol:
    symbols = list(lifted(*args))
    if all(x.node.is_number for x in symbols):
        function = PYTHONS.get(op, function)
    value = function(*map(value_of, symbols))
    if all(x.node.op == "constant" for x in symbols):
        return symbols[0].lift(value)
    for k, x in enumerate(symbols):  # arithmetic broadcasts by itself
        others = [np.shape(value_of(other)) for other in symbols if other is not x]
        if x.node.op == "broadcast_to" and np.shape(value) in others:
            symbols[k] = Symbol(x.node.args[0])
    return new(op, value, *symbols, detail=detail)


def is_true(x: Symbol) -> Symbol:
    return x if x.dtype == bool else x != 0


def erf(x: Symbol) -> Symbol:
    return elementwise("erf", np.vectorize(math.erf, [float]), x)


def sigmoid(x: Symbol) -> Symbol:
    return elementwise("sigmoid", lambda z: 1 / (1 + np.exp(-z)), x)


def as_a_sigmoid(op: str, a: Symbol, b: Any = None) -> Symbol | None:
    """a / (1 + exp(u)) as one step, since the chain rule would make inf · 0 of a large u."""
    if op == "power" and b.node.op == "constant" and b.node.value == -1:
        op, a, b = "divide", a.lift(1), a
    parts = b.node.args if op == "divide" and b.node.op == "add" and not b.node.is_number else ()
    for one, e in (parts, parts[::-1]) if parts else ():
        if one.op == "constant" and one.value == 1 and e.op == "exp":
            u = e.args[0]
            s = sigmoid(Symbol(u.args[0]) if u.op == "negative" else -Symbol(u))
            return s if a.node.op == "constant" and a.node.value == 1 else a * s
    return None
