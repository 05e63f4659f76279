"""What a training run leaves behind, and the hooks that measure its layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from tinynorm.backend import to_device
from tinynorm.module import Module
from tinynorm.tensors.tensor import Tensor, unwrap


@dataclass(repr=False)
class History:
    """One figure for each finished epoch, in every list but `step_loss`.

    `loss` and `accuracy` are means over the epoch's batches; the `test_` lists are measured after
    it, in eval mode. Accuracies are empty unless the targets are class numbers. Ignored labels
    count in neither, and a batch that has no others takes no step, and has a `step_loss` of 0.
    `activation_size` and `gradient_size` give, by layer name, the root mean square of that layer's
    output and of its gradient, on the first batch of each epoch that began. If the labels were
    words, `classes[i]` is the word for class i.
    """

    loss: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)
    test_loss: list[float] = field(default_factory=list)
    test_accuracy: list[float] = field(default_factory=list)
    step_loss: list[float] = field(default_factory=list)
    activation_size: dict[str, list[float]] = field(default_factory=dict)
    gradient_size: dict[str, list[float]] = field(default_factory=dict)
    diverged: bool = False
    _random_state: Any = None  # after the last finished epoch, for a run that goes on from there
    classes: list[str] = field(default_factory=list)
    _optimizer = cast(Any, None)  # likewise the state of fit's own Adam. It is no field.

    def plot(self) -> Any:
        """Training loss and held-out error by epoch. `plots.training` compares several runs."""
        from tinynorm.plots import training

        return training({"this run": self})

    def __repr__(self) -> str:
        if self.diverged:
            return f"History(diverged at step {len(self.step_loss)})"
        names = ["loss", "accuracy", "test_loss", "test_accuracy"]
        last = [f"{name}={getattr(self, name)[-1]:.4g}" for name in names if getattr(self, name)]
        return f"History({', '.join([f'epochs={len(self.loss)}', *last])})"


@contextmanager
def measuring_layers(model: Module, history: History) -> Iterator[None]:
    """Add to `history` the sizes that each layer sees in the training step within this block."""
    names = {module: name for name, module in model.named_modules() if name}
    outputs: dict[str, Tensor] = {}

    def watch(module: Module, inputs: Any, output: Any) -> None:
        output = getattr(output, "values", output)  # of a sparse tensor
        if isinstance(output, Tensor) and output.size:
            outputs[names[module]] = output
            if output.requires_grad:
                output.retain_grad()

    hooks = [module.register_forward_hook(watch) for module in names]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
    grads = {name: output.grad for name, output in outputs.items() if output.grad is not None}
    for sizes, tensors in ((history.activation_size, outputs), (history.gradient_size, grads)):
        if tensors:
            squares = np.stack(
                [np.square(unwrap(t).astype(float)).mean() for t in tensors.values()]
            )
            for name, square in zip(tensors, to_device(squares, "cpu")):  # one transfer for all
                sizes.setdefault(name, []).append(float(np.sqrt(square)))
