"""Each fast spelling against the NumPy call that it stands for, and work on a second core."""

import numpy as np
import pytest

from tests.support.helpers import close, normal, results
from tinynorm import blas
from tinynorm.nn import functional as F
from tinynorm.nn import shortcuts


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64])
def test_the_positive_part(dtype):
    x = np.array([-2, 0, 3] + [np.nan, np.inf, -np.inf] * (dtype != np.int64), dtype)
    np.testing.assert_array_equal(shortcuts.positive_part(x), np.maximum(x, 0), strict=True)


@pytest.mark.parametrize("shape", [(5,), (4, 1), (0, 3), (3, 4, 5), (2, 200)])
@pytest.mark.parametrize("order", "CF")
def test_the_largest_and_the_sum(shape, order):
    x, axis = normal(*shape).copy(order), len(shape) - 1
    np.testing.assert_allclose(shortcuts.summed(x, axis), x.sum(axis, keepdims=True), 1e-12)
    x.flat[:1] = np.nan
    np.testing.assert_array_equal(shortcuts.largest(x, axis), x.max(axis, keepdims=True))


def test_a_convolutions_two_gradients_side_by_side(monkeypatch):
    inputs = [normal(3, 2, 5, 4), normal(4, 2, 3, 3, seed=1), normal(4, seed=2)]
    in_turn = results(F.conv2d, inputs, "cpu")
    monkeypatch.setattr(blas, "JOB", 1)
    for got, expected in zip(results(F.conv2d, inputs, "cpu"), in_turn):
        close(got, expected, 0)
