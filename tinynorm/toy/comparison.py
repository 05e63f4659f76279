"""What `compare` found: each norm's mean and spread, and which gaps may be luck."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from tinynorm.module import Module
from tinynorm.tables import table
from tinynorm.toy.history import History

WORDS = {"none": "no normalization", "rms": "RMSNorm", "l2": "L2 normalization"}
WORDS |= {name: f"{name.title()}Norm" for name in ["batch", "layer", "group", "instance", "weight"]}
COLUMNS = {
    "loss": "training loss",
    "test_loss": "held-out loss",
    "test_accuracy": "held-out accuracy",
}
LUCK = 0.05  # how often, at most, a comparison of equal norms is to find any gap


@dataclass(repr=False)
class Runs:
    """One norm at one learning rate, with a history and a model for each seed."""

    name: str
    lr: float
    histories: list[History]
    models: list[Module]

    @property
    def diverged(self) -> int:
        return sum(history.diverged for history in self.histories)

    def final(self, figure: str = "test_loss") -> np.ndarray:
        """The last epoch's, for each run that did not diverge."""
        curves = [getattr(history, figure) for history in self.histories if not history.diverged]
        return np.array([curve[-1] for curve in curves if curve])

    def by_seed(self) -> np.ndarray:
        """Each seed's last held-out loss, or NaN if it diverged."""
        return np.array([np.nan if h.diverged else h.test_loss[-1] for h in self.histories])

    def mean_loss(self) -> float:
        return self.final().mean() if len(self.final()) else math.inf

    def rank(self) -> tuple[int, float]:
        return self.diverged, self.mean_loss()

    def cell(self, figure: str) -> str:
        values, form = self.final(figure), ".1%" if figure == "test_accuracy" else ".4f"
        parts = [values.mean()] if len(values) else []
        parts += [spread(values)] if len(values) > 1 else []
        return " ± ".join(format(part, form) for part in parts)


@dataclass(repr=False)
class Comparison:
    """It prints as a table, and says which gaps are within the spread.

    `runs` has an entry for each row, with `name`, `lr`, and the seeds' `histories` and `models`.
    """

    runs: list[Runs]
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        seeds = len(self.runs[0].histories)
        figures = [f for f in COLUMNS if f != "test_accuracy" or self._has_accuracy()]
        rows = [["norm", "learning rate", *(COLUMNS[figure] for figure in figures)]]
        rows += [[r.name, f"{r.lr:g}", *map(r.cell, figures)] for r in self.runs]
        for row, runs in zip(rows[1:], self.runs):
            if seeds > 1:
                row.append(f"{runs.diverged} of {seeds}")
            elif runs.diverged:
                row[2] = f"diverged at step {len(runs.histories[0].step_loss)}"
        if seeds == 1:
            return "\n\n".join(filter(None, [table(rows), "\n".join(self.notes)]))
        rows[0].append("diverged")
        key = f"Mean ± spread (standard deviation) over {seeds} seeds, less any that diverged."
        ranked = sorted(self.runs, key=Runs.mean_loss)
        gaps = [gap(a, b, self._bar) for a, b in combinations(ranked, 2)]
        gaps = [["held-out loss", "gap", "beside the spread", "seed by seed"], *gaps]
        notes = "\n".join([key, *self.notes])
        return "\n\n".join([table(rows), notes, *([table(gaps)] if len(ranked) > 1 else [])])

    @property
    def _bar(self) -> float:
        """Each pair of norms is one more chance for luck, so they share LUCK (Bonferroni)."""
        return LUCK / max(math.comb(len(self.runs), 2), 1)

    def _has_accuracy(self) -> bool:
        histories = [history for runs in self.runs for history in runs.histories]
        return any(h.test_accuracy for h in histories) or not any(h.test_loss for h in histories)

    def plot(self) -> Any:
        """Training and held-out curves. With several seeds: bands, and each run's last loss."""
        from tinynorm.plots.runs import final_losses, training_panels

        words = [WORDS.get(runs.name, runs.name) for runs in self.runs]
        named = {f"{w}, learning rate {r.lr:g}": r.histories for w, r in zip(words, self.runs)}
        has_seeds = len(self.runs[0].histories) > 1
        fig = training_panels(named, with_room=has_seeds)
        if has_seeds:
            best = min(self.runs, key=Runs.mean_loss)
            remarks = [remark(runs, best, self._bar) for runs in self.runs]
            final_losses(fig, words, np.array([runs.by_seed() for runs in self.runs]), remarks)
        return fig


def spread(values: np.ndarray) -> float:
    return float(values.std(ddof=1))


def pairs_of(one: Runs, other: Runs) -> np.ndarray:
    """Their last held-out losses, in two rows, for each seed from which neither diverged."""
    both = np.array([one.by_seed(), other.by_seed()])
    return both[:, ~np.isnan(both).any(axis=0)]


def gap(one: Runs, other: Runs, bar: float) -> list[str]:
    """Which is lower, by how much, whether the ± ranges overlap, and whether luck explains it."""
    a, b = pairs_of(one, other)
    if len(a) < 2:
        return [f"{one.name} and {other.name}", "", "not judged: too many runs diverged", ""]
    size, p = b.mean() - a.mean(), chance_of(b - a)
    side = "below" if size > 0 else "above" if size < 0 else "equals"
    odds = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    return [
        f"{one.name} {side} {other.name}",
        f"{abs(size):.4f}",
        "within the spread" if abs(size) <= spread(a) + spread(b) else "beyond the spread",
        f"{'may be luck' if p > bar else 'hardly luck'} ({odds})",
    ]


def remark(runs: Runs, best: Runs, bar: float) -> str:
    _, size, beside, test = gap(best, runs, bar)
    words = f"{size} from the lowest: {beside}, {test}" if size else beside
    words = "the lowest" if runs is best and len(runs.final()) else words
    return f"{words}; {runs.diverged} of {len(runs.histories)} diverged" if runs.diverged else words


def chance_of(differences: np.ndarray) -> float:
    """The paired t-test: how often luck alone would put their mean this far from 0."""
    n, mean = len(differences), abs(differences.mean())
    if mean == 0:
        return 1.0
    standard_error = spread(differences) / math.sqrt(n)

    # With t = mean / standard_error = √(n − 1) · cot θ, Student's density is a power of sin θ.
    def area(end: float) -> float:
        angles = np.linspace(0, end, 2001)
        return float(np.trapezoid(np.sin(angles) ** (n - 2), angles))

    return area(math.atan2(math.sqrt(n - 1) * standard_error, mean)) / area(math.pi / 2)
