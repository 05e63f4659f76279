"""watch_norms, against composites in which a statistic is held constant on the tape."""

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close, leaf, normal
from tinynorm import nn

SHAPE = (3, 4, 5)
# Each norm, the shape and axes of its groups, whether it centres, and its weight's shape.
NORMS = {
    "layer": (lambda: nn.LayerNorm(5), SHAPE, (2,), True, (5,)),
    "rms": (lambda: nn.RMSNorm(5, 1e-5), SHAPE, (2,), False, (5,)),
    "batch": (lambda: nn.BatchNorm1d(4), SHAPE, (0, 2), True, (4, 1)),
    "group": (lambda: nn.GroupNorm(2, 4), (3, 2, 10), (2,), True, (4, 1)),
    "instance": (lambda: nn.InstanceNorm1d(4, affine=True), SHAPE, (2,), True, (4, 1)),
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("cut", [(), ("mean",), ("variance",), ("mean", "variance")])
def test_cut_paths_and_their_shares(name, cut, device):
    make, shape, axes, centres, weight_shape = NORMS[name]
    model, x, dy = (
        nn.Sequential(make()).astype(float).to(device),
        leaf(normal(*SHAPE), device),
        normal(*SHAPE, seed=1),
    )
    model[0].weight.data = normal(weight_shape[0])

    def by_hand(cut):
        groups = x.reshape(shape)
        mean = groups.mean(axes, keepdims=True) * centres
        centered = groups - (mean.detach() if "mean" in cut else mean)
        var = (centered**2).mean(axes, keepdims=True)
        x_hat = centered / np.sqrt((var.detach() if "variance" in cut else var) + 1e-5)
        y = x_hat.reshape(SHAPE) * model[0].weight.reshape(weight_shape)
        return tn.grad(y, x, dy)[0].numpy().reshape(shape)

    with tn.watch_norms(model, cut) as watch:
        model(x).backward(dy)
    close(x.grad.reshape(shape), by_hand(cut), 1e-12)
    (row,) = watch
    direct = by_hand(["mean", "variance"])
    shares = ((by_hand(["mean"]) - direct) ** 2).sum(axes) / (direct**2).sum(axes)
    close(row.share("variance"), np.median(shares), 1e-12)
    close(
        [row.rms, abs(row.largest)],
        [np.sqrt((normal(*SHAPE) ** 2).mean()), abs(normal(*SHAPE)).max()],
    )
    assert not model[0]._hooks and "variance path" in str(watch)


def test_frozen_statistics_have_no_paths_and_a_mistake_is_named():
    model = nn.BatchNorm1d(4).eval()
    with tn.watch_norms(model) as watch:
        model(leaf(normal(3, 4), "cpu")).sum().backward()
    assert np.isnan(next(iter(watch)).share("mean")) and watch.plot().alt
    with pytest.raises(ValueError, match="'mean', 'variance', not 'var'"):
        tn.watch_norms(model, cut="var")
    with pytest.raises(ValueError, match="no norm"):
        tn.watch_norms(nn.ReLU())


def test_a_class_of_your_own():
    class Mine(nn.Module):
        def forward(self, x):
            return x / np.sqrt((x * x).mean(-1, keepdims=True))

    model, x = nn.Sequential(Mine(), nn.LayerNorm(3)), np.float32([[1, -5, 1]])
    with tn.watch_norms(model, also=[Mine]) as watch:
        model(x)[0, 0].backward()
    mine, layer = watch
    assert (mine.kind, mine.rms, mine.largest, mine.feature) == ("Mine", 3, -5, 1)
    assert np.isnan(mine.share("mean")) and layer.rms == pytest.approx(1) and watch.plot()
    for layers, options, said in [
        (Mine(), {}, "also="),
        (model, {"also": [Mine], "cut": ["mean"]}, "cannot be cut"),
        (model, {"also": [Mine()]}, "must list classes"),
        (model, {"also": [nn.ReLU]}, "no such layer"),
    ]:
        with pytest.raises((TypeError, ValueError), match=said):
            tn.watch_norms(layers, **options)


def test_a_norm_is_known_by_its_class_and_not_by_its_name():
    class BatchInstanceNorm(nn.BatchNorm1d):
        pass

    shares = []
    for norm in (BatchInstanceNorm(4), nn.BatchNorm1d(4)):
        with tn.watch_norms(norm) as watch:
            norm(leaf(normal(*SHAPE), "cpu")).backward(normal(*SHAPE, seed=1))
        shares += [row.share("mean") for row in watch]
    assert shares[0] == shares[1]


def test_a_norm_across_ranks_cannot_be_cut():
    norm = object.__new__(nn.SyncBatchNorm)  # which needs no MPI
    with pytest.raises(ValueError, match="cannot be cut"):
        tn.watch_norms(norm, cut=["mean"], also=[nn.SyncBatchNorm])
