"""Whose code is being checked: an Op, a pair of functions, an object or a PyTorch Function.

Behind this seam they are all alike: arrays go in, and a result and gradients come out. Every run
starts from fresh copies, so the caller's own objects stay as they were.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinynorm.checks.usercode.shield import same_draws
from tinynorm.engine.broadcasting import sum_to
from tinynorm.tensors.guards import sums_to
from tinynorm.tensors.tensor import Tensor

Patch = tuple[Any, str, Any]  # an object or a dict, a name in it, and a value to put there


@dataclass(frozen=True)
class Subject:
    form: str  # "op", "pair", "object" or "function"
    code: Any
    options: dict[str, Any]
    names: tuple[str, ...]  # of forward's arguments
    in_torch: bool = False
    wanted: tuple[int, ...] = ()  # the inputs whose gradients are checked
    answers: tuple[int, ...] = ()  # the input that each of backward's results belongs to
    patches: tuple[Patch, ...] = ()  # changes to the code, which last only while it runs
    is_random: bool = False
    is_loss: bool = False  # whether backward is called with no dy, as a loss's is
    witness: Callable[[str, list], object] = lambda role, arrays: (
        None
    )  # is shown what goes in and out
    has_more_results: bool = False  # than the inputs account for

    @property
    def title(self) -> str:
        if self.form == "pair":
            return getattr(self.code[1], "__name__", "backward")
        return f"{(type(self.code) if self.form == 'object' else self.code).__name__}.backward"

    @property
    def backward(self) -> Callable:
        return self.code[1] if self.form == "pair" else self.code.backward

    def result(self, inputs: list) -> np.ndarray:
        """y, for these inputs."""
        with self.running():
            return self.start(inputs)[0]

    def gradients(self, inputs: list, dy: np.ndarray, needs: Any = None) -> list:
        """What backward gives for each input, or None."""
        with self.running():
            return self.start(inputs, needs)[1](dy)

    def start(self, inputs: list, needs: Any = None) -> tuple[Any, Callable]:
        """Run forward. Gives y, and a function from dy to the gradients."""
        needs = needs or tuple(i in self.wanted for i in range(len(inputs)))
        inputs, options = [self.lent(x) for x in inputs], fresh(self.options)
        self.witness("inputs", inputs)
        if self.form == "function":
            y, backward = torch_side().start(self.code, inputs, options, needs)
        elif self.form == "pair":
            both = self.code[0](*inputs, **options)
            if not isinstance(both, tuple | list) or len(both) != 2:
                what = f"{len(both)} values" if isinstance(both, tuple | list) else "one value"
                raise TypeError(f"the forward of a pair must return (y, cache), not {what}")
            y, backward = both[0], lambda dy: self.code[1](dy, both[1])
        else:
            layer = self.code() if self.form == "op" else copy.deepcopy(self.code)
            if self.form == "op":
                layer.needs = needs
            y, backward = getattr(layer, "forward", layer)(*inputs, **options), layer.backward
            if self.is_loss:
                backward = functools.partial(times, layer.backward)
        if isinstance(y, tuple | None):
            raise TypeError(f"forward must return one array, not {y!r:.60}")
        self.witness("y", [y])

        def gradients(dy: Any) -> list:
            self.witness("dy", [dy := self.lent(dy)])
            return self.sorted(backward(dy), inputs)

        return self.taken(y), gradients

    def lent(self, value: Any) -> Any:
        return torch_side().to_torch(fresh(value)) if self.in_torch else fresh(value)

    def taken(self, value: Any) -> Any:
        value = torch_side().to_numpy(value) if self.in_torch else value
        return value if isinstance(value, Tensor | None) else np.array(value, float)

    def sorted(self, results: Any, inputs: list) -> list:
        """Backward's results, each in the place of its input."""
        if isinstance(results, dict):
            raise Unclear("its backward returns a dict.", may_be_read=True)
        results = list(results) if isinstance(results, tuple | list) else [results]
        self.witness("results", results)
        results = [*map(self.taken, results)]
        if not self.answers:
            return results
        if len(results) < len(self.answers) or (self.form == "op" and len(results) > len(inputs)):
            listed = ", ".join(self.names[i] for i in self.answers)
            raise CountError(
                f"backward returns {len(results)} gradient(s), but needs one for each of {listed}."
            )
        found = dict(zip(self.answers, results))
        if self.form == "function" or (self.form == "op" and self.code.broadcasts):
            for i, dx in found.items():  # as the engine would
                shape = tuple(getattr(inputs[i], "shape", ()))
                if dx is not None and dx.shape != shape and sums_to(dx.shape, shape):
                    found[i] = np.asarray(sum_to(dx, shape))
        return [found.get(i) for i in range(len(inputs))]

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as undo:
            for place, name, value in self.patches:
                undo.callback(put, place, name, get(place, name))
                put(place, name, value)
            if self.is_random:
                undo.enter_context(same_draws(self.in_torch))
            if self.in_torch:
                undo.enter_context(torch_side().running())
            yield


class CountError(ValueError):
    """Backward returned too few gradients, or too many."""


class Unclear(Exception):
    """The documented call does not fit this code. If the call failed, that is its cause."""

    def __init__(self, why: str = "", may_be_read: bool = False) -> None:
        super().__init__(why)
        self.may_be_read = may_be_read  # the call works, but its results are not as documented


def times(backward: Callable, dy: Any) -> list:
    """The gradients of a loss whose backward takes no dy."""
    results = backward()
    if dy == 1 or isinstance(results, dict):
        return results
    results = results if isinstance(results, tuple | list) else [results]
    return [dx if dx is None else dy * dx for dx in results]


def argument_names(fn: Callable, count: int, skip: bool = False) -> tuple[str, ...]:
    names = []
    with suppress(TypeError, ValueError):  # not everything has a signature
        parameters = inspect.signature(fn).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][skip:]
    return tuple(names[i] if i < len(names) else f"input {i}" for i in range(count))


def as_array(x: Any) -> Any:
    if isinstance(x, list) or (hasattr(x, "dtype") and not isinstance(x, np.generic)):
        x = np.array(x) if isinstance(x, list) else Tensor(x).numpy()
        return x.astype(np.float64) if x.dtype.kind == "f" else x
    return x


def is_float(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def fresh(value: Any) -> Any:
    if isinstance(value, np.ndarray | Tensor):
        return value.copy() if isinstance(value, np.ndarray) else value
    if type(value) is dict:
        return {key: fresh(inner) for key, inner in value.items()}
    with suppress(TypeError, RuntimeError):  # what cannot be copied, such as a module, is shared
        return copy.deepcopy(value)
    return value


def get(place: Any, name: str) -> Any:
    return place[name] if isinstance(place, dict) else getattr(place, name)


def put(place: Any, name: str, value: Any) -> None:
    (dict.__setitem__ if isinstance(place, dict) else setattr)(place, name, value)


def torch_side() -> Any:
    from tinynorm.checks.conventions import pytorch

    return pytorch
