"""A function, an object or a PyTorch Module, as one pure function of all that it computes with."""

import copy
import functools
import inspect
import keyword
import logging
import re
import types
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import argument_names, as_array, is_float

RESERVED = {"dy", "self", "ctx", "cache", "np", "tn", "torch", "math", "forward", "backward"}
RESERVED |= {"erf", "float", "sum", "max", "min", "abs", "round", *keyword.kwlist}
Slot = tuple[tuple[str, ...], Any, Any]  # a path of names, a dict or a list, and the key in it


class Layer:
    """`example` has a value for each of `inputs`, `options` and `attributes`, by name.

    The inputs are forward's `own`, then the `weights`, then the `buffers`, which get no gradient.
    """

    def __init__(self, forward: Any, given: list, options: dict[str, Any]) -> None:
        if isinstance(forward, type) and hasattr(forward, "forward"):
            forward = forward()
        self.owner, self.method = owner_of(forward)
        self.function = getattr(self.owner, self.method) if self.method else forward
        if not callable(self.function):
            raise TypeError(
                f"forward must be a function, an Op class or a layer, not {forward!r:.60}"
            )
        self.is_module = hasattr(self.owner, "named_buffers")
        self.title = title_of(type(self.owner) if self.method else forward)
        self.title += "Function" if self.is_module else ""  # so that pasting it hides no class
        function = self.owner.forward if self.is_module else self.function
        self.example, self.own = dict[str, Any](), list[str]()
        for name, value in zip(argument_names(function, len(given)), given):
            name = "x" if name == "input 0" else name.replace("input ", "x")
            self.own.append(self.add(name, value))
        self.options = {
            name: self.add(name, value)
            for name, value in (defaults(function, len(given)) | options).items()
        }
        self.weights, self.buffers = dict[str, Any](), dict[str, Any]()  # the layer's own arrays
        self.attributes, self.follows = dict[str, tuple[str, ...]](), dict[str, tuple]()
        if self.method:
            self.take_apart()

    def add(self, name: str, value: Any) -> str:
        name = unused(
            re.sub(r"^(?=\d)", "layer", re.sub(r"\W", "_", name)), {*self.example, *RESERVED}
        )
        self.example[name] = as_numbers(value)
        return name

    def take_apart(self) -> None:
        if self.is_module:
            weights, buffers = self.owner.named_parameters(), self.owner.named_buffers()
        else:
            found = {id(held[key]): ("_".join(p), held[key]) for p, held, key in slots(self.owner)}
            weights, buffers = [(n, x) for n, x in found.values() if hasattr(x, "shape")], []
        for group, arrays in (self.weights, weights), (self.buffers, buffers):
            for name, array in arrays:
                if is_float(as_numbers(array)):
                    group[self.add(name, array)] = array
        for path, held, key in slots(self.owner):
            if isinstance(held, dict) and isinstance(held[key], int | float):
                name = path[-1] if path[-1] not in self.example else "_".join(path)
                number = float(held[key]) if isinstance(held[key], float) else held[key]
                self.attributes[self.add(name, number)] = path

    @property
    def inputs(self) -> list[str]:
        return [*self.own, *self.weights, *self.buffers]

    def __call__(self, values: dict[str, Any], context: Any = None) -> tuple[Any, dict]:
        """Forward's result, and the weights and buffers as it leaves them. It runs on a copy."""
        arguments = [lent(values[name]) for name in self.own]
        options = {theirs: lent(values[name]) for theirs, name in self.options.items()}
        layer, arrays = self.copy_with(values) if self.method else (None, {})
        with context or nullcontext():
            result = (getattr(layer, self.method) if self.method else self.function)(
                *arguments, **options
            )
        return result, {name: held[key] for name, (held, key) in arrays.items()}

    def copy_with(self, values: dict[str, Any]) -> tuple[Any, dict[str, tuple]]:
        """The owner with these values in place of its own, and where it holds each array."""
        names = {id(array): name for name, array in (self.weights | self.buffers).items()}
        own = {path: held[key] for path, held, key in slots(self.owner)}
        # deepcopy takes what its memo holds for copied already. It refuses a computed tensor.
        memo = {id(x): x for x in own.values() if getattr(x, "grad_fn", None)}
        layer = copy.deepcopy(self.owner, memo | {k: values[name] for k, name in names.items()})
        places = {path: (held, key) for path, held, key in slots(layer)}
        for name, path in self.attributes.items():
            held, key = places[path]
            held[key] = self.number(name, values)
        return layer, {names[id(x)]: places[path] for path, x in own.items() if id(x) in names}

    def number(self, name: str, values: dict[str, Any]) -> Any:
        if name not in self.follows:
            return values[name]
        array, axis, p = self.follows[name]
        return values[array].shape[axis] ** p if p != 1 else values[array].shape[axis]


def main_input(layer: Layer) -> str:
    arrays = {n: layer.example[n] for n in layer.inputs if isinstance(layer.example[n], np.ndarray)}
    return max(arrays, key=lambda n: (n in layer.own, arrays[n].ndim, arrays[n].size))


def widen_example(layer: Layer, library: Any) -> list[str]:
    """Put 2 for each size of 1 in the largest input, so that it is not taken for broadcasting.

    Gives the other inputs that had to grow with it.
    """
    values, before = layer.example, dict(layer.example)
    arrays = [name for name in layer.own if isinstance(values[name], np.ndarray)]
    shape = values[main_input(layer)].shape
    alike = [name for name in arrays if values[name].shape == shape]
    for axis in np.flatnonzero(np.array(shape) == 1):
        along = [name for name in arrays if values[name].shape[axis : axis + 1] == (1,)]
        for chosen in (alike, along):
            with suppress(Exception):
                grown = {name: values[name].repeat(2, axis) for name in chosen}
                library.run(layer, values | grown)
                values.update(grown)
                break
    grown_floats = [n for n in arrays if values[n] is not before[n] and is_float(values[n])]
    return grown_floats if len(grown_floats) > 1 else []


def lent(x: Any) -> Any:
    """Forward may leave a value in a dict or a list, such as a running mean. So it gets a copy."""
    if type(x) is dict:
        return {key: lent(inner) for key, inner in x.items()}
    return [*map(lent, x)] if type(x) is list else x


def as_numbers(x: Any) -> Any:
    """Any library's array as NumPy's, with floats in float64."""
    if hasattr(x, "grad_fn"):
        x = (x.double() if x.is_floating_point() else x).numpy(force=True)
    return as_array(x) if is_array(x) else x


def owner_of(forward: Any) -> tuple[Any, str]:
    """The object that may hold weights, and the name of its method to call."""
    if inspect.ismethod(forward) and not isinstance(forward.__self__, type):
        return forward.__self__, forward.__name__
    if inspect.isroutine(forward) or isinstance(forward, np.ufunc | functools.partial):
        return None, ""
    if hasattr(forward, "forward") and not hasattr(forward, "named_buffers"):
        return forward, "forward"
    return (
        (forward, "__call__") if callable(forward) and hasattr(forward, "__dict__") else (None, "")
    )


def slots(holder: Any, path: tuple[str, ...] = (), seen: Any = None) -> Iterator[Slot]:
    """Each place in an object's attributes, lists and dicts, and in theirs."""
    seen = seen or set()  # the objects on the way here, one of which it may point back to
    held = holder if isinstance(holder, dict | list | tuple) else getattr(holder, "__dict__", {})
    for key in list(held) if isinstance(held, dict) else range(len(held)):
        value = held[key]
        # A Module keeps its parts in dicts of its own, whose names nobody writes.
        is_hidden = key in ("_modules", "_parameters", "_buffers")
        inner = path if is_hidden else (*path, str(key))
        if isinstance(value, int | float) or is_array(value):
            yield inner, held, key
        elif id(value) not in seen and not isinstance(value, SHARED):
            yield from slots(value, inner, seen | {id(holder)})


# What a copy does not copy
SHARED = type, types.ModuleType, types.FunctionType, types.MethodType, logging.Logger


def is_array(x: Any) -> bool:
    return hasattr(type(x), "shape")


def defaults(function: Any, count: int) -> dict[str, Any]:
    with suppress(TypeError, ValueError):  # not everything has a signature
        parameters = [*inspect.signature(function).parameters.values()]
        later = [p for k, p in enumerate(parameters) if k >= count or p.kind == p.KEYWORD_ONLY]
        if not isinstance(function, np.ufunc):
            return {p.name: p.default for p in later if p.default is not p.empty}
    return {}


def title_of(thing: Any) -> str:
    words = getattr(thing, "__name__", "").split("_")
    title = "".join(word[:1].upper() + word[1:] for word in words)
    return title if title.isidentifier() and title not in (*RESERVED, "Forward") else "MyOp"


def unused(name: str, taken: Collection[str]) -> str:
    return next(n for n in (name, *(f"{name}_{k}" for k in range(2, 999))) if n not in taken)
