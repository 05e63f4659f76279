"""Running a NumPy forward, and the written NumPy texts, on numbers."""

import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tinynorm.checks.conventions.subject import fresh
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.layers import Layer
from tinynorm.derivations.writer.source import option_names
from tinynorm.derivations.writer.standins import Instead, swapping
from tinynorm.derivations.writer.tracing import Tracer
from tinynorm.engine.modes import setting
from tinynorm.tensors.autograd import vjp
from tinynorm.tensors.own_ops import apply
from tinynorm.tensors.tensor import Tensor, as_tensor
from tinynorm.tensors.tracing import TRACING, Tracing

WIDE = Instead(np, float32=np.float64, float16=np.float64)
Values = dict[str, Any]


class Outcome(NamedTuple):
    """Of a forward and a backward pass. `gradients` is None where the tape cannot follow."""

    ys: list[np.ndarray]
    gradients: list[np.ndarray] | None
    buffers: list[np.ndarray]


def upstream(shape: Any, k: int) -> np.ndarray:
    """The gradient of the k-th result: the same for whoever asks."""
    return np.asarray(np.random.default_rng([7, k]).normal(size=tuple(shape)))


def several(result: Any) -> list:
    return list(result) if isinstance(result, tuple | list) else [result]


def executed(text: str) -> dict[str, Any]:
    """What a text defines when it is pasted into an empty file. Tracebacks can find its lines."""
    scope, name = {"__name__": "written"}, f"<written {hash(text):x}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), scope)
    return scope


@contextmanager
def in_float64(scopes: list[dict]) -> Iterator[None]:
    """With casts that lose nothing, so that a check can ask for nine digits."""
    with swapping(lambda scope: {name: WIDE for name, v in scope.items() if v is np}) as swap:
        for scope in scopes:
            swap(scope)
        yield


class NumPy:
    """Forward's own library. pytorch/running.py has the other."""

    truth_is = "the tape's"

    def run(self, layer: Layer, values: Values) -> list[np.ndarray]:
        return [np.asarray(y) for y in several(layer(fresh(values))[0])]

    def trace(self, layer: Layer) -> Forward:
        return Tracer().trace(layer)

    def results(self, forward: Forward, values: Values) -> list[np.ndarray]:
        with in_float64(forward.scopes):
            return self.run(forward.layer, values)

    def truth(self, forward: Forward, values: Values) -> Outcome:
        def run(tensors: Values) -> Any:
            with setting(TRACING, Tracing("forward")), in_float64(forward.scopes):
                return forward.layer(tensors)[0]

        ys = self.results(forward, values)
        try:
            return Outcome(ys, on_the_tape(run, forward, values).gradients, [])
        except (TypeError, AttributeError):  # it has no erf, for one
            return Outcome(ys, None, [])


def on_the_tape(run: Callable, forward: Forward, values: Values) -> Outcome:
    leaves = {name: Tensor(values[name], requires_grad=True) for name in forward.floats}
    # Forward may write into an input, which it may not do to a leaf.
    ys = several(run(fresh(values) | {name: leaf + 0 for name, leaf in leaves.items()}))
    ys = [as_tensor(y) for y in ys]
    loss: Any = sum(
        (y * upstream(y.shape, k)).sum() for k, y in enumerate(ys) if y.dtype.kind == "f"
    )
    gradients = vjp(loss + sum(x.sum() * 0 for x in leaves.values()), [*leaves.values()], 1.0)
    return Outcome([y.numpy() for y in ys], [gradient.numpy() for gradient in gradients], [])


def arguments(forward: Forward, values: Values) -> tuple[list, Values]:
    return [values[n] for n in forward.inputs], {n: values[n] for n in option_names(forward)}


def op_runner(text: str, forward: Forward) -> Callable[[Values], Outcome]:
    scope = executed(text)

    def run(values: Values) -> Any:
        inputs, options = arguments(forward, values)
        return apply(scope[forward.layer.title], *inputs, **options)

    def outcome(values: Values) -> Outcome:
        with in_float64([scope]):
            return on_the_tape(run, forward, values)

    return outcome


def pair_runner(text: str, forward: Forward) -> Callable[[Values], Outcome]:
    scope = executed(text)

    def outcome(values: Values) -> Outcome:
        inputs, options = arguments(forward, values := fresh(values))
        with in_float64([scope]):
            result, cache = scope["forward"](*inputs, **options)
            ys = [np.asarray(y) for y in several(result)]
            dys = [upstream(y.shape, k) for k, y in enumerate(ys)]
            gradients = scope["backward"](tuple(dys) if forward.is_tuple else dys[0], cache)
        found = dict(zip(forward.inputs, several(gradients), strict=True))
        buffers = [values[name] for name in forward.layer.buffers]
        return Outcome(ys, [np.asarray(found[name]) for name in forward.floats], buffers)

    return outcome
