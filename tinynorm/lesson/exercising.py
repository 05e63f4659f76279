"""Putting every piece of a gathered library to work, so that two libraries can be compared."""

import ast
import contextlib
import io
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tinynorm.backend import frozen
from tinynorm.lesson.slips import bounded

MOST_ROUNDS = 200_000
OPS: dict[str, list] = {  # the shapes of each one's inputs, for r rows and c columns
    "MyLinear": ["rc", "7c", "7"],
    "MyCrossEntropy": ["rc"],
    "MyL2": ["rc"],
    "MyBatchNorm": ["rc", "c", "c"],
    "MyRMSNorm": ["rc", "c"],
    "MyLayerNorm": ["rc", "c", "c"],
}


def results_of(text: str) -> list[np.ndarray]:
    """What the library with this text computes. A loop that does not end raises RecursionError."""
    library = types.ModuleType("my_library")
    vars(library)["_rounds"] = rounds()
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        exec(compile(bounded(ast.parse(text)), "my_library.py", "exec"), vars(library))
        rng = np.random.default_rng(0)
        results = [*of_ops(library, rng), *of_tools(library, rng), *of_a_model(library, rng)]
    return [np.array(result, float) for result in results]


def rounds() -> Iterator[int]:
    yield from range(MOST_ROUNDS)
    raise RecursionError


def of_ops(library: Any, rng: np.random.Generator) -> Iterator[Any]:
    for rows, columns, eps in [(4, 6, {}), (5, 3, {"eps": 0.5})]:
        sizes = {"r": rows, "c": columns, "7": 7}
        labels = np.eye(columns)[rng.integers(columns, size=rows)]
        for name, shapes in OPS.items():
            inputs = [frozen(rng.normal(size=[sizes[n] for n in shape])) for shape in shapes]
            options = {"MyLinear": {}, "MyCrossEntropy": {"t": labels}}.get(name, eps)
            op = getattr(library, name)()
            yield (y := op.forward(*inputs, **options))
            yield from library.gradients(op, frozen(rng.normal(size=y.shape)))


def of_tools(library: Any, rng: np.random.Generator) -> Iterator[Any]:
    for shape in [(), (4,), (3, 1), (1, 3, 4), (2, 1, 1), (2, 3, 4)]:
        yield library.unbroadcast(rng.normal(size=(2, 3, 4)), shape)
    x, dy = rng.normal(size=(2, 3, 4))
    yield library.numerical_gradient(lambda x: np.tanh(x) * x.sum(0), lent := x.copy(), dy)
    yield np.allclose(lent, x, 0, 1e-12)
    yield library.numerical_gradient(np.abs, np.array([0.0, 1.0]), np.ones(2))  # is it central?


def of_a_model(library: Any, rng: np.random.Generator) -> Iterator[Any]:
    model = library.LanguageModel("abc", width=5)
    for weight in model.weights:
        weight.value, weight.grad = weight.value.astype(float), np.zeros(weight.value.shape)
    samples = rng.integers(3, size=(4, library.CONTEXT + 1))
    loss, _ = model.loss(samples), model.loss(samples[:3])  # so the loss is not the newest
    loss.backward()
    yield from (loss.value, len(library.tape), *(weight.grad for weight in model.weights))
