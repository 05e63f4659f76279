"""The inputs on which a subject is tried. The user's own may hide a bug, so we draw others.

Whether a gradient is right is settled by finite differences, which work on any code.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import Subject, Unclear
from tinynorm.checks.differences import Differences, Slope, holding

DIRECTIONS = 2  # an error has next to no chance of being at right angles to both


@dataclass(eq=False)
class Probe:
    """A subject at one point, with one dy."""

    subject: Subject
    inputs: list[Any]
    dy: np.ndarray
    where: str
    tolerance: float = 1e-6
    eps: float = 2.0**-52  # of the narrowest dtype that forward passes through

    def __post_init__(self) -> None:
        self._slopes: dict[int, list[tuple[np.ndarray, Slope]]] = {}

    @cached_property
    def y(self) -> np.ndarray:
        return self.subject.result(self.inputs)

    @cached_property
    def got(self) -> Any:
        return self.attempt(self.subject)

    @property
    def is_usable(self) -> bool:
        """Whether forward takes these inputs, and gives finite numbers."""
        with suppress(Exception):
            return self.y.shape == self.dy.shape and bool(np.isfinite(self.y).all())
        return False

    def attempt(self, subject: Subject, dy: Any = None) -> Any:
        """The gradients that this subject, or an edited one, gives here. Or what it raises."""
        try:
            return subject.gradients(self.inputs, self.dy if dy is None else dy)
        except Exception as error:
            return error

    def of(self, i: int) -> Callable:
        """The result as a function of one input."""

        def f(x: np.ndarray) -> np.ndarray:
            try:
                inputs = [np.asarray(x) if j == i else other for j, other in enumerate(self.inputs)]
                return self.subject.result(inputs)
            except Exception:  # a trial step has left the inputs that forward accepts
                return np.full(self.dy.shape, np.nan)

        return holding(f)

    def slopes(self, i: int) -> list[tuple[np.ndarray, Slope]]:
        """The true gradient of an input, as its slopes along some random directions."""
        if i not in self._slopes:
            differences = Differences(self.of(i), self.inputs[i], self.dy, self.eps)
            directions = np.random.default_rng(i).normal(size=(DIRECTIONS, *self.inputs[i].shape))
            self._slopes[i] = [(v, differences.slope(np.asarray(v))) for v in directions]
        return self._slopes[i]

    def truth(self, i: int, entries: Any) -> np.ndarray:
        """The true gradient of an input, at these of its entries."""
        f, x = self.of(i), self.inputs[i]
        h, steps = 3e-6 * (float(np.abs(x).max()) or 1), (np.arange(x.size) == k for k in entries)
        f(x)
        pairs = ((x + h * step.reshape(x.shape), x - h * step.reshape(x.shape)) for step in steps)
        return np.array([np.vdot(self.dy, f(right) - f(left)) / (2 * h) for right, left in pairs])

    def size(self, i: int) -> float:
        return max(abs(slope.value) for _, slope in self.slopes(i))

    def is_smooth(self, i: int) -> bool:
        """At a kink, no answer is wrong."""
        return all(s.doubt <= 1e-3 * self.size(i) + 100 * s.noise for _, s in self.slopes(i))

    def is_sharp(self, i: int) -> bool:
        """Whether a gross error would show. Where the true gradient is zero, any would."""
        claimed = self.gradient(i, self.got)
        size = max(self.size(i), 0 if claimed is None else float(np.linalg.norm(claimed)))
        is_zero = size < 1e4 * self.eps * np.linalg.norm(self.y) * np.linalg.norm(self.dy)
        return is_zero or (
            self.is_smooth(i) and all(s.doubt <= 0.01 * size for _, s in self.slopes(i))
        )

    def gradient(self, i: int, got: Any) -> np.ndarray | None:
        """One input's part of what `attempt` gave, or None if it is not of the right shape."""
        if isinstance(got, Exception):
            return None
        gradient = np.zeros(self.inputs[i].shape) if got[i] is None else got[i]
        return gradient if gradient.shape == self.inputs[i].shape else None

    def errors(self, i: int, got: Any) -> np.ndarray:
        """How far off each slope is, in units of what is allowed."""
        if (gradient := self.gradient(i, got)) is None:
            return np.full(DIRECTIONS, np.nan)
        floor = self.tolerance * max(self.size(i), 0.1 * float(np.linalg.norm(gradient))) + 1e-300
        return np.array(
            [(np.vdot(gradient, v) - s.value) / (10 * s.doubt + floor) for v, s in self.slopes(i)]
        )

    def is_right(self, i: int, got: Any = None) -> bool:
        got = self.got if got is None else got
        if not self.is_smooth(i):
            return self.gradient(i, got) is not None
        return bool((np.abs(self.errors(i, got)) <= 1).all())

    def shows_in_long_steps(self, i: int, gradient: np.ndarray) -> bool:
        """Far out, forward may round to a staircase, whose flat steps are not backward's fault."""
        f, x = self.of(i), self.inputs[i]
        for v, slope in self.slopes(i):
            long = np.vdot(self.dy, f(x + v / 2) - f(x - v / 2))
            gap = np.vdot(gradient, v) - slope.value
            if abs(gap) > 1e-2 * self.size(i) and abs(long - slope.value) < abs(gap) / 2:
                return True
        return False

    def scaled(self, i: int, scale: float) -> "Probe":
        inputs = [np.asarray(x * scale) if j == i else x for j, x in enumerate(self.inputs)]
        where = f"Where {self.subject.names[i]} is {f'about {scale:.0e}' if scale else 'zero'}"
        return replace(self, inputs=inputs, where=where, tolerance=max(1e-3, self.tolerance))


def draw(given: Probe, rng: np.random.Generator, count: int, is_fenced: bool) -> list[Probe]:
    """Random probes of the given shapes, all within forward's domain.

    Code that `is_fenced` clips its inputs to stay finite, so we keep to where the user's own lie.
    """

    def anywhere(x: np.ndarray) -> np.ndarray:
        return rng.normal(0.3, 1.2, x.shape)

    def positive(x: np.ndarray) -> np.ndarray:
        if not (x > 0).all():
            return anywhere(x)
        return rng.uniform(*(0.1, 0.9) if (x < 1).all() else (0.3, 2.5), x.shape)

    def nearby(x: np.ndarray) -> np.ndarray:
        return x * rng.uniform(0.7, 1, x.shape)

    def drawn(way: Any) -> Probe:
        wanted = given.subject.wanted
        inputs = [np.asarray(way(x)) if i in wanted else x for i, x in enumerate(given.inputs)]
        dy = np.asarray(rng.standard_normal(given.dy.shape))
        return replace(given, inputs=inputs, dy=dy, where="On random inputs")

    def close(x: np.ndarray) -> np.ndarray:
        return x * rng.uniform(0.99, 1.01, x.shape)

    for way in [*[anywhere] * (not is_fenced), positive, nearby, close, np.copy]:
        probes = [drawn(way) for _ in range(count)]
        if all(probe.is_usable for probe in probes):
            return probes
    raise Unclear("forward is not finite at these inputs, or near them. Give some where it is.")


def resized(probe: Probe, rng: np.random.Generator) -> Iterator[Probe]:
    """For each axis of the first input, a probe in which it is twice as long, if forward allows."""
    arrays = {i: x for i, x in enumerate(probe.inputs) if isinstance(x, np.ndarray)}
    main = probe.subject.wanted[0]
    for axis, n in enumerate(arrays[main].shape):
        alike = [
            (i, a) for i, x in arrays.items() for a, m in enumerate(x.shape) if m == n and i != main
        ]
        for along in itertools.islice(itertools.product((False, True), repeat=len(alike)), 64):
            moved = {(main, axis), *itertools.compress(alike, along)}
            inputs = list(probe.inputs)
            for i, a in moved:
                inputs[i] = inputs[i].take(np.arange(2 * n) % n, a)
            for i in probe.subject.wanted:
                inputs[i] = np.asarray(inputs[i] * rng.uniform(0.7, 1, inputs[i].shape))
            with suppress(Exception):
                dy = np.asarray(rng.standard_normal(probe.subject.result(inputs).shape))
                where = f"Where {probe.subject.names[main]} has shape {inputs[main].shape}"
                if (other := replace(probe, inputs=inputs, dy=dy, where=where)).is_usable:
                    yield other
                    break
