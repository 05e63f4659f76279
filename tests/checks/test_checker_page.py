"""What the website's checker answers. tests/slow/test_site.py drives the page itself."""

import importlib
import inspect

import pytest

from tests.support.helpers import ROOT

SITE = ROOT / "docs" / "site"
SQUARE = "def f(x):\n    return x * x\n"


@pytest.fixture
def blocks(monkeypatch):
    monkeypatch.syspath_prepend(SITE / "checker")
    return importlib.import_module("answer").answer


@pytest.fixture
def ask(blocks):
    def ask(code, inputs="x=(4, 5)", layer=""):
        found = blocks(code, inputs, layer)
        lines = [n for kind, *parts in found if kind == "lines" for n in parts[1]]
        return " ".join(block[1] for block in found), lines

    return ask


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("1_layer_norm", "wrong"),
        ("2_two_layers", "wrong"),
        ("3_softmax", "wrong"),
        ("4_l2", "right"),
        ("5_batch_norm", "derived"),
        ("6_dynamic_tanh", "derived"),
    ],
)
def test_the_examples(name, verdict, blocks):
    _, inputs, code = (SITE / "examples" / f"{name}.py").read_text(encoding="utf-8").split("\n", 2)
    found = blocks(code, inputs[2:], early=(early := []).extend)
    assert found[0][2] == verdict and [block[2] for block in early] == ["wrong"] * (
        verdict == "wrong"
    )
    if verdict == "wrong":
        (repaired,) = [block[2] for block in found if block[0] == "diff"]
        assert blocks(repaired, inputs[2:])[0][2] == "right"


@pytest.mark.parametrize(
    "inputs",
    [
        "x=(4, 5)",
        "(4, 5)",
        "4, 5",
        "4x5",
        "x: 4×5;",
        "x = np.ones((4, 5)) * 0.3",
        "x:(4,5)",
        "N=4 D=5 x=(N, D)",
        "x = [4, 5]",
    ],
)
def test_ways_to_write_a_shape(inputs, ask):
    assert "`x` of shape (4, 5)" in ask(SQUARE, inputs)[0]


@pytest.mark.parametrize(
    ("code", "inputs", "lineno"),
    [
        (
            "\ufeff  def f(x):\n    return x**3, x\n  def bwd(g, x):\n    return 3 * x**3 * g",
            "(5)",
            4,
        ),
        (
            """\
            class Scale:
                def __init__(self, dim):
                    self.w = np.ones(dim)
                def forward(self, x):
                    self.x = x
                    return self.w * x**3
                def backward(self, g):
                    return 3 * self.x**3 * self.w * g""",
            "dim=5, x=(4, 5)",
            8,
        ),
        (
            """\
            def pick_forward(x, labels, power=3):
                return x[np.arange(len(x)), labels] ** power, (x, labels, power)
            def pick_backward(g, cache):
                x, labels, power = cache
                dx, rows = np.zeros_like(x), np.arange(len(x))
                dx[rows, labels] = -power * x[rows, labels] ** (power - 1) * g
                return dx
            def other_forward(x):
                return x, x""",
            "x=(3, 4), labels=np.array([0, 3, 1])",
            6,
        ),
    ],
)
def test_ways_to_write_a_layer(code, inputs, lineno, ask):
    words, marks = ask(code, inputs)
    assert "is wrong" in words and marks == [lineno]


CUBE = "def f(x):\n    return x**3, x\ndef f_backward(dy, x):\n    return {} * x**2 * dy\n"
WRAPPINGS = {
    "fences": lambda code: f"Here is `f`:\n```python\n{code}```\nI hope that it helps.",
    "a last fence": lambda code: f"{code}```",
    "a notebook": lambda code: f"In [1]: {code}Out[1]: array([1.,\n   2.])\nIn [2]: %time 1",
    "IPython": lambda code: "In [1]: " + code.replace("\n", "\n   ...: "),
    "a shell": lambda code: ">>> " + code.replace("\n", "\n... ") + "\n>>> 1\narray([1.,",
    "a web page": lambda code: code.replace("    ", "\xa0 \xa0 ").replace("\n", "\r\n"),
    "a failing test": lambda code: f"import no_such\n%matplotlib inline\n{code}assert False",
    "a line that begins with %": lambda code: f"{code}a = ('%s'\n% 1)",
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_code_as_it_is_copied(wrapping, ask):
    right, wrong = (WRAPPINGS[wrapping](CUBE.format(n)) for n in (3, 2))
    (words, lines), lineno = ask(wrong), wrong[: wrong.index("* dy")].count("\n") + 1
    assert "is right" in ask(right)[0] and "is wrong" in words and lines == [lineno]


def test_a_choice_of_layers_is_the_visitors(ask):
    code = CUBE.format(2) + "def f_backward_alt(dy, x):\n    return 3 * x * x * dy"
    assert "`f, f_backward` or `f, f_backward_alt`" in ask(code)[0]
    assert "is right" in ask(code, layer="f, f_backward_alt")[0]


def test_a_layers_own_weights_are_checked(ask):
    code = """class L:
        def __init__(self, n): self.w = np.ones(n)
        def forward(self, x): self.x = x; return x * self.w
        def backward(self, dy): self.dw = (dy * {}).sum(0); return dy * self.w"""
    right, wrong = (ask(code.format(x), "x=(4, 5), n=5")[0] for x in ("self.x", "self.x**2"))
    assert "is right" in right and "is wrong" in wrong


def test_a_forward_that_keeps_a_running_mean_is_derived(ask):
    code = """def f(x, state):
        mu = x.mean(0)
        state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * mu
        return (x - mu) ** 2"""
    assert "Here is its backward" in ask(code, "x=(4, 6), state={}")[0]


def test_a_forward_with_a_cache_and_a_helper_is_derived(ask):
    code = "def f(x):\n    y = x / size(x)\n    return y, x\n"
    code += "def size(x):\n    return np.sqrt((x * x).sum(1, keepdims=True))"
    assert "dx = (dy - y * (dy * y).sum(" in ask(code)[0] and "not checked" in ask(code)[0]


@pytest.mark.parametrize(
    ("code", "inputs", "said", "lineno"),
    [
        ("def f(x):\n    return (x", "(3,)", "cannot read line 2", 2),
        ("import numpy\nimport no_such", "(3,)", "imports `no_such`, and this page has only", 2),
        ("def f(x, w):\n    return x * w", "x=(4, 5), w=(4,)", "`w` of shape (4,)", 2),
        ("def f(x, w):\n    return x * w", "x=(4, 5)", "missing a required argument: 'w'", None),
        ("import sys\nsys.exit()", "(3,)", "SystemExit", 2),
        ("def f(x):\n    return f(x)", "(3,)", "RecursionError", 2),
        ("", "(3,)", "no forward", None),
        ("def f(x):\n    x * x", "(3,)", "returns `None`", None),
        ("def f(x):\n    return np.log(x)", "(30,)", "np.random.rand", None),
        ("def f(x):\n    return np.sort(x)", "(3,)", "sort", None),
        (SQUARE, "", "give its inputs' shapes", None),
        (SQUARE, "x=(N, D)", "name 'N' is not defined", None),
        (SQUARE, "four by five", "cannot be read", None),
        (SQUARE, "x=(4, -5)", "whole numbers", None),
        (SQUARE, "x=(99999, 99999)", "over 10,000", None),
        (SQUARE, "x=4", "No input is an array", None),
        (SQUARE + "def backward(a, b):\n    return a", "(3,)", "not judged", None),
        (inspect.cleandoc("""
            class A:
                def __init__(self, n): ...
                def forward(self, x): ..."""), "(3,)", "`A(n=?)`", None),
    ],
)  # fmt: skip
def test_trouble_gets_a_plain_message(code, inputs, said, lineno, ask):
    words, marks = ask(code, inputs)
    assert said in words and "Traceback" not in words
    assert marks == ([lineno] if lineno else [])
