"""Answering a PyTorch habit with our own spelling."""

from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

Kind = TypeVar("Kind", bound=type)
ARGUMENTS = {"dim": "axis=", "keepdim": "keepdims=", "unbiased": "ddof=", "correction": "ddof="}
METHODS = {
    "view": "t.reshape(...)",
    "permute": "t.transpose(...)",
    "unsqueeze": "np.expand_dims(t, axis)",
    "clamp": "t.clip(low, high)",
    "pow": "t ** n",
    "rsqrt": "t ** -0.5",
    "numel": "t.size",
    "nelement": "t.size",
    "dim": "t.ndim",
    "tolist": "t.numpy().tolist()",
    "zero_": "p.grad = None",
    "float": "t.astype(np.float32)",
    "double": "t.astype(np.float64)",
    "long": "t.astype(np.int64)",
    "clone": "t.copy()",
    "contiguous": "nothing in its place",
    "cpu": 't.to("cpu")',
    "cuda": 't.to("cuda")',
    "masked_fill": "np.where(mask, value, t)",
    "requires_grad_": "t.requires_grad = True",
}
FUNCTIONS = {"cat": "concatenate", "clamp": "clip"}
FUNCTIONS |= dict.fromkeys(["Generator", "randint", "multinomial"], "random.default_rng(seed)")


class Size(int):
    """A number of entries, which knows what to say when it is called."""

    def __call__(self, *axis: Any, **named: Any) -> NoReturn:
        index = "".join(f"[{i}]" for i in (*axis, *named.values()))
        raise TypeError(f"that is PyTorch's spelling; in tinynorm, write t.shape{index}")


def with_hints(tensor: Kind) -> Kind:
    """Give the class PyTorch's names. A `__getattr__` would slow the look-up of every other."""

    def no_method(name: str, _: object) -> NoReturn:
        raise AttributeError(f"that is PyTorch's spelling; in tinynorm, write {METHODS[name]}")

    def offered(value: object) -> list[str]:
        return [name for name in object.__dir__(value) if name not in METHODS]

    for name in METHODS:
        setattr(tensor, name, property(partial(no_method, name), doc=""))
    tensor.__dir__ = offered  # type: ignore[assignment]
    return tensor


def no_function(name: str) -> NoReturn:
    in_numpy = name in FUNCTIONS or (name in vars(np) and name[0] != "_")
    advice = f": use np.{FUNCTIONS.get(name, name)}" if in_numpy else ""
    raise AttributeError(f"tinynorm has no {name}{advice}", name=name)


def refuse(options: dict[str, Any]) -> None:
    """Name an argument that we do not take, and our spelling if it is PyTorch's."""
    for name in options:
        advice = f"write {ARGUMENTS[name]}, as in NumPy" if name in ARGUMENTS else "leave it out"
        raise TypeError(f"a Tensor does not take the argument {name}=; {advice}")
