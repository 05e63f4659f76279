"""What diagnose returns. For an exercise, a finding can be told without its answer."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tinynorm.checks.differences import quietly
from tinynorm.checks.verdict import Checked, Verdict

# To someone who is to find it by themselves, this would be the answer.
NAMED_FACTOR = (
    r"(lacks a|has an extra|has a) factor of (\S+, which is the value of )?`.*?`( too many)?"
)


@dataclass(frozen=True)
class Finding:
    """One mistake: in the gradient of which `input`, of what `kind`, about which `subject`.

    It lies among `lines` of `file`. `line` and `lineno` are the one wrong line, if the evidence is
    firm. `fix` is that line corrected, if that is part of a repair that has been judged right.
    """

    input: str
    kind: str
    subject: str
    message: str
    line: str | None = None
    lineno: int | None = None
    fix: str | None = None
    lines: list[int] = field(default_factory=list, hash=False)
    file: str | None = None
    _listing: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _change: str = field(default="", repr=False, compare=False)  # the repair, in words

    def told(self, with_fix: bool) -> str:
        hidden = re.sub(r" but should be \S+", ", which is wrong.", self.message)
        hidden = re.sub(NAMED_FACTOR, "is off by a factor, which is a value of forward's", hidden)
        lines = [f"- {self.message if with_fix else hidden}"]
        lines += ["  The mistake is on one of these lines:"] * (
            len(self._listing) > 1 and not self.line
        )
        lines += [f"  {line}" for line in self._listing]
        return "\n".join(lines + [f"  {self._change}"] * bool(with_fix and self._change))


class Offer(NamedTuple):
    """A result of `write_backward`, and that of its texts which is nearest the user's code."""

    written: Any
    text: str


class Diagnosis(Checked):
    """`verdict` is "right", "wrong" or "not judged". `findings` lists the mistakes.

    `repaired` is the text of the file at fault, mended and then judged right, and `diff` shows the
    same as a unified diff. Both are None if no repair was found. Then `written` may hold a whole
    new backward pass for the layer at fault.
    """

    def __init__(
        self, title: str, verdict: Verdict, findings: Sequence[Finding] = (), causes: Any = None
    ) -> None:
        self._title, self._verdict, self._causes = title, verdict, causes
        told = [Finding(fault.name, fault.kind, "", fault.message) for fault in verdict.faults]
        self.findings = list(findings or told) if verdict.verdict == "wrong" else []
        self.repaired: str | None = None
        self.diff: str | None = None
        self._cut_short, self._hunks = "", list[str]()
        self._write: Callable[[], Offer] | None = None

    @cached_property
    def _offer(self) -> Offer | None:
        if self._write and self.verdict == "wrong" and not self.diff:
            with suppress(Exception):  # its forward is not covered, or cannot be found
                return self._write()
        return None

    @property
    def written(self) -> Any:
        """What `write_backward` makes of the layer at fault, if there is no repair. Else None."""
        return self._offer and self._offer.written

    def _headline(self) -> str:
        ending = f": {self._verdict.why}" if self.verdict == "not judged" else "."
        return f"{self._title} is {self.verdict}{ending}"

    def _text(self, with_fix: bool = True) -> str:
        lines = [self._headline(), *(finding.told(with_fix) for finding in self.findings)]
        if self.diff and with_fix:
            lines.append("With this repair it is judged right:")
            lines += [f"    {line.splitlines()[0]}".rstrip() for line in self._hunks]
        elif with_fix and self._offer:
            lines.append("No small repair was found. But this backward pass follows from forward:")
            lines += [f"    {line}" for line in self._offer.text.splitlines() if line]
        lines += [self._cut_short] if self._cut_short else []
        return "\n".join(
            lines + (["How it was read:", self.reading] if self.reading and with_fix else [])
        )

    def plot(self, name: str | None = None) -> Any:
        """Each path's term beside the residual, for the first input at fault or the one named."""
        from tinynorm.plots import heatmaps

        if self._causes is None:
            raise ValueError("there are no paths to draw: give a layer and its inputs for that")
        case = self._causes.case
        names = [case.names[i] for i in case.subject.wanted]
        name = name or next((f.input for f in self.findings if f.input in names), names[0])
        if name not in names:
            raise ValueError(f"name must be one of {names}, not {name!r}")
        with quietly():
            panels = self._causes.panels(case.names.index(name))
        alt = (
            f"The terms of the true d{name}, one for each path, beside the error of this backward."
        )
        rows = "row" if case.given.inputs[case.names.index(name)].ndim < 3 else "all other axes"
        return heatmaps(
            panels, alt=alt, xlabel=f"last axis of {name}", ylabel=rows, label=f"part of d{name}"
        )
