"""Why an answer for one stage is wrong, the surest cause first. None holds the right answer."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import is_float
from tinynorm.checks.diagnosis.explaining import Cause
from tinynorm.lesson.slips import slip_in
from tinynorm.lesson.stages import Stages
from tinynorm.tensors.guards import sums_to

POWER = "is off by a factor, a power of one of forward's values. Have you counted each one?"
CHAIN_RULE = "By the chain rule, each term is one upstream gradient times a local derivative."


def judge(answer: Callable, forward: Callable, stage: str, inputs: Sequence[tuple]) -> None:
    """Raise an AssertionError that explains, unless the answer gives this stage's gradient."""
    runs = [Stages(forward, case, seed) for seed, case in enumerate(inputs)]
    for run in runs:
        got = run.result(answer, stage)
        if fault := run.fault(stage, got):
            is_numbers = isinstance(got, np.ndarray) and np.isfinite(got).all()
            causes = Causes(answer, stage, got, run, runs).all() if is_numbers else iter(())
            raise AssertionError(next(filter(None, causes), fault))


class Causes:
    def __init__(
        self, answer: Callable, stage: str, got: Any, run: Stages, runs: list[Stages]
    ) -> None:
        self.answer, self.stage, self.run, self.runs = answer, stage, run, runs
        self.name, self.got, self.truth = f"d{stage}", got, run.gradients[f"d{stage}"]
        self.upstream = [n for n in inspect.signature(answer).parameters if n in run.gradients]

    def all(self) -> Iterator[str]:
        name, stage = self.name, self.stage
        if self.got.shape != self.truth.shape:
            yield self.of_another_value() or self.wrong_shape()
        yield self.not_linear()
        yield self.scaled_paths()
        yield self.of_another_value()
        yield self.without_eps()
        slip, ratio = self.slip(), self.ratio(self.got, self.truth)
        if slip and not (ratio and slip.kind == "wrong_value"):  # x for x / n is a lost factor
            yield f"{name} is wrong. {slip.message}"
        if np.abs(self.got).max() < 1e-9 * np.abs(self.truth).max():
            yield f"{name} is zero, and should not be. A sum in it cancels: try it by hand."
        yield ratio and sentence(f"{name} {ratio}")
        yield self.term_by_term()
        users = " and ".join(f"`{user}`" for user in self.run.paths(stage))
        yield (
            f"{name} is wrong. `{stage}` goes into {users}. For each entry there, multiply its own "
            "gradient by its own local derivative, and only then add up."
        )

    def with_upstream(self, scales: dict[str, float]) -> Any:
        changed = {name: scale * self.run.gradients[name] for name, scale in scales.items()}
        return self.run.result(self.answer, self.stage, changed)

    def slip(self) -> Cause | None:
        cases = [run.case(self.answer, self.stage) for run in self.runs]
        return slip_in(self.answer, cases, self.run.forward)

    def of_another_value(self) -> str:
        for name, gradient in self.run.gradients.items():
            if name not in self.upstream and is_near(self.got, gradient):
                return (
                    f"That is {name}. It has still to go back from `{name[1:]}` to `{self.stage}`."
                )
        return ""

    def wrong_shape(self) -> str:
        words = f"{self.name} has shape {self.got.shape}, but {self.stage} has {self.truth.shape}."
        if self.got.shape == self.run.dy.shape and self.got.size > self.truth.size:
            return f"{words} Where many outputs share an entry, their gradients add up."
        if slip := self.slip():
            return f"{words} {slip.message}"
        return f"{words} Sum along just those axes that forward broadcast it along."

    def not_linear(self) -> str:
        doubled = self.with_upstream(dict.fromkeys(self.upstream, 2.0))
        if is_near(doubled, 2 * self.got) or np.abs(self.got).max() < 1e-12:
            return ""
        if is_near(doubled, self.got):
            return f"{self.name} makes no use of the upstream gradient. {CHAIN_RULE}"
        return f"Twice the upstream gradient does not give twice your {self.name}. {CHAIN_RULE}"

    def constants(self) -> list[tuple[float, str]]:
        sizes = [gradient.size for gradient in self.run.gradients.values()]
        two = "is off by a 2. Look at the derivative of a square, and of a root"
        factors: list[tuple[float, str]] = [(2, two), (0.5, two)]
        for n in sorted({a // b for a, b in itertools.permutations(sizes, 2)} - {0, 1})[::-1]:
            factors += [(n, f"is {n} times too large. Has each term of a mean its 1/N?")]
            factors += [(1 / n, f"is {n} times too small. Is there a mean where a sum belongs?")]
            factors += [(n / (n - 1), "divides by N − 1, where forward divides by N")]
        signed = [(-c, f"has the wrong sign, and {words}") for c, words in factors]
        return [(0, "is missing"), (-1, "has the wrong sign"), *factors, *signed]

    def scaled_paths(self) -> str:
        """One wrong constant, on all of the paths or on some."""
        paths = self.run.paths(self.stage)
        for size in (len(paths), *range(1, len(paths))):
            for names, (c, words) in itertools.product(
                itertools.combinations(paths, size), self.constants()[size == len(paths) :]
            ):
                if is_near(self.got, sum(p * (c if n in names else 1) for n, p in paths.items())):
                    listed = " and ".join(f"`{name}`" for name in names)
                    where = f"In {self.name}, what comes back through {listed}"
                    return sentence(f"{self.name if size == len(paths) else where} {words}")
        return ""

    def without_eps(self) -> str:
        run = self.run.with_eps(0.0)
        if run is None or run.fault(self.stage, run.result(self.answer, self.stage)):
            return ""
        return f"{self.name} is right only if ε is 0. It needs ε wherever forward has it."

    def ratio(self, got: np.ndarray, truth: np.ndarray) -> str:
        """If it is a constant, or a power of one value. To name that value would be the answer."""
        for c, words in self.constants():
            if is_near(got, c * truth):
                return words
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(got / truth)).ravel()
        if not np.isfinite(logs).all() or logs.size < 3:
            return ""
        if np.ptp(logs) < 1e-7:
            return f"is too {'large' if logs[0] > 0 else 'small'}, by a constant factor"
        for value in filter(is_float, self.run.values.values()):
            if sums_to(got.shape, value.shape):
                column = np.log(np.abs(np.broadcast_to(value, got.shape))).ravel()
                columns = np.stack([column, np.ones_like(column)], 1)
                if np.allclose(columns @ np.linalg.lstsq(columns, logs)[0], logs, 0, 1e-7):
                    return POWER
        return ""

    def term_by_term(self) -> str:
        """Give the answer one of its upstream gradients at a time."""
        truths = self.run.parts(self.stage, [name[1:] for name in self.upstream])
        if len(truths) < 2 or not is_near(sum(truths.values()), self.truth):
            return ""
        said = []
        for name, truth in truths.items():
            got = self.with_upstream({other: float(other[1:] == name) for other in self.upstream})
            words = "is right" if is_near(got, truth) else self.ratio(got, truth) or "is wrong"
            said.append(sentence(f"The term with `d{name}` {words}"))
        return " ".join(said)


def is_near(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-6, 1e-9 * max(1, np.abs(b).max()))


def sentence(words: str) -> str:
    return words if words.endswith("?") else f"{words}."
