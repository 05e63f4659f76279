"""Running the Numba loops: in float32 if x is, and again in float64 if that was not enough.

x and dy are always passed read-only: Numba would compile each loop again for a writable array.
"""

from typing import NoReturn

import numpy as np

from tinynorm.backend import Array, frozen
from tinynorm.kernels import numba_loops as loops
from tinynorm.kernels.memory import output_like
from tinynorm.kernels.plans import Plan
from tinynorm.threads import shared


class Kernel:
    """The two passes for one plan, over x in the shape `view`. cuda.py has the same interface."""

    def __init__(self, plan: Plan, view: tuple[int, int]) -> None:
        self.plan, self.view, self.size = plan, view, view[0] * view[1]
        self.formula = tuple(plan.formula)
        self.x_hat_size = plan.formula.count * plan.groups / self.size

    def forward(self, x: Array, weight: Array, bias: Array, stats: Array) -> Array:
        y = output_like(frozen(x))
        try:
            self.fill_y(x, y, weight, bias, stats)
            if weight.itemsize == 4 and not loops.in_range(stats):
                self.fill_y(x, y, weight.astype(float), bias.astype(float), stats)
        except SystemError as error:
            raise_interrupt(error)
        return y

    def backward(self, dy: Array, x: Array, weight: Array, stats: Array, wanted: tuple) -> tuple:
        """dx, and an array of dweight and dbias, of which only the `wanted` need be there."""
        dx = output_like(frozen(dy))
        sums = shares, sizes = np.zeros((2, len(weight))), np.zeros(3)
        try:
            self.fill_dx(dy, x, dx, weight, stats, True in wanted, sums)
            if weight.itemsize == 4 and not loops.kept_enough(
                stats, shares, sizes, self.x_hat_size, *wanted
            ):
                weight, stats = weight.astype(float), stats.copy()
                shares.fill(0)  # the loops add to them
                self.fill_y(x, dx, weight, weight, stats)  # for the statistics' further digits
                self.fill_dx(dy, x, dx, weight, stats, True in wanted, sums)
        except SystemError as error:
            raise_interrupt(error)
        return dx, shares

    def fill_y(self, x: Array, y: Array, weight: Array, bias: Array, stats: Array) -> None:
        raise NotImplementedError

    def fill_dx(
        self, dy: Array, x: Array, dx: Array, weight: Array, stats: Array, learns: bool, sums: tuple
    ) -> None:
        raise NotImplementedError


class Rows(Kernel):
    def fill_y(self, x: Array, y: Array, weight: Array, bias: Array, stats: Array) -> None:
        arguments = x, y, weight, bias, stats, self.formula
        shared(loops.rows_forward, len(x), self.size, arguments)

    def fill_dx(
        self, dy: Array, x: Array, dx: Array, weight: Array, stats: Array, learns: bool, sums: tuple
    ) -> None:
        arguments = dy, x, dx, weight, stats, self.formula, learns
        shared(loops.rows_backward, len(x), self.size, arguments, sums)


class Planes(Kernel):
    def fill_y(self, x: Array, y: Array, weight: Array, bias: Array, stats: Array) -> None:
        p = self.plan
        arguments = x, y, weight, bias, stats, self.formula, p.view[1], p.width, p.given
        shared(loops.planes_forward, p.groups, self.size, arguments)

    def fill_dx(
        self, dy: Array, x: Array, dx: Array, weight: Array, stats: Array, learns: bool, sums: tuple
    ) -> None:
        p = self.plan
        arguments = dy, x, dx, weight, stats, self.formula, p.view[1], p.width
        shared(loops.planes_backward, p.groups, self.size, arguments, sums)


class Columns(Kernel):
    def __init__(self, plan: Plan, view: tuple[int, int]) -> None:
        super().__init__(plan, view)
        self.channel = np.arange(view[1], dtype=np.uint32) % plan.weights
        self.group = self.channel // plan.width

    def fill_y(self, x: Array, y: Array, weight: Array, bias: Array, stats: Array) -> None:
        f, group = self.formula, self.group
        if not self.plan.given:
            loops.guess_column_means(x, weight, stats, self.plan.formula.centered, group)
            for _ in range(2):  # as in loops.rows_forward
                if loops.settle_columns(
                    self.summed(None, x, weight, stats), weight, stats, f, group
                ):
                    break
        arguments = x, y, weight, bias, stats, self.channel, group
        shared(loops.columns_forward, len(x), self.size, arguments)

    def fill_dx(
        self, dy: Array, x: Array, dx: Array, weight: Array, stats: Array, learns: bool, sums: tuple
    ) -> None:
        paths, places = self.summed(dy, x, weight, stats), (self.channel, self.group)
        loops.column_paths(paths, weight, stats, self.formula, *places, *sums)
        arguments = dy, x, dx, weight, stats, paths, *places
        shared(loops.columns_backward, len(x), self.size, arguments)

    def summed(self, dy: Array, x: Array, weight: Array, stats: Array) -> Array:
        sums = np.zeros((self.plan.view[0], 3, x.shape[1]))
        shared(loops.column_sums, len(x), self.size, (dy, x, weight, stats, self.group), [sums])
        return sums


def kernel_for(plan: Plan) -> Kernel:
    if plan.layout == "rows":
        return Rows(plan, (plan.groups, plan.weights))
    samples, rows, channels, positions = plan.view
    if positions > 1:
        return Planes(plan, (samples * rows * channels, positions))
    while rows % 2 == 0 and channels <= 64 and rows > channels:  # two short rows make one
        rows, channels = rows // 2, channels * 2
    return Columns(plan, (samples * rows, channels))


def raise_interrupt(error: SystemError) -> NoReturn:
    """Numba reports a Ctrl-C that arrives while it hands back a result as a SystemError."""
    cause: BaseException | None = error
    while isinstance(cause, SystemError):
        cause = cause.__cause__ or cause.__context__
    raise cause if isinstance(cause, KeyboardInterrupt) else error from None
