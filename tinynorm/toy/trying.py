"""Trying a norm of your own, before any time is spent on training."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from tinynorm.checks.conventions.doubts import AS_A_PROGRAM
from tinynorm.checks.gradcheck.check import gradcheck
from tinynorm.module import Module
from tinynorm.tensors.creation import manual_seed
from tinynorm.tensors.tensor import Tensor
from tinynorm.toy.convnet import ConvNet
from tinynorm.toy.own import WIDTH, failing
from tinynorm.toy.samples import classes_of, on_device
from tinynorm.toy.training import fit
from tinynorm.toy.transformer import Transformer

SAMPLES = 6  # in the batch on which a norm is tried


def classes_in(norm: Any) -> set[type]:
    """The user's own classes that this class or function makes layers of."""
    classes = {norm} if isinstance(norm, type) else set()
    with suppress(Exception):  # it may be a name, or want more than the width
        classes |= {type(module) for module in norm(WIDTH).modules()}
    return {
        c for c in classes if issubclass(c, Module) and not c.__module__.startswith("tinynorm.")
    }


def examine(name: str, model: Module, classes: set[type], train: Any, loss: Any) -> str:
    """Refuse a norm that fails, looks ahead or has a wrong gradient. Says what the check found."""
    x, y = (part[:SAMPLES] for part in on_device("train", train, model, loss, classes_of(train)))
    if isinstance(model, Transformer):
        with failing(f"the model with {name} fails"):
            cheats = sees_ahead(model, x)
        if cheats:
            raise ValueError(
                f"{name} mixes positions, so the model would see the characters that it is to "
                "predict. Its input is (samples, positions, features): use axis=-1."
            )
    doubts, met = [], meetings(name, model, classes, (x, y), loss)
    for layer, shape in met:
        what = f"{type(layer).__name__}, on an input of shape {shape}"
        with failing(f"the gradient of {what}, cannot be checked"):
            report = gradcheck(layer.train(), np.random.default_rng(0).normal(0.3, 1.5, shape))
        if report.verdict == "wrong":
            call = f"tn.diagnose({type(layer).__name__}({shape[-1]}), tn.randn{shape})"
            told = str(report).replace("tn.diagnose with the same arguments", call)
            raise ValueError(
                f"nothing was trained, because {what}, has a wrong gradient.\n{told}\n"
                "If a value is meant to count as a constant, mark it with tn.stop_gradient."
            )
        doubts += [] if report else [str(report).partition(f"\n{AS_A_PROGRAM}")[0]]
    if doubts:
        return f"The gradient of {name} was not judged. {doubts[0]}"
    return f"The gradient of {name} was checked, and is right." + layout(model)


def layout(model: Module) -> str:
    return " Its x is (samples, height, width, channels)." if isinstance(model, ConvNet) else ""


def meetings(name: str, model: Module, classes: set[type], batch: Any, loss: Any) -> list[tuple]:
    """Train for one step. Gives a layer of the user's for each shape of input that they meet."""
    met: dict[tuple, Module] = {}

    def note(layer: Module, inputs: tuple, output: Any) -> None:
        if not isinstance(output, Tensor):
            kind = type(output).__name__
            raise TypeError(f"forward must return a Tensor that is computed from x, not a {kind}")
        if len(inputs) == 1:
            met.setdefault((type(layer), inputs[0].shape), layer)

    if not (layers := [module for module in model.modules() if type(module) in classes]):
        raise ValueError(f"build was given {name}, and made a model that has no such layer")
    hooks = [layer.register_forward_hook(note) for layer in layers]
    with failing(f"the model with {name} fails in its first step.{layout(model)}".rstrip(".")):
        before = unsaved(layers[0])
        history = fit(model, batch, batch, epochs=1, loss=loss, progress=False)
    for hook in hooks:
        hook.remove()
    if history.diverged:
        raise ValueError(f"the model with {name} gives inf or NaN at once: does it divide by 0?")
    for key, array in unsaved(layers[0]).items():
        if not np.array_equal(before.get(key, array), array):
            raise ValueError(
                f"self.{key} of {name} changes in training, and a checkpoint would lose it: "
                f'make it with self.register_buffer("{key}", ...)'
            )
    return [(layer, shape) for (_, shape), layer in met.items()]


def unsaved(layer: Module) -> dict[str, np.ndarray]:
    """Copies of the arrays that it holds outside its state dict."""
    held = {key: x for key, x in vars(layer).items() if isinstance(x, Tensor | np.ndarray)}
    return {
        key: Tensor(held[key]).numpy().copy() for key in held.keys() - layer.state_dict().keys()
    }


def sees_ahead(model: Transformer, x: Tensor) -> bool:
    """Whether other characters in the second half change what it predicts in the first."""
    half = x.shape[1] // 2

    def early_logits(text: Any) -> np.ndarray:
        manual_seed(0)  # with the same draws and the same state, only the text differs
        return copy.deepcopy(model)(text).numpy()[..., :half]

    other = np.concatenate([x[:, :half], x[:, half:] * 0], axis=1)
    return not np.allclose(early_logits(x), early_logits(other), 1e-5, 1e-5, equal_nan=True)
