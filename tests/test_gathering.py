"""`lesson.gather()`: whose answers stand in the library, and that it runs alone."""

import json
import re
import subprocess
import sys

import pytest

from tests.support import release
from tinynorm import lesson, toy
from tinynorm.course import editions, sources
from tinynorm.course.sources import CORE, tagged

PIECES = [
    "Tensor",
    "apply",
    "unbroadcast",
    "numerical_gradient",
    "MyLinear",
    "MyCrossEntropy",
    "MyL2",
    "MyBatchNorm",
    "MyRMSNorm",
    "MyLayerNorm",
]
L2, DEEP, BATCH, LAYER = CORE[2:6]


def save(folder, name, edition=editions.solved, answers=(), before=(), after=(), encoding="utf-8"):
    """A lesson, in which each answer follows the cell that defines the same name."""
    notebook = edition(name)
    for defined, text in dict(answers).items():
        (cell,) = [c for c in notebook["cells"] if re.search(DEFINES.format(defined), c["source"])]
        cell["source"] += f"\n\n\n{text}"
    notebook["cells"] = [*map(sources.code, before), *notebook["cells"], *map(sources.code, after)]
    (folder / f"{name}.ipynb").write_text(json.dumps(notebook), encoding=encoding)


DEFINES = r"(?m)^(?:def|class) {}\b"


def library(folder):
    return (folder / "my_library.py").read_text(encoding="utf-8")


def test_the_solved_core_trains_a_model_with_numpy_alone(tmp_path):
    for name in CORE:
        save(tmp_path, name)
    gathered = lesson.gather(tmp_path)
    assert (gathered.yours, gathered.filled_in) == (PIECES, [])
    assert "Filled in" not in library(tmp_path)
    code = """if True:
        import runpy, sys
        sys.modules["tinynorm"] = None
        runpy.run_path("my_library.py", run_name="__main__")
    """
    command = [sys.executable, "-c", code]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, timeout=60).stdout
    assert float(re.search(rb"after training: +(\S+)", out)[1]) < toy.text().bigram_loss() - 0.5


def test_what_is_unsolved_is_filled_in_and_marked(tmp_path):
    save(tmp_path, L2, editions.for_learner)
    save(tmp_path, DEEP, encoding="utf-16")
    (tmp_path / f"{LAYER}.ipynb").write_text("{")
    gathered = lesson.gather(tmp_path)
    assert gathered.yours == ["MyLinear", "MyCrossEntropy"]
    assert all(why in repr(gathered) for why in ("not yet answered", "not here", "cannot be read"))
    assert library(tmp_path).count("# Filled in") == 8
    assert "# Filled in: the course's solution to lesson 3, exercise 2.\nclass MyL2" in library(
        tmp_path
    )


def other_answers():
    for name in CORE[:-1]:
        for i, cell in enumerate(sources.read(name)):
            defined = [p for p in PIECES if re.search(DEFINES.format(p), cell["source"])]
            if defined and tagged(cell, "also", "wrong"):
                yield pytest.param(name, defined, cell, id=f"{defined[0]}-{i}")


@pytest.mark.parametrize(("name", "defined", "cell"), list(other_answers()))
def test_it_agrees_with_the_lessons_checks(name, defined, cell, tmp_path):
    edition = editions.solved if tagged(cell, "also") else editions.for_learner
    save(tmp_path, name, edition, {defined[-1]: cell["source"]})
    assert (defined[0] in lesson.gather(tmp_path).yours) == tagged(cell, "also")
    for part in cell["source"].replace("tn.Op", "Op").split("\n\n\n"):
        assert (part in library(tmp_path)) == tagged(cell, "also")


def test_helpers_come_along_and_keep_their_own_meanings(tmp_path):
    helpers = "import math, os\nAXIS = {}\n\n# along the group\ndef mean(a):  # é\n"
    helpers += "    return np.sum(a, axis=AXIS, keepdims=True) / math.prod([a.shape[AXIS]])"
    answer = """class {0}({0}):
    def backward(self, dy):
        g = dy * self.gamma  # mine
        dx = (g - mean(g) - self.x_hat * mean(g * self.x_hat)) / self.sigma
        return dx, {1}, train(dy)"""
    clash = "def train(dy, mean=None):\n    return dy.sum(0) if mean is None else mean"
    staged = "def grad_gamma(dy, x_hat):\n    return np.einsum('ij,ij->j', dy, x_hat)"
    answers = {
        "grad_gamma": staged,
        "MyBatchNorm": answer.format("MyBatchNorm", "grad_gamma(dy, self.x_hat)"),
    }
    save(
        tmp_path,
        BATCH,
        editions.for_learner,
        answers,
        ["%matplotlib inline\n" + helpers.format(0), clash],
    )
    answers = {"MyLayerNorm": answer.format("MyLayerNorm", "train(dy * self.x_hat)")}
    scratch = "class MyLayerNorm(MyLayerNorm):\n    def backward(self, dy):\n        return dy"
    later = [helpers.format(1), "def broken(:", scratch]
    save(tmp_path, LAYER, editions.for_learner, answers, [clash], later)
    assert lesson.gather(tmp_path).yours == ["MyBatchNorm", "MyLayerNorm"]
    text = library(tmp_path)
    assert (
        staged in text and "# along the group\ndef mean(a):  # é" in text and "def mean_2" in text
    )
    assert "(g - mean(g) - self.x_hat * mean(g * self.x_hat))" in text
    assert text.count("import math") == text.count("def train_2(dy, mean=None)") == 1
    assert not any(unused in text for unused in ("import os", "grad_beta", "YOUR CODE", scratch))


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("while True: pass", "for ever"),
        ("return self.backward(dy)", "for ever"),
        ("return F.l2_normalize(dy)", "needs tinynorm"),
        ("import tinynorm; return dy", "needs tinynorm"),
        ("return nothing", "NameError"),
        ("exit()", "raises"),
    ],
)
def test_an_answer_that_cannot_stand_alone_is_explained(body, why, tmp_path):
    answer = f"class MyL2(MyL2):\n    def backward(self, dy):\n        {body}"
    save(tmp_path, L2, editions.for_learner, {"MyL2": answer})
    assert re.search(f"MyL2 .*filled in: .*{why}", repr(lesson.gather(tmp_path)))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"width=96", b"width=97"),
        lambda text: text + b"\n\nprint('more')\n",
        lambda text: text[:-30],
        lambda text: text.decode().encode("utf-16") + b"#\0",
        lambda text: b"my own file",
    ],
)
def test_an_edited_library_is_never_overwritten(edit, tmp_path):
    path = lesson.gather(tmp_path).path
    path.write_bytes(edited := edit(path.read_bytes()))
    save(tmp_path, L2)
    assert "edited" in repr(lesson.gather(tmp_path)) and path.read_bytes() == edited


def test_an_unedited_one_takes_a_new_answer(tmp_path):
    path = lesson.gather(tmp_path).path
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))  # as git may
    save(tmp_path, L2)
    assert lesson.gather(tmp_path).yours == ["MyL2"] and "# Mine, from lesson 3" in library(
        tmp_path
    )


def test_the_releases_answers_are_gathered_too(tmp_path):
    release.tinynorm(release.RELEASE, "lessons", tmp_path, "--no-open")
    for path in tmp_path.glob("solutions/*.ipynb"):
        path.replace(tmp_path / path.name.replace("_solved", ""))
    assert lesson.gather(tmp_path).filled_in == ["Tensor", "apply"]  # which it did not ask for


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("options = {}\noptions['axis'] = -1\ndef total(a): return a.sum(**options)", ""),
        ("axes = []\naxes.append(1)\ndef total(a): return a.sum(tuple(axes))", ""),
        ("from numpy import *\ndef total(a): return sum(a, 1)", ""),
        ("def total(a): return a.mean(1)", "def total(a): return a.sum(1)"),
        ("for k in (0, 1): print(k)\ndef total(a): return a.sum(k)", "k = -1"),
    ],
)
def test_helpers_as_people_set_them_up(before, after, tmp_path):
    answer = """class MyL2(MyL2):
    def backward(self, dy):
        return (dy - self.y * total(self.y * dy)[:, None]) / self.n"""
    save(tmp_path, L2, editions.for_learner, {"MyL2": answer}, [before], [after])
    assert lesson.gather(tmp_path).yours == ["MyL2"] and "print(k)" not in library(tmp_path)
