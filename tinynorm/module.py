"""Module: a function with state. Parameters are learned; buffers are state that is not."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tinynorm import backend
from tinynorm.engine.modes import no_grad
from tinynorm.tensors.arrays import new_array
from tinynorm.tensors.state import UNDO, as_state, assign, is_result, undo_later
from tinynorm.tensors.tensor import Tensor, as_tensor, unwrap, wrap

PARAMETRIZED = {"original0": "weight_g", "original1": "weight_v"}
PARAMETRIZED |= {"original": "weight_orig", "0._u": "weight_u", "0._v": "weight_v"}
CONTAINERS = (list, tuple, set, dict, deque)
STATISTICS = ("running_mean", "running_var")
FLOAT32_MAX = float(np.finfo(np.float32).max)
P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Parameter(Tensor):
    """A Tensor that a Module learns. Assign one to an attribute, and the Module finds it."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        super().__init__(data, requires_grad=requires_grad)
        as_state(self)


class Hook:
    """A forward hook on a module, until you call `remove`."""

    def __init__(self, module: "Module", fn: Callable) -> None:
        self._module, self._fn = module, fn

    def remove(self) -> None:
        """Take the hook off its module."""
        self._module._hooks = tuple(hook for hook in self._module._hooks if hook is not self)


class HasForward(Protocol[P, R]):
    """Tells a type checker that calling a module takes and gives what its `forward` does."""

    _hooks: tuple[Hook, ...]
    _buffers: tuple[str, ...]

    def forward(self, *inputs: P.args, **options: P.kwargs) -> R: ...


class Module:
    """A layer or a model. Assign its parameters and layers to attributes, and write `forward`."""

    training = True
    _buffers: tuple[str, ...] = ()
    _hooks: tuple[Hook, ...] = ()

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """What the module computes. Call the module itself, so that its hooks run too."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self: HasForward[P, R], *inputs: P.args, **options: P.kwargs) -> R:
        if self._buffers and (undo := UNDO.get()):
            buffers = {name: vars(self).get(name) for name in self._buffers}
            undo.callback(vars(self).update, buffers)
            for buffer in buffers.values():
                if buffer is not None:
                    undo_later(buffer)
        output = self.forward(*inputs, **options)
        for hook in self._hooks:
            replacement = hook._fn(self, inputs, output)
            output = output if replacement is None else replacement
        return output

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{name} is a Parameter, and a {type(value).__name__} in its place would not be "
                f"trained. Assign to {name}.data, or assign an nn.Parameter."
            )
        if name in self._buffers and value is not None and value is not vars(self).get(name):
            value = as_state(as_tensor(value).detach())
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Any) -> None:
        """Keep `tensor` under `name`, as state that is saved and moved but not trained."""
        self._buffers = (*self._buffers, name)
        setattr(self, name, tensor)

    def register_forward_hook(self, hook: Callable) -> Hook:
        """Call `hook(module, inputs, output)` after each forward. It may return a new output."""
        self._hooks = (*self._hooks, Hook(self, hook))
        return self._hooks[-1]

    # Finding what is inside

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """This module and all inside it, each once, with dotted names."""
        return _once(self._walk(""))

    def modules(self) -> Iterator["Module"]:
        """This module and all inside it, each once."""
        return (module for _, module in self.named_modules())

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Each parameter once, with its dotted name."""
        refuse_strays(self)
        return _once(item for item in self._state() if isinstance(item[1], Parameter))

    def parameters(self) -> Iterator[Tensor]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its dotted name."""
        return _once(item for item in self._state() if not isinstance(item[1], Parameter))

    def buffers(self) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers())

    def _children(self) -> list[tuple[str, "Module"]]:
        return [item for item in vars(self).items() if isinstance(item[1], Module)]

    def _walk(self, path: str) -> Iterator[tuple[str, "Module"]]:
        yield path, self
        for name, child in self._children():
            yield from child._walk(f"{path}.{name}" if path else name)

    def _state(self) -> Iterator[tuple[str, Tensor]]:
        for path, module in self._walk(""):
            for name, value in vars(module).items():
                if isinstance(value, Parameter) or (name in module._buffers and value is not None):
                    yield f"{path}.{name}" if path else name, value

    # Changing all of it at once

    def train(self, mode: bool = True) -> Self:
        """Put every layer in training mode, or with `mode=False` in eval mode."""
        self.training = mode
        for _, child in self._children():
            child.train(mode)
        for value in vars(self).values():  # such as a Dropout in a plain list
            for item in _held(value) if isinstance(value, CONTAINERS) else ():
                if isinstance(item, Module) and not any(True for _ in item._state()):
                    for _, inner in item._walk(""):
                        inner.training = mode
        return self

    def eval(self) -> Self:
        """Put every layer in eval mode: BatchNorm uses its running statistics, Dropout rests."""
        return self.train(False)

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on every module inside this one, and then on this one."""
        for _, child in self._children():
            child.apply(fn)
        fn(self)
        return self

    def zero_grad(self) -> None:
        """Set every parameter's `.grad` to None."""
        for _, tensor in self._state():
            tensor.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze every parameter, or freeze it with `False`."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def to(self, device: str) -> Self:
        """Move the parameters, their gradients and the buffers to "cpu" or "cuda"."""
        backend.to_device(np.empty(0), device)  # a module with no state refuses a bad device too
        return self._convert(lambda _, tensor: tensor.to(device))

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the floats among the parameters, their gradients and the buffers.

        Running statistics keep a wider dtype if they need it, and are never float16.
        """
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"dtype must be float16, float32 or float64, not {np.dtype(dtype)}")

        def convert(name: str, t: Tensor) -> Tensor:
            return t.astype(_dtype_for(name, t, t, dtype)) if t.dtype.kind == "f" else t

        return self._convert(convert)

    def _convert(self, convert: Callable[[str, Tensor], Tensor]) -> Self:
        # Each stays the same object, so that an optimizer made earlier still finds it.
        with no_grad():
            converted = [(t, convert(name, t)) for name, t in _once(self._state())]
        for tensor, new in converted:
            if unwrap(new) is not unwrap(tensor):
                wanted, tensor.requires_grad = tensor.requires_grad, False
                assign(tensor, unwrap(new))
                tensor.requires_grad = wanted
                tensor.grad = tensor.grad  # which brings it to the tensor's dtype and device
        return self

    # Saving and loading

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers, under PyTorch's names."""
        refuse_strays(self)
        return {name: wrap(unwrap(tensor)) for name, tensor in self._state()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Load all of a state dict, or none of it. Unless `strict`, names need not all match."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"state_dict must be a dict, such as tn.load(path), not {state_dict!r:.60}"
            )
        own = dict(self._state())
        state_dict = dict(_as_ours(name, value, own) for name, value in state_dict.items())
        faults = [
            f"{name} has shape {tuple(np.shape(value))}, but the model's has {own[name].shape}"
            for name, value in state_dict.items()
            if name in own and tuple(np.shape(value)) != own[name].shape
        ]
        if strict:
            needed = [name for name in own if not name.endswith("num_batches_tracked")]
            faults += [f"{name} is missing" for name in needed if name not in state_dict]
            faults += [f"{name} is not in the model" for name in state_dict if name not in own]
        elif state_dict and own.keys().isdisjoint(state_dict):
            faults.append(f"none of its names, such as {next(iter(state_dict))}, is in the model")
        if faults:
            raise ValueError("\n  ".join(["nothing was loaded, because", *faults]))
        new = []
        for name in own.keys() & state_dict.keys():
            tensor = own[name]
            value = wrap(new_array(unwrap(state_dict[name]), None, tensor.device, np.float64))
            new.append((tensor, value.astype(_dtype_for(name, tensor, value, tensor.dtype))))
        for tensor, value in new:
            assign(tensor, unwrap(value))

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}".replace("\n", "\n  ") for name, child in self._children()]
        if lines:
            return "\n  ".join([f"{type(self).__name__}(", *lines]) + "\n)"
        settings = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | tuple)
            and name[0] != "_"
            and name != "training"
        ]
        return f"{type(self).__name__}({', '.join(settings)})"


def wide_enough(dtype: DTypeLike, largest: float) -> np.dtype:
    """The dtype for a running statistic. A variance is a square, so it outgrows its input's."""
    return np.promote_types(dtype, np.float64 if largest > FLOAT32_MAX else np.float32)


def _dtype_for(name: str, tensor: Tensor, value: Tensor, dtype: Any) -> Any:
    """The dtype in which `tensor` is to take this value, so that no number of it becomes inf."""
    largest, array = 0.0, unwrap(value)
    if np.dtype(dtype).kind != "f":
        return dtype
    if array.size and array.dtype > dtype:
        largest = float(np.where(np.isfinite(array), np.abs(array), 0).max())
    if name.endswith(STATISTICS):
        return wide_enough(dtype, largest)
    if isinstance(tensor, Parameter) and largest > float(np.finfo(dtype).max):
        raise ValueError(
            f"nothing was changed: {name} holds {largest:.3g}, which is too large for "
            f"{np.dtype(dtype)}. Give the model a wider dtype."
        )
    return dtype


def refuse_strays(model: Module, kind: type[Tensor] = Parameter) -> None:
    """Refuse what is meant to be learned or saved, but lies where the model does not look."""
    held = [
        (module, name, item)
        for _, module in model._walk("")
        for name, value in vars(module).items()
        if isinstance(value, CONTAINERS) or (kind is Tensor and type(value) is Tensor)
        for item in _held(value)
    ]
    found = {id(tensor) for _, tensor in model._state()} if held else set()
    for module, name, item in held:
        own = [t for _, t in item._state()] if isinstance(item, Module) else [item]
        own = [t for t in own if id(t) not in found]
        learns = any(isinstance(t, kind) and t.requires_grad and not is_result(t) for t in own)
        only_buffers = own and isinstance(item, Module) and not _has_parameters(item)
        if learns or only_buffers:
            raise TypeError(
                f"{type(module).__name__}.{name} would be neither trained nor saved. Keep layers "
                "in an nn.ModuleList or nn.ModuleDict, and each weight as an nn.Parameter in an "
                "attribute. If it is not to learn, freeze it with its own requires_grad_(False)."
            )


def _held(value: Any, depth: int = 3) -> Iterator[Module | Tensor]:
    """The modules and tensors in a value, which may be a plain list or dict of them."""
    if isinstance(value, Module | Tensor):
        yield value
    elif depth and isinstance(value, CONTAINERS):
        items = value.values() if isinstance(value, dict) else value
        if not {str, int, float}.issuperset(map(type, items)):  # a vocabulary may be long
            for item in items:
                yield from _held(item, depth - 1)


def _has_parameters(module: Module) -> bool:
    return any(isinstance(tensor, Parameter) for _, tensor in module._state())


def _as_ours(name: str, value: Any, own: Mapping[str, Tensor]) -> tuple[str, Any]:
    """An entry of a state dict that PyTorch wrote in one of its other ways."""
    if str(name).endswith("num_batches_tracked") and tuple(np.shape(value)) == (1,):
        return name, value[0]
    owner, _, part = str(name).partition("parametrizations.weight.")
    ours = owner + PARAMETRIZED.get(part, "?")
    return ours if name not in own and ours in own else name, value


def _once(named: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Skip what has been met before under another name, such as a tied weight."""
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
