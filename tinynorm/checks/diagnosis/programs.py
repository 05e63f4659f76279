"""A program as a patient. To try a repair elsewhere, change the settings in its text."""

from collections.abc import Iterator
from typing import Any

from tinynorm.checks.diagnosis.edits import Edit
from tinynorm.checks.diagnosis.mending import badness
from tinynorm.checks.diagnosis.settings import Setting, settings_in
from tinynorm.checks.gradcheck.program import check
from tinynorm.checks.usercode.sources import Texts
from tinynorm.checks.usercode.text import Text
from tinynorm.checks.verdict import Verdict

MOST_SIZES, MOST_SWITCHES = 5, 4


class Program:
    def __init__(self, verdict: Verdict, deadline: float, seed: int = 0) -> None:
        slopes = [judgement.match.slopes for judgement in verdict.judgements if judgement.match]
        self.runner, self.seed = slopes[0].runner, seed
        # Only the last check needs to wait for a loss that is computed once an epoch.
        self.runner.deadline, self.runner.horizon = (
            deadline,
            max(s.one.horizon(False) for s in slopes),
        )

    def judge(self, texts: Texts) -> Verdict:
        return check(self.runner.on(texts), self.seed)

    def holds_elsewhere(self, texts: Texts, verdict: Verdict, edit: Edit) -> bool:
        is_due = edit.has_a_number or verdict.verdict == "right"
        others = self.with_other_numbers(texts) if is_due else ()
        if any(badness(other) > badness(verdict) for other in others):
            return False
        if verdict.verdict != "right":
            return True
        shuffled, whole = self.runner.on(texts), self.runner.on(texts)
        shuffled.shuffles = True  # only the first step is judged, so let another sample be first
        whole.horizon = 0
        if check(shuffled, self.seed + 1).verdict == "wrong" or self.spoils_a_switch(texts):
            return False
        return check(whole, self.seed).verdict == "right"

    def with_other_numbers(self, texts: Texts) -> Iterator[Verdict]:
        """`2` may stand for a size that is 2 just here, and `len(w)` for one that equals it."""
        yield from self.varied(texts, {s: 0.8 * s.value for s in self.settings(texts, "float")})
        yield from self.varied(texts, dict.fromkeys(self.settings(texts, "one"), 2))
        sizes = self.settings(texts, "size")
        if verdicts := self.varied(texts, {s: s.value + 1 + n % 5 for n, s in enumerate(sizes)}):
            yield from verdicts
            return
        # Some of the sizes must agree with each other, or with the data.
        for size in sorted({s.value for s in sizes})[:MOST_SIZES]:
            yield from self.varied(texts, {s: 2 * size for s in sizes if s.value == size})

    def spoils_a_switch(self, texts: Texts) -> bool:
        """The other side of one, such as `training` or "tanh", may have been right before."""

        def is_then(verdict: str, texts: Texts, switch: Setting) -> bool:
            return any(v.verdict == verdict for v in self.varied(texts, {switch: switch.other}))

        pairs = list(zip(self.settings(texts, "switch"), self.settings({}, "switch")))
        return any(
            is_then("wrong", texts, now) and is_then("right", {}, before)
            for now, before in pairs[:MOST_SWITCHES]
        )

    def varied(self, texts: Texts, values: dict[Setting, Any]) -> list[Verdict]:
        """The verdict with these values for these settings, if there is one."""
        changes = [s.text.change(s.node, repr(value)) for s, value in values.items()]
        others = {s.text.file: s.text.changed(changes) for s in values}
        verdicts = [self.judge({**texts, **others})] if values else []
        return [verdict for verdict in verdicts if verdict.verdict != "not judged"]

    def settings(self, texts: Texts, kind: str) -> list[Setting]:
        program = self.runner.program
        files = sorted({site.file for site in program.sites if site.file})
        parsed = [Text(file, texts.get(file) or program.text_of(file)) for file in files]
        return [setting for text in parsed for setting in settings_in(text) if setting.kind == kind]
