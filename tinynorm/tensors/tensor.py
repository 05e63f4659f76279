"""Tensor: the engine's Value, with the operators and methods of a NumPy array.

Nothing ever writes into a Tensor's array. To change a Tensor is to point it at a new array, so
what an op saved for its backward pass cannot go stale.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from tinynorm import backend
from tinynorm.backend import Array
from tinynorm.engine import core, planning
from tinynorm.engine.core import Record, Value
from tinynorm.engine.modes import RECORDING, recording
from tinynorm.engine.op import Op
from tinynorm.engine.ops import elementwise, movement, reductions
from tinynorm.tensors import arrays, hints, views
from tinynorm.tensors.tracing import TRACING, refuse_to_cut
from tinynorm.tensors.views import view_of
from tinynorm.tensors.widening import Widened, widened

Axis = int | tuple[int, ...] | None
CONSTANTS = {int, float, bool, type(None)}  # what an op takes as it is


@hints.with_hints
class Tensor(Value, NDArrayOperatorsMixin):
    """An array whose gradient can be found. `tn.tensor` describes the arguments."""

    _name: str | None = None
    _is_state = False  # True for parameters, buffers and gradients, which `-=` changes in place
    _paused: Record | None = None  # a frozen leaf's record, which older tapes still point to
    _source: weakref.ref | None = None  # views.py explains these three
    _is_part = False
    _data_of: weakref.ref | None = None

    def __init__(
        self,
        data: Any,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
        name: str | None = None,
    ) -> None:
        self._array = arrays.new_array(unwrap(data), dtype, device, np.float32)
        self._name = name
        self.requires_grad = requires_grad

    @staticmethod
    def _new(array: Array, record: Record | None = None) -> Tensor:
        """A Tensor around an array that nobody else will write into. It makes no copy."""
        if type(array) is not np.ndarray and isinstance(array, np.generic):
            array = np.asarray(array)
        tensor = object.__new__(Tensor)
        tensor._array, tensor._record = array, record
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def size(self) -> int:
        """The number of entries."""
        return hints.Size(self._array.size)

    @property
    def dtype(self) -> np.dtype:
        """The NumPy dtype of the entries."""
        return self._array.dtype

    @property
    def device(self) -> str:
        """Where it lives: "cpu" or "cuda"."""
        return backend.device_of(self._array)

    @property
    def name(self) -> str | None:
        """Its label on the tape."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._record:
            self._record.name = name

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded, so that a gradient can reach it."""
        return self._record is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self._record is None:
            if self.dtype.kind != "f":
                raise TypeError(f"only floats have gradients, not {self.dtype}: use astype first")
            self._record = record = self._paused or Record(self._array, None, (), None, None)
            record.owner, record.name, record.dtype = weakref.ref(self), self._name, self.dtype
            self._source = self._data_of = None
        elif not wanted and self._record is not None:
            if self._record.parents:
                raise ValueError("this tensor is the result of an op: use detach() instead")
            self._record.owner, self._paused, self._record = None, self._record, None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward` has delivered here, or None."""
        with core.ONE_AT_A_TIME:
            grad = self._grad
            if grad is not None and not getattr(grad, "_is_state", False):
                # The engine left an array, or a Tensor that other leaves may have too.
                self._grad = wrap(unwrap(grad), getattr(grad, "_record", None))
                self._grad._is_state = True
            return self._grad

    @grad.setter
    def grad(self, value: Any) -> None:
        self._grad = None if value is None else like(self, value, "grad")

    def retain_grad(self) -> None:
        """Have `backward` fill this tensor's `.grad`, as it does a leaf's."""
        record_of(self).owner = weakref.ref(self)

    def backward(
        self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Add ∂self/∂leaf to every leaf's `.grad`. `gradient` is dy, and 1 for a single number."""
        retain = create_graph if retain_graph is None else retain_graph
        recording(create_graph, backward, self, gradient, retain, create_graph)

    # Operators. The mixin supplies the rarer ones, such as % and &, which carry no gradient.

    def __add__(self, other: Any) -> Tensor:
        return run(elementwise.Add(), (self, other), {})

    def __radd__(self, other: Any) -> Tensor:
        return run(elementwise.Add(), (other, self), {})

    def __sub__(self, other: Any) -> Tensor:
        return run(elementwise.Subtract(), (self, other), {})

    def __rsub__(self, other: Any) -> Tensor:
        return run(elementwise.Subtract(), (other, self), {})

    def __mul__(self, other: Any) -> Tensor:
        return run(elementwise.Multiply(), (self, other), {})

    def __rmul__(self, other: Any) -> Tensor:
        return run(elementwise.Multiply(), (other, self), {})

    def __truediv__(self, other: Any) -> Tensor:
        return run(elementwise.Divide(), (self, other), {})

    def __rtruediv__(self, other: Any) -> Tensor:
        return run(elementwise.Divide(), (other, self), {})

    def __pow__(self, other: Any) -> Tensor:
        return run(elementwise.Power(), (self, other), {})

    def __rpow__(self, other: Any) -> Tensor:
        return run(elementwise.Power(), (other, self), {})

    def __matmul__(self, other: Any) -> Tensor:
        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return matmul(other, self)

    def __neg__(self) -> Tensor:
        return self * -1

    def __abs__(self) -> Tensor:
        return self.abs()

    # The mixin has these too. They stand here so that a type checker knows their result.

    def __lt__(self, other: Any) -> Tensor:
        return super().__lt__(other)

    def __le__(self, other: Any) -> Tensor:
        return super().__le__(other)

    def __gt__(self, other: Any) -> Tensor:
        return super().__gt__(other)

    def __ge__(self, other: Any) -> Tensor:
        return super().__ge__(other)

    def __getitem__(self, index: Any) -> Tensor:
        parts = index if isinstance(index, tuple) else (index,)
        index = arrays.own_index([unwrap(part) for part in parts], self._array)
        return view_of(self, run(movement.Index(), (self,), {"index": index}))

    # Changing a tensor

    def __iadd__(self, other: Any) -> Tensor:
        return self._in_place(self + other)

    def __isub__(self, other: Any) -> Tensor:
        return self._in_place(self - other)

    def __imul__(self, other: Any) -> Tensor:
        return self._in_place(self * other)

    def __itruediv__(self, other: Any) -> Tensor:
        return self._in_place(self / other)

    def __ipow__(self, other: Any) -> Tensor:
        return self._in_place(self**other)

    def _in_place(self, result: Tensor) -> Tensor:
        """Finish `t -= x`: state changes in place, and for anything else it means `t = t - x`."""
        if tracing := TRACING.get():
            tracing.wrote = True
            if self.ndim == 0 and self.device == "cpu":
                return result  # inside an op we stand in for a scalar, which never changes,
            self._array, self._record = result._array, result._record  # or for an array, which does
            return self
        leaf = self._record is not None and not self._record.parents
        if leaf and RECORDING.get():
            raise RuntimeError(
                "a tensor with requires_grad=True cannot change while the tape is recording. "
                "Write `p -= step` inside `with tn.no_grad():`, or write `p.data -= step`."
            )
        if self._is_state and result._record and type(self) is not Tensor:
            raise RuntimeError(
                "a frozen parameter cannot take a step that has a gradient. "
                "Write `p += step` inside `with tn.no_grad():`, or write `p.data += step`."
            )
        if leaf or self._is_state:
            self.data = result
            return result if result._record else self
        if self._data_of and (owner := self._data_of()) is not None and owner._array is self._array:
            owner.data = result
            self._array = owner._array
            return self
        if result._record is None and result.shape == self.shape:
            views.refuse_update(self)
        if self._record and not RECORDING.get():  # the step is not recorded, but the past stays
            result = wrap(like(self, result, "the result")._array, self._record)
            self._record.owner = self._record.owner and weakref.ref(result)  # for retain_grad
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError(
            "a Tensor's entries cannot be assigned. Write t = np.where(mask, value, t); "
            "or, for a parameter, edit a = t.numpy().copy() and set t.data = a."
        )

    @property
    def data(self) -> Tensor:
        """The same numbers, off the tape. Assign to it to give this tensor new numbers."""
        data = self.detach()
        data._data_of = weakref.ref(self)
        return data

    @data.setter
    def data(self, value: Any) -> None:
        views.refuse_new_data(self)
        self._array = like(self, value, "the new data")._array

    # Mathematics, spelled as in NumPy. Each method only chooses ops.

    def sum(self, axis: Axis = None, *, keepdims: bool = False, **other: Any) -> Tensor:
        """The sum over `axis`, or over all entries."""
        return self._reduce(reductions.Sum(), axis, keepdims, **other)

    def mean(self, axis: Axis = None, *, keepdims: bool = False, **other: Any) -> Tensor:
        """The mean over `axis`, or over all entries."""
        return self._reduce(reductions.Mean(), axis, keepdims, **other)

    def max(self, axis: Axis = None, *, keepdims: bool = False, **other: Any) -> Tensor:
        """The largest entry over `axis`. Tied entries share the gradient."""
        return self._reduce(reductions.Max(), axis, keepdims, **other)

    def min(self, axis: Axis = None, *, keepdims: bool = False, **other: Any) -> Tensor:
        """The smallest entry over `axis`. Tied entries share the gradient."""
        return self._reduce(reductions.Min(), axis, keepdims, **other)

    def var(self, axis: Axis = None, *, ddof: int = 0, **other: Any) -> Tensor:
        """The variance over `axis`, which divides by N − ddof."""
        centered = self - self.mean(axis, **other | {"keepdims": True})
        biased = (centered * centered).mean(axis, **other)
        count = math.prod(self.shape[i] for i in self._axes(axis))
        return biased * (count / (count - ddof) if count > ddof else math.nan) if ddof else biased

    def std(self, axis: Axis = None, **options: Any) -> Tensor:
        """The square root of `var`. Where that is 0, so is the gradient."""
        root = flat_root(widened(self, np.float64).var(axis, **options))  # squares can underflow
        return (
            root.astype(self.dtype) if self.dtype.kind == "f" and "dtype" not in options else root
        )

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, **other: Any) -> Tensor:
        """The position of the largest entry. It carries no gradient."""
        hints.refuse(other)
        return wrap(self._array.argmax(axis, keepdims=keepdims))

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        """Whether some entry over `axis` is true."""
        return wrap(self._array.any(axis, keepdims=keepdims))

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        """Whether every entry over `axis` is true."""
        return wrap(self._array.all(axis, keepdims=keepdims))

    def reshape(self, *shape: Any) -> Tensor:
        """The same entries in another shape, given as numbers or as one tuple."""
        options = {"shape": shape[0] if len(shape) == 1 else shape}
        return view_of(self, run(movement.Reshape(), (self,), options))

    def transpose(self, *axes: Any) -> Tensor:
        """The axes in the given order, or reversed. To exchange two, use `swapaxes`."""
        if len(axes) == 2 and (self.ndim != 2 or axes[0] % 2 == 0):
            raise ValueError(
                f"transpose{axes} lists the new order of all axes, as in NumPy. "
                f"To exchange two axes, write swapaxes{axes}."
            )
        order = axes[0] if len(axes) == 1 else axes or None
        order = self._axes(None)[::-1] if order is None else self._axes(order)
        return view_of(self, run(movement.Transpose(), (self,), {"axes": order}))

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        """The tensor with two axes exchanged."""
        order = list(range(self.ndim))
        (i,), (j,) = self._axes(axis1), self._axes(axis2)
        order[i], order[j] = j, i
        return self.transpose(order)

    def squeeze(self, axis: Axis = None, **other: Any) -> Tensor:
        """The tensor without the given axes of size 1, or without all of them."""
        hints.refuse(other)
        return self.reshape(self._array.squeeze(axis).shape)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return self.transpose()

    def exp(self) -> Tensor:
        """e to the power of each entry."""
        return run(elementwise.Exp(), (self,), {})

    def log(self) -> Tensor:
        """The natural logarithm of each entry."""
        return run(elementwise.Log(), (self,), {})

    def sqrt(self) -> Tensor:
        """The square root of each entry."""
        return run(elementwise.Sqrt(), (self,), {})

    def tanh(self) -> Tensor:
        """The hyperbolic tangent of each entry."""
        return run(elementwise.Tanh(), (self,), {})

    def abs(self) -> Tensor:
        """The absolute value of each entry. At 0 the gradient is 0."""
        return run(elementwise.Abs(), (self,), {})

    def clip(self, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Tensor:
        """Each entry, moved to the nearer bound if it lies beyond one."""
        return np.clip(self, a_min, a_max, **bounds)

    def dot(self, b: Any) -> Tensor:
        """`np.dot(self, b)`."""
        return np.dot(self, b)

    def ravel(self, order: Any = "C") -> Tensor:
        """All entries in one row."""
        if order != "C":
            raise TypeError(
                f"flatten takes no {order!r}: to keep the first axis, write t.reshape(len(t), -1)"
            )
        return self.reshape(-1)

    flatten = ravel

    def _axes(self, axis: Any) -> tuple[int, ...]:
        if type(axis) is int:
            return (normalize_axis_index(axis, self.ndim),)
        return tuple(range(self.ndim)) if axis is None else normalize_axis_tuple(axis, self.ndim)

    def _reduce(
        self, op: Op, axis: Axis, keepdims: bool, dtype: Any = None, **other: Any
    ) -> Tensor:
        hints.refuse(other)
        x = self if dtype is None else self.astype(dtype)
        return run(op, (x,), {"axes": self._axes(axis), "keepdims": keepdims})

    # Other forms of the same numbers

    def copy(self) -> Tensor:
        """Another tensor with the same numbers, on the tape."""
        return run(movement.Reshape(), (self,), {"shape": self.shape})

    def detach(self) -> Tensor:
        """The same numbers, off the tape."""
        return view_of(self, wrap(self._array), is_part=False)

    def astype(self, dtype: DTypeLike, *, copy: bool = False) -> Tensor:
        """The tensor in another dtype. `copy` is moot, since arrays are never written into."""
        if (dtype := np.dtype(dtype)).kind not in "biuf":
            raise TypeError(f"a tensor holds floats, integers or booleans, not {dtype}")
        return self._converted(dtype if dtype.isnative else np.dtype(dtype.name), self.device)

    def to(self, device: str) -> Tensor:
        """The tensor on "cpu" or "cuda". Gradients flow back across the move."""
        return self._converted(self.dtype, device)

    def _converted(self, dtype: np.dtype, device: str) -> Tensor:
        if dtype == self.dtype and device == self.device:
            return wrap(self._array, self._record) if TRACING.get() else self  # an array's copies
        return run(movement.Convert(), (self,), {"dtype": dtype, "device": device})

    def numpy(self) -> np.ndarray:
        """The numbers as a read-only NumPy array, off the tape and on the CPU."""
        return backend.frozen(backend.to_device(self._array, "cpu")).view()

    def item(self) -> Any:
        """The only entry, as a Python number."""
        if TRACING.get():
            refuse_to_cut(self, "float(t), t.item() or a function from `math`")
        return self._array.item()

    # NumPy's protocols. dispatch.py needs Tensor too: this is the one link that runs both ways.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        from tinynorm.tensors import dispatch

        return dispatch.ufunc(ufunc, method, args, kwargs, self.device)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from tinynorm.tensors import dispatch

        return dispatch.function(function, args, kwargs)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        call = "making an array of it (np.asarray(t), np.sum([t, u]), array[mask] = t)"
        refuse_to_cut(self, call)
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    # Python's protocols

    __hash__ = object.__hash__

    def __getstate__(self) -> dict[str, Any]:  # a copy is a new leaf, with no tape behind it
        own = {"_grad": self.grad, "_record": self.requires_grad, "_paused": None}
        return vars(self) | own | {"_source": None, "_data_of": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _record=None)
        self.requires_grad = state["_record"]

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self._array.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self._array.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        text = np.array2string(self.numpy(), separator=", ", prefix="tensor(")
        text += f", dtype={self.dtype}" * (self.dtype not in (np.float32, np.int64, bool))
        text += ", device='cuda'" * (self.device == "cuda")
        text += ", requires_grad=True" * self.requires_grad
        return f"tensor({text}, name={self.name!r})" if self.name else f"tensor({text})"


wrap = Tensor._new


def unwrap(value: Any) -> Any:
    """A Tensor's array. Anything else stays as it is."""
    return value._array if isinstance(value, Tensor) else value


def as_tensor(value: Any, beside: Sequence = (), any_numbers: bool = False) -> Tensor:
    """`value` as a Tensor. A list or an ndarray joins the tensors `beside` it, on their device.

    Python floats (with `any_numbers`, integers too) also take their dtype.
    """
    if isinstance(value, Tensor):
        return value
    peers = [peer for peer in beside if isinstance(peer, Tensor)]
    on_gpu = backend.is_array(value) and backend.device_of(value) == "cuda"
    device = peers[0].device if peers and not on_gpu else None
    floats = next((peer.dtype for peer in peers if peer.dtype.kind == "f"), None)
    array = arrays.new_array(value, None, device, floats or np.float32)
    if any_numbers and floats and array.dtype.kind == "i" and not backend.is_array(value):
        array = array.astype(floats)
    return wrap(array)


def run(op: Op, inputs: Sequence, options: dict[str, Any]) -> Tensor:
    """The core's `run`, for inputs as users give them: numbers, lists, ndarrays and Tensors."""
    first = None
    for x in inputs:
        if isinstance(x, Tensor):
            if first is None:
                first = x._array
            elif type(x._array) is not type(first):
                raise backend.mixed_devices(type(op).__name__)
        elif type(x) not in CONSTANTS:
            return run(op, [as_input(x, inputs, op.broadcasts) for x in inputs], options)
    if first is None:
        return run(op, [Tensor(inputs[0]), *inputs[1:]], options)
    if op.widen_to is None or first.dtype.kind != "f":
        return core.run(op, inputs, options, wrap)
    y = core.run(Widened(op), inputs, options, wrap)
    if y._record:
        y._record.op_type = type(op)
    return y


def as_input(x: Any, beside: Sequence, any_numbers: bool) -> Any:
    """A Tensor, or a Python number, which never widens the dtype of an array."""
    if isinstance(x, np.generic | int | float) and np.asarray(x).dtype.kind in "biuf":
        return float(x) if isinstance(x, np.floating) else np.asarray(x).item()
    return x if type(x) in CONSTANTS else as_tensor(x, beside, any_numbers)


def like(tensor: Tensor, value: Any, what: str) -> Tensor:
    """`value` as a new Tensor of this tensor's dtype and device. It must have its shape."""
    value = value if isinstance(value, Tensor) else Tensor(value, tensor.dtype, tensor.device)
    if value.shape != tensor.shape:
        raise ValueError(f"{what} has shape {value.shape}, but its tensor has {tensor.shape}")
    if value._array.dtype != tensor._array.dtype or type(value._array) is not type(tensor._array):
        value = value.astype(tensor.dtype).to(tensor.device)
    return wrap(value._array, value._record)


def record_of(tensor: Tensor) -> Record:
    if tensor._record is None:
        raise RuntimeError(
            "this tensor is not on a tape: none of its inputs has requires_grad=True, "
            "or it was detached, or computed under no_grad, or it is a gradient that was taken "
            "without create_graph=True"
        )
    return tensor._record


def backward(y: Tensor, gradient: Any, retain: bool, create: bool) -> None:
    end, dy = record_of(y), first_gradient(y, gradient, create)
    tape, step = planning.plan({end: dy}, retain, create, wrap)
    core.backward(tape, dy, step)


def first_gradient(y: Tensor, gradient: Any, as_tensor: bool) -> Array:
    """The dy from which a backward pass starts."""
    if gradient is None and y._array.size != 1:
        raise ValueError(
            f"a backward pass starts from one number, but this tensor has shape {y.shape}. "
            "Reduce it to a loss first, or pass the gradient dy, of the same shape."
        )
    dy = wrap(np.ones_like(y._array)) if gradient is None else like(y, gradient, "dy")
    return dy if as_tensor else dy._array


def matmul(a: Any, b: Any) -> Tensor:
    a, b = as_tensor(a, [b], True), as_tensor(b, [a], True)
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(
            f"cannot multiply shapes {a.shape} @ {b.shape}: "
            "the first must have as many columns as the second has rows"
        )
    if b.ndim == 1:
        return matmul(a, b.reshape(len(b), 1)).squeeze(-1)
    if a.ndim == 1:
        return matmul(a.reshape(1, len(a)), b).squeeze(-2)
    return run(reductions.MatMul(), (a, b), {})


def flat_root(total: Tensor, degree: float = 2) -> Tensor:
    """The root of a sum of powers, with the gradient 0 at its kink in place of 0/0."""
    zero = total == 0
    return ((total + zero).sqrt() if degree == 2 else (total + zero) ** (1 / degree)) * ~zero
