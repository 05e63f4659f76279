"""Holding a written text against forward itself, also where a gradient check would not look."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import is_float
from tinynorm.checks.differences import holding
from tinynorm.derivations.writer.axes import Axes
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.passes import REFUSAL
from tinynorm.derivations.writer.running import Outcome, Values, upstream

MOST_NUMBERS = 1_000_000
HUGE = 1000  # a scale at which exp overflows. There the gradient need only be finite.
ONE_AXIS = "with one axis longer"  # where forward may accept, say, fewer labels than rows
Point = tuple[str, Values, bool]  # where it is, the values, and whether there may be ties
Runner = Callable[[Values], Outcome]


class Trials:
    def __init__(self, forward: Forward, axes: Axes, library: Any) -> None:
        self.forward, self.library, self.rng = forward, library, np.random.default_rng(0)
        self.example = forward.layer.example
        self.layouts = {n: axes.layouts.get(node, ()) for n, node in forward.arguments.items()}

    # Where to try

    def near(self, values: Values, keep_sign: bool) -> Values:
        def drawn(name: str, x: np.ndarray) -> np.ndarray:
            if x.any() and (keep_sign or name in self.forward.layer.buffers):
                return np.asarray(x * self.rng.uniform(0.5, 1, x.shape))
            return np.asarray(self.rng.normal(size=x.shape))

        return values | {n: drawn(n, values[n]) for n in self.forward.inputs if is_float(values[n])}

    def resized(self) -> Iterator[tuple[str, Values]]:
        """With one axis twice as long, and with all that are equally long, as a square's are."""
        arrays = {name: x for name, x in self.example.items() if isinstance(x, np.ndarray)}
        shapes = {name: tuple(n if n > 1 else None for n in x.shape) for name, x in arrays.items()}
        choices = {}
        for where, marks in (ONE_AXIS, self.layouts), ("at other sizes", shapes):
            places = [(a, name, k) for name in arrays for k, a in enumerate(marks.get(name, ()))]
            for mark in sorted({a for a, *_ in places if a is not None}):
                choices[tuple((name, k) for a, name, k in places if a == mark)] = where
        for chosen, where in choices.items():
            values = dict(self.example)
            for name, axis in chosen:
                values[name] = values[name].repeat(2, axis)
            yield where, values

    def points(self) -> Iterator[Point]:
        floats = self.forward.floats
        options = [n for n in self.forward.options if n in self.forward.arguments]
        for keep_sign in (False, True):
            values = self.near(self.example, keep_sign)
            yield "on random inputs", values, keep_sign
            for where, other in self.resized():
                yield where, self.near(other, keep_sign), keep_sign
            for name in (name for name in options if type(values[name]) is float):
                yield f"for another {name}", values | {name: values[name] * 0.75}, keep_sign
            for scale in (0.02, 20, HUGE):
                scaled = {name: np.asarray(values[name] * scale) for name in floats}
                yield f"at {scale} times the scale", values | scaled, keep_sign
            yield "at ties", values | {n: np.asarray(np.round(values[n])) for n in floats}, True
            for name in (
                n for n in self.forward.inputs if getattr(values[n], "dtype", 0) == np.bool
            ):
                for fill in False, True:
                    mask = np.array(values[name])
                    mask[(0,) * (mask.ndim - 1)] = fill
                    yield f"where a row of {name} is all {fill}", values | {name: mask}, keep_sign
            for name in floats:
                yield f"where {name} is zero", values | {name: np.zeros_like(values[name])}, True

    # Comparing

    def truth(self, values: Values) -> Outcome | None:
        """None where forward refuses these inputs, or is not finite."""
        with suppress(Exception):
            truth = self.library.truth(self.forward, values)
            if is_finite(truth.gradients or []) and not any(np.isnan(y).any() for y in truth.ys):
                return truth
        return None

    def fault(self, runners: dict[str, Runner]) -> str:
        """What is wrong with one of these texts, or nothing."""
        compared = False
        for where, values, may_tie in self.points():
            if truth := self.truth(values):
                compared = True
                for name, runner in runners.items():
                    if fault := self.fault_at(runner, values, truth, may_tie, where):
                        return f"{name} {fault}"
        return "" if compared else "Near the example, forward fails or is not finite."

    def wrong_in_silence(self, runners: dict[str, Runner], values: Values) -> Iterator[str]:
        """The texts that raise no error here, and are not right."""
        if truth := self.truth(values):
            for name, runner in runners.items():
                try:
                    got = runner(values)
                    is_wrong = bool(self.difference(got, values, truth, may_tie=True))
                except Exception:
                    is_wrong = False
                if is_wrong:
                    yield name

    def fault_at(
        self, runner: Runner, values: Values, truth: Outcome, may_tie: bool, where: str
    ) -> str:
        try:
            got = runner(values)
        except Exception as error:
            if REFUSAL in str(error) and (lines := self.forward.graph.frozen):
                return f"fails {where}: forward uses a size as a plain number{lines[0]}."
            is_due = REFUSAL in str(error) or where == ONE_AXIS
            return "" if is_due else f"raises {error!r} {where}."
        if str(HUGE) in where:
            overflows = truth.gradients and not is_finite(got.gradients or [])
            return f"overflows {where}." if overflows else ""
        return self.difference(got, values, truth, may_tie).format(where)

    def difference(self, got: Outcome, values: Values, truth: Outcome, may_tie: bool) -> str:
        gradients = got.gradients or []
        if differ(got.ys, truth.ys, 1e-9) or differ(got.buffers, truth.buffers, 1e-9):
            return (
                "gives another result than forward {}. Does forward write into an array, "
                "draw random numbers, or use a size in a way that cannot be followed?"
            )
        if [x.shape for x in gradients] != [values[name].shape for name in self.forward.floats]:
            return "has a gradient of the wrong shape {}."
        if truth.gradients is None:
            return "" if self.has_their_slope(values, gradients) else "has a wrong gradient {}."
        if not differ(gradients, truth.gradients, 1e-7):
            return ""
        is_open = may_tie and is_finite(gradients) and self.has_kink(values, truth)
        return "" if is_open else f"has another gradient than {self.library.truth_is} {{}}."

    def beside(self, values: Values, step: float) -> tuple[list[np.ndarray], list[Values]]:
        """A random direction, and the points a step along it and a step back."""
        direction = {n: self.rng.normal(size=values[n].shape) for n in self.forward.floats}
        sides = [
            {n: np.asarray(values[n] + h * v) for n, v in direction.items()} for h in (step, -step)
        ]
        return [*direction.values()], [values | side for side in sides]

    def has_kink(self, values: Values, truth: Outcome) -> bool:
        """Whether the true gradient itself jumps within a hair of these inputs."""
        sides = [self.library.truth(self.forward, side) for side in self.beside(values, 1e-9)[1]]
        return any(differ(side.gradients, truth.gradients or [], 1e-7) for side in sides)

    def has_their_slope(self, values: Values, gradients: list[np.ndarray]) -> bool:
        """By finite differences. Where the slopes on the two sides differ, so may the gradient."""

        @holding
        def loss(point: Values) -> float:
            ys = self.library.results(self.forward, point)
            return sum(np.sum(y * upstream(y.shape, k)) for k, y in enumerate(ys) if is_float(y))

        step = 1e-6
        direction, (ahead, back) = self.beside(values, step)
        here = loss(values)
        right, left = (loss(ahead) - here) / step, (here - loss(back)) / step
        claimed = sum(np.sum(gradient * v) for gradient, v in zip(gradients, direction))
        doubt = abs(right - left) + 1e-6 * (abs(right) + 1) + 1e-8 * abs(here)
        return not np.isfinite(doubt) or abs(claimed - (right + left) / 2) <= doubt


def is_finite(arrays: list[np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def differ(got: list, truth: list, tolerance: float) -> bool:
    sizes = [float(np.abs(b[np.isfinite(b)] * 1.0).max(initial=0)) for b in map(np.asarray, truth)]
    floor = 1e-11 * max([1, *sizes])
    return any(
        np.shape(a) != np.shape(b) or not np.isclose(a, b, 0, tolerance * size + floor, True).all()
        for a, b, size in zip(got, truth, sizes)
    )
