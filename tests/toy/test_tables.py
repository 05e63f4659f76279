"""`toy.fit` on labels and features as tables hold them."""

import numpy as np
import pytest

import tinynorm as tn
from tinynorm import nn, toy

X = np.random.default_rng(0).integers(9, size=(12, 3))
Y = np.array([1, 0, 0] * 4)
WORDS = [["cat", "dog"][i] for i in Y]


def fit(x, y, test=None):
    tn.manual_seed(0)
    return toy.fit(nn.Linear(3, 2), (x, y), test or (x[:1], y[:1]), epochs=2, progress=False)


def same(history):
    plain = fit(X.astype("f"), Y)
    return (history.step_loss, history.test_loss) == (plain.step_loss, plain.test_loss)


@pytest.mark.parametrize("y", [WORDS, np.array(WORDS), np.array(WORDS, object), Y * 1.0, Y == 1])
def test_labels_are_numbered_alike_in_train_and_test(y):
    history = fit(X, y)
    assert same(history) and history.classes == (["cat", "dog"] if y[0] == "dog" else [])


@pytest.mark.parametrize(
    ("y", "test_y", "said"),
    [
        (WORDS, ["cow"], "test's y has the label 'cow'"),
        (WORDS, np.array([1]), "test's y has the label"),
        (Y, ["cat"], "train's labels are numbers"),
        ([*WORDS[1:], None], ["cat"], "train's y has the label None"),
        (Y + 0.5, Y[:1], "class numbers"),
    ],
)
def test_a_label_that_has_no_number(y, test_y, said):
    with pytest.raises((ValueError, TypeError), match=said):
        fit(X, y, (X[:1], test_y))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_pandas(dtype):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(X).assign(label=pd.Series(WORDS, dtype=dtype))
    assert all(same(fit(table[[0, 1, 2]], y)) for y in (table["label"], table[["label"]]))


@pytest.mark.slow
def test_a_tables_names_for_its_columns_and_rows_count():
    pd = pytest.importorskip("pandas")
    x, y = pd.DataFrame(X, columns=[*"abc"]), pd.Series(Y)
    assert same(fit(x, y, (x[[*"cab"]][:1], y[:1])))
    with pytest.raises(ValueError, match="the column 'c'"):
        fit(x, y, (x[[*"ab"]], y))
    with pytest.raises(ValueError, match="different orders"):
        fit(x[::-1], y)


def test_whole_floats_stay_floats_for_another_loss():
    history = toy.fit(nn.Linear(3, 1), (X, Y[:, None] * 1.0), loss=nn.MSELoss(), progress=False)
    assert history.loss and not history.accuracy


def test_a_convnet_for_other_images():
    assert toy.ConvNet(channels=3, size=28)(np.zeros((2, 3, 28, 28), "f")).shape == (2, 10)
    with pytest.raises(ValueError, match="channels=1, size=28"):
        toy.ConvNet()(np.zeros((2, 1, 28, 28), "f"))
