"""Running someone's program: what it may be made of, what it must not harm, and how it ends."""

import cProfile
import json
import logging
import os
import random
import re
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import ROOT, normal
from tinynorm.checks.usercode import run
from tinynorm.cli import diagnose as command
from tinynorm.cli import main
from tinynorm.lesson import check_stage

WRONG = (ROOT / "examples" / "two_layers.py").read_text(encoding="utf-8").replace("500", "3")
RIGHT = WRONG.replace("np.tanh(h) ** 2", "h**2")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="train.py", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as file:
        file.write(textwrap.dedent(text))
    return name


def before_training(lines, text=RIGHT):
    return text.replace("for step", textwrap.dedent(lines).strip() + "\nfor step")


def files():
    found = (
        os.path.join(top, name) for top, folders, names in os.walk(".") for name in folders + names
    )
    return {path: os.path.isfile(path) and open(path, "rb").read() for path in found}


# The command


def test_the_readmes_example(capsys):
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.S)
    os.chdir(ROOT)
    assert main(["diagnose", "examples/two_layers.py"]) == 1
    assert capsys.readouterr().out == shown[1]


def test_arguments_reach_the_program(capsys):
    saved("import sys\nassert sys.argv[1:] == ['--rate', '3'], sys.argv\n" + RIGHT)
    assert main(["diagnose", "train.py", "--rate", "3"]) == 0
    assert main(["diagnose", "train.py"]) == 3
    assert "line 2 of train.py: assert sys.argv" in capsys.readouterr().out


def test_a_file_that_cannot_be_read_is_no_verdict(capsys):
    for name in ("nowhere.py", saved(RIGHT, "wide.py", "utf-16"), saved("{", "bad.ipynb")):
        assert main(["diagnose", name]) == 2
    assert re.search("no file.*\n.*not text in UTF-8.*\n.*not a notebook", capsys.readouterr().err)


def test_the_command_outlives_a_program_that_ends_python_or_hangs_in_c(capsys, monkeypatch):
    assert main(["diagnose", saved("import os\nos._exit(9)")]) == 3
    monkeypatch.setattr(command, "RUN_SECONDS", 0)
    monkeypatch.setattr(command, "GRACE", 2)
    assert main(["diagnose", saved("import itertools\nsum(itertools.count())")]) == 3
    assert re.search("status 9.*has taken over 2 s", capsys.readouterr().out, re.S)


def test_wrong_arguments():
    for arguments in [(3,), (lambda x: x,), ("train.py", normal(3))]:
        with pytest.raises(TypeError, match="inputs"):
            tn.diagnose(*arguments)


# What a program may be made of


def test_a_file_as_people_save_it():
    assert tn.diagnose(saved(WRONG.replace("\n", "\r\n"), encoding="utf-8-sig")).verdict == "wrong"


def test_a_notebook_with_magics():
    start, loop = WRONG.split("for step")
    texts = ["%matplotlib inline\n!pip install x", start + "display(x)", "%%time\nfor step" + loop]
    cells = [{"cell_type": "code", "source": text.splitlines(True)} for text in texts]
    cells.append({"cell_type": "markdown", "source": "Not Python."})
    assert tn.diagnose(saved(json.dumps({"cells": cells}), "a.ipynb")).verdict == "wrong"
    cells[0]["source"] = "1 / 0"
    report = tn.diagnose(saved(json.dumps({"cells": cells}), "a.ipynb"))
    assert "line 1 of a.ipynb, code cell 1: 1 / 0" in str(report)


@pytest.mark.parametrize(("slope", "truth"), [("1 - h**2", "right"), ("1 - h", "wrong")])
def test_layers_from_another_file(slope, truth):
    os.mkdir("mine")
    saved(f"def slope(h):\n    return {slope}", "mine/layers.py")
    text = "from mine.layers import slope\n" + RIGHT.replace("(1 - h**2)", "slope(h)")
    assert tn.diagnose(saved(text)).verdict == truth
    assert "mine.layers" not in sys.modules and not os.path.exists("mine/__pycache__")


def test_the_rewriting_keeps_pythons_meaning():
    checks = """
        from dataclasses import dataclass
        order = []
        def note(value):
            order.append(value)
            return value
        table = {1: 5}
        note(table)[note(1)] += note(2)
        assert table == {1: 7} and order[1:] == [1, 2]
        first, *rest = both = [1, 2, 3]
        table[first], first = rest, 0
        assert (first, table[1], both) == (0, [2, 3], [1, 2, 3])
        @dataclass
        class Base:
            size: int = 2
            def __hidden(self): return -self.size
            def shown(self): return self.__hidden()
        class Child(Base):
            def shown(self): return super().shown() * 2
        match Child().shown():
            case -4: pass
            case _: raise AssertionError
        assert [y for v in range(3) if (y := v % 2)] == [1] and f"{first + 1:>{2}}" == " 1"
    """
    assert tn.diagnose(saved(textwrap.dedent(checks) + RIGHT)).verdict == "right"


def test_it_needs_no_other_process_or_thread(monkeypatch):
    for place, name in [(os, "fork"), (subprocess, "Popen"), (threading.Thread, "start")]:
        monkeypatch.delattr(place, name)
    assert tn.diagnose(saved(WRONG)).verdict == "wrong"


# No harm


def test_no_file_is_changed_and_no_window_opens(capsys):
    saved("precious", "log.txt")
    np.save("weights.npy", [1.0])
    lines = """
        import logging, os, pathlib, pickle, shutil, subprocess
        import matplotlib.pyplot as plt
        figure, (a, b, c) = plt.subplots(1, 3)
        a.plot(x[:, 0]); plt.savefig("plot.png"); plt.show()
        os.makedirs("out/runs", exist_ok=True)
        log, more = open("log.txt", "w"), open("out/runs/more.txt", "a")
        print("lost", file=log); more.write("more")
        logging.root.addHandler(logging.FileHandler("train.log")); logging.warning("hello")
        np.save("weights", W1); np.savetxt("x.csv", x, delimiter=",")
        W1, x = np.load("weights.npy"), np.loadtxt("x.csv", delimiter=",")
        pathlib.Path("log.txt").write_text("lost"); os.remove("log.txt")
        shutil.copy("train.py", "weights.npy"); subprocess.run(["touch", "made"])
        os.chdir("..")
    """
    saved(before_training(lines) + "with open('w.pkl', 'wb') as f: pickle.dump(W1, f)")
    import matplotlib.pyplot as plt

    before, figures, handlers = files(), plt.get_fignums(), list(logging.root.handlers)
    report = tn.diagnose("train.py")
    assert report.verdict == "right", str(report)
    assert files() == before and plt.get_fignums() == figures and not capsys.readouterr().out
    assert logging.root.handlers == handlers


def test_the_callers_objects_and_streams_are_as_they_were():
    class Scale:
        calls = 0

        def __init__(self):
            self.gamma = np.ones(3, np.float32)

        def forward(self, x):
            Scale.calls += 1
            self.x = x
            return self.gamma * x

        def backward(self, dy):
            dx = dy * self.gamma
            self.gamma -= 0.1 * (dy * self.x).sum(0)
            return dx

    layer, rng, history, code = Scale(), np.random.default_rng(), [], Scale.forward.__code__

    def program():
        np.random.seed(random.randrange(9))
        history.append(layer.forward(rng.normal(size=(4, 3))))
        layer.backward(np.random.randn(4, 3))

    def state():
        return str([rng.bit_generator.state, np.random.get_state(), random.getstate(), sys.path])

    before = state()
    report = tn.diagnose(program)
    assert report and "`self.gamma` (3,): its update" in report.reading, str(report)
    assert state() == before and not history and Scale.forward.__code__ is code
    assert vars(layer).keys() == {"gamma"} and (layer.gamma == 1).all() and Scale.calls == 0


@pytest.mark.parametrize(
    "loading",
    [
        "x = np.loadtxt('x.csv')",
        "def load():\n    with open('x.csv') as f: return np.array([r.split() for r in f], float)\n"
        "x = load()",
        "rows = []\nfor row in open('x.csv'): rows.append([float(v) for v in row.split()])\n"
        "x = np.array(rows)",
    ],
)
def test_the_data_is_loaded_once(loading, monkeypatch):
    np.savetxt("x.csv", normal(64, 3))
    text = before_training(loading + "\nx /= 2", WRONG)
    real = run.Runner.run

    def then_remove(*args, **kwargs):
        result = real(*args, **kwargs)
        if os.path.exists("x.csv"):
            os.remove("x.csv")
        return result

    monkeypatch.setattr(run.Runner, "run", then_remove)
    assert tn.diagnose(saved(text)).verdict == "wrong"


# How it ends


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("while True: pass", "still running"),
        ("while True:\n    try: x[0]\n    except: pass", "still running"),
        ("name = input('Name? ')", "waits for input()"),
        ("import no_such_module", "imports `no_such_module`"),
        ("x @ x", "ValueError"),
        ("raise SystemExit(2)", "exits with 2"),
        ("def f(:", "SyntaxError"),
        ("np.ones(10**14)", "MemoryError"),
    ],
)
def test_trouble_is_not_judged_and_has_its_line(line, cause, monkeypatch):
    monkeypatch.setattr(run, "RUN_SECONDS", 0.5 if "while" in line else 30)
    report = tn.diagnose(saved(before_training(line)))
    assert report.verdict == "not judged" and not report and not report.findings
    assert cause in report._text() and re.search(r"line 1\d of train.py: ", str(report))


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(run, "MOST_BYTES", -1)
    assert "GB of memory" in tn.diagnose(saved(RIGHT))._text()


def test_training_for_ever_is_judged():
    assert tn.diagnose(saved(RIGHT.replace("for step in range(3)", "step = 1\nwhile True")))


def test_an_error_after_training_spoils_only_a_pass():
    assert tn.diagnose(saved(WRONG + "1 / 0")).verdict == "wrong"
    assert "right, but then it stops with Zero" in tn.diagnose(saved(RIGHT + "1 / 0"))._text()


def test_a_function_without_source():
    assert "source cannot be found" in tn.diagnose(eval("lambda: None"))._text()


def test_no_gradient_is_no_pass():
    assert "no hand-written gradient" in tn.diagnose(saved(RIGHT.split("    dh")[0]))._text()


# Layers with their inputs


def test_a_cast_to_float32_is_told():
    pair = lambda x: (np.sin(x.astype(np.float32)), x), lambda dy, x: dy * np.cos(x)
    report = tn.diagnose(pair, normal(4, 3))
    assert report and "rounds to float32" in report.reading


def test_a_narrow_domain_still_gets_other_inputs():
    for slope in (lambda dy, x: dy, lambda dy, x: 3 * dy):  # the first is right at 5.25 alone
        report = tn.diagnose((lambda x: (np.sqrt(x - 5), x), slope), np.full(30, 5.25))
        assert report.verdict == "wrong" and not report.findings[0].fix


def test_under_a_profiler():
    def forward(x):
        s = x * x
        return 2 * s

    assert cProfile.Profile().runcall(check_stage, lambda dy: 2 * dy, forward, "s", [(normal(3),)])


def test_a_folder_beside_the_package_is_the_users():
    from tinynorm.checks.usercode.sources import is_users

    assert is_users(str(ROOT / "tinynorm-lessons" / "a.py"))
    assert not is_users(str(ROOT / "tinynorm" / "a.py"))


@pytest.mark.slow
def test_an_objects_float32_tensors_stay_apart():
    torch = pytest.importorskip("torch")

    class Affine:
        def __init__(self):
            self.g, self.b = torch.tensor([1.5, 2.0, 3.0]), torch.tensor([0.1, 0.2, 0.3])

        def forward(self, x):
            return x * self.g + self.b

        def backward(self, dy):
            return dy * self.b

    assert {tn.diagnose(Affine(), torch.randn(4, 3)).verdict for _ in range(5)} == {"wrong"}


@pytest.mark.slow
def test_pytorchs_settings_and_files_are_left_alone():
    torch = pytest.importorskip("torch")
    text = """
        import torch
        class Swish(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * x.sigmoid()
            @staticmethod
            def backward(ctx, dy):
                s = ctx.saved_tensors[0].sigmoid()
                return dy * (s + ctx.saved_tensors[0] * s * (1 - s))
        layer = torch.nn.Linear(3, 4)
        optimizer = torch.optim.Adam(layer.parameters())
        torch.save(layer.state_dict(), "model.pt")
        for _ in range(3):
            optimizer.zero_grad()
            Swish.apply(layer(torch.randn(8, 3).float())).pow(2).mean().backward()
            optimizer.step()
    """
    state = torch.get_rng_state()
    assert tn.diagnose(saved(text)).verdict == "right"
    assert tn.diagnose(saved(text.replace(" * (1 - s)", ""))).verdict == "wrong"
    assert os.listdir() == ["train.py"] and torch.get_default_dtype() == torch.float32
    assert torch.equal(state, torch.get_rng_state())
