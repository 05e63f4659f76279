"""`compare`: the same model with each of several norms, from several seeds."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from numbers import Real
from typing import Any

from tinynorm import optim
from tinynorm.arguments import number, whole_number
from tinynorm.module import Module
from tinynorm.tensors.creation import manual_seed, other_draws
from tinynorm.toy import own, training, trying
from tinynorm.toy.comparison import Comparison, Runs
from tinynorm.toy.history import History


def compare(
    build: Callable[[Any], Module],
    norms: Iterable | Mapping[str, Any],
    train: Any,
    test: Any,
    seeds: int = 3,
    *,
    seed: int = 0,
    optimizer: Callable[..., optim.Optimizer] = optim.Adam,
    lr: float | Iterable[float] = 0.001,
    fit: Callable[..., History] | None = None,
    **options: Any,
) -> Comparison:
    """Train `build(norm)` for each of `norms`, once from each of `seeds` seeds, from `seed` on.

    `norms` lists what `build` takes, such as names and classes, or maps labels to them. A class of
    your own gets the features on the last axis, and its gradient is checked first. `optimizer` is a
    class. If `lr` lists several rates, each norm is shown at its best. `options` go to `toy.fit`,
    or to a `fit` of your own with its arguments. The last norm is trained first.
    """
    norms, rates = labelled(norms), [lr] if isinstance(lr, Real) else lr
    rates = [number("lr", rate) for rate in dict.fromkeys(rates)]  # type: ignore[arg-type]
    norms = {name: own.resolved(norm) for name, norm in norms.items()}
    first = whole_number("seed", seed, least=0)
    each_seed = range(first, first + whole_number("seeds", seeds))
    if not rates:
        raise ValueError("lr is empty: give a learning rate, or a list of them")
    if test is None:
        raise ValueError("test must be a pair of held-out arrays, (x, y): norms are compared on it")
    if not callable(optimizer):
        raise TypeError("optimizer must be a class, such as optim.SGD: each run needs a new one")
    shows_bar, numbers = options.pop("progress", True), count(1)

    def fresh(norm: Any, seed: int) -> Module:
        manual_seed(seed)  # so that every norm starts from the same weights
        return own.built(build, norm)

    def runs_of(name: str, rate: float) -> Runs:
        models, histories = [fresh(norms[name], seed) for seed in each_seed], []
        for seed, model in zip(each_seed, models):
            label = f"{name}, run {next(numbers)} of {len(norms) * len(rates) * len(each_seed)}"
            steps = optimizer(model.parameters(), lr=rate)
            given: Any = {"optimizer": steps, "seed": seed, "progress": shows_bar and label}
            history = (fit or training.fit)(model, train, test, **given, **options)
            history.diverged = history.diverged or training.never_recovered(history)
            histories.append(history)
        return Runs(name, rate, histories, models)

    with other_draws():
        notes = []
        for name, norm in norms.items():  # all of them, before any is trained
            model, classes = fresh(norm, first), trying.classes_in(norm)
            if classes:
                notes.append(trying.examine(name, model, classes, train, options.get("loss")))
        best = {
            name: min((runs_of(name, rate) for rate in rates), key=Runs.rank)
            for name in reversed(norms)
        }
    if len(rates) > 1:
        tried = ", ".join(f"{rate:g}" for rate in sorted(rates))
        notes.append(f"Each norm is at its best learning rate of {tried}, by held-out loss.")
        if ends := [name for name in norms if best[name].lr in (min(rates), max(rates))]:
            notes.append(
                f"For {', '.join(ends)} that is at an end, so a rate beyond may be better."
            )
    return Comparison([best[name] for name in norms], notes)


def labelled(norms: Any) -> dict[str, Any]:
    if isinstance(norms, str) or not isinstance(norms, Iterable) or not (listed := [*norms]):
        raise ValueError(f'norms must be a list, such as ["layer", ScaleNorm], not {norms!r:.60}')
    given = norms.values() if isinstance(norms, Mapping) else listed
    for layer in (norm for norm in given if isinstance(norm, Module)):
        kind = type(layer).__name__
        raise TypeError(f"norms holds a layer, {kind}(...): give the class, {kind}, itself")
    if isinstance(norms, Mapping):
        return {str(name): norm for name, norm in norms.items()}
    names = [getattr(norm, "__name__", None) or str(norm) for norm in listed]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two norms are called {twice[0]}: give a dict, with a label for each")
    return dict(zip(names, listed))
