"""A run that is stopped and resumed is the run that was never stopped."""

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import normal
from tests.support.stopping import stop_after_first_save
from tinynorm import nn, optim, toy
from tinynorm.cli import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.txt").write_text("the cat sat on a hat. " * 60)


def same(a, b):
    return a.keys() == b.keys() and all(a[k].numpy().tobytes() == b[k].numpy().tobytes() for k in a)


@pytest.mark.parametrize(
    "flags", ["--norm none,batch --lr 0.1", "transformer --text own.txt --qk-norm --clip 1"]
)
def test_bit_for_bit(flags, monkeypatch, capsys):
    command = ["train", *flags.split(), "--epochs", "3", "--seed", "4", "--save"]
    assert main([*command, "whole"]) == 0
    whole = capsys.readouterr().out
    stop_after_first_save([*command, "part"], monkeypatch)
    assert not same(tn.load("part"), tn.load("whole")) and capsys.readouterr()
    assert main(["train", "--resume", "part"]) == 0
    assert same(tn.load("part"), tn.load("whole"))
    assert capsys.readouterr().out == "part has had 1 of its 3 epochs.\n" + whole.replace(
        "in whole", "in part"
    )
    assert same(toy.load("part").state_dict(), tn.load("whole"))


def test_a_saved_transformer_writes_without_its_text_and_refuses_another(tmp_path, capsys):
    main(["train", "transformer", "--text", "own.txt", "--epochs", "1", "--save", "m.png"])
    (tmp_path / "own.txt").write_text("other words. " * 100)
    assert set(toy.load("m.png").sample(length=20, start="the ")) <= set("the cat sat on a hat.")
    tn.save(tn.load("m.png"), "bare")
    for flags, named in [
        ("m.png", "not the text"),
        ("m.png --epochs 9", "epochs 1, not 9"),
        ("m.png --plot m.png", "same file"),
        ("bare", "weights alone"),
    ]:
        assert main(["train", "--resume", *flags.split()]) == 2
        assert named in capsys.readouterr().err


@pytest.mark.parametrize("make", [optim.AdamW, lambda p, lr: optim.SGD(p, lr, momentum=0.9)])
def test_fit_stops_early_and_goes_on_with_dropout(make, device):
    def parts(lr):
        tn.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 2)).to(device)
        return model, make(model.parameters(), lr=lr)

    def fit(model, optimizer, **options):
        options |= {"epochs": 3, "batch_size": 4, "schedule": lambda done: 1 - done}
        return toy.fit(model, (normal(9, 3), np.arange(9) % 2), optimizer=optimizer, **options)

    whole, first, second = parts(0.1), parts(0.1), parts(5)
    expected, history = fit(*whole), fit(*first, after_epoch=lambda history: len(history.loss) == 1)
    for old, new in zip(first, second):
        tn.save(old.state_dict(), "file")
        new.load_state_dict(tn.load("file"))
    assert len(history.loss) == 1 and fit(*second, resume=history).step_loss == expected.step_loss
    assert same(second[0].state_dict(), whole[0].state_dict())
    for other in (
        optim.Adam(nn.Linear(2, 2).parameters()),
        make(parts(1)[0][::-1].parameters(), lr=7),
    ):
        before = other.state_dict()
        with pytest.raises(ValueError, match="nothing was loaded"):
            other.load_state_dict(first[1].state_dict())
        assert same(other.state_dict(), before)


def halve(optimizer):
    optimizer.param_groups[0]["lr"] /= 2


@pytest.mark.parametrize("schedule", [None, lambda done: 1 - done])
@pytest.mark.parametrize("meddle", [halve, lambda _: tn.randn(3), None])
def test_fit_goes_on_as_an_unbroken_run_whatever_after_epoch_does(meddle, schedule):
    def run(stops):
        tn.manual_seed(0)
        model, history = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 2)), None
        optimizer = meddle and optim.SGD(model.parameters(), lr=0.4)  # or else fit's own

        def after_epoch(history):
            meddle and meddle(optimizer)
            return len(history.loss) in stops

        options = {"optimizer": optimizer, "schedule": schedule, "after_epoch": after_epoch}
        for _ in range(len(stops) + 1):
            data = normal(9, 3), np.arange(9) % 2
            history = toy.fit(model, data, epochs=4, batch_size=4, resume=history, **options)
        assert meddle is not halve or optimizer.param_groups[0]["lr"] == 0.4 / 16
        return model.state_dict()

    assert same(run([1, 3]), run([]))


def test_a_run_does_not_go_on_without_its_optimizer():
    model, data = nn.Linear(3, 2), (normal(9, 3), np.arange(9) % 2)
    history = toy.fit(model, data, epochs=1, optimizer=optim.SGD(model.parameters()))
    with pytest.raises(ValueError, match="pass that run's optimizer"):
        toy.fit(model, data, epochs=2, resume=history)


def test_a_count_of_shape_one_loads():
    layer = nn.BatchNorm1d(2)
    layer.load_state_dict(layer.state_dict() | {"num_batches_tracked": np.array([7])})
    assert layer.num_batches_tracked.numpy().tolist() == 7


def test_the_flags_that_began_a_run_with_several_rates_resume_it(monkeypatch):
    command = ["train", "--norm", "batch", "--epochs", "2", "--lr", "0.1,0.3"]
    stop_after_first_save([*command, "--save", "m"], monkeypatch)
    assert main([*command[:-1], "0.5,0.7", "--resume", "m"]) == 2
    assert main([*command, "--resume", "m"]) == 0
