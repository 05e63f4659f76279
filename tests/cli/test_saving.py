"""Whatever becomes of a run of `train --save`, what was there before is not lost."""

import os
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, python
from tests.support.stopping import stop_after_first_save
from tinynorm import toy
from tinynorm.cli import main
from tinynorm.toy import saved

GOOD = "--norm batch --epochs 3"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib"), pytest.importorskip("safetensors")
    monkeypatch.chdir(tmp_path)


def train(flags):
    return main(["train", *flags.split()])


def stopped(flags, monkeypatch):
    stop_after_first_save(["train", *flags.split()], monkeypatch)


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".png"}


@pytest.mark.parametrize(
    "flags",
    ["--lr 5", "--lr 5 --epochs 1", "--lr 5 --epochs 2", "--lr 1e30", "--lr 1.5 --epochs 3"],
)
def test_a_finished_model_survives_a_run_that_diverges(flags, capsys):
    train(f"{GOOD} --save m")
    before = folder()
    assert train(f"--norm none --batch-size 2000 {flags} --save m") == 1
    assert folder() == before and "m stays as it was" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["m", "m.unfinished"])
def test_and_one_that_is_stopped_which_can_still_go_on(name, monkeypatch):
    train(f"{GOOD} --save m"), train(f"{GOOD} --seed 1 --save whole")
    before = folder()
    stopped(f"{GOOD} --seed 1 --save m", monkeypatch)
    stopped(f"--resume {name}", monkeypatch)
    assert folder()["m"] == before["m"] and len(saved.read("m.unfinished").history.loss) == 2
    assert train(f"--resume {name}") == 0
    assert folder() == {"m": before["whole"], "whole": before["whole"]}


def test_a_stopped_run_survives_one_that_diverges(monkeypatch):
    train(f"{GOOD} --save m"), stopped(f"{GOOD} --seed 1 --save m", monkeypatch)
    before = folder()
    assert train("--norm none --lr 2 --batch-size 2000 --save m") == 1 and folder() == before


def test_a_stopped_run_never_replaces_a_model_that_came_later(monkeypatch, capsys):
    train(f"{GOOD} --save m"), stopped(f"{GOOD} --seed 1 --save m", monkeypatch)
    train(f"{GOOD} --seed 2 --save best"), Path("best").replace("m")
    before = folder()
    assert train("--resume m") == 0 and train("--resume m.unfinished") == 2
    assert "m has changed" in capsys.readouterr().err and folder() == before
    assert train("--resume m.unfinished --save other") == 0 and folder()["m"] == before["m"]


def test_a_resumed_run_that_is_saved_elsewhere_leaves_its_file(monkeypatch):
    stopped(f"{GOOD} --save part", monkeypatch)
    before = folder()
    assert train("--resume part --save whole") == 0
    assert folder()["part"] == before["part"] and saved.read("whole").is_finished


@pytest.mark.parametrize(
    ("flags", "said", "left"),
    [
        ("--lr 1e30 --batch-size 2000", "Nothing was saved", set()),
        ("--lr 1000", "Nothing was saved", set()),
        ("--lr 5 --batch-size 2000", "m has the last whole epoch", {"m"}),
    ],
)
def test_what_a_diverged_run_says_of_its_file_is_true(flags, said, left, capsys):
    assert train(f"--norm none {flags} --save m") == 1
    assert said in capsys.readouterr().out and folder().keys() == left


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--save notes.txt", "notes.txt is not a checkpoint"),
        ("--save m", "m.unfinished is not a checkpoint"),
        ("--save n.unfinished", "marks a stopped run"),
        ("--plot model.png", "is a checkpoint"),
    ],
)
def test_no_other_kind_of_file_is_replaced(flags, named, capsys):
    Path("notes.txt").write_text("my notes"), Path("m.unfinished").write_text("my novel")
    saved.checkpoint.save({}, "model.png")
    before = folder()
    assert train(flags) == 2
    out, err = capsys.readouterr()
    assert named in err and not out and folder() == before


def test_a_checkpoint_names_its_text_and_no_folder(tmp_path, monkeypatch, capsys):
    (text := tmp_path / "private" / "own.txt").parent.mkdir()
    text.write_text("the cat sat on a hat. " * 60)
    stopped(f"transformer --text {text} --epochs 3 --save m", monkeypatch)
    assert b"own.txt" in Path("m").read_bytes() and b"private" not in Path("m").read_bytes()
    assert train("--resume m") == 2 and "own.txt: say where" in capsys.readouterr().err
    stopped(f"--resume m --text {text}", monkeypatch)
    Path("m").rename("private/m")  # beside its text, it finds it
    assert train("--resume private/m") == 0


def test_a_damaged_checkpoint(capsys):
    train("cnn --norm batch --epochs 1 --save m")
    whole = Path("m").read_bytes()
    for content in (whole[:-40_000] + bytes(40_000), whole.replace(b"epochs", b"epochr", 1)):
        Path("m").write_bytes(content)
        assert train("--resume m") == 2 and "damaged" in capsys.readouterr().err
        with pytest.raises(ValueError, match="damaged"):
            toy.load("m")


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, to spare each run its start")
@pytest.mark.parametrize("is_taken", [False, True])
def test_killed_at_random_moments(is_taken):
    code = f"""if True:
        import os, random, time
        from pathlib import Path
        from tinynorm.cli import main
        from tinynorm.toy import saved

        def made(flags):
            assert main(f"train {GOOD} --save m {{flags}}".split()) == 0
            return Path("m").read_bytes()

        old, start = made("--seed 1"), time.time()
        new, random = made(""), random.Random(0)
        until_saved = os.path.getmtime("m") - start
        for _ in range(20):
            Path("m").write_bytes(old) if {is_taken} else os.remove("m")
            if not (child := os.fork()):
                made(""), os._exit(0)
            time.sleep(random.uniform(0, 1.3 * until_saved))
            os.kill(child, 9), os.waitpid(child, 0)
            if {is_taken}:
                assert Path("m").read_bytes() in (old, new)
            left = [path for path in Path().glob("m*") if path.stat().st_size]
            runs = [saved.read(path) for path in left]
            if all(run.is_finished for run in runs) or Path("m").read_bytes() == new:
                made("")
            else:
                print("was stopped half way")
                assert main(["train", "--resume", "m"]) == 0
            assert Path("m").read_bytes() == new
            assert sorted(os.listdir()) == ["m", "tinynorm-mlp.png"]
    """
    assert "was stopped half way" in python(code, env=os.environ | {"PYTHONPATH": str(ROOT)})
