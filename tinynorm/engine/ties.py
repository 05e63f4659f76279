"""Gradients through eigh and svd where two values are equal.

Their vectors could then point anywhere in a plane, and the backward formula is 0/0. Yet many losses
do not care where they point, as with u @ vh or a whitening, and have a gradient all the same. It is
the limit as the values move apart. So move them apart a little, one way and then the other, with dy
moving as it would, and take the mean. If the loss does care, the two sides lie far apart.
"""

import copy
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tinynorm.backend import Array, device_of, to_device
from tinynorm.engine.core import Record, Value, rewind
from tinynorm.engine.modes import recording
from tinynorm.engine.op import Op
from tinynorm.engine.ops.linalg import SVD, Eigh, Tied, negligible, t
from tinynorm.engine.passes import plan, toward

NUDGE = 1e-5  # of the distance to the nearest other value
Gradients = dict[Record, Array]


def tied_in(tape: list[Record], only: Collection[Record] | None) -> list[Record]:
    """The decompositions that a pass will play, in which a value equals another or, in svd, 0."""
    played = tape if only is None else toward(only, tape)
    found = [record for record in played if record.op_type in (Eigh, SVD)]
    return [record for record in found if is_tied(record).any()]


def around_ties(step: Callable, tied: list[Record], start: Gradients, lift: Callable) -> Callable:
    """`step`, but with the limit where the tied vectors are used. The pass must retain its tape."""

    def step_or_limit(record: Record, dy: Array, op: Op) -> list[Array]:
        if record not in tied or not is_used(record, start):
            return step(record, dy, op)
        if isinstance(dy, Value):  # this pass is being recorded, and a limit cannot be
            raise Tied()
        # Two different moves, in case one alone happens to miss that the loss cares.
        first, second = (limit(record, dy, tied, start, lift, seed) for seed in (0, 1))
        if largest(first[0] - second[0]) > first[1]:
            raise Tied()
        return [to_device(first[0].astype(record.dtype), device_of(dy))]

    return step_or_limit


def is_used(record: Record, start: Gradients) -> bool:
    """Whether the loss uses a tied vector. Its gradient may be 0 all the same, as in v log(w) vᵀ at
    w = 1. So send NaN down the tape, which even a factor of 0 lets through.
    """
    arrays = {end: dy._array if isinstance(dy, Value) else dy for end, dy in start.items()}
    with np.errstate(all="ignore"):
        dy = host(reaching(record, {end: dy * np.nan for end, dy in arrays.items()}))
    return bool(((dy[..., 1:, :] != 0) & is_tied(record)).any())


def reaching(record: Record, grads: Gradients) -> Array:
    tape, step = plan(grads, True, only=[record])
    return next((dy for r, dy, _ in rewind(tape, grads, step) if r is record), 0 * record.op.y)


def limit(
    record: Record, dy: Array, tied: list[Record], start: Gradients, lift: Callable, seed: int
) -> tuple[np.ndarray, float]:
    """The mean of the gradients on both sides of the tie, and how much rounding may be in it."""
    moves = {other: move(other, seed) for other in tied}  # a second derivative has two of one a
    y, dy, dy_move = evened(record), host(dy), host(response(record, moves, start, lift))
    # Where the loss bends sharply, as (w + ε)^-½ does at 0, go less far.
    bend = largest(dy_move) / (NUDGE * largest(dy) or np.inf)
    share = 1 / np.clip(bend, 1, 1 / NUDGE)
    sides = []
    for step in (share, -share):
        op = copy.copy(record.op)
        op.y = y + step * moves[record]
        sides.append(op.backward(dy + step * dy_move))
    mean, odd = (sides[0] + sides[1]) / 2, (sides[0] - sides[1]) / 2
    # If the loss cares, the sides differ by how much it does, over the gap.
    cares = largest(odd * room(record)) * NUDGE * share
    size = largest(mean * np.abs(y[..., :1, :]).max(-1, keepdims=True)) + largest(dy[..., 1:, :])
    eps = float(np.finfo(record.dtype).eps)
    if not cares <= max(32 * y.shape[-1] * eps, 1e-8) * (size + largest(mean * room(record))):
        raise Tied()
    # The more values share the nudge, the smaller the gaps by which our own rounding is divided.
    rounding = max(eps**0.5, y.shape[-1] * np.finfo(np.float64).eps ** 0.5)
    return mean, rounding * (largest(mean) + largest(dy[..., 1:, :] / room(record))) / share**0.5


def response(record: Record, moves: Gradients, start: Gradients, lift: Callable) -> Array:
    """How the record's dy changes as the results move: a product with the loss's Hessian."""
    tape, step = plan(start, True, lift, only=moves)
    played = rewind(tape, {end: lift(dy, None) for end, dy in start.items()}, step)
    grads: Gradients = {}
    for other, dy, dxs in recording(True, list, (row for row in played if row[0] in moves)):
        if dxs:  # one tie lies behind another
            raise Tied()
        if end := dy._record:
            direction = to_device(moves[other].astype(other.dtype), device_of(other.op.y))
            grads[end] = grads.get(end, 0) + direction
    return reaching(record, grads)


def move(record: Record, seed: int) -> np.ndarray:
    """A small change of the result, which parts the equal values and turns their vectors."""
    rng, y = np.random.default_rng(seed), host(record.op.y)
    count = y.shape[-1]
    apart = (1 + rng.permutation(count) / count) * is_tied(record) * room(record)
    turn = rng.uniform(size=(count, count)) * equal(record)
    return NUDGE * np.concatenate([apart, y[..., 1:, :] @ (turn - t(turn))], -2)


def evened(record: Record) -> np.ndarray:
    """The result, in which values that are equal up to rounding are exactly equal."""
    y = host(record.op.y)
    y[..., :1, :] = np.take_along_axis(y[..., :1, :], equal(record).argmax(-2)[..., None, :], -1)
    y[..., :1, :] *= ~is_zero(record)
    return y


def room(record: Record) -> np.ndarray:
    """For each matrix, how far its tied values are from the nearest other one, or from 0."""
    w = evened(record)[..., :1, :]
    gaps = np.abs(np.concatenate([w - t(w), w * ~negligible(values(record), values(record))], -2))
    least = np.where(is_tied(record) & (gaps > 0), gaps, np.inf).min((-2, -1), keepdims=True)
    return np.where(np.isfinite(least), least, 1)


def is_tied(record: Record) -> np.ndarray:
    return (equal(record).sum(-2, keepdims=True) > 1) | is_zero(record)


def equal(record: Record) -> np.ndarray:
    w = values(record)
    return negligible(w - t(w), w)


def is_zero(record: Record) -> np.ndarray:
    """A singular value of 0 ties with its own negative."""
    return negligible(values(record), values(record)) & (record.op_type is SVD)


def values(record: Record) -> np.ndarray:
    return to_device(record.op.y[..., :1, :], "cpu")


def host(array: Array) -> Any:
    return to_device(array, "cpu").astype(np.float64)


def largest(array: np.ndarray) -> float:
    return float(np.abs(array).max())
