"""gradcheck: hold a gradient against finite differences."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinynorm.arguments import whole_number
from tinynorm.backend import frozen, to_device
from tinynorm.checks.conventions.calling import meet
from tinynorm.checks.conventions.doubts import not_judged
from tinynorm.checks.conventions.habits import bad_habits, users_ops
from tinynorm.checks.conventions.meeting import has_own_backward, met
from tinynorm.checks.conventions.subject import Unclear
from tinynorm.checks.differences import Differences, holding, quietly, rounds_to_float32
from tinynorm.checks.gradcheck.problem import (
    Problem,
    WrongShape,
    as_one,
    leaves,
    pose,
    pose_subject,
)
from tinynorm.checks.gradcheck.report import Comparison, GradcheckReport
from tinynorm.checks.report import listed, own_stream
from tinynorm.engine.op import Op
from tinynorm.tensors.autograd import vjp
from tinynorm.tensors.tensor import Tensor, like, wrap

EVERY_ENTRY_UP_TO = 200  # a larger input is checked along random directions and at sample entries
DIRECTIONS, SAMPLE = 6, 12
FLOAT32 = float(np.finfo(np.float32).eps)


def gradcheck(
    fn: Any,
    inputs: Any,
    *,
    order: int = 1,
    dy: Any = None,
    dtype: DTypeLike = np.float64,
    seed: int = 0,
    options: dict[str, Any] | None = None,
) -> GradcheckReport:
    """Check the gradient of `fn(*inputs)` against finite differences. The report is true if it is.

    `fn` is a function of Tensors or a Module, whose parameters are then checked too, on a copy. Or
    it is an Op class, a `(forward, backward)` pair, an object with those two methods, a
    `torch.autograd.Function`, or a PyTorch Module that uses one.

    `inputs` is one array or Tensor, or a tuple; each that holds floats is checked. `options` go to
    `fn` by name. `order=2` also checks the gradient of the gradient. `dy` is random unless given.
    Leave it and `dtype` alone, except to see how a check goes blind.
    """
    if np.dtype(dtype).kind != "f":
        raise ValueError(f"dtype must be a float such as np.float64, not {np.dtype(dtype)}")
    order = whole_number("order", order)
    rng, given, options = own_stream(seed), listed(inputs), dict(options or {})
    with quietly():
        if not has_own_backward(fn) or (isinstance(fn, type) and issubclass(fn, Op)):
            try:
                return measured(
                    pose(fn, given, options, dtype, own_stream(seed + 1)), order, dy, rng
                )
            except Unclear as misfit:
                return GradcheckReport([]).overruled(not_judged(misfit))
        meeting = met(fn, given, options, own_stream(seed + 1))
        if meeting.subject is None:
            return GradcheckReport([]).overruled(meeting.program)
        if order > 1 and meeting.subject.in_torch:
            raise ValueError(
                f"order={order} cannot follow PyTorch's code: use torch.autograd.gradgradcheck"
            )
        try:
            report = measured(pose_subject(meeting.subject, meeting.inputs, dtype), order, dy, rng)
        except WrongShape as error:
            report = GradcheckReport([], habits=[str(error)])
        except Unclear as misfit:
            report = GradcheckReport([]).overruled(not_judged(misfit))
        return report.overruled(meeting.final(report._verdict))


def measured(problem: Problem, order: int, dy: Any, rng: Any) -> GradcheckReport:
    posed, comparisons = problem, list[Comparison]()
    for level in range(1, order + 1):
        y = problem.fn(leaves(problem.point))
        if obstacle := obstacle_in(problem, y):
            return GradcheckReport(comparisons, obstacle)
        dy = like(y, rng.standard_normal(y.shape) if dy is None else dy, "dy").detach()
        comparisons += compare(problem, dy, level, rng)
        if not all(comparison.verdict == "ok" for comparison in comparisons):
            break
        problem, dy = gradient_of(problem, dy), None
    return GradcheckReport(comparisons, habits=habits_in(posed, rng))


def habits_in(problem: Problem, rng: Any) -> list[str]:
    """What is wrong with any of the user's ops, though it does not show in a single pass."""
    subjects = [problem.subject] if problem.subject else []
    for op, inputs, options, needs in (
        () if subjects else users_ops(problem.fn(leaves(problem.point)))
    ):
        with suppress(Unclear, ValueError):  # it is random, or runs only on a GPU
            subject, inputs = meet(op, inputs, options, rng)
            subjects.append((replace(subject, wanted=tuple(np.flatnonzero(needs))), inputs))
    return [
        f"In {subject.title}, {message}"
        for subject, inputs in subjects
        for _, _, message in bad_habits(
            subject, inputs, np.asarray(rng.normal(size=subject.result(inputs).shape))
        )
    ]


def obstacle_in(problem: Problem, y: Tensor) -> str:
    """Why differences cannot work here, if they cannot."""
    if not np.isfinite(y.numpy()).all():
        return "the function's result holds inf or NaN. Check it at a point where it is finite."
    for _ in range(2 if y.size > 1000 else 24):
        if not np.allclose(
            problem.fn(leaves(problem.point)).numpy(), y.numpy(), rtol=1e-13, atol=0
        ):
            return (
                "the function is random: the same input gave two different results. "
                "Put dropout in eval mode, or call tn.manual_seed inside the function."
            )
    return ""


def gradient_of(problem: Problem, dy: Tensor) -> Problem:
    """The backward pass as a function of the inputs and of dy, to be checked in its turn."""

    def backward(point: list[Tensor]) -> Tensor:
        *xs, dy = leaves(point)
        y = problem.fn(xs)
        if y.shape != dy.shape:  # a trial step has changed what a mask picks: no use measuring
            return y.reshape(-1)[:0]
        return as_one(vjp(y, xs, dy, create_graph=True))

    name = "dy" + "′" * sum(name.startswith("dy") for name in problem.names)
    return Problem(backward, [*problem.names, name], [*problem.point, dy])


def compare(problem: Problem, dy: Tensor, order: int, rng: Any) -> list[Comparison]:
    """For each input, the tape's gradient beside the measured one."""
    xs = leaves(problem.point)
    y = problem.fn(xs)
    gradients = vjp(y, xs, dy)
    comparisons = []
    for i, (name, x, gradient) in enumerate(zip(problem.names, problem.point, gradients)):

        def f(array: np.ndarray, i: int = i, device: str = x.device) -> np.ndarray:
            point = list(problem.point)
            point[i] = wrap(to_device(frozen(array), device))
            return problem.fn(leaves(point)).numpy().astype(np.float64)

        eps = float(max(np.finfo(x.dtype).eps, np.finfo(dy.dtype).eps))
        differences = Differences(holding(f), x.numpy(), dy.numpy().astype(np.float64), eps)
        comparison = measure(name, order, gradient.numpy(), differences, rng)
        if comparison.verdict != "ok" and eps < FLOAT32:
            # Backward is linear in dy, so a gap that shows when dy is scaled is its own rounding.
            gap = np.abs(vjp(y, xs, dy * 0.7)[i].numpy() / 0.7 - gradient.numpy()).max(initial=0)
            is_rounded = 1e-10 < gap / (np.abs(gradient.numpy()).max(initial=0) or 1) < 1e-6
            if is_rounded or rounds_to_float32(differences.f, x.numpy(), rng.normal(size=x.shape)):
                differences.eps = FLOAT32
                comparison = measure(name, order, gradient.numpy(), differences, rng)
                comparison.is_narrowed = True
        comparisons.append(comparison)
    return comparisons


def measure(name: str, order: int, gradient: Any, differences: Differences, rng: Any) -> Comparison:
    result = Comparison(name, order, gradient.shape, differences.eps)
    result.zero = (
        1e4 * result.eps * np.abs(differences.dy).max(initial=0) / min(differences.size, 1)
    )

    def probe(direction: np.ndarray, entry: int | None) -> None:
        claimed = (gradient[direction != 0] * direction[direction != 0]).sum()
        result.add(entry, float(claimed), differences.slope(direction))

    def one_hot(entry: int) -> np.ndarray:
        return (np.arange(gradient.size) == entry).reshape(gradient.shape).astype(np.float64)

    signs = rng.choice([-1.0, 1.0], (DIRECTIONS, *gradient.shape))
    entries = list(range(gradient.size))
    if gradient.size > EVERY_ENTRY_UP_TO:
        for direction in signs:
            probe(direction, None)
        entries = rng.choice(gradient.size, SAMPLE, replace=False).tolist()
        if result.verdict == "wrong":
            entries.append(culprit(gradient, differences, signs[result.worst]))
    for entry in entries:
        probe(one_hot(entry), entry)

    result.sweep = lambda: differences.sweep(signs[0], (gradient * signs[0]).sum())
    return result


def culprit(gradient: np.ndarray, differences: Differences, direction: np.ndarray) -> int:
    """Track down one wrong entry, by keeping the worse half of a direction that shows an error."""

    def error(entries: np.ndarray) -> float:
        part = np.zeros(gradient.shape)
        part.flat[entries] = direction.flat[entries]
        gap = abs((gradient * part)[part != 0].sum() - differences.slope(part).value)
        return math.inf if math.isnan(gap) else gap

    entries = np.arange(gradient.size)
    while len(entries) > 1:
        entries = max(np.array_split(entries, 2), key=error)
    return int(entries[0])
