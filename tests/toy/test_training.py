from collections import deque

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close, normal
from tinynorm import nn, optim, toy
from tinynorm.nn import functional as F

TRAIN, TEST = toy.digits()
FEW = (TRAIN[0][:129], TRAIN[1][:129])


def run(device="cpu", norm="batch", lr=0.1, **options):
    tn.manual_seed(0)
    model = toy.MLP(norm, depth=2, width=16).to(device)
    optimizer = optim.SGD(model.parameters(), lr=lr)
    return toy.fit(model, FEW, TEST, epochs=2, optimizer=optimizer, progress=False, **options)


def test_the_held_out_digits_are_held_out():
    assert (len(TRAIN[0]), len(TEST[0]), TRAIN[0].max()) == (1437, 360, 1)
    assert not {row.tobytes() for row in TRAIN[0]} & {row.tobytes() for row in TEST[0]}


def test_a_seed_settles_the_run_on_every_device(device):
    close(run(device).step_loss, run().step_loss, 1e-5)
    assert run().step_loss == run().step_loss != run(seed=1).step_loss


def test_what_is_recorded(device):
    model = toy.MLP("none", depth=1).to(device)
    optimizer = optim.SGD(model.parameters(), lr=0)
    history = toy.fit(
        model, FEW, TEST, epochs=2, batch_size=200, optimizer=optimizer, progress=False
    )
    hidden = np.maximum(FEW[0] @ model[0].weight.numpy().T + model[0].bias.numpy(), 0)
    logits = model(FEW[0])
    loss = F.cross_entropy(logits, FEW[1])
    close(history.loss, [loss.item()] * 2)
    close(history.test_accuracy, [(model(TEST[0]).numpy().argmax(1) == TEST[1]).mean()] * 2)
    close(history.activation_size["2"], [np.sqrt((hidden**2).mean())] * 2)
    close(history.gradient_size["3"], [(tn.grad(loss, logits)[0] ** 2).mean().sqrt().item()] * 2)
    assert not model.training
    assert len(history.plot().axes) == 2


def test_a_step_copies_only_the_loss_and_its_checks_to_the_host(transfers):
    model = toy.MLP("batch", depth=2).to("cuda")
    optimizer = optim.Adam(model.parameters())
    loss = F.cross_entropy(model(FEW[0]), FEW[1])
    loss.backward()
    optimizer.step()
    loss.item()
    assert transfers == [1] * 4  # two batches' finiteness, the labels' range, the loss


def test_a_diverged_run_says_so(device):
    history = run(device, "none", lr=1e6)
    assert history.diverged
    assert "diverged" in repr(history)
    assert not run(device).diverged


def test_own_model_arrays_and_loss():
    x = normal(200, 3)
    model = nn.Linear(3, 1)
    optimizer = optim.SGD(model.parameters(), lr=0.3)
    options = {"loss": nn.MSELoss(), "schedule": lambda done: 1 - done, "progress": False}
    history = toy.fit(model, (x, x @ [[1], [2], [3]]), optimizer=optimizer, **options)
    close(model.weight, [[1, 2, 3]], 1e-3)
    assert history.accuracy == history.test_loss == []
    assert optimizer.param_groups[0]["lr"] == 0.3


@pytest.mark.parametrize(
    "hide",
    [
        lambda layer: [nn.ReLU(), layer],
        lambda layer: {"first": [layer]},
        lambda layer: (layer.weight,),
        lambda layer: {"scale": 1.0, "head": deque([(0.5, layer)])},
    ],
)
def test_what_would_be_neither_trained_nor_saved_is_refused(hide):
    model, layer = nn.Linear(64, 10), nn.Linear(2, 2)
    weights, model.extra = model.state_dict(), hide(layer)
    for use in (lambda: toy.fit(model, FEW), model.parameters, model.state_dict):
        with pytest.raises(TypeError, match=r"Linear\.extra would be neither trained"):
            use()
    model.load_state_dict(weights)
    layer.requires_grad_(False)
    assert len([*model.parameters()]) == 2
    model.layer = layer.requires_grad_()  # the list is then only a second name
    assert len([*model.parameters()]) == 4
    model.scale = tn.ones(1, requires_grad=True)
    with pytest.raises(TypeError, match="scale would be neither trained"):
        toy.fit(model, FEW)


def test_layers_without_parameters_in_a_plain_list():
    model = nn.Linear(2, 2)
    model.extra = [nn.Dropout()]
    model.extra.append(model.extra)
    assert not model.eval().extra[0].training and len(model.state_dict()) == 2
    model.extra = [nn.BatchNorm1d(2, affine=False)]
    with pytest.raises(TypeError, match="nor saved"):
        model.state_dict()


@pytest.mark.parametrize(("dtype", "spread"), [(np.float16, 1000), (np.float32, 1e24)])
def test_a_feature_whose_variance_the_dtype_cannot_hold(dtype, spread, device):
    def accuracy(dtype, spread):
        tn.manual_seed(0)
        model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2)).astype(dtype).to(device)
        x, y = normal(600, 2) * [spread, 1], (normal(600, 2).sum(1) > 0).astype(int)
        options = {"optimizer": optim.Adam(model.parameters(), lr=0.05), "progress": False}
        history = toy.fit(model, (x[:500], y[:500]), (x[500:], y[500:]), **options)
        assert model[0].num_batches_tracked.item() == len(history.step_loss)
        return history.test_accuracy[-1]

    assert accuracy(dtype, spread) >= accuracy(np.float32, 1) - 0.01 > 0.94


def test_where_no_dtype_can_the_run_stops_and_says_why():
    model, y = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2)), np.arange(8) % 2
    with pytest.raises(ValueError, match="too large for the model's float32"):
        toy.fit(model, (normal(8, 2) * 1e200, y))
    with pytest.raises(ValueError, match="cannot tell them apart"):
        toy.fit(model, (normal(8, 2) * 100 + [1.7e9, 0], y))
    with pytest.raises(ValueError, match="too large for the model's float64"):
        toy.fit(model.astype(np.float64), (normal(8, 2) * 1e200, y))
    model = toy.MLP("layer", depth=1).astype(np.float64)
    assert toy.fit(model, FEW, optimizer=optim.SGD(model.parameters(), lr=1e160)).diverged


def test_a_batch_that_is_not_tracked_stops_the_run_though_the_loss_is_finite():
    class Aside(nn.Linear):
        def forward(self, x):
            self.norm(x / 0)
            return super().forward(x)

    model = Aside(64, 10)
    model.norm = nn.BatchNorm1d(64)
    history = toy.fit(model, FEW, progress=False)
    assert history.diverged and np.isfinite(history.step_loss).all()


def as_frame(x):
    return pytest.importorskip("pandas").DataFrame(x)


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, pytest.param(as_frame, marks=pytest.mark.slow)]
)
def test_a_float64_model_gets_every_digit(form):
    x, model, seen = 1.7e9 + np.arange(200.0)[:, None], nn.Linear(1, 1).astype(np.float64), []

    def loss(outputs, targets):
        seen.append(targets)
        return outputs.sum() * 0

    model.register_forward_hook(lambda _, inputs, y: seen.append(inputs[0]))
    toy.fit(model, (form(x), form(x)), epochs=1, batch_size=200, loss=loss, progress=False)
    assert [sorted(t.numpy().ravel()) for t in seen] == [x.ravel().tolist()] * 2
    if form is as_frame:
        close(tn.tensor(form(x)) - 1.7e9, x - 1.7e9, 0)


def test_a_masked_array_is_refused():
    x = np.ma.masked_equal([[1.0, -999], [2, 3]], -999)
    for use in (
        lambda: toy.fit(nn.Linear(2, 2), (x, [0, 1])),
        lambda: toy.fit(nn.Linear(2, 2), (x.data, [0, 1]), ([*x], [0, 1])),
        lambda: tn.tensor(x),
        lambda: tn.ones(2, 2) + x,
        lambda: tn.ones(2, 2) < x,
        lambda: nn.LayerNorm(2)(x),
        lambda: tn.gradcheck(np.tanh, x),
    ):
        with pytest.raises(ValueError, match="masks 1 of its entries"):
            use()
    close(tn.tensor(x[1]), [2, 3])


@pytest.mark.parametrize(
    ("loss", "padding", "share"),
    [
        (nn.CrossEntropyLoss(ignore_index=0), 0, 0.5),
        (lambda logits, y: 1.0 * F.cross_entropy(logits, y, ignore_index=0), 0, 0.5),
        (None, -100, 0.95),
    ],
)
def test_ignored_labels_count_nowhere(loss, padding, share, device):
    rng = np.random.default_rng(0)
    labels, is_padding = rng.integers(1, 3, 1000), np.arange(1000) < 1000 * share
    x = np.eye(3)[labels] * rng.uniform(1, 3, (1000, 1))
    model, data = nn.Linear(3, 3, bias=False).to(device), (x, np.where(is_padding, padding, labels))
    model.weight.data = np.eye(3)
    options = {"optimizer": optim.SGD(model.parameters(), lr=0), "loss": loss, "progress": False}
    history = toy.fit(model, data, data, epochs=1, batch_size=16, **options)
    own = x[~is_padding].max(1)
    assert not history.diverged and history.accuracy == history.test_accuracy == [1]
    close(history.loss + history.test_loss, [np.mean(np.log(np.exp(own) + 2) - own)] * 2)
    with pytest.raises(ValueError, match="ignores every label in test"):
        toy.fit(model, data, (x, np.full(1000, padding)), **options)


@pytest.mark.parametrize("length", [3, 4])
def test_classes_on_the_last_axis(length):
    y, model = np.arange(24).reshape(-1, length) // 2 % 3, nn.Linear(3, 3, bias=False)
    model.weight.data = 9 * np.eye(3)

    def loss(logits, y):
        return F.cross_entropy(logits.reshape(-1, 3), y.reshape(-1))

    assert toy.fit(model, (np.eye(3)[y], y), epochs=1, loss=loss, progress=False).accuracy == [1]


def test_bad_arguments():
    model = toy.MLP()
    for call, message in [
        (lambda: toy.fit(model, (FEW[0], FEW[1][:5])), r"\(129, 64\).*\(5,\)"),
        (lambda: toy.fit(model, (FEW[0] * np.nan, FEW[1])), "NaN"),
        (lambda: toy.fit(model, FEW, epochs=0), "epochs"),
        (lambda: toy.fit(model, FEW, optimizer=optim.SGD(toy.MLP().parameters())), "none of"),
        (lambda: toy.MLP("btach"), "'batch'.*'btach'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def small_net(features):
    return nn.Sequential(nn.Linear(features, 8), nn.ReLU(), nn.Linear(8, 2))


@pytest.mark.parametrize("first", [float, int, bool])
def test_a_table_with_flags_trains_as_its_floats_do(first):
    table = np.array([[first(i % 3), i % 2 == 0] for i in range(20)], object)
    labels, losses = np.arange(20) % 2, []
    for x in (table, table.astype(float), table.astype(bool) if first is bool else table):
        tn.manual_seed(0)
        losses.append(toy.fit(small_net(2), (x, labels), epochs=2, progress=False).step_loss)
    assert losses[0] == losses[1] == losses[2]


@pytest.mark.slow
def test_a_data_frame_from_get_dummies():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"size": normal(200), "colour": ["red", "blue"] * 100})
    x, y, model = pd.get_dummies(frame), (frame.colour == "red").astype(int), small_net(3)
    assert toy.fit(model, (x, y), epochs=100, progress=False).accuracy[-1] == 1
    assert (model(x).numpy().argmax(1) == y).all()
    with pytest.raises(TypeError, match=r"train's x, a DataFrame.*'colour' holds words"):
        toy.fit(model, (frame, y))


@pytest.mark.parametrize("columns", [2, 3])
def test_a_tuple_of_inputs_is_explained(columns):
    x = (normal(20, 2), normal(20, columns))
    with pytest.raises(ValueError, match="one input, so join several"):
        toy.fit(small_net(4), (x, np.arange(20) % 2))
