"""Training runs side by side, each from one seed or from several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinynorm.plots.lines import lines
from tinynorm.plots.style import COLORS, Plot, figure, literal


def training(histories: Any) -> Plot:
    """Runs of `toy.fit` side by side: training loss, and held-out error (or loss) by epoch.

    `histories` is a list of runs, or a dict of them by name. A list under one name is drawn as its
    median, in a band from least to greatest, less any run that diverged.
    """
    if not isinstance(histories, Mapping):
        histories = {f"run {i}": history for i, history in enumerate(as_list(histories), 1)}
    named = {name: as_list(runs) for name, runs in histories.items()}
    if not named or not all(
        runs and all(hasattr(h, "step_loss") for h in runs) for runs in named.values()
    ):
        raise TypeError(f"histories must hold what toy.fit returns, not {histories!r:.60}")
    return training_panels(named)


def as_list(runs: Any) -> list:
    return list(runs) if isinstance(runs, list | tuple) else [runs]


def training_panels(named: Mapping[str, list], with_room: bool = False) -> Plot:
    """`with_room` leaves an empty panel underneath, as wide as the figure."""
    named = {label(name, runs): runs for name, runs in named.items()}
    every = [history for runs in named.values() for history in runs]
    panels = {"training loss": lambda history: history.loss}
    if any(history.test_accuracy for history in every):
        panels["held-out error (%)"] = lambda history: 100 * (1 - np.array(history.test_accuracy))
    elif any(history.test_loss for history in every):
        panels["held-out loss"] = lambda history: history.test_loss
    alt = f"{' and '.join(panels).capitalize()} by epoch, for {'; '.join(named)}."
    heights = [3.5, 1.1 + 0.45 * len(named)]
    options: Any = {"size": (9.2, sum(heights)), "height_ratios": heights} if with_room else {}
    fig, _ = figure(len(panels), 1 + with_room, alt=alt, **options)
    for ax, (ylabel, curve) in zip(fig.axes, panels.items()):
        series = {
            name: [curve(h) for h in [h for h in runs if not h.diverged] or runs]
            for name, runs in named.items()
        }
        values = np.concatenate([run for runs in series.values() for run in runs])
        wide = values.size > 0 and 0 < 10 * values.min() < values.max()
        lines(None, series, xlabel="epoch", ylabel=ylabel, log="y" if wide else "", ax=ax)
        for i, runs in enumerate(named.values()):
            for history in (history for history in runs if history.diverged):
                # A cross at the top edge, in the epoch in which it left the chart.
                style: dict = {"color": COLORS[i % len(COLORS)], "clip_on": False}
                ax.plot(len(history.loss) + 1, 1, "X", transform=ax.get_xaxis_transform(), **style)
                if legend := ax.get_legend():
                    legend.get_lines()[i].set_marker("X")
    if with_room:
        if legend := fig.axes[0].get_legend():  # among the bands it would hide too much
            texts = [text.get_text() for text in legend.get_texts()]
            fig.legend(legend.get_lines(), texts, loc="outside upper left", ncols=2, frameon=False)
            for ax in fig.axes[: len(panels)]:
                ax.legend().remove()
        for ax in fig.axes[len(panels) + 1 :]:
            ax.remove()
        room = fig.axes[-1]
        room.set_subplotspec(room.get_gridspec()[1, :])  # type: ignore[index]
    return fig


def label(name: object, runs: list) -> str:
    diverged = sum(history.diverged for history in runs)
    count = f"{diverged} of {len(runs)} " if len(runs) > 1 else ""
    return f"{name} ({count}diverged)" if diverged else str(name)


def final_losses(
    fig: Plot, names: Sequence[str], losses: np.ndarray, remarks: Sequence[str]
) -> None:
    """In the last panel: a dot for each run, on a bar from mean − spread to mean + spread."""
    ax = fig.axes[-1]
    ax.plot(losses, range(len(names)), color="#BBBBBB", lw=0.6)
    for i, (row, remark) in enumerate(zip(losses, remarks)):
        color, values = COLORS[i % len(COLORS)], row[~np.isnan(row)]
        if len(values) > 1:
            ends = values.mean() + values.std(ddof=1) * np.array([-1, 1])
            ax.plot(ends, [i, i], color=color, lw=9, alpha=0.3, solid_capstyle="butt")
            ax.plot(values.mean(), i, "|", color=color, ms=13, mew=2)
        ax.plot(values, [i] * len(values), "o", color=color, ms=4)
        ax.text(
            0.01,
            i - 0.2,
            literal(f"{names[i]}: {remark}"),
            size="small",
            transform=ax.get_yaxis_transform(),
        )
    ax.set(yticks=[], ylim=(len(names) - 0.6, -0.7))
    ax.set_xlabel(
        "last held-out loss: the mean ± the spread, and each run, joined to those of its seed"
    )
    said = "; ".join(f"{name}: {remark}" for name, remark in zip(names, remarks))
    fig.alt += f" Below, each seed's last held-out loss. {said}."
