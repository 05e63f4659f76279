"""The checks that exercises are made of."""

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import normal
from tinynorm.lesson import check, check_close, check_function, check_op, check_stage, own
from tinynorm.nn import functional as F


def said(outcome):
    return " ".join(str(outcome).split())


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([0, 0], "is 0, which is not right. Why?"),
        ([48, 0], "1 of its 2 entries are right"),
        ([[48], [28]], "numbers themselves are right"),
        ([28, 48], "wrong order"),
        ([-48, -28], "wrong sign"),
        ([24, 14], "too small"),
        ("both", "must be numbers"),
    ],
)
def test_feedback_fits_the_mistake_and_never_holds_the_answer(answer, words):
    text = said(check_close(lambda: answer, [48, 28], "Why?"))
    assert text.startswith("Not right yet.") and words in text
    assert "48" not in text and "28" not in text


def test_an_error_is_laid_at_the_right_door():
    def answer():
        return np.ones(2) * np.ones(3)

    def test():
        return (lambda: [1.0])() * 0.5

    assert "return np.ones(2) * np.ones(3)" in said(check_close(answer, 1))
    assert "Your code raised" not in said(check(test))


def test_several_cases_and_a_known_mistake():
    cases, mistakes = [(2.0,), (3.0,)], {"You doubled it.": lambda a: 2 * a}
    assert check_function(lambda a: a**2, np.square, cases, mistakes=mistakes)
    outcome = check_function(lambda a: a + a, np.square, cases, mistakes=mistakes)
    assert said(outcome) == "Not right yet. With a = 3: You doubled it."


def helper(x):
    return F.group_norm(x, 1)


def test_copying_earns_nothing():
    truth, cases = normal(3), [(normal(2, 4),)]
    assert not check_close(lambda: truth, truth)
    for copied in (lambda x: F.group_norm(x, 1), lambda x: helper(x)):
        assert "`group_norm`" in said(check_function(copied, helper, cases))
        assert check_function(copied, helper, cases, without=None)
    assert not check_function(lambda x: tn.jvp(np.sin, x, x)[1], lambda x: np.cos(x) * x, cases)
    assert not check_function(lambda x: np.var(x), np.var, cases, without=["var"])

    class Lazy(tn.Op):
        def forward(self, x):
            self.x = x
            return np.sin(x)

        def backward(self, dy):
            return dy @ tn.jacobian(np.sin, self.x).numpy()

    assert "`jacobian`" in said(check_op(Lazy, normal(3)))


def forward(x, gamma, eps=0.1):
    N = len(x)
    mu = x.sum(0) / N
    var = ((x - mu) ** 2).mean(0)
    sigma = np.sqrt(var + eps)
    x_hat = (x - mu) / sigma
    return gamma * x_hat


@pytest.mark.parametrize(
    ("stage", "answer", "words"),
    [
        ("var", lambda dsigma, sigma: dsigma / (2 * sigma), "Right."),
        ("mu", lambda dx_hat, sigma: -np.sum(dx_hat, axis=0, keepdims=True) / sigma, "Right."),
        ("var", lambda dsigma, sigma: dsigma / sigma, "off by a 2"),
        ("mu", lambda dx_hat, sigma: -dx_hat.mean(0) / sigma, "a mean where a sum belongs"),
        ("mu", lambda dx_hat, sigma: -dx_hat / sigma, "add up"),
        ("x_hat", lambda dy: dy, "is off by a factor"),
        ("x", lambda dx_hat, sigma, dmu, N: dx_hat / sigma + dmu / N, "through `var` is missing"),
        ("var", lambda dvar: dvar, "not on offer"),
    ],
)
def test_a_stage_by_itself(stage, answer, words):
    cases = [(normal(5, 3), normal(3)), (normal(4, 2), normal(2))]
    assert words in said(check_stage(answer, forward, stage, cases))


def test_own(capsys):
    assert own(np.sin, check(lambda: None), np.cos) is np.sin
    assert own(np.sin, check(lambda: 1 / 0), np.cos) is np.cos
    assert "in place of your sin" in capsys.readouterr().out


def eps_left_out(dx_hat, x, mu, var):
    return -0.5 * np.sum(dx_hat * (x - mu), axis=0) * var**-1.5


def power_left(dx_hat, x, mu, var, eps):
    spread = np.sum(dx_hat * (x - mu), axis=0)
    return -0.5 * spread * (var + eps) ** -0.5


def wrong_value(dx_hat, x, mu, var, sigma):
    return -0.5 * np.sum(dx_hat * (x - var), axis=0) / sigma**3


@pytest.mark.parametrize(
    ("answer", "words", "secret"),
    [
        (eps_left_out, "right only if ε is 0", "var +"),
        (power_left, "A power is wrong: look at `(var + eps) ** -0.5`", "1.5"),
        (wrong_value, "`var` stands in the place of another value", "mu"),
    ],
)
def test_a_slip_that_nobody_foresaw_gets_a_cause_and_no_answer(answer, words, secret):
    text = said(check_stage(answer, forward, "var", [(normal(5, 3), normal(3))]))
    assert words in text and secret not in text


def test_a_sum_that_lacks_keepdims_is_not_said_to_have_the_wrong_axis():
    def centered(x):
        return x - x.mean(-1)

    text = said(check_function(centered, lambda x: (x.T - x.mean(1)).T, [(normal(3, 3),)]))
    assert "wrong axes" not in text and "an axis of length 1" in text


def test_so_does_one_in_a_function():
    def rms(x):
        return np.sqrt(np.sum(x**2))

    text = said(check_function(rms, lambda x: np.linalg.norm(x) / 2, [(normal(4),)]))
    assert "A sum stands for a mean" in text and "gradients" not in text


def test_an_ops_missing_factor_is_not_named():
    class Scaled(tn.Op):
        def forward(self, x, *, lam=0.3):
            self.x = x
            return lam * x * x

        def backward(self, dy):
            return 2 * dy * self.x

    assert "`lam`" in str(tn.diagnose(Scaled, normal(3)))
    text = said(check_op(Scaled, normal(3)))
    assert "off by a factor" in text and "lam" not in text and "0.3" not in text


@pytest.mark.parametrize(
    ("stage", "answer", "words"),
    [
        ("var", lambda dx_hat, x_hat, sigma: -(dx_hat * x_hat).sum(0) / sigma, "That is dsigma"),
        ("sigma", lambda x_hat, sigma: -(x_hat**2).sum(0) / sigma, "no use of the upstream"),
        ("var", lambda dsigma, sigma: dsigma * 2 * sigma, "a power of one of forward's values"),
        ("x", lambda dx_hat, dvar, sigma: dx_hat / sigma * dvar, "Twice the upstream"),
        ("x_hat", lambda dy, gamma: (dy * gamma).sum(0), "just those axes"),
        (
            "x",
            lambda dx_hat, dvar, dmu, x, mu, N: dx_hat + dvar * (x - mu) / N + dmu / N,
            "`dvar` is off by a 2. Look at the derivative of a square, and of a root. "
            "The term with `dmu` is right.",
        ),
    ],
)
def test_what_the_numbers_alone_show(stage, answer, words):
    assert words in said(check_stage(answer, forward, stage, [(normal(5, 4), normal(4))]))


def test_an_edit_that_would_loop_for_ever_is_given_up():
    def total(x):
        while x.ndim > 1:
            x = x.sum(0)
        return x

    assert not check_function(total, lambda x: np.sort(x.sum(0)) + 7, [(normal(3, 4),)])


def test_a_class_with_no_backward_may_be_written_by_hand():
    class Own(tn.nn.Module):
        def forward(self, x):
            return x / np.sqrt((x * x).mean())

    class Copied(tn.nn.Module):
        def forward(self, x):
            return F.rms_norm(x, 3)

    assert check(lambda: None, by_hand=Own)
    assert "`rms_norm`" in said(check(lambda: None, by_hand=Copied))
