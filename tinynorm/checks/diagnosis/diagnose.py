"""diagnose: the verdict on someone's gradients, and then where, why, and the repair."""

import math
import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tinynorm.arguments import number
from tinynorm.checks.conventions.calling import takes
from tinynorm.checks.conventions.habits import users_ops
from tinynorm.checks.conventions.meeting import has_own_backward
from tinynorm.checks.conventions.subject import Unclear, is_float
from tinynorm.checks.diagnosis.examine import examine
from tinynorm.checks.diagnosis.findings import Diagnosis, Finding
from tinynorm.checks.diagnosis.mending import Mending
from tinynorm.checks.diagnosis.programs import Program
from tinynorm.checks.diagnosis.telling import told
from tinynorm.checks.differences import quietly
from tinynorm.checks.gradcheck.check import gradcheck
from tinynorm.checks.gradcheck.problem import leaves, pose
from tinynorm.checks.gradcheck.program import check
from tinynorm.checks.report import listed, own_stream
from tinynorm.checks.usercode.function import Function
from tinynorm.checks.usercode.run import Runner
from tinynorm.checks.usercode.script import Script
from tinynorm.checks.usercode.tracker import items
from tinynorm.checks.verdict import Verdict

MOST_NUMBERS = 10_000
SECONDS, PROGRAM_SECONDS = 9, 24  # for the search; the run that it stops takes a little more


def diagnose(
    op: Any,
    inputs: Any = None,
    *,
    options: dict[str, Any] | None = None,
    seconds: float | None = None,
    on_verdict: Callable[[Diagnosis], object] | None = None,
    seed: int = 0,
) -> Diagnosis:
    """Say whether hand-written gradients are right; if not, where, why, and how to fix them.

    With no `inputs`, `op` is a program: the path of a script or a notebook, or a function of no
    arguments that runs a forward and a backward pass. It is run, many times over.

    With them, `op` is an Op class, a `(forward, backward)` pair, an object with those two methods,
    a `torch.autograd.Function` or a PyTorch Module that uses one. Or it is a Module or a function
    of Tensors, whose own ops are tried. `inputs` is one array or Tensor, or a tuple, with at most
    10,000 numbers in all. `options` go to `forward`.

    The result is true if they are right. The search stops at 30 s, or 10 s for a layer, or after
    about `seconds`. A program's verdict is shown to `on_verdict` before the search begins.
    """
    seconds = None if seconds is None else number("seconds", seconds)
    if inputs is None and options is None:
        return of_a_program(Runner(program_in(op)), seed, on_verdict or id, seconds)
    if isinstance(op, str | os.PathLike) or inputs is None:
        raise TypeError("a program makes its own inputs and options, and a layer needs its inputs")
    rng, deadline = own_stream(seed), time.monotonic() + (SECONDS if seconds is None else seconds)
    with quietly(), warnings.catch_warnings(action="ignore"):  # which edited code may set off
        if has_own_backward(op):
            return examine(op, small(listed(inputs)), options or {}, rng, deadline)
        with suppress(Unclear):  # which gradcheck then reports
            problem = pose(op, listed(inputs), dict(options or {}), np.float64, rng)
            for kind, given, own_options, needs in users_ops(problem.fn(leaves(problem.point))):
                if not (found := examine(kind, small(given), own_options, rng, deadline, needs)):
                    return found
    return whole(op, gradcheck(op, inputs, options=options, seed=seed))


def of_a_program(
    runner: Runner,
    seed: int = 0,
    on_verdict: Callable[[Diagnosis], object] = id,
    seconds: float | None = None,
) -> Diagnosis:
    """`on_verdict` is shown the verdict before the search begins."""
    program = runner.program
    if isinstance(program, Function) and not program.codes:
        why = "its source cannot be found. Put it in a file, or in a notebook's cell."
        return Diagnosis(program.title, Verdict("not judged", why=why))
    verdict = check(runner, seed)
    on_verdict(Diagnosis(program.title, verdict))
    if not (verdict.faults and verdict.judgements):
        return Diagnosis(program.title, verdict)
    seconds = PROGRAM_SECONDS if seconds is None else seconds
    patient = Program(verdict, time.monotonic() + seconds, seed)
    with quietly(), warnings.catch_warnings(action="ignore"):
        return told(program.title, Mending(patient, verdict).search(), verdict)


def program_in(op: Any) -> Script | Function:
    if isinstance(op, str | os.PathLike):
        return Script(op)
    if callable(op) and not isinstance(op, type) and takes(op, 0) and not has_own_backward(op):
        return Function(op)
    raise TypeError(
        "with no inputs, the first argument must be a path or a function of no arguments, "
        f"not {op!r:.60}. For a layer, write tn.diagnose(layer, inputs)."
    )


def small(given: list) -> list:
    size = sum(math.prod(np.shape(x)) for _, x in items(given, depth=1) if hasattr(x, "shape"))
    size += sum(np.size(x) for x in given if isinstance(x, list) and not any(map(is_float, x)))
    if size > MOST_NUMBERS:
        raise ValueError(
            f"diagnose takes up to {MOST_NUMBERS:,} numbers, not {size:,}: a small slice will do"
        )
    return given


def whole(fn: Callable, report: Any) -> Diagnosis:
    """For a function or a Module whose ops are each right."""
    title = f"The gradient of {getattr(fn, '__name__', type(fn).__name__)}"
    if report.verdict == "not judged":
        why = report._verdict.why or " ".join(report._advice(report._ranked[0]))
        return Diagnosis(title, replace(report._verdict, why=why))
    message = (
        "Each op's backward is right, but the gradient of {} is not. So a value leaves the tape: "
        "look for detach(), .data, .numpy(), .item() or no_grad. If that is meant, write "
        "tn.stop_gradient(value)."
    )
    names = [c.name for c in report._comparisons if c.verdict == "wrong"]
    findings = [
        Finding(name, "missing_term", "off the tape", message.format(name)) for name in names[:3]
    ]
    return Diagnosis(title, report._verdict, findings)
