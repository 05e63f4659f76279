"""`toy.compare`: its figures, its verdicts on gaps, and what it refuses to train."""

import functools

import numpy as np
import pytest
from scipy import stats

import tinynorm as tn
from tinynorm import nn, optim, toy
from tinynorm.toy.comparison import Comparison, Runs, chance_of
from tinynorm.toy.training import never_recovered

TRAIN, TEST = ((x[:96], y[:96]) for x, y in toy.digits())
small = functools.partial(toy.MLP, depth=1, width=8)


class ScaleNorm(nn.Module):
    axis = -1

    def __init__(self, width):
        self.g = nn.Parameter(width**0.5)

    def forward(self, x):
        return self.g * x / np.sqrt((x * x).sum(self.axis, keepdims=True) + 1e-5)


def test_each_run_is_the_one_that_fit_gives():
    tn.manual_seed(9)
    options = {"epochs": 2, "batch_size": 32}
    found = toy.compare(small, ["layer", ScaleNorm], TRAIN, TEST, 2, seed=5, lr=0.01, **options)
    drawn = tn.randn(1).item()
    for norm, runs in zip(["layer", ScaleNorm], found.runs):
        losses = []
        for seed in (5, 6):
            tn.manual_seed(seed)
            adam = optim.Adam((model := small(norm)).parameters(), lr=0.01)
            losses += toy.fit(model, TRAIN, TEST, optimizer=adam, seed=seed, **options).test_loss[
                -1:
            ]
        assert [history.test_loss[-1] for history in runs.histories] == losses
        assert f"{np.mean(losses):.4f} ± {stats.tstd(losses):.4f}" in repr(found)
    assert "ScaleNorm was checked" in repr(found)
    tn.manual_seed(9)
    assert tn.randn(1).item() == drawn


def test_each_norm_gets_its_best_rate():
    found = toy.compare(small, ["none"], TRAIN, TEST, optimizer=optim.SGD, lr=[1e6, 0.3, 1e-6])
    assert found.runs[0].lr == 0.3


@pytest.mark.parametrize("n", [2, 3, 5, 30])
@pytest.mark.parametrize("shift", [0, 0.5, -3, 40])
def test_the_chance_is_scipys(n, shift):
    differences = np.random.default_rng(n).normal(shift, 1, n)
    assert chance_of(differences) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue, 1e-3)


def made_up(**losses):
    def history(loss):
        return toy.History([1.0], [], [loss or 9.0], [], [2.0], diverged=loss is None)

    return Comparison([Runs(name, 0.1, [*map(history, runs)], []) for name, runs in losses.items()])


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ([1.15, 1.0, 1.3], ["within the spread", "may be luck"]),
        ([2.0, 2.2, 2.15], ["beyond the spread", "hardly luck"]),
        ([1.01, 1.111, 1.21], ["within the spread", "hardly luck"]),
        ([1.9, 1.5, None], ["beyond the spread", "may be luck", "1 of 3"]),
        ([1.0, 1.1, None], ["0.0000", "1 of 3"]),
        ([None, 0.5, None], ["not judged", "2 of 3"]),
        ([None, None, None], ["not judged", "3 of 3"]),
        ([1.0, 1.1, 1.2], ["within the spread", "p = 1"]),
    ],
)
def test_the_table_and_the_plot_say_what_a_gap_is_worth(other, said):
    found = made_up(usual=[1.0, 1.1, 1.2], **{"_$x^$": other})
    fig = found.plot()
    fig._repr_mimebundle_()
    drawn = " ".join(text.get_text() for text in fig.axes[-1].texts)
    assert all(words in repr(found) and words in drawn for words in said)


class Forgetful(tn.Op):
    def forward(self, x, weight):
        self.x, self.weight = x, weight
        return x * weight

    def backward(self, dy):  # right for two axes, and a mean where a sum belongs for three
        dweight = (dy * self.x).sum(0)
        return dy * self.weight, dweight if dy.ndim == 2 else dweight.mean(0)


class Scaled(nn.Module):
    def __init__(self, width):
        self.weight = nn.Parameter(tn.ones(width))

    def forward(self, x):
        return tn.apply(Forgetful, x, self.weight)


class Sideways(ScaleNorm):
    axis = 1


class Hoarding(nn.Module):
    def __init__(self, width):
        self.size = tn.ones(width)

    def forward(self, x):
        self.size = 0.9 * self.size + 0.1 * np.abs(x).mean(0).detach()
        return x / self.size


def test_a_first_batch_with_every_label_ignored_is_no_yardstick():
    assert not never_recovered(toy.History([0.6], [0.9], [0.5], [0.9], [0.0, 1.0, 0.6]))


def test_a_noisy_first_batch_of_a_regression_is_no_divergence():
    assert not never_recovered(toy.History([1.2], [], [1.1], [], [1.0, 2.5, 0.6]))


def never(*arguments, **options):
    pytest.fail("it was trained")


@pytest.mark.parametrize(
    ("norm", "said"),
    [
        (Scaled, r"shape \(6, 32, 8\), has a wrong gradient"),
        (lambda width: nn.Sequential(Scaled(width)), "wrong gradient"),
        (Sideways, "mixes positions"),
    ],
)
def test_it_is_tried_as_the_model_will_use_it(norm, said):
    corpus = toy.Corpus("the cat sat on a hat. " * 60)
    build = functools.partial(toy.Transformer, alphabet_size=len(corpus.alphabet), width=8, depth=1)
    with pytest.raises(ValueError, match=said):
        toy.compare(build, [norm, "layer"], corpus.train, corpus.test, fit=never)
    assert "is right" in repr(toy.compare(small, [norm], TRAIN, TEST, 1, epochs=1))


def test_a_constant_is_no_mistake_and_chance_is_not_judged():
    class Held(ScaleNorm):
        def forward(self, x):
            return self.g * x / tn.stop_gradient(np.abs(x).sum(-1, keepdims=True))

    class Noisy(ScaleNorm):
        def forward(self, x):
            return super().forward(x + tn.randn(*x.shape))

    text = repr(toy.compare(small, [Held, Noisy], TRAIN, TEST, 1, epochs=1))
    assert "Held was checked, and is right" in text and "Noisy was not judged" in text


def test_a_convnet_moves_its_channels_for_all_but_the_norms_for_images():
    images = [(x.reshape(-1, 1, 8, 8), y) for x, y in (TRAIN, TEST)]
    build = functools.partial(toy.ConvNet, width=3)
    runs = toy.compare(build, [ScaleNorm, nn.BatchNorm2d, "batch"], *images, 1, epochs=1).runs
    y = runs[0].models[0][:2](images[0][0]).numpy()
    lengths = np.linalg.norm(y, axis=1)  # along the channels
    assert y.shape == (96, 3, 8, 8) and np.median(lengths) == pytest.approx(3**0.5, abs=0.02)
    assert runs[1].histories[0].step_loss == runs[2].histories[0].step_loss


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"norms": "layer"}, "must be a list"),
        ({"norms": []}, "must be a list"),
        ({"norms": [ScaleNorm(8)]}, "give the class"),
        ({"norms": [lambda n: nn.Identity(), lambda n: nn.Identity()]}, "give a dict"),
        ({"norms": ["lyaer", "rms"]}, "lyaer"),
        ({"seeds": 0}, "seeds"),
        ({"norms": [ScaleNorm], "build": lambda norm: small()}, "no such layer"),
        ({"norms": [Hoarding]}, "register_buffer"),
        ({"lr": []}, "lr"),
        ({"test": None}, "held-out"),
        ({"optimizer": optim.SGD(small().parameters(), lr=1)}, "must be a class"),
        ({"build": lambda norm: None}, "must return"),
    ],
)
def test_bad_arguments(changes, said):
    usual = {"build": small, "norms": ["layer"], "train": TRAIN, "test": TEST, "fit": never}
    with pytest.raises((TypeError, ValueError), match=said):
        toy.compare(**usual | changes)
