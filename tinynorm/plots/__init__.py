"""Figures in one style, drawn from plain data. Each is a matplotlib Figure with alt text."""

from tinynorm.plots.cells import shared_cells, voxels
from tinynorm.plots.geometry import projection
from tinynorm.plots.heatmaps import heatmaps
from tinynorm.plots.layers import by_depth
from tinynorm.plots.lines import lines
from tinynorm.plots.runs import training
from tinynorm.plots.sphere import plane_and_sphere
from tinynorm.plots.stepping import tape_step
from tinynorm.plots.style import COLORS, figure

__all__ = [
    "COLORS",
    "by_depth",
    "figure",
    "heatmaps",
    "lines",
    "plane_and_sphere",
    "projection",
    "shared_cells",
    "tape_step",
    "training",
    "voxels",
]
