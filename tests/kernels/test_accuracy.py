"""The kernels work in float32. These inputs would show where that is not enough."""

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import normal, results
from tinynorm.nn import functional as F

BOUND = 5e-7
# Each takes a matrix whose rows are its groups, and has a weight for each column or for each row.
LAYOUTS = {
    "rows": (lambda x, w, b, eps: F.layer_norm(x, x.shape[1], w, b, eps), 1),
    "planes": (lambda x, w, b, eps: F.batch_norm(x[None], None, None, w, b, True, eps=eps)[0], 0),
    "columns": (lambda x, w, b, eps: F.batch_norm(x.T, None, None, w, b, True, eps=eps).T, 0),
}


@pytest.fixture(autouse=True)
def fused(request):
    if request.node.callspec.params.get("device", "cpu") == "cpu":
        pytest.importorskip("numba")
    with tn.use_kernels(True):
        yield


def errors(layout, x, dy, device="cpu", eps=1e-5, weight=None):
    """Of y, dx, dweight and dbias, against the textbook formulas in float64."""
    norm, axis = LAYOUTS[layout]
    n = x.shape[axis]
    weight = normal(n, seed=2) if weight is None else np.full(n, weight)
    arrays = [a.astype(np.float32) for a in (x, weight, normal(n, seed=3) / 8, dy)]
    if layout == "columns":  # so that x.T lies in memory with its channels last
        inputs = [arrays[0].T.copy(), *arrays[1:3]]
        got = results(lambda x, *rest: norm(x.T, *rest, eps), inputs, device, arrays[3])
        got = [got[0], got[1].T, *got[2:]]
    else:
        got = results(lambda *inputs: norm(*inputs, eps), arrays[:3], device, arrays[3])

    x, weight, bias, dy = (a.astype(float) for a in arrays)
    weight, bias = np.expand_dims(weight, 1 - axis), np.expand_dims(bias, 1 - axis)
    centered = x - x.mean(1, keepdims=True)
    centered -= centered.mean(1, keepdims=True)
    std = np.sqrt((centered**2).mean(1, keepdims=True) + eps)
    x_hat, g = centered / std, dy * weight
    dx = (g - g.mean(1, keepdims=True) - x_hat * (g * x_hat).mean(1, keepdims=True)) / std
    truth = x_hat * weight + bias, dx, (dy * x_hat).sum(1 - axis), dy.sum(1 - axis)
    return [np.linalg.norm(a.numpy() - b) / np.linalg.norm(b) for a, b in zip(got, truth)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e20, 0)])
def test_a_million_numbers_in_a_group(layout, scale, offset):
    x, dy = normal(2, 1_000_003) * scale + offset, normal(2, 1_000_003, seed=1)
    assert max(errors(layout, x, dy)) <= BOUND


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_short_groups(layout):
    assert max(errors(layout, normal(30_000, 12), normal(30_000, 12, seed=1))) <= BOUND


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [1e-30, 1e-22, 1e-18, 1e-12, 1e-4, 1e12, 1e18, 1e19, 1e30])
@pytest.mark.parametrize(("eps", "offset"), [(0, 0), (0, 1e5), (1e-5, 0)])
def test_tiny_and_huge_scales(layout, scale, eps, offset, device):
    x, dy = (normal(12, 700) + offset) * scale, normal(12, 700, seed=1)
    assert max(errors(layout, x, dy, device, eps)) <= BOUND


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e20, 1e30])
def test_tiny_and_huge_gradients(layout, scale, device):
    assert max(errors(layout, normal(12, 700), normal(12, 700, seed=1) * scale, device)) <= BOUND


UNEVEN = {
    "a trend": lambda x: x + np.linspace(0, 300, x.shape[1]),
    "a quiet start": lambda x: np.where(np.arange(x.shape[1]) < 100, 0, x + 1000),
    "an outlier first": lambda x: np.where(np.arange(x.shape[1]) == 0, 1e6, x),
    "two values": lambda x: np.where(x > 0, 0.7, 0.1),
    "few digits": lambda x: np.round(x / 2) + 1.5e7,
    "nearly one value": lambda x: (x > 2.5) + 1.2345677e7,
    "one huge group": lambda x: x * np.where(np.arange(len(x)) == 3, 1e25, 1)[:, None],
    "one dead group": lambda x: x * (np.arange(len(x)) != 3)[:, None],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", UNEVEN)
def test_numbers_that_are_not_noise(layout, kind, device):
    x, dy = UNEVEN[kind](normal(12, 5000)), normal(12, 5000, seed=1)
    assert max(errors(layout, x, dy, device)) <= BOUND


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "dy",
    [
        lambda x, noise: noise + 1000,
        lambda x, noise: noise + 1000 * x,
        lambda x, noise: noise + 1,
        lambda x, noise: noise - 0.999 * (noise.mean(0) + noise.mean(1)[:, None] - noise.mean()),
    ],
)
def test_on_a_cpu_gradients_may_cancel(layout, dy):
    x = normal(12, 50_000) + 0.3
    assert max(errors(layout, x, dy(x, normal(12, 50_000, seed=1)), weight=1.0)) <= BOUND


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ordinary_numbers_stay_in_float32(layout, monkeypatch):
    from tinynorm.kernels import cpu

    dtypes, shared = set(), cpu.shared

    def watched(loop, items, size, arguments, sums=()):
        dtypes.update(a.dtype.name for a in arguments if getattr(a, "ndim", 0) == 1)
        return shared(loop, items, size, arguments, sums)

    monkeypatch.setattr(cpu, "shared", watched)
    errors(layout, normal(40, 300) + 1e4, normal(40, 300, seed=1))
    assert dtypes - {"uint32"} == {"float32"}  # of the vectors, which are weights or indices
