"""Two promises: the release's programs keep working, and what any release stored opens whole.

Course folders are in cli/test_course.py, and the release's notebooks run in slow/test_lessons.py.
"""

import re

import numpy as np
import pytest

import tinynorm as tn
from docs import make_api
from tests.support import release
from tests.support.helpers import close
from tinynorm import lesson, toy
from tinynorm.cli import main
from tinynorm.toy import saved


def test_its_doc_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    count = 0
    for page in release.unpacked().rglob("*.md"):
        names = {}
        for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S):
            exec(example, names)
            count += 1
    assert count > 10


def parameters(signature):
    """Those that go by position, in order, and the set of those that go by name alone."""
    plain, stars, rest = signature[1:-1].partition("**")
    by_position, _, by_name = plain.partition("*, ")
    return by_position.rstrip(", "), {*by_name.split(", "), stars + rest} - {""}


def test_its_names_take_the_same_arguments():
    now = {f"{short}.{name}": make_api.signature(value) for short, name, value in make_api.public()}
    then = (release.unpacked() / "tests" / "public_api.txt").read_text(encoding="utf-8")
    for name, signature in re.findall(r"^([\w.]+)(.*)$", then, re.M):
        (old, old_names), (new, new_names) = parameters(signature), parameters(now[name])
        for required in re.findall(r"(?:^|, )(\w+)(?=,|$)", old):  # it may since have got a default
            new = re.sub(rf"\b{required}=None\b", required, new)
        assert new.startswith(old) and old_names <= new_names, name
        added = [*new.removeprefix(old).split(", "), *new_names - old_names]
        assert all("=" in parameter for parameter in added if parameter), name


@pytest.mark.parametrize("commit", release.FORMATS)
def test_a_checkpoint_opens_whole(commit, tmp_path):
    code = """if True:
        import numpy as np, tinynorm as tn
        from tinynorm import cli, toy
        path = sys.argv[1]
        cli.main([*"train --norm batch --epochs 1 --save".split(), path, "--plot", path + ".png"])
        model = toy.MLP("batch")
        model.load_state_dict(tn.load(path))
        state = {name: value.numpy() for name, value in model.state_dict().items()}
        np.savez(path, logits=model.eval()(toy.digits()[1][0]).numpy(), **state)
    """
    release.python(commit, code, path := tmp_path / "model")
    with np.load(f"{path}.npz") as stored:
        expected = dict(stored)
    built, logits = toy.MLP("batch"), expected.pop("logits")
    built.load_state_dict(tn.load(path))
    for model in [built.eval(), *([toy.load(path)] if commit == release.RELEASE else [])]:
        assert {k: v.numpy().tobytes() for k, v in model.state_dict().items()} == {
            k: v.tobytes() for k, v in expected.items()
        }
        close(model(toy.digits()[1][0]), logits, 1e-5)


def test_a_stopped_run_of_the_release_goes_on(tmp_path, monkeypatch):
    code = """if True:
        from tinynorm import cli
        from tinynorm.toy import saved
        folder, write = sys.argv[1], saved.write
        saved.write = lambda run, m: (write(run, m), write(run, f"{m}{len(run.history.loss)}"))
        flags = ["--text", f"{folder}/texts/own.txt", "--plot", f"{folder}/m.png"]
        cli.main(["train", "transformer", "--epochs", "2", "--save", f"{folder}/m", *flags])
    """
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts" / "own.txt").write_text("the cat sat on a hat. " * 60)
    release.python(release.RELEASE, code, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--resume", "m1"]) == 0
    close(saved.read("m1").history.step_loss, saved.read("m").history.step_loss, 1e-5)
    assert b"texts/own" in (tmp_path / "m").read_bytes()
    assert b"texts/own" not in (tmp_path / "m1").read_bytes()

    old = (tmp_path / "m").read_bytes()  # which has no checksum
    for word in (b"qk_norm", b"transformer", b"alphabet"):
        (tmp_path / "m").write_bytes(old.replace(word, word[:-1] + b"x", 1))
        with pytest.raises(ValueError, match="damaged"):
            toy.load("m")


@pytest.mark.parametrize("gone", [["engine/tape.py"], ["engine/core.py", "Record.replay"]])
def test_source_that_has_gone_is_a_short_note(gone):
    note = lesson.source(*gone)
    assert all(part in repr(note) for part in gone) and len(repr(note)) < 300
    assert note._repr_markdown_() is None
