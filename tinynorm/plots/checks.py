"""The pictures of a gradient check."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from tinynorm.plots.style import BLUE, GREY, RED, Plot, figure, literal

TINY = 1e-16  # where an error of exactly 0 is drawn
OUTCOMES = {
    "ok": "passes",
    "wrong": "fails",
    "kink": "meets a kink",
    "blurred": "is lost in rounding",
}


def gradient_check(
    name: str,
    verdict: str,
    analytic: Sequence[float],
    numeric: Sequence[float],
    sweep: Mapping[float, float],
    errors: np.ndarray,
) -> Plot:
    """Analytic against numeric, error against step size, and where in the input the error lies."""
    outcome = OUTCOMES[verdict]
    alt = (
        f"The gradient check of {name} {outcome}. Three panels: backward's values against measured "
        "derivatives, the error against the step size, and the error at each entry of the input."
    )
    fig, (agree, steps, where) = figure(3, alt=alt, size=(10.5, 3.4))
    fig.suptitle(f"The gradient check of {literal(name)} {outcome}")
    color = BLUE if verdict == "ok" else RED

    agree.axline((0, 0), slope=1, color=GREY, linewidth=1, label="agreement")
    agree.scatter(numeric, analytic, s=22, color=color, zorder=3)
    agree.set(xlabel="numeric (finite differences)", ylabel="analytic (backward)")
    span = np.abs(np.nan_to_num([*numeric, *analytic], posinf=0, neginf=0)).max() * 1.1 or 1
    agree.set(xlim=(-span, span), ylim=(-span, span))
    agree.legend(frameon=False)

    steps.loglog(list(sweep), np.maximum(list(sweep.values()), TINY), "o-", ms=3, color=color)
    low, high = steps.get_ylim()  # always deep enough that a failure shows as a high, flat floor
    steps.set(ylim=(min(low, 1e-12), max(high * 3, 1)))
    steps.set(xlabel="step size h", ylabel="error of a central difference")

    grid = np.clip(errors.reshape(-1, errors.shape[-1] if errors.ndim else 1), TINY, 1)
    colors, scale = colormaps["cividis"].with_extremes(bad="#F2F2F2"), LogNorm(TINY, 1)
    image = where.imshow(grid, cmap=colors, norm=scale, aspect="auto", interpolation="nearest")
    if np.isnan(grid).any():  # only a sample was checked, and single cells may be too small to see
        rows, columns = np.nonzero(~np.isnan(grid))
        where.scatter(columns, rows, c=grid[rows, columns], cmap=colors, norm=scale, ec="black")
    where.set(xlabel="last axis of the input", ylabel=rows_are(errors.ndim))
    where.grid(False)
    for axis in (where.xaxis, where.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    fig.colorbar(image, ax=where, label="relative error of each entry")
    return fig


def check_summary(errors: Mapping[str, Sequence[float]], passed: Mapping[str, bool]) -> Plot:
    """The errors of many checks, first and second order, one row each."""
    alt = f"Relative errors of {len(errors)} gradient checks, of which {sum(passed.values())} pass."
    fig, ax = figure(alt=alt, size=(7.5, 1.3 + 0.32 * len(errors)))
    rows = np.arange(len(errors))
    for order, marker in enumerate("os"):
        values = [max(error[order], TINY) for error in errors.values()]
        ax.semilogx(values, rows, marker, label=("first derivative", "first and second")[order])
    labels = [literal(name) + ("" if passed[name] else " (FAILED)") for name in errors]
    ax.set(yticks=rows, yticklabels=labels, xlabel="relative error", xlim=(TINY / 2, 2))
    ax.invert_yaxis()
    ax.legend(frameon=False)
    return fig


def rows_are(axes: int) -> str:
    return "" if axes < 2 else "row" if axes == 2 else "earlier axes, laid end to end"
