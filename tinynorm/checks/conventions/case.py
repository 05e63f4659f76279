"""One subject, at all the inputs on which it is tried. Is each of its gradients right?"""

import gc
import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np

from tinynorm.checks.conventions import epsilon
from tinynorm.checks.conventions.probes import Probe, draw, resized
from tinynorm.checks.conventions.subject import is_float
from tinynorm.checks.differences import rounds_to_float32
from tinynorm.checks.usercode.sources import is_users
from tinynorm.checks.usercode.watching import watched
from tinynorm.checks.verdict import Verdict
from tinynorm.engine.modes import setting
from tinynorm.tensors.autograd import vjp
from tinynorm.tensors.tensor import Tensor
from tinynorm.tensors.tracing import TRACING, Tracing

FRESH = 3  # how many new probes must confirm a cause
FENCES = {"clip", "clamp", "clamp_min", "maximum"}


class Case:
    def __init__(self, given: Probe, rng: np.random.Generator) -> None:
        self.subject, self.names, self.rng = given.subject, given.subject.names, rng
        self.functions = functions_of(given)
        constants = epsilon.small_constants(self.subject, given.inputs, self.functions)
        calls = {name for function in self.functions for name in function.__code__.co_names}
        # A gradient with few entries fits anything, so it is fitted on several probes at once.
        self.needed = {i: math.ceil(8 / max(given.inputs[i].size, 1)) for i in self.subject.wanted}
        count = max(self.needed.values()) + FRESH
        is_fenced = any(constants.values()) and bool(calls & FENCES)
        self.probes = draw(given, rng, count, is_fenced)
        # Probabilities that are clipped to stay off 0 were never meant to be tried there.
        arrays = {i: given.inputs[i] for i in self.subject.wanted}
        self.free = [i for i, x in arrays.items() if not (is_fenced and ((x > 0) & (x < 1)).all())]
        first = self.probes[0]
        for i in self.subject.wanted:
            if rounds_to_float32(
                first.of(i), first.inputs[i], rng.normal(size=first.inputs[i].shape)
            ):
                self.probes = [replace(p, eps=2.0**-23, tolerance=3e-4) for p in self.probes]
        first = self.probes[0]
        self.given = replace(given, eps=first.eps, tolerance=1e-3)
        self.epsilons = [
            value for value, is_sure in constants.items() if is_sure or self.fades(value)
        ]
        # An ε shows where an input is about as small as it, or as its root.
        scales = [
            scale for eps in self.epsilons[:3] for scale in (math.sqrt(eps), eps) if scale > 1e-15
        ]
        tiny = [first.scaled(i, scale) for i in self.free for scale in scales]
        self.tiny = [probe for probe in tiny if probe.is_usable and first.eps < 1e-10]

    def without(self, values: Any, probe: Probe) -> Probe:
        subject, inputs = epsilon.rewritten(
            self.subject, probe.inputs, self.functions, epsilon.zeroing(values)
        )
        return replace(probe, subject=subject, inputs=inputs)

    def fades(self, value: float) -> bool:
        """Whether a constant matters less for large inputs, as an ε does and a slope does not."""
        effects = []
        for probe in (self.probes[0], self.probes[0].scaled(self.subject.wanted[0], 100)):
            if not (zeroed := self.without([value], probe)).is_usable:
                return False
            effects.append(np.linalg.norm(zeroed.y - probe.y) / np.linalg.norm(probe.y))
        return bool(effects[1] <= effects[0] / 10)

    @cached_property
    def other_sizes(self) -> list[Probe]:
        return list(resized(self.probes[0], self.rng))

    def reading(self) -> list[str]:
        wanted = self.subject.wanted
        names = ", ".join(f"`{self.names[i]}`" for i in wanted)
        is_drawn = not np.array_equal(
            self.probes[0].inputs[wanted[0]], self.given.inputs[wanted[0]]
        )
        where = (
            "your inputs and on random ones"
            if is_drawn
            else "your inputs alone, since forward took no others"
        )
        lines = [f"Backward gives the gradients of {names}, which were measured on {where}."]
        others = [
            f"`{self.names[i]}`"
            for i, x in enumerate(self.given.inputs)
            if is_float(x) and i not in wanted
        ]
        if others:
            lines.append(f"No gradient is given for {', '.join(others)}.")
        if self.probes[0].eps > 1e-10:
            lines.append(
                "The code itself rounds to float32, which would hide an error below 3e-04."
            )
        return lines

    def if_none_fails(self) -> Verdict:
        """Right, unless there is an input whose gradient no probe could hold against a slope."""
        for i in self.subject.wanted:
            if not any(probe.is_sharp(i) for probe in self.probes):
                why = f"no derivative could be measured for `{self.names[i]}`: there is a kink"
                return Verdict("not judged", why=f"{why}, or too much rounding.")
        return Verdict("right", self.reading())

    def failing(self, i: int) -> Probe | None:
        """The first probe on which this input's gradient is wrong."""
        for probe in self.probes + self.tiny:
            if not probe.is_right(i):
                return probe
        first = self.probes[0]
        special = [self.given, *(first.scaled(j, 0) for j in self.free)]
        for probe in (probe for probe in special if probe.is_usable):
            got = probe.gradient(i, probe.got)
            if got is None or np.isfinite(got).all():
                if not probe.is_right(i):
                    return probe
            elif probe is self.given or not probe.is_right(i):
                # 0/0 at a zero is a fault only if the chain rule on forward's own steps avoids it.
                on_tape = by_the_tape(probe, i)
                is_fault = probe is self.given and not probe.is_right(i)
                if is_fault if on_tape is None else np.isfinite(on_tape).all():
                    return probe
        wide = first.scaled(i, 8)  # beyond a threshold such as ReLU6's
        if (self.given.inputs[i] < 0).any() and wide.is_usable and not wide.is_right(i):
            got = wide.gradient(i, wide.got)
            if got is not None and np.isfinite(got).all() and wide.shows_in_long_steps(i, got):
                return wide
        return None


def functions_of(probe: Probe) -> list[FunctionType]:
    """The user's functions that run in a forward and a backward pass, helpers included."""
    codes = [c for c in watched(lambda: probe.attempt(probe.subject)) if is_users(c.co_filename)]
    holders = gc.get_referrers(*codes) if codes else []
    return [f for f in holders if isinstance(f, FunctionType) and f.__code__ in codes]


def by_the_tape(probe: Probe, i: int) -> np.ndarray | None:
    """An input's gradient, if forward can be run on Tensors."""
    inputs = [Tensor(x, requires_grad=True) if j == i else x for j, x in enumerate(probe.inputs)]
    with suppress(Exception), probe.subject.running(), setting(TRACING, Tracing("forward")):
        y = probe.subject.start(inputs)[0]
        return vjp(y, [inputs[i]], Tensor(probe.dy))[0].numpy()
    return None
