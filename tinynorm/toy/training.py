"""One training loop, for the toy models and for yours."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from tinynorm import blas, optim
from tinynorm.arguments import whole_number
from tinynorm.engine.modes import setting
from tinynorm.kernels.memory import keep_freed_memory
from tinynorm.module import Module, refuse_strays
from tinynorm.nn.losses import cross_entropy
from tinynorm.nn.utils import clip_grad_norm_
from tinynorm.norms.norm import TooLarge
from tinynorm.norms.running import UNTRACKED
from tinynorm.tensors.creation import generator, manual_seed, other_draws
from tinynorm.tensors.tensor import Tensor, unwrap
from tinynorm.toy.history import History, measuring_layers
from tinynorm.toy.samples import classes_of, lined_up, on_device
from tinynorm.toy.scoring import Score, evaluate

BLOWN_UP = 1e4  # a loss this many times the first one (or 1) is not coming back


def fit(
    model: Module,
    train: Any,
    test: Any = None,
    *,
    epochs: int = 10,
    batch_size: int = 64,
    optimizer: optim.Optimizer | None = None,
    loss: Callable | None = None,
    seed: int = 0,
    schedule: Callable[[float], float] | None = None,
    progress: bool | str = True,
    max_norm: float | None = None,
    after_epoch: Callable[[History], object] | None = None,
    resume: History | None = None,
) -> History:
    """Train `model` on `train`, an `(x, y)` pair of arrays, and score it on `test` every epoch.

    Labels that are words are numbered in sorted order, which the history's `classes` gives.
    `optimizer` is Adam and `loss` is cross-entropy unless given. `seed` settles the order of the
    batches and any dropout. `schedule` maps the share of the run that is done, from 0 to 1, to a
    factor on the learning rate. `progress` is False for no bar, or the bar's label. `max_norm`
    clips the gradients' length. `after_epoch(history)` is called after each epoch, and stops
    the run if it returns something true. To go on exactly where one stopped, give its history as
    `resume`, with the same model, optimizer and `epochs`.

    A run whose loss blows up stops there, with `diverged` set. The model is left in eval mode.
    """
    epochs, batch_size = whole_number("epochs", epochs), whole_number("batch_size", batch_size)
    refuse_strays(model, Tensor)
    history, is_ours = copy.deepcopy(resume) or History(), optimizer is None
    optimizer, loss = optimizer or default_optimizer(model, history), loss or cross_entropy
    if not isinstance(optimizer, optim.Optimizer):
        raise TypeError("optimizer must be like optim.SGD(model.parameters(), lr=0.1)")
    if isinstance(loss, type):
        raise TypeError(
            f"loss must be a function or a module: write {loss.__name__}(), with brackets"
        )
    parameters = list(model.parameters())
    if set(parameters).isdisjoint(p for group in optimizer.param_groups for p in group["params"]):
        raise ValueError("the optimizer holds none of this model's parameters: make a new one")
    history.classes = classes_of(train)
    x, y = on_device("train", train, model, loss, history.classes)
    if test is not None:
        test = on_device("test", lined_up(test, train), model, loss, history.classes)
    # No batch of one at the end, which BatchNorm could not use: it joins the batch before it.
    cuts = range(batch_size, len(x) - (batch_size > 1), batch_size)
    steps = epochs * (len(cuts) + 1)
    if len(history.step_loss) != len(history.loss) * (len(cuts) + 1):
        raise ValueError("resume is of a run that diverged, or that had other data or batches")

    history.diverged = False

    def step(batch: np.ndarray, score: Score, is_first: bool) -> None:
        untracked: list[str] = []  # a norm may meet inf or NaN, and the loss not show it
        with (
            setting(UNTRACKED, untracked),
            measuring_layers(model, history) if is_first else nullcontext(),
        ):
            value = score.add(model(x[batch]), y[batch])
            optimizer.zero_grad()
            if value is not None:
                value.backward()
        history.step_loss.append(0.0 if value is None else value.item())
        history.diverged = bool(untracked) or has_blown_up(history, history.step_loss[-1])
        if value is not None and not history.diverged:
            if max_norm is not None:
                clip_grad_norm_(parameters, max_norm)
            optimizer.step()

    with (
        training_run(seed, model, history),
        progress_bar(progress, steps - len(history.step_loss)) as bar,
    ):
        if history._random_state:
            generator().bit_generator.state = history._random_state
        for _ in range(epochs - len(history.loss)):
            model.train()
            score = Score("train", loss)
            for i, batch in enumerate(np.split(generator().permutation(len(x)), cuts)):
                factor = schedule(len(history.step_loss) / steps) if schedule else None
                with nullcontext() if factor is None else scaled_rates(optimizer, factor):
                    step(batch, score, i == 0)
                if history.diverged:
                    model.eval()
                    return history
                if bar is not None:
                    bar.update()
            model.eval()
            score.report(history.loss, history.accuracy)
            if test is not None:
                evaluate(model, *test, loss).report(history.test_loss, history.test_accuracy)
            if bar is not None:
                bar.set_postfix(loss=f"{history.loss[-1]:.3g}", refresh=False)
            history._random_state = generator().bit_generator.state
            if is_ours:
                history._optimizer = optimizer.state_dict()
            with other_draws():
                if after_epoch and after_epoch(history):
                    break
    # The very last step has had no loss computed after it.
    history.diverged |= not all(np.isfinite(unwrap(p)).all() for p in parameters)
    return history


def default_optimizer(model: Module, history: History) -> optim.Optimizer:
    """Adam. Its caller never sees it, so the history keeps its state for a run that goes on."""
    optimizer = optim.Adam(model.parameters())
    if history._optimizer:
        optimizer.load_state_dict(history._optimizer)
    elif history.loss:
        raise ValueError(
            "resume does not hold its optimizer's state: pass that run's optimizer too"
        )
    return optimizer


def first_loss(history: History) -> float:
    """A batch in which every label is ignored has none."""
    return next(filter(None, history.step_loss), 0)


def has_blown_up(history: History, loss: float) -> bool:
    return not loss < BLOWN_UP * max(abs(first_loss(history)), 1)


def never_recovered(history: History) -> bool:
    """Whether the loss rose, short of where `fit` would stop, and the model is now no use."""
    first, held_out = first_loss(history), history.test_loss[-1]
    if not history.accuracy:  # only for classes is one batch's loss a steady yardstick
        return has_blown_up(history, held_out)
    rose = max(*history.step_loss, held_out) > 2 * first or history.loss[-1] > 1.1 * first
    learned = min(history.loss[-1], held_out) < 0.9 * first
    return has_blown_up(history, held_out) or (rose and not learned)


@contextmanager
def training_run(seed: int, model: Module, history: History) -> Iterator[None]:
    """With random numbers from `seed`, and quiet about overflows: `diverged` says it, once."""
    keep_freed_memory()
    with other_draws(), blas.one_thread, np.errstate(all="ignore"):
        manual_seed(seed)
        try:
            yield
        except TooLarge:  # the data was checked, so the weights have blown up
            history.diverged = True
            model.eval()


@contextmanager
def scaled_rates(optimizer: optim.Optimizer, factor: float) -> Iterator[None]:
    """Only for one step, so that `after_epoch` may save the rates or change them."""
    rates = [(group, group["lr"]) for group in optimizer.param_groups]
    try:
        for group, rate in rates:
            group["lr"] = rate * factor
        yield
    finally:
        for group, rate in rates:
            group["lr"] = rate


def progress_bar(progress: bool | str, steps: int) -> Any:
    if not progress:
        return nullcontext()
    from tqdm import tqdm  # as text, since a widget would be an error once a notebook is reopened

    label = progress if isinstance(progress, str) else "training"
    # Outside a notebook, `disable=None` draws the bar only on a terminal.
    where: Any = {"file": sys.stdout} if "ipykernel" in sys.modules else {"disable": None}
    return tqdm(total=steps, desc=label, unit="step", leave=False, **where)
