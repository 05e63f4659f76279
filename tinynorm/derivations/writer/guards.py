"""What a formula takes for granted about its inputs: their numbers of axes, and how they broadcast.

Each guard comes with inputs that break it. A text gets the guard if it is wrong on those in
silence, so a formula that holds there all the same stays free of it.
"""

from collections.abc import Iterator

import numpy as np

from tinynorm.derivations.writer.layers import main_input
from tinynorm.derivations.writer.running import Values
from tinynorm.derivations.writer.trials import Runner, Trials

Guard = tuple[str, str]  # a test that says when to refuse, and what was taken for granted


def guards_for(runners: dict[str, Runner], trials: Trials) -> dict[str, list[Guard]]:
    found: dict[str, list[Guard]] = {name: [] for name in runners}
    values = trials.near(trials.example, keep_sign=True)
    for guard, changed in (*ranks(trials, values), *shapes(trials, values), *kinds(trials, values)):
        for name in trials.wrong_in_silence(runners, values | changed):
            found[name] += [guard] * (guard not in found[name])
    return found


def arrays_of(trials: Trials) -> list[str]:
    own = trials.forward.layer.own
    return [name for name in own if name in trials.forward.used and np.ndim(trials.example[name])]


def ranks(trials: Trials, values: Values) -> Iterator[tuple[Guard, Values]]:
    """One more batch axis and one fewer, for all inputs that have one. Then each by itself."""

    def guard(name: str) -> Guard:
        return f"{name}.ndim != {values[name].ndim}", f"{name}.ndim == {values[name].ndim}"

    main = main_input(trials.forward.layer)
    batched = [n for n in arrays_of(trials) if values[n].shape[:1] == values[main].shape[:1]]
    for names in batched, [name for name in batched if values[name].ndim == values[main].ndim]:
        yield guard(main), {n: np.stack([values[n], values[n][::-1], values[n]]) for n in names}
        yield guard(main), {n: np.array(values[n][0]) for n in names}
    for name in (name for name in arrays_of(trials) if name != main and values[name].ndim > 1):
        yield guard(name), {name: values[name][0]}
        yield guard(name), {name: values[name][..., 0]}


def shapes(trials: Trials, values: Values) -> Iterator[tuple[Guard, Values]]:
    """With a size of 1 where it shared an axis, and with a longer one where it had 1."""
    names, layouts = arrays_of(trials), trials.layouts
    main = values[main_input(trials.forward.layer)]
    for name, k, axis in ((n, k, axis) for n in names for k, axis in enumerate(layouts[n])):
        x, back = values[name], k - values[name].ndim
        if axis is None:
            guard = f"{name}.shape[{back}] != 1", f"{name}.shape[{back}] == 1"
            yield guard, {name: x.repeat(max(main.shape[back], 2), k)}
        others = [n for n in names if n != name and axis in layouts[n] and values[n].ndim >= x.ndim]
        if axis is not None and others:
            a, b = sorted([name, others[0]], key=names.index)
            sides = [f"{n}.shape[{layouts[n].index(axis) - values[n].ndim}]" for n in (a, b)]
            sides = [f"{a}.shape", f"{b}.shape"] if layouts[a] == layouts[b] else sides
            yield (" != ".join(sides), " == ".join(sides)), {name: x.take([-1], k)}


def kinds(trials: Trials, values: Values) -> Iterator[tuple[Guard, Values]]:
    """A mask of booleans selects, where one of numbers is added, or counts."""
    for name in arrays_of(trials):
        if (x := values[name]).dtype == bool:
            guard = f"{name}.dtype != {{lib}}.bool", f"booleans in {name}"
            yield guard, {name: x * 1}
            yield guard, {name: x * 1.0}
        elif name != main_input(trials.forward.layer) and trials.forward.in_torch:
            yield (f"{name}.dtype == {{lib}}.bool", f"numbers in {name}"), {name: x > np.median(x)}
