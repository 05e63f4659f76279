"""A layer as a patient: its call is a small program, on the inputs that show its mistake."""

import ast
import inspect
import operator
import re
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import CodeType
from typing import Any

import numpy as np

from tinynorm.checks.conventions import epsilon
from tinynorm.checks.conventions.case import Case
from tinynorm.checks.conventions.probes import Probe
from tinynorm.checks.conventions.subject import Subject
from tinynorm.checks.diagnosis.edits import Edit, Editor
from tinynorm.checks.diagnosis.scope import Scope
from tinynorm.checks.diagnosis.vocabulary import Context
from tinynorm.checks.gradcheck.program import check
from tinynorm.checks.usercode.function import Function
from tinynorm.checks.usercode.hook import Hook
from tinynorm.checks.usercode.run import Runner
from tinynorm.checks.usercode.sources import Texts, is_users
from tinynorm.checks.usercode.text import Text
from tinynorm.checks.usercode.twins import Twins
from tinynorm.checks.usercode.values import Applied, Line, Value
from tinynorm.checks.usercode.watching import watched
from tinynorm.checks.verdict import Verdict

NUMBER: dict[type, Callable] = {float: lambda x: 0.8 * x, int: lambda n: n + (n > 1)}
NUMBER[np.float64] = NUMBER[float]
SWITCH: dict[type, Callable] = {bool: operator.not_}
OF_SHAPES = ("axis", "keepdims", "transpose", "order")
MOST_ENTRIES = 2000  # of an input, for edits that run outside the hook, where nothing bounds them


class Call(Function):
    """The documented call as a program. It tells the hook which value has which role."""

    def __init__(self, probe: Probe, functions: Any, texts: Texts) -> None:
        super().__init__(functions, texts)
        self.probe = probe

    def call(self, hook: Hook, copies: dict[int, Any]) -> None:
        subject, roles = self.probe.subject, dict[str, list[Value | None]]()

        def witness(role: str, arrays: list) -> None:
            for name, x in zip({"inputs": subject.names, "dy": ["dy"]}.get(role, ()), arrays):
                hook.kept(self.sites[0], name, x)
            roles[role] = [hook.tracker.value_of(self.sites[0], x) for x in arrays]

        dy = np.ones(()) if subject.is_loss else self.probe.dy
        replace(subject, witness=witness).gradients(self.probe.inputs, dy)
        results = dict(zip(subject.answers, roles["results"]))
        inputs = {x: results.get(i) for i in subject.wanted if (x := roles["inputs"][i])}
        outputs = {y: roles["dy"][0] for y in roles["y"] if y}
        hook.tracker.applied.append(Applied("", inputs, outputs, (), {}))


class Layer:
    def __init__(self, case: Case, failing: list[Probe], deadline: float) -> None:
        self.case, self.subject, self.deadline = case, case.subject, deadline
        self.probes = list(dict.fromkeys([*failing, *case.probes, *case.tiny]))
        self.runner = self.runner_on(self.showing(self.subject) or self.probes[0], {})

    def runner_on(self, probe: Probe, texts: Texts) -> Runner:
        runner = Runner(Call(probe, self.case.functions, texts))
        runner.deadline = self.deadline
        return runner

    def edited(self, subject: Subject, texts: Texts) -> Subject:
        twins = Twins(texts)
        own = (f for f in self.case.functions if f.__code__.co_filename in texts)
        patches = [(f, "__code__", code) for f in own if (code := twins.of(f.__code__))]
        return replace(subject, patches=(*subject.patches, *patches))

    def wrong_on(self, probe: Probe, subject: Subject) -> set[int]:
        got = probe.attempt(subject)
        return {i for i in subject.wanted if not probe.is_right(i, got)}

    def showing(self, subject: Subject) -> Probe | None:
        """The first probe on which it is plainly wrong. A lost ε is so only on tiny inputs."""
        wrong = [(p, i) for p in self.probes for i in self.wrong_on(p, subject)]
        plain = (p for p, i in wrong if not np.abs(p.errors(i, p.attempt(subject))).max() < 30)
        return next(plain, wrong[0][0] if wrong else None)

    def judge(self, texts: Texts) -> Verdict:
        subject = self.edited(self.subject, texts)
        with suppress(Exception):
            if np.array_equal(
                subject.result(self.probes[0].inputs), self.probes[0].y
            ):  # forward is the truth
                failing = self.showing(subject)
                verdict = check(self.runner_on(failing or self.probes[0], texts))
                if verdict.verdict == "wrong" or not failing:
                    return verdict
        return Verdict("not judged")

    def holds_elsewhere(self, texts: Texts, verdict: Verdict, edit: Edit) -> bool:
        subject = self.edited(self.subject, texts)
        if verdict.verdict == "right":  # by all the inputs that a first verdict tries, zeros too
            case = Case(replace(self.case.given, subject=subject), self.case.rng)
            if any(map(case.failing, subject.wanted)):
                return False
        still = set().union(*(self.wrong_on(probe, subject) for probe in self.probes))
        is_due = edit.has_a_number or verdict.verdict == "right"
        others = [*self.case.other_sizes, *(self.with_other(NUMBER) if is_due else ())]
        if any(self.wrong_on(p, self.edited(p.subject, texts)) - still for p in others):
            return False
        # The other side of a switch, such as `training`, may have been right before.
        return not any(
            self.wrong_on(p, self.edited(p.subject, texts)) - still - self.wrong_on(p, p.subject)
            for p in self.with_other(SWITCH)
        )

    def with_other(self, other: dict[type, Callable]) -> list[Probe]:
        """One for each setting that has a name: an option, a default, an attribute or a global."""
        first, names = self.probes[0], set[str]()

        def with_another(chosen: str) -> Probe:
            def change(name: str, x: Any) -> Any:
                if type(x) in other and name and not re.search("ax|dim", name):
                    names.add(name)
                    return other[type(x)](x) if name == chosen else x
                return x

            subject, inputs = epsilon.rewritten(
                self.subject, first.inputs, self.case.functions, change
            )
            return replace(first, subject=subject, inputs=inputs)

        with_another("")  # which only collects the names
        found = map(with_another, sorted(names))
        return [probe for probe in found if probe.is_usable and (probe.y != first.y).any()]

    # With no region: backward raises, or gives None, or a shape that is nearly right

    def last_line(self) -> Line | None:
        """The one on which backward raises, or else its only `return`."""
        if frames := self.frames():
            return frames[-1][0].f_code.co_filename, frames[-1][1]
        code = getattr(inspect.unwrap(self.subject.backward), "__code__", None)
        if not (code and Twins({}).of(code)):
            return None
        text = Text(code.co_filename, self.runner.program.text_of(code.co_filename))
        own = span_of(code)
        returns = [
            n.lineno
            for n in text.parents
            if isinstance(n, ast.Return | ast.Lambda) and n.lineno in own
        ]
        return (text.file, returns[0]) if len(returns) == 1 else None

    def frames(self) -> list[tuple[Any, int]]:
        frames = traceback.walk_tb(getattr(self.probes[0].got, "__traceback__", None))
        return [
            (f, n) for f, n in frames if is_users(f.f_code.co_filename) and Twins({}).of(f.f_code)
        ]

    def last_edit(self, line: Line) -> tuple[Text, Edit] | None:
        """One that gives the true gradients, among the few that there is then reason to try."""
        text = Text(line[0], self.runner.program.text_of(line[0]))
        for edit in sorted(self.last_edits(text, line[1]), key=lambda edit: edit.cost):
            texts = {text.file: text.changed(edit.changes)}
            if time.monotonic() > self.deadline:
                break
            with suppress(SyntaxError):
                subject = self.edited(self.subject, texts)
                if not any(
                    self.wrong_on(probe, subject) for probe in self.probes
                ) and self.holds_elsewhere(texts, Verdict("right"), edit):
                    return text, edit
        return None

    def last_edits(self, text: Text, lineno: int) -> Iterator[Edit]:
        if any(np.size(x) > MOST_ENTRIES for x in self.probes[0].inputs):
            return
        probe = self.probes[0]
        for code, variables in watched(lambda: probe.attempt(self.subject)).items():
            own = span_of(code)[1:]
            if code.co_filename == text.file and lineno in own:
                outer = next(f.__globals__ for f in self.case.functions if f.__code__ is code)
                scope = Scope(
                    {n: x for n, x in variables.items() if "." not in n},
                    outer,
                    text.shared,
                    MOST_ENTRIES**2,
                )
                statements = {text.statement_on(n): n for n in range(lineno, own.start - 1, -1)}
                for root in filter(None, (getattr(s, "value", None) for s in statements)):
                    with self.subject.running():
                        edits = list(
                            Editor(
                                text, root, self.subject.lent(probe.dy), scope, Context()
                            ).edits()
                        )
                    for edit in (e for e in edits if e.slip in OF_SHAPES and e.cost == 1):
                        yield replace(
                            edit, changes=tuple(text.tidied(c, root) for c in edit.changes)
                        )


def span_of(code: CodeType) -> range:
    """The numbers of a function's lines, from its `def` on."""
    return range(code.co_firstlineno, max(line or 0 for *_, line in code.co_lines()) + 1)
