"""`tinynorm train --norm mine.py:Class --seeds N`."""

import re
import sys
from pathlib import Path

import pytest

import tinynorm as tn
from tests.support.helpers import ROOT
from tests.support.stopping import stop_after_first_save
from tinynorm import toy
from tinynorm.cli import main
from tinynorm.toy import comparing, saved

PAGE = (ROOT / "docs" / "own-norm.md").read_text(encoding="utf-8")
MINE = re.findall(r"```python\n(.*?)```", PAGE, re.S)[0]
QUICK = ["--epochs", "1", "--lr", "0.01"]
FORWARD = "return self.g * x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-5)"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    Path("mine.py").write_text(MINE)
    Path("own.txt").write_text("the cat sat on a hat. " * 60)


@pytest.mark.parametrize("model", ["mlp", "cnn", "transformer --text own.txt", "sparse"])
def test_every_model_takes_it_and_loads_it_again(model, capsys):
    flags = ["--norm", "layer,mine.py:ScaleNorm", "--seeds", "2", "--save", "m", *QUICK]
    assert main(["train", *model.split(), *flags]) == 0
    out = capsys.readouterr().out
    assert re.search(r"mine.py:ScaleNorm +0.01 +\S+ ± .* 0 of 2", out) and "is right" in out
    assert len(MINE.splitlines()) <= 15 and "the spread" in out
    state = toy.load("m", norm="mine.py:ScaleNorm").state_dict()
    assert any(name.endswith(".g") for name in state) and state.keys() == tn.load("m").keys()


def test_the_rate_that_ruins_a_norm_is_not_the_one_compared_or_saved(capsys):
    assert main(["train", "--norm", "mine.py:ScaleNorm", "--epochs", "1", "--save", "m"]) == 0
    (rate, loss) = re.search(r"ScaleNorm +(\S+) +\S+ +(\S+)", capsys.readouterr().out).groups()
    run = saved.read("m")
    assert run.settings["lr"] == float(rate) < 1 and f"{run.history.test_loss[-1]:.4f}" == loss


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("other.py:ScaleNorm", "", "", "no file other.py"),
        ("mine.py", "", "", "as in mine.py:ScaleNorm"),
        ("mine.py:Scalenorm", "", "", "It defines ScaleNorm"),
        ("mine.py:ScaleNorm", "(self, x):", "(self, x)", "SyntaxError.*\n.*line 9"),
        ("mine.py:ScaleNorm", "import numpy", "import nupmy", "No module named 'nupmy'"),
        ("mine.py:ScaleNorm", "class ", "exit()\nclass ", "cannot be run"),
        ("mine.py:ScaleNorm", "(nn.Module)", "", "not a subclass"),
        ("mine.py:ScaleNorm", "self, width", "self", "called with the width"),
        ("mine.py:ScaleNorm", "self.g * x", "self.gg * x", "AttributeError.*\n.*line 10"),
        ("mine.py:ScaleNorm", FORWARD, "return x.numpy()", "must return a Tensor"),
        ("mine.py:ScaleNorm", FORWARD, "return x * np.sqrt(-x * x - 1)", "inf or NaN"),
        ("mine.py:ScaleNorm", "(x * x)", "(x * x.detach())", "wrong gradient"),
    ],
)
def test_a_broken_file_gets_a_message_before_any_training(
    name, old, new, said, capsys, monkeypatch
):
    Path("mine.py").write_text(MINE.replace(old, new) if old else MINE)
    monkeypatch.setattr(comparing, "Runs", None)
    assert main(["train", "--norm", f"{name},layer", "--save", "m"]) == 2
    assert re.search(said, capsys.readouterr().err) and not Path("m").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(encoding, capsys):
    Path("mine.py").write_text(MINE, encoding=encoding, newline="\r\n")
    status = main(["train", "--norm", "mine.py:ScaleNorm", *QUICK])
    assert (status, "UTF-8" in capsys.readouterr().err) == (
        (2, True) if "16" in encoding else (0, False)
    )


def test_a_checkpoint_runs_no_file_and_keeps_no_folder(tmp_path, capsys, monkeypatch):
    (tmp_path / "secret").mkdir()
    for path in ("mine.py", "secret/mine.py"):
        Path(path).write_text(MINE + "open('ran', 'w').close()\n")
    command = [
        "train",
        "--norm",
        f"{tmp_path}/secret/mine.py:ScaleNorm",
        "--lr",
        "0.1",
        "--epochs",
        "2",
    ]
    main([*command, "--save", "whole"])
    stop_after_first_save([*command, "--save", "m"], monkeypatch)
    Path("ran").unlink()
    with pytest.raises(ValueError, match="never runs a file"):
        toy.load("m")
    assert main(["train", "--resume", "m"]) == 2 and "--norm" in capsys.readouterr().err
    assert not Path("ran").exists() and b"secret" not in Path("m").read_bytes()
    assert main(["train", "--resume", "m", "--norm", "mine.py:ScaleNorm"]) == 0
    assert saved.read("m").history.step_loss == saved.read("whole").history.step_loss


def test_on_either_device_and_with_a_name_twice(device):
    flags = ["--text", "own.txt", "--device", device, "--save", "m", *QUICK]
    assert main(["train", "transformer", "--norm", "rms,mine.py:ScaleNorm,rms", *flags]) == 0
    assert saved.read("m").settings["norm"] == "rms,mine.py:ScaleNorm" and "norm.g" in tn.load("m")
