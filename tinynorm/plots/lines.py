"""Line charts of named series: the usual way to compare runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator

from tinynorm.plots.style import COLORS, DASHES, MARKERS, Plot, figure, literal


def lines(
    x: Any,
    series: Mapping[str, Any],
    *,
    xlabel: str,
    ylabel: str,
    alt: str = "",
    log: str = "",
    title: str = "",
    ax: Any = None,
) -> Plot:
    """One line for each name in `series`, against x, or against 1, 2, ... if x is None.

    A series of shape (runs, points) is drawn as its median, in a band from least to greatest.
    Runs in a list may differ in length.
    `log` names the logarithmic axes: "x", "y" or "xy". `ax` is a panel from `figure` to draw in.
    """
    if ax is None:
        _, ax = figure(alt=alt or f"{ylabel} against {xlabel}, for {', '.join(map(str, series))}.")
    for i, (name, values) in enumerate(series.items()):
        runs = as_runs(values)
        places = np.arange(1, runs.shape[1] + 1) if x is None else places_of(x)
        color, marker = COLORS[i % len(COLORS)], MARKERS[i % len(MARKERS)]
        style = (
            {"marker": marker, "ms": 4} if len(places) <= 32 else {"ls": DASHES[i % len(DASHES)]}
        )
        if len(places) != runs.shape[1]:
            raise ValueError(f"x has {len(places)} values, and {name!r} has {runs.shape[1]}")
        middle = np.ma.median(runs, axis=0).filled(np.nan) if runs.size else []
        ax.plot(places, middle, color=color, label=literal(name), **style)
        if len(runs) > 1 and runs.size:
            ax.fill_between(
                places, runs.min(axis=0), runs.max(axis=0), color=color, alpha=0.18, lw=0
            )
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel), title=literal(title))
    ax.set(**{f"{name}scale": "log" for name in log})
    for axis in (getattr(ax, f"{name}axis") for name in log):
        low, high = axis.get_view_interval()
        if low > 1e-4 and high < 1e5:  # 0.02 is easier to read than 2 × 10⁻²
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("{x:g}" if high < 3 * low else "")
    if "x" not in log and (x is None or np.asarray(x).dtype.kind == "i"):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if len(series) > 1:
        ax.legend(frameon=False, fontsize="small")
    return ax.figure


def as_runs(values: Any) -> np.ma.MaskedArray:
    """One run a row. A run that is shorter than the others is masked from its end on."""
    is_nested = isinstance(values, list | tuple) and len(values) > 0 and np.ndim(values[0]) > 0
    rows = values if is_nested else np.atleast_2d(np.ma.asarray(values, float))
    runs = np.ma.masked_array(np.zeros((len(rows), max(map(len, rows)))), True)
    for run, row in zip(runs, rows):
        run[: len(row)] = np.ma.filled(np.ma.asarray(row, float), np.nan)
    return runs


def places_of(x: Any) -> np.ndarray:
    places = np.asanyarray(x)
    is_words = places.size and isinstance(places.flat[0], str)
    return np.array([*map(literal, places)]) if is_words else places
