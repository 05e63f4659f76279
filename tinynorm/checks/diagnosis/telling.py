"""From the mistakes to the findings, each with its lines, and from the repair to a diff."""

import difflib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tinynorm.checks.diagnosis.edits import Edit
from tinynorm.checks.diagnosis.explaining import cause_of
from tinynorm.checks.diagnosis.findings import Diagnosis, Finding
from tinynorm.checks.diagnosis.lines import forwards_lines, forwards_steps, unused
from tinynorm.checks.diagnosis.mending import Mending, Mistake
from tinynorm.checks.diagnosis.offers import for_a_program
from tinynorm.checks.reading import words
from tinynorm.checks.usercode.script import Script
from tinynorm.checks.usercode.sources import notebook_at
from tinynorm.checks.usercode.text import Text
from tinynorm.checks.usercode.values import Line
from tinynorm.checks.verdict import Fault, Verdict

FEW, MOST_LINES = 3, 10  # more would be no help
MOVES = {"move down": "Move line {} below line {}.", "move up": "Move line {1} above line {0}."}


def told(title: str, mending: Mending, verdict: Verdict) -> Diagnosis:
    """A finding for each mistake, and one for each wrong gradient that none accounts for."""
    teller, spoiled = Teller(mending), {f.name for m in mending.mistakes for f in m.region.faults}
    left = [] if mending.is_repaired else [f for f in verdict.faults if f.name not in spoiled]
    findings = [teller.finding(mistake) for mistake in one_for_each_place(mending.mistakes)]
    findings += [Finding(fault.name, fault.kind, "", fault.message) for fault in left]
    found = teller.diagnosis(title, verdict, findings)
    found._write = lambda: for_a_program(
        mending.patient.runner, next(f for f in findings if f.lines)
    )
    return found


def one_for_each_place(mistakes: list[Mistake]) -> list[Mistake]:
    """A loop over units, or over layers, shows one mistake again and again."""
    kept: dict[object, Mistake] = {}
    for mistake in mistakes:
        place = id(mistake) if mistake.edit else (mistake.region.kind, *mistake.lines)
        if (first := kept.setdefault(place, mistake)) is not mistake:
            first.region.faults += mistake.region.faults
    return list(kept.values())


def further_suspects(mistake: Mistake, kind: str) -> Iterator[tuple[str, list[Line]]]:
    """With no edit to go by: the lines outside its region that may be at fault, each with why."""
    region, locator, own = mistake.region, mistake.locator, mistake.lines
    if mistake.edit or not own or region.kind not in ("step", "skipped", "factor"):
        return
    if kind == "wrong_stage":
        theirs = forwards_lines(region, locator)
        # Most slips are backward's, so its few lines are not watered down with forward's. But
        # where it goes wrong from the start, the loss is as likely.
        is_start = len(own) == 1 and region.end in locator.starts
        has_room = len({*own, *theirs}) <= (MOST_LINES if is_start or len(own) > FEW + 1 else FEW)
        either = "The slip may be in forward or in backward." if 0 < len(theirs) <= 4 else ""
        yield either, theirs if has_room else []
    if region.kind == "factor" and 0 < region.faults[0].ratio < 0.5 and len(own) < FEW:
        for use in [value for value in forwards_steps(region, locator) if not value.is_view][:1]:
            yield f"Or does line {use.site.lineno} count it many times over?", [use.site.line]
    for value in unused(region, locator):
        name, line = value.names[0], value.site.line
        yield f"Line {line[1]} computes `{name}`, which is never used.", [line]


class Teller:
    def __init__(self, mending: Mending) -> None:
        self.mending, self.program = mending, mending.patient.runner.program

    def diagnosis(
        self, title: str, verdict: Verdict, findings: list[Finding], causes: Any = None
    ) -> Diagnosis:
        found = Diagnosis(title, verdict, findings, causes)
        found._cut_short = self.mending.cut_short
        if self.mending.is_repaired:
            found.repaired, found.diff = self.repaired(), "".join(self.diff(3))
            found._hunks = [line for line in self.diff(1) if not line.startswith(("--- ", "+++ "))]
        return found

    def finding(self, mistake: Mistake) -> Finding:
        """Of a program, where forward may as well be what is wrong."""
        region, cause = mistake.region, cause_of(mistake, self.quoted)
        hints = list(further_suspects(mistake, cause.kind))
        message = " ".join([opening(region.faults), cause.message, *(text for text, _ in hints)])
        finding = Finding(
            region.faults[0].name, cause.kind, cause.subject, " ".join(message.split())
        )
        if not hints:
            return self.at(finding, mistake)
        return self.placed(finding, sorted(set(mistake.lines).union(*(more for _, more in hints))))

    # The lines

    def at(self, finding: Finding, mistake: Mistake) -> Finding:
        one = mistake.lines[0] if len(mistake.lines) == 1 and mistake.is_alone else mistake.line
        finding = self.placed(finding, mistake.lines, one)
        return (
            self.fixed(finding, mistake.edit, mistake.text)
            if mistake.edit and mistake.text
            else finding
        )

    def placed(self, finding: Finding, lines: list[Line], one: Line | None = None) -> Finding:
        if not 0 < len(lines) <= MOST_LINES:
            return finding
        file = (one or lines[0])[0]
        listing = tuple(f"{self.named(line)}: {self.text_of(line)}" for line in lines)
        finding = replace(
            finding, lines=[n for f, n in lines if f == file], file=file, _listing=listing
        )
        return replace(finding, lineno=one[1], line=self.text_of(one)) if one else finding

    def fixed(self, finding: Finding, edit: Edit, text: Text) -> Finding:
        """With its own part of the repair, if the whole is right."""
        if not (finding.line and self.mending.is_repaired):
            return finding
        if edit.slip in MOVES:
            other = next(n for n in finding.lines if n != finding.lineno)
            return replace(finding, _change=MOVES[edit.slip].format(finding.lineno, other))
        old, new = (
            self.program.text_of(text.file).split("\n"),
            self.mending.texts[text.file].split("\n"),
        )
        blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        for kind, a, a_end, b, b_end in blocks:
            if kind == "replace" and a < (finding.lineno or 0) <= a_end and a_end - a == b_end - b:
                finding = replace(finding, fix=new[b + (finding.lineno or 0) - a - 1].strip())
        pairs = {(text.text[change.start : change.stop], change.text) for change in edit.changes}
        was, now = min(pairs)
        is_short = len(pairs) == 1 and was == edit.was and len(was + now) < 70
        return replace(finding, _change=f"`{was}` should be `{now}`." if is_short else "")

    def text_of(self, line: Line) -> str:
        return self.program.text_of(line[0]).split("\n")[line[1] - 1].strip()

    def named(self, line: Line) -> str:
        is_plain = not isinstance(self.program, Script) or line[0] == str(self.program.path)
        return f"line {line[1]}" + ("" if is_plain else f" of {os.path.basename(line[0])}")

    def quoted(self, lines: list[Line]) -> str:
        texts = [re.sub(r"\s+#.*", "", self.text_of(line)) for line in lines]
        return listed(
            [self.named(n) + (f" (`{t}`)" if len(t) < 70 else "") for n, t in zip(lines, texts)]
        )

    # The repair

    def diff(self, context: int) -> Iterator[str]:
        for file, new in self.mending.texts.items():
            name, old = os.path.basename(file), self.program.text_of(file)
            for line in difflib.unified_diff(
                old.splitlines(True), new.splitlines(True), name, name, n=context
            ):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    def repaired(self) -> str | None:
        """The whole text of the one file that is changed."""
        program, texts = self.program, self.mending.texts
        if (
            isinstance(program, Script)
            and program.path.suffix == ".ipynb"
            and texts.keys() <= {*program.parts}
        ):
            notebook, cells = notebook_at(program.path)
            for name, text in texts.items():
                cells[name]["source"] = text.splitlines(True)
            return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
        return next(iter(texts.values())) if len(texts) == 1 else None


def opening(faults: list[Fault]) -> str:
    """Which gradients one mistake spoils."""
    names, ratio = (
        list(dict.fromkeys(words.label(f.owner) for f in faults if f.owner)),
        faults[0].ratio,
    )
    if len(names) == 1 or faults[0].kind == "wrong_sign":
        return faults[0].message if ratio else f"The gradient of {names[0]} is wrong."
    is_alike = ratio and all(abs(fault.ratio / ratio - 1) < 1e-4 for fault in faults)
    how = (
        f"{words.times(ratio)} what they should be, if the others are right"
        if is_alike
        else "wrong"
    )
    return f"The gradients of {listed(names)} are {how}."


def listed(items: list[str]) -> str:
    items = items if len(items) < 5 else [*items[:3], f"{len(items) - 3} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
