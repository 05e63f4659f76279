"""The norms as loops, which Numba compiles. See plans.py for the two views of x.

Work on single entries is done in `real`, the weight's dtype, and work on whole groups in float64.
Two habits keep float32 accurate. Entries are measured from `high`, a float32 near the mean, which
loses nothing however large the mean is. And no sum runs long before it moves into a float64.

It is all one file because Numba's cache would not notice a change in a second one.
"""

from typing import Any

import numpy as np

from tinynorm.backend import Array
from tinynorm.kernels.compiling import compiled
from tinynorm.kernels.plans import INV_STD, MEAN, PULL, VAR

Formula = tuple[int, float, bool, bool]  # that of plans.py: Numba is slow to take a named tuple
BLOCK = 512  # entries in one float32 sum along a row, which runs in many lanes at once
DEPTH = 8  # entries in one float32 sum down a column
SAMPLE = 64  # rows from which the means of columns are guessed
# The places in `sizes`: the squared lengths of dy, of dx's direct path, and of what the other
# paths take away from that. cpu.py reads from them whether float32 was enough.
DY, DIRECT, REMOVED = range(3)


# One group


@compiled()
def settle(stats: Array, k: int, high: float, total: float, squares: float, f: Formula) -> bool:
    """Write group k's statistics, from Σd and Σd², where d = x − high.

    Σd² − (Σd)²/n is safe if `high` was near the mean. Returns whether it was.
    """
    count, eps, centered, floor = f
    share = 1 / count
    low = total * share if centered else 0.0
    var = squares * share - low * low
    var = 0.0 if var < 0 else var
    on_floor = floor and var < eps * eps
    stats[MEAN, k], stats[VAR, k] = high + low, var
    stats[INV_STD, k] = 1 / (eps if on_floor else np.sqrt(var if floor else var + eps))
    stats[PULL, k] = 0.0 if on_floor else share
    return not low * low > var / 2


@compiled()
def x_hat_terms(stats: Array, k: int, real: Any) -> tuple:
    """x̂ = (x − high) · inv_std + rest, where `rest` makes up for rounding the mean to `high`."""
    high = real(stats[MEAN, k])
    return high, real(stats[INV_STD, k]), real((high - stats[MEAN, k]) * stats[INV_STD, k])


@compiled()
def y_terms(stats: Array, k: int, weight: Any, bias: Any) -> tuple:
    """x̂ · weight + bias, multiplied out for one channel: (x − high) · slope + constant."""
    high, inv_std, rest = x_hat_terms(stats, k, type(weight))
    return high, inv_std * weight, rest * weight + bias


@compiled()
def other_paths(stats: Array, k: int, sums: tuple, f: Formula, sizes: Array) -> tuple:
    """a and b in dx = (g − a − x̂ · b) · inv_std, from group k's Σg, Σg·x̂ and Σg²."""
    (sum_g, sum_g_x_hat, sum_g_g), (_, _, centered, _) = sums, f
    a, b = sum_g * stats[PULL, k] if centered else 0.0, sum_g_x_hat * stats[PULL, k]
    inv_var = stats[INV_STD, k] * stats[INV_STD, k]
    sizes[DIRECT] += inv_var * sum_g_g
    sizes[REMOVED] += inv_var * (a * sum_g + b * sum_g_x_hat * (2 - stats[VAR, k] * inv_var))
    return a, b


@compiled()
def dx_terms(stats: Array, k: int, weight: Any, a: float, b: float) -> tuple:
    """dx, multiplied out for one channel: dy · scale − ((x − high) · slope + constant)."""
    real = type(weight)
    high, inv_std, rest = x_hat_terms(stats, k, real)
    return high, weight * inv_std, real(b * inv_std * inv_std), real((a + b * rest) * inv_std)


# Sums along one row. "reassoc" lets a sum run in several lanes at once, which makes it fast.


@compiled()
def block(start: int, n: int) -> Any:
    """Unsigned, or Numba would test each index for being negative, and could use no lanes."""
    return range(np.uintp(start), np.uintp(min(start + BLOCK, n)))


@compiled("reassoc")
def row_moments(x: Array, r: int, high: Any) -> tuple[float, float]:
    """Σd and Σd², where d = x − high."""
    total = squares = 0.0
    for start in range(0, x.shape[1], BLOCK):
        some = some_squares = type(high)(0)
        for i in block(start, x.shape[1]):
            d = x[r, i] - high
            some += d
            some_squares += d * d
        total, squares = total + some, squares + some_squares
    return total, squares


@compiled("reassoc")
def row_gradient_sums(dy: Array, x: Array, r: int, high: Any, weight: Any) -> tuple:
    """Σg, Σg·(x − high), Σg² and Σdy², where g = dy · weight, or dy if that is None."""
    sum_g = sum_g_d = sum_g_g = sum_dy_dy = 0.0
    for start in range(0, x.shape[1], BLOCK):
        some_g = some_g_d = some_g_g = some_dy_dy = type(high)(0)
        for i in block(start, x.shape[1]):
            u = type(high)(dy[r, i])
            g = u if weight is None else u * weight[i]
            some_g += g
            some_g_d += g * (x[r, i] - high)
            some_g_g += g * g
            some_dy_dy += u * u
        sum_g, sum_g_d = sum_g + some_g, sum_g_d + some_g_d
        sum_g_g, sum_dy_dy = sum_g_g + some_g_g, sum_dy_dy + some_dy_dy
    return sum_g, sum_g_d, sum_g_g, sum_dy_dy


# Rows


@compiled()
def rows_forward(
    x: Array, y: Array, weight: Array, bias: Array, stats: Array, f: Formula, start: int, stop: int
) -> None:
    real = weight.dtype.type
    for r in range(start, stop):
        high = real(0)
        for _ in range(2):  # after a poor guess, go round again from the mean just found
            total, squares = row_moments(x, r, high)
            if settle(stats, r, high, total, squares, f):
                break
            high = real(stats[MEAN, r])
        high, inv_std, rest = x_hat_terms(stats, r, real)
        for i in range(x.shape[1]):  # the row is still in the cache
            y[r, i] = ((x[r, i] - high) * inv_std + rest) * weight[i] + bias[i]


@compiled()
def rows_backward(
    dy: Array, x: Array, dx: Array, weight: Array, stats: Array, f: Formula, parameters: bool,
    shares: Array, sizes: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Fills dx, and adds these rows' share of dweight and dbias to `shares`."""
    real, n = weight.dtype.type, x.shape[1]
    dweight, dbias = np.zeros(n, real), np.zeros(n, real)  # of the last few rows
    for r in range(start, stop):
        high, inv_std, rest = x_hat_terms(stats, r, real)
        sum_g, sum_g_d, sum_g_g, sum_dy_dy = row_gradient_sums(dy, x, r, high, weight)
        sums = sum_g, sum_g_d * stats[INV_STD, r] + sum_g * rest, sum_g_g
        a, b = other_paths(stats, r, sums, f, sizes)
        sizes[DY] += sum_dy_dy
        for i in range(n):
            u, x_hat = dy[r, i], (x[r, i] - high) * inv_std + rest
            dx[r, i] = (u * weight[i] - real(a) - x_hat * real(b)) * inv_std
            if parameters:
                dweight[i] += u * x_hat
                dbias[i] += u
        if parameters and (r % (2 * DEPTH) == 2 * DEPTH - 1 or r == stop - 1):
            for i in range(n):
                shares[0, i] += dweight[i]
                shares[1, i] += dbias[i]
                dweight[i] = dbias[i] = 0


# Planes: channels whose positions lie side by side, as in (N, C, H, W). Here x is
# (samples · rows · channels, positions), and each group is finished while it is in the cache.


@compiled()
def planes_forward(
    x: Array, y: Array, weight: Array, bias: Array, stats: Array, f: Formula, rows: int,
    width: int, given: bool, start: int, stop: int,
) -> None:  # fmt: skip
    real, groups = weight.dtype.type, len(weight) // width
    runs = x.reshape(len(x) // width, -1)  # a group's neighbouring planes, as one row
    for k in range(start, stop):
        first_run, first_channel = place_of(k, rows, groups, width)
        high = real(0)
        for _ in range(0 if given else 2):  # as in rows_forward
            total = squares = 0.0
            for row in range(rows):
                some, some_squares = row_moments(runs, first_run + row * groups, high)
                total, squares = total + some, squares + some_squares
            if settle(stats, k, high, total, squares, f):
                break
            high = real(stats[MEAN, k])
        for c in range(width):
            w, b = weight[first_channel + c], bias[first_channel + c]
            high, slope, constant = y_terms(stats, k, w, b)
            for row in range(rows):
                r = (first_run + row * groups) * width + c
                for i in range(x.shape[1]):
                    y[r, i] = (x[r, i] - high) * slope + constant


@compiled()
def planes_backward(
    dy: Array, x: Array, dx: Array, weight: Array, stats: Array, f: Formula, rows: int,
    width: int, shares: Array, sizes: Array, start: int, stop: int,
) -> None:  # fmt: skip
    real, groups = weight.dtype.type, len(weight) // width
    for k in range(start, stop):
        first_run, first_channel = place_of(k, rows, groups, width)
        high, _, rest = x_hat_terms(stats, k, real)
        sums = 0.0, 0.0, 0.0
        for c in range(width):
            total = product = squares = 0.0
            for row in range(rows):
                plane = row_gradient_sums(dy, x, (first_run + row * groups) * width + c, high, None)
                total, product, squares = total + plane[0], product + plane[1], squares + plane[2]
            own = total, product * stats[INV_STD, k] + total * rest, squares
            sums = add_channel(sums, own, weight, first_channel + c, shares, sizes)
        a, b = other_paths(stats, k, sums, f, sizes)
        for c in range(width):
            high, scale, slope, constant = dx_terms(stats, k, weight[first_channel + c], a, b)
            for row in range(rows):
                r = (first_run + row * groups) * width + c
                for i in range(x.shape[1]):
                    dx[r, i] = dy[r, i] * scale - ((x[r, i] - high) * slope + constant)


@compiled()
def place_of(k: int, rows: int, groups: int, width: int) -> tuple[int, int]:
    """Group k's first run of `width` planes, and its first channel. A sample has `groups`."""
    sample, own = divmod(k, groups)
    return sample * rows * groups + own, own * width


@compiled()
def add_channel(sums: tuple, own: tuple, weight: Array, c: int, shares: Array, sizes: Array) -> Any:
    """A channel has one weight, so its Σdy, Σdy·x̂ and Σdy² give its part of the sums of g too."""
    w, (dbias, dweight, squares) = np.float64(weight[c]), own
    shares[0, c] += dweight
    shares[1, c] += dbias
    sizes[DY] += squares
    return sums[0] + w * dbias, sums[1] + w * dweight, sums[2] + w * w * squares


# Columns: channels last. The inner loop must run across the channels, so all groups advance
# together: one pass for the sums, a little work on those, and one pass for the result. Here x is
# (samples · rows, columns), and column j holds channel `channel[j]`, of its sample's group
# `group[j]`.


@compiled()
def samples_in(x: Array, stats: Array, group: Array) -> tuple[int, int, int]:
    """How many samples there are, and how many rows and groups each has."""
    groups = group[-1] + 1
    return stats.shape[1] // groups, len(x) * groups // stats.shape[1], groups


@compiled()
def add_rows(dy: Any, x: Array, high: Array, sums: Array, top: int, count: int) -> None:
    """For each column, with d = x − high: Σd and Σd², or Σdy, Σdy·d and Σdy²."""
    real = high.dtype.type
    for j in range(x.shape[1]):
        total = product = squares = real(0)
        for k in range(count):  # a constant, so this is written out, and the lanes run over j
            d = x[np.uintp(top + k), j] - high[j]
            u = d if dy is None else real(dy[np.uintp(top + k), j])
            total, product, squares = total + u, product + u * d, squares + u * u
        sums[0, j] += total
        sums[1, j] += product
        if dy is not None:
            sums[2, j] += squares


@compiled()
def add_all_rows(dy: Any, x: Array, high: Array, sums: Array, start: int, stop: int) -> None:
    rest = stop - (stop - start) % DEPTH
    for top in range(start, rest, DEPTH):
        add_rows(dy, x, high, sums, top, DEPTH)
    for top in range(rest, stop):
        add_rows(dy, x, high, sums, top, 1)


@compiled()
def guess_column_means(x: Array, weight: Array, stats: Array, centered: bool, group: Array) -> None:
    (samples, rows, groups), n = samples_in(x, stats, group), x.shape[1]
    zeros, sums, some = np.zeros(n, weight.dtype.type), np.empty((2, n)), min(rows, SAMPLE)
    stats[MEAN] = 0
    for s in range(samples if centered else 0):
        sums[:] = 0
        add_all_rows(None, x, zeros, sums, s * rows, s * rows + some)
        for j in range(n):
            stats[MEAN, s * groups + group[j]] += sums[0, j] * (groups / (some * n))


@compiled()
def column_sums(
    dy: Any, x: Array, weight: Array, stats: Array, group: Array, sums: Array, start: int, stop: int
) -> None:
    """Those of `add_rows`, for each sample."""
    (_, rows, groups), high = samples_in(x, stats, group), np.empty(len(group), weight.dtype.type)
    for s in range(start // rows, (stop - 1) // rows + 1):
        for j in range(len(group)):
            high[j] = stats[MEAN, s * groups + group[j]]
        add_all_rows(dy, x, high, sums[s], max(start, s * rows), min(stop, (s + 1) * rows))


@compiled()
def settle_columns(sums: Array, weight: Array, stats: Array, f: Formula, group: Array) -> bool:
    groups, all_near, by_group = group[-1] + 1, True, np.zeros((2, stats.shape[1]))
    for s in range(len(sums)):
        for j in range(len(group)):
            by_group[0, s * groups + group[j]] += sums[s, 0, j]
            by_group[1, s * groups + group[j]] += sums[s, 1, j]
    for k in range(stats.shape[1]):
        high = weight.dtype.type(stats[MEAN, k])
        all_near &= settle(stats, k, high, by_group[0, k], by_group[1, k], f)
    return all_near


@compiled()
def columns_forward(
    x: Array, y: Array, weight: Array, bias: Array, stats: Array, channel: Array, group: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    (_, rows, groups), real, n = samples_in(x, stats, group), weight.dtype.type, x.shape[1]
    terms = np.zeros((3, n), real)
    high, slope, constant = terms[0], terms[1], terms[2]
    for s in range(start // rows, (stop - 1) // rows + 1):
        for j in range(n):
            k, c = s * groups + group[j], channel[j]
            high[j], slope[j], constant[j] = y_terms(stats, k, weight[c], bias[c])
        for r in range(max(start, s * rows), min(stop, (s + 1) * rows)):
            for j in range(n):
                y[r, j] = (x[r, j] - high[j]) * slope[j] + constant[j]


@compiled()
def column_paths(
    sums: Array, weight: Array, stats: Array, f: Formula, channel: Array, group: Array,
    shares: Array, sizes: Array,
) -> None:  # fmt: skip
    """Fills the shares and the sizes. Each column's first two sums become its a and b."""
    groups, of_g = group[-1] + 1, np.zeros((stats.shape[1], 3))
    for s in range(len(sums)):
        for j in range(len(group)):
            k, total = s * groups + group[j], sums[s, 0, j]
            rest = x_hat_terms(stats, k, weight.dtype.type)[2]
            own = total, sums[s, 1, j] * stats[INV_STD, k] + total * rest, sums[s, 2, j]
            so_far = of_g[k, 0], of_g[k, 1], of_g[k, 2]
            so_far = add_channel(so_far, own, weight, channel[j], shares, sizes)
            of_g[k, 0], of_g[k, 1], of_g[k, 2] = so_far
        for k in range(s * groups, (s + 1) * groups):
            complete = of_g[k, 0], of_g[k, 1], of_g[k, 2]
            of_g[k, 0], of_g[k, 1] = other_paths(stats, k, complete, f, sizes)
        for j in range(len(group)):
            k = s * groups + group[j]
            sums[s, 0, j], sums[s, 1, j] = of_g[k, 0], of_g[k, 1]


@compiled()
def columns_backward(
    dy: Array, x: Array, dx: Array, weight: Array, stats: Array, paths: Array, channel: Array,
    group: Array, start: int, stop: int,
) -> None:  # fmt: skip
    (_, rows, groups), real, n = samples_in(x, stats, group), weight.dtype.type, x.shape[1]
    terms = np.zeros((4, n), real)
    high, slope, constant, scale = terms[0], terms[1], terms[2], terms[3]
    for s in range(start // rows, (stop - 1) // rows + 1):
        for j in range(n):
            k, a, b = s * groups + group[j], paths[s, 0, j], paths[s, 1, j]
            high[j], scale[j], slope[j], constant[j] = dx_terms(stats, k, weight[channel[j]], a, b)
        for r in range(max(start, s * rows), min(stop, (s + 1) * rows)):
            for j in range(n):
                dx[r, j] = dy[r, j] * scale[j] - ((x[r, j] - high[j]) * slope[j] + constant[j])


# Whether float32 was enough


@compiled()
def in_range(stats: Array) -> bool:
    """Whether every group's squares were far from float32's overflow and underflow."""
    inside = True
    for k in range(stats.shape[1]):
        inside &= (stats[INV_STD, k] > 1e-13) & (stats[INV_STD, k] < 1e13)
    return inside


@compiled()
def kept_enough(
    stats: Array, shares: Array, sizes: Array, x_hat_size: float, for_weight: bool, for_bias: bool
) -> bool:
    """Whether each gradient is large enough beside its terms. Their rounding errors do not cancel
    when they do, as in dx for the loss y.sum(). `x_hat_size` is the mean of x̂².
    """
    dweight = dbias = 0.0
    for c in range(shares.shape[1]):
        dweight += shares[0, c] * shares[0, c]
        dbias += shares[1, c] * shares[1, c]
    return (
        in_range(stats)
        and 1e-26 < sizes[DIRECT] < 1e26
        and sizes[REMOVED] < 0.75 * sizes[DIRECT]
        and (not for_weight or 8 * dweight > (sizes[DY] + dbias / 8) * x_hat_size)
        and (not for_bias or 8 * dbias > sizes[DY])
    )
