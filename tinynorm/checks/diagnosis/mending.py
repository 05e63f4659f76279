"""From a verdict of "wrong" to the mistakes, each with its lines and, if there is one, its repair.

Locate, try edits there, put the best into the text, and check that text as any program is checked.
If it is still wrong, begin again with it: one mistake may have hidden another.
"""

import difflib
import itertools
from dataclasses import dataclass, field, replace
from typing import Protocol

from tinynorm.checks.diagnosis.accounts import Account
from tinynorm.checks.diagnosis.edits import Edit
from tinynorm.checks.diagnosis.lines import calls_to, is_firm, lines_of, onward
from tinynorm.checks.diagnosis.paths import by_holding_still
from tinynorm.checks.diagnosis.proposals import Proposal, proposals
from tinynorm.checks.diagnosis.regions import Locator, Region
from tinynorm.checks.diagnosis.trials import Trials
from tinynorm.checks.diagnosis.truth import TooLarge, early_updates
from tinynorm.checks.gradcheck.program import OUR_FAULT
from tinynorm.checks.gradcheck.slopes import Astray
from tinynorm.checks.usercode.run import Runner
from tinynorm.checks.usercode.sources import Texts
from tinynorm.checks.usercode.text import Change, Text
from tinynorm.checks.usercode.values import Line
from tinynorm.checks.verdict import Verdict

MOST_ROUNDS, MOST_CHECKS, MOST_MISTAKES = 4, 16, 8
NO_TIME = "The search was cut short when its time ran out. With less data it would go further."
NO_ROOM = "The search was cut short, since the arrays are too large for it. Try a small batch."


class Patient(Protocol):
    """A program, or a layer with its inputs."""

    runner: Runner

    def judge(self, texts: Texts) -> Verdict:
        """The verdict, with these texts in place of its own."""

    def holds_elsewhere(self, texts: Texts, verdict: Verdict, edit: Edit) -> bool:
        """Whether they do as well on other data, at other sizes and with other settings."""


@dataclass
class Mistake:
    region: Region
    locator: Locator
    lines: list[Line]  # as they are numbered in the user's own text
    account: Account | None = None  # of its paths
    edit: Edit | None = None  # that mends it
    text: Text | None = None  # which that is an edit of
    line: Line | None = None  # if no edit elsewhere is as likely
    is_whole: bool = False  # whether that edit alone makes some gradient better
    is_alone: bool = False  # whether its lines take no count or index from another line


@dataclass
class Mending:
    patient: Patient
    verdict: Verdict  # on `texts`
    texts: dict[str, str] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    cut_short: str = ""  # why

    @property
    def is_repaired(self) -> bool:
        return self.verdict.verdict == "right" and bool(self.texts)

    def search(self) -> "Mending":
        rounds: list[list[Mistake]] = []
        try:
            while self.verdict.judgements and len(rounds) < MOST_ROUNDS and not self.is_repaired:
                before = self.texts
                rounds.append([])
                self.one_round(rounds[-1])
                if self.texts is before:
                    break
        except Astray:  # its time is up, or it takes another path when a value is nudged
            pass
        except TooLarge:
            self.cut_short = NO_ROOM
        except Exception as error:  # the verdict stands all the same
            self.cut_short = (
                f"The search was cut short: {OUR_FAULT}: {type(error).__name__}: {error}"
            )
        if self.patient.runner.is_spent and not self.is_repaired:
            self.cut_short = NO_TIME
        if self.is_repaired:
            self.mistakes = [mistake for mistake in itertools.chain(*rounds) if mistake.edit]
        else:
            self.mistakes = [without_guesses(mistake) for mistake in itertools.chain(*rounds[:1])]
        return self

    def one_round(self, found: list[Mistake]) -> None:
        start, changes = self.texts, list[Change]()
        for locator in (Locator(j) for j in self.verdict.judgements if j.faults):
            for region in locator.regions()[:MOST_MISTAKES]:
                lines = [self.original(start, line) for line in lines_of(region, locator)]
                found.append(Mistake(region, locator, lines))
        for mistake in (mistake for mistake in found if mistake.region.kind == "step"):
            mistake.account = by_holding_still(mistake.region, mistake.locator)
        trials = {locator: Trials(locator) for locator in {m.locator for m in found}}
        for mistake in found:
            mistake.is_alone = not trials[mistake.locator].visits.hand_a_number(mistake.region)
        for mistake in sorted(found, key=lambda mistake: mistake.region.kind != "order"):
            if {f.name for f in mistake.region.faults} & {f.name for f in self.verdict.faults}:
                changes += self.mend(mistake, trials[mistake.locator], start, changes)
            else:  # another's repair has mended it too
                found.remove(mistake)

    def mend(
        self, mistake: Mistake, trials: Trials, start: Texts, done: list[Change]
    ) -> tuple[Change, ...]:
        """Take the first edit that mends a gradient, or a step, in the real text."""
        fresh = (p for p in proposals(mistake.region, trials) if not p.edit.overlaps(done))
        for proposal in itertools.islice(fresh, MOST_CHECKS):
            edit, text = proposal.edit, trials.text(proposal.edit.changes[0].file)
            texts = {**self.texts, text.file: text.changed([*done, *edit.changes])}
            verdict = self.patient.judge(texts)
            is_better = is_progress(self.verdict, verdict, proposal)
            is_better = is_better and self.patient.holds_elsewhere(texts, verdict, edit)
            if self.patient.runner.is_spent:
                raise Astray
            if is_better:
                mistake.edit, mistake.text = edit, text
                mistake.is_whole = badness(verdict) < badness(self.verdict)
                self.texts, self.verdict = texts, verdict
                self.narrow(mistake, proposal, start)
                return edit.changes
        return ()

    def narrow(self, mistake: Mistake, proposal: Proposal, start: Texts) -> None:
        """A repair says more than a region: its own line, and those that would do as well."""
        if mistake.region.kind == "order" and proposal.edit.slip != "no copy":
            mistake.line = self.original(start, mistake.region.target.site.line)
            return
        assert mistake.text
        own = {(mistake.text.file, mistake.text.lineno_of(c)) for c in proposal.edit.changes}
        rivals = list(proposal.rivals)
        if proposal.scales_the_whole:  # which may belong on any of the lines
            rivals += (
                [*mistake.lines, *onward(mistake.region.end, mistake.locator)] if not start else []
            )
        rivals = [line for line in dict.fromkeys(rivals) if line not in own][:2]
        mistake.lines = [self.original(start, line) for line in sorted({*own, *rivals})]
        if not rivals:
            mistake.line = mistake.lines[0]

    def original(self, texts: Texts, line: Line) -> Line:
        """Where a line of the edited text stands in the user's own."""
        file, lineno = line
        if file not in texts:
            return line
        old, new = self.patient.runner.program.text_of(file).split("\n"), texts[file].split("\n")
        if old.count(new[lineno - 1]) == 1:
            return file, old.index(new[lineno - 1]) + 1
        blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return next(
            (file, min(a + lineno - b, max(end, a + 1)))
            for _, a, end, b, stop in blocks
            if b < lineno <= stop
        )


def without_guesses(mistake: Mistake) -> Mistake:
    """With the whole still wrong, an edit counts only if it is small, and mends some gradient.
    One in a helper does not, since the call may as well be at fault."""
    region, edit = mistake.region, mistake.edit
    helpers = {value.site.line for value in region.values if calls_to(value, region.end)}
    is_small = edit and edit.cost == 1 and mistake.line and mistake.line not in helpers
    if region.kind == "order" or (mistake.is_whole and is_small):
        return mistake
    lines = lines_of(mistake.region, mistake.locator) * is_firm(mistake.region, mistake.locator)
    return replace(mistake, lines=lines, edit=None, line=None)


def is_progress(old: Verdict, new: Verdict, proposal: Proposal) -> bool:
    if claims_in(new) < claims_in(old):  # a gradient that is no longer there has not been mended
        return False
    if proposal.edit.slip in ("passed over", "forward's axis"):  # which changes what is right
        return new.verdict == "right"
    spoiled = {f.name for f in new.faults if not f.ratio} - {f.name for f in old.faults}
    return not spoiled and badness(new) < badness(old) + proposal.is_a_step


def badness(verdict: Verdict) -> float:
    """A gradient that is off by a factor alone is half mended."""
    if verdict.verdict == "not judged" or (verdict.faults and not verdict.judgements):
        return float("inf")
    early = sum(len(early_updates(j.match.slopes.one)) for j in verdict.judgements if j.faults)
    return early + sum(1 if fault.ratio else 2 for fault in verdict.faults)


def claims_in(verdict: Verdict) -> int:
    return sum(len(judgement.match.core) for judgement in verdict.judgements if judgement.match)
