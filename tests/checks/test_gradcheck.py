import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close, normal, passes
from tinynorm import nn
from tinynorm.nn import functional as F


def batch_norm_with(mistake):
    class Attempt(tn.Op):
        def forward(self, x):
            self.var = x.var(0)
            self.x_hat = (x - x.mean(0)) / np.sqrt(self.var + 1e-5)
            return self.x_hat

        def backward(self, dy):
            n = len(dy) - (mistake == "N - 1")
            std = np.sqrt(self.var) + 1e-5 if mistake == "eps outside" else np.sqrt(self.var + 1e-5)
            dx = (dy - dy.mean(0) - self.x_hat * (dy * self.x_hat).sum(0) / n) / std
            return {"zeros": dx * 0, "NaN": dx * np.nan}.get(mistake, dx)

    return Attempt


@pytest.mark.parametrize("columns", [2, 50])
@pytest.mark.parametrize("mistake", ["zeros", "N - 1", "eps outside", "NaN", None])
def test_mistakes_are_caught(mistake, columns, device):
    x = tn.tensor(normal(64, columns), np.float32, device)
    report = tn.gradcheck(batch_norm_with(mistake), x)
    assert bool(report) == report.ok == (report.error < 1e-8) == (mistake is None)
    assert ("FAILED" in str(report)) == (mistake is not None)


@pytest.mark.parametrize(
    ("fn", "x"),
    [
        (F.l2_normalize, normal(3, 4).astype(np.float16)),
        (F.normalize, np.float32([[3e-7, 4e-7]])),
        (F.normalize, [[3e-7, 4e-7], [3e3, 4e3]]),
        (F.normalize, np.zeros((1, 2))),
        (F.l2_normalize, np.zeros(2)),
        (F.l2_normalize, [3e20, 4e20]),
        (lambda x: F.layer_norm(x, 8), normal(3, 8) + 1e4),
        (lambda x: F.layer_norm(x, 80), normal(30, 80) + 1e4),
        (lambda x: F.layer_norm(x, 8), normal(3, 8) * 1e-9),
        (lambda x: F.layer_norm(x, 4), np.full(4, 7.0)),
        (lambda x: F.layer_norm(x, 2), normal(5, 2)),
        (lambda x: F.layer_norm(x, 8).sum(), normal(3, 8)),
        (lambda shift: F.layer_norm(shift + np.zeros(4), 4), 0.3),
        (lambda x: F.layer_norm(x, 4, return_stats=True), normal(2, 4)),
        (lambda v: tn.sparse.BatchNorm(2)(tn.sparse.coo([[0, 2, 3]], v, (4, 2))), normal(3, 2)),
        (np.exp, [1e-12, 0.0]),
        (lambda x: np.exp(x) - 1, 0.0),
        (np.log, [1e-6, 1.0]),
        (F.relu, [1e-7, -1e-7, 1.0]),
        (F.relu, normal(40, 40)),
        (lambda x: (x * x, x.sum()), normal(2)),
    ],
)
def test_no_false_alarm(fn, x):
    passes(tn.gradcheck(fn, x))


class Wrong(tn.Op):
    def forward(self, x, *, factor):
        self.x, self.factor = x, factor
        return x * x * x

    def backward(self, dy):
        return 3 * self.x * self.x * dy * self.factor


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_small_error_is_caught_at_any_scale(scale):
    assert not tn.gradcheck(lambda x: tn.apply(Wrong, x, factor=1 + 1e-6), normal(5) * scale)


def test_one_wrong_entry_of_many_is_found():
    factor = np.ones((60, 50))
    factor[41, 7] = 1.01
    report = tn.gradcheck(lambda x: tn.apply(Wrong, x, factor=factor), normal(60, 50) + 3)
    assert "x[41, 7]" in str(report)


def test_a_wrong_second_derivative():
    class Stale(Wrong):
        def forward(self, x, *, factor):
            y = super().forward(x, factor=factor)
            self.x = x.numpy() if isinstance(x, tn.Tensor) else x  # which makes it a constant
            return y

    assert tn.gradcheck(lambda x: tn.apply(Stale, x, factor=1), normal(3))
    assert "x (order 2)" in str(
        report := tn.gradcheck(lambda x: tn.apply(Stale, x, factor=1), normal(3), order=2)
    )
    assert not report


@pytest.mark.parametrize("fn", [F.relu, abs, lambda x: F.relu(x) + 5, lambda x: x * 0 + np.sign(x)])
def test_a_kink_is_called_a_kink(fn):
    report = tn.gradcheck(lambda x: fn(x), [1.0, 0.0, -2.0])
    assert not report
    assert "kink or a jump at x[1]" in str(report)


def test_a_random_function_is_called_random():
    report = tn.gradcheck(lambda x: x * (tn.rand(2) > 0.5), normal(2))
    assert not report
    assert "random" in str(report)


def test_how_a_check_goes_blind():
    x = normal(8, 2)
    blind = tn.gradcheck(batch_norm_with("zeros"), x, dy=np.ones((8, 2)))
    assert blind
    assert "true gradient is zero" in str(blind)
    blurred = tn.gradcheck(batch_norm_with("eps outside"), x, dtype=np.float32)
    assert blurred
    assert "would hide" in str(blurred)


@pytest.mark.parametrize("seed", range(3))
def test_dy_never_equals_an_input_from_the_same_seed(seed):
    tn.manual_seed(seed)
    assert not tn.gradcheck(batch_norm_with("zeros"), tn.randn(8, 1, dtype=float), seed=seed)
    x = np.random.default_rng(seed).standard_normal((8, 1))
    assert tn.gradcheck(batch_norm_with("N - 1"), x, seed=seed).error > 1e-4


def test_a_module_is_checked_whole_and_left_alone(device):
    layers = [nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)) for _ in range(3)]
    model = nn.Sequential(*layers).to(device)
    before = model.state_dict()
    report = tn.gradcheck(model, normal(4, 2))
    passes(report)
    assert "0.0.weight" in str(report)
    assert len(str(report).splitlines()) <= 15
    assert all(p.grad is None and p.dtype == np.float32 for p in model.parameters())
    for name, value in model.state_dict().items():
        close(value, before[name], 0)


def test_integer_inputs_pass_through():
    passes(tn.gradcheck(F.cross_entropy, (normal(3, 4), [0, 3, 1])))
    with pytest.raises(ValueError, match="no input holds floats"):
        tn.gradcheck(F.relu, [1, 2])


def test_a_name_stays_text():
    model = nn.Sequential({"<b>$x_^$": nn.LayerNorm(2)})
    report = tn.gradcheck(model, normal(2, 2))
    assert "&lt;b&gt;$x_" in report._repr_html_()
    figure = report.plot("<b>$x_^$.weight")
    assert figure._repr_mimebundle_()[0]["image/png"]  # as a formula, it could not be drawn
    assert r"<b>\$x_" in figure.get_suptitle()


def test_the_plot_shows_the_reports_numbers():
    x = np.array([1.0, 2.0])
    figure = tn.gradcheck(lambda x: tn.apply(Wrong, x, factor=2), x, dy=[1, 1]).plot()
    close(figure.axes[0].collections[0].get_offsets(), [[3, 6], [12, 24]])


class Scale(tn.Op):
    def forward(self, x, w):
        self.x, self.w = x, w
        return x * w

    def backward(self, dy):
        return dy * self.w, (dy * self.x).sum(0)


class ForgetsWeight(Scale):
    def backward(self, dy):
        return dy, (dy * self.x).sum(0)


class Scaling(nn.Module):
    def __init__(self, op):
        self.op, self.weight = op, nn.Parameter(tn.ones(3))

    def forward(self, x):
        return tn.apply(self.op, x, self.weight)


def test_a_fresh_weight_hides_nothing():
    passes(tn.gradcheck(Scaling(Scale), normal(4, 3)))
    assert not tn.gradcheck(Scaling(ForgetsWeight), normal(4, 3))
    model = nn.Sequential(Scaling(Scale), nn.LayerNorm(3), Scaling(ForgetsWeight))
    assert str(tn.diagnose(model, normal(4, 3))).startswith("ForgetsWeight.backward is wrong")


class AsksOnce(Scale):
    def backward(self, dy):
        return super().backward(dy) if self.needs[0] else (None, None)


class SavesOnItsClass(Scale):
    saved = {}  # noqa: RUF012

    def forward(self, x, w):
        self.saved.update(x=x, w=w)
        return x * w

    def backward(self, dy):
        return dy * self.saved["w"], (dy * self.saved["x"]).sum(0)


class EditsWhatItSaved(Scale):
    def forward(self, x, w):
        return super().forward(x.copy(), w)

    def backward(self, dy):
        self.x *= dy
        return dy * self.w, self.x.sum(0)


@pytest.mark.parametrize(
    ("op", "why"),
    [(AsksOnce, "needs[1]"), (SavesOnItsClass, "shared"), (EditsWhatItSaved, "twice")],
)
@pytest.mark.parametrize("check", [tn.gradcheck, tn.diagnose])
def test_what_one_pass_cannot_show(op, why, check):
    for report in (check(op, (normal(4, 3), normal(3))), check(Scaling(op), normal(4, 3))):
        assert not report and why in str(report)


def test_a_sparse_input_is_checked():
    class Detaches(tn.sparse.BatchNorm):
        def forward(self, x):
            return super().forward(x.with_values(x.values.detach()))

    points = tn.sparse.coo([[0, 2, 3]], normal(3, 2), (4, 2))
    passes(tn.gradcheck(tn.sparse.BatchNorm(2), points))
    assert not tn.gradcheck(Detaches(2), points)
    assert "leaves the tape" in " ".join(str(tn.diagnose(Detaches(2), points)).split())


@pytest.mark.parametrize("seed", range(5))
def test_float32_in_the_way(seed):
    class Narrow(Scale):
        def backward(self, dy):
            return [dx.astype(np.float32) for dx in super().backward(dy)]

    x, target, w = normal(4, 5, seed=seed).astype(np.float32), normal(4, 5, seed=9), normal(5)
    report = tn.gradcheck(lambda w: F.mse_loss(F.layer_norm(x, 5, w), target), w, seed=seed)
    passes(report)
    # Among a few entries, none may be rounded far enough to need the note.
    report = tn.gradcheck(Narrow, (normal(12, 5, seed=seed), w), seed=seed)
    assert report.ok and "float32" in str(report)
    assert not tn.gradcheck(lambda w: tn.apply(ForgetsWeight, w[None], w).astype(np.float32), w)


def test_a_layer_that_replaces_a_buffer():
    class Counts(nn.Module):
        def __init__(self):
            self.register_buffer("u", np.ones(3))

        def forward(self, x):
            self.u = self.u * 2
            return x * self.u

    passes(tn.gradcheck(Counts(), normal(3)))


def test_slopes_that_are_lost_in_rounding_can_be_drawn():
    report = tn.gradcheck(lambda x: x * 5e-9 + 1e3, np.ones(3))
    assert "lost in rounding" in str(report) and "lost in rounding" in report.plot().get_suptitle()
