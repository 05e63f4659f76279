"""Users' words stay words, and a picture is never half written."""

import io
import os
from xml.dom import minidom

import numpy as np
import pytest

import tinynorm as tn
from tinynorm import toy

plots = pytest.importorskip("tinynorm.plots")
ODD = "a\x00\x1b\ud800<b>"


def lines(x, series):
    return plots.lines(x, series, xlabel="x", ylabel="y", log="y")


def test_words_as_x():
    figure = lines(["batch", "$5 or $6", "rms"], {"loss": [3, 1, 2]})
    figure.draw_without_rendering()
    labels = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert labels == ["batch", r"\$5 or \$6", "rms"]


def test_a_masked_entry_is_not_drawn():
    (line,) = lines(None, {"loss": np.ma.masked_equal([3, 999, 2], 999)}).axes[0].lines
    np.testing.assert_array_equal(line.get_ydata(), [3, np.nan, 2])


def test_a_control_character_leaves_an_svg_valid():
    y = tn.tensor([1.0], requires_grad=True, name=ODD) * 2
    texts = minidom.parseString(tn.Tape(y)._repr_svg_()).getElementsByTagName("text")
    assert texts[0].firstChild.data == r"a\x00\x1b\ud800<b>"
    for figure in (lines(None, {ODD: [1, 2], "b": [2, 1]}), lines([ODD, "b"], {"a": [1, 2]})):
        figure.savefig(drawn := io.BytesIO(), format="svg")
        assert minidom.parseString(drawn.getvalue()).documentElement.tagName == "svg"


def test_a_picture_that_cannot_be_written_leaves_the_earlier_one(tmp_path, monkeypatch):
    lines(None, {"a": [1, 2]}).savefig(tmp_path / "plot.png")
    before = (tmp_path / "plot.png").read_bytes()

    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        lines(None, {"a": [2, 1]}).savefig(tmp_path / "plot.png")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert before.startswith(b"\x89PNG")


def test_lists_of_runs_and_runs_of_unequal_length():
    a, b = toy.History([4.0, 2.0]), toy.History([2.0, 1.0, 0.5])
    assert [list(line.get_ydata()) for line in plots.training([a, b]).axes[0].lines] == [
        a.loss,
        b.loss,
    ]
    ragged = plots.lines(None, {"mine": [a.loss, b.loss]}, xlabel="epoch", ylabel="loss")
    for fig in (plots.training({"mine": [a, b]}), ragged):
        assert list(fig.axes[0].lines[0].get_ydata()) == [3, 1.5, 0.5] and fig.axes[0].collections
