"""`diagnosis.written`: a whole backward pass, where no small repair will do."""

import inspect

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close, normal

X, GAMMA = normal(4, 6), normal(6, seed=1)


def norm_forward(x, gamma):
    std = np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    x_hat = (x - x.mean(-1, keepdims=True)) / std
    return gamma * x_hat, (x, x_hat)


def norm_backward(dy, cache):
    x, x_hat = cache
    return np.tanh(dy * x) * 3, (dy * x_hat).sum(0)


class Norm:
    def __init__(self):
        self.gamma = np.linspace(0.5, 2, 6)

    def forward(self, x):
        self.x = x
        self.x_hat = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return self.gamma * self.x_hat

    def backward(self, dy):
        self.dgamma = (dy * self.x_hat).sum(0)
        return dy * np.cos(self.x)


class NormOp(tn.Op):
    def forward(self, x, gamma):
        y, self.cache = norm_forward(x, gamma)
        return y

    def backward(self, dy):
        return norm_backward(dy, self.cache)


def is_layer_norms(found):
    """Against the library's own LayerNorm."""
    scope, dy = {}, normal(3, 5, seed=2)
    exec(found.written.numpy_source, scope)
    inputs = normal(3, 5), normal(5, seed=3)
    x, gamma = (tn.tensor(array, requires_grad=True) for array in inputs)
    expected = tn.grad(tn.nn.functional.layer_norm(x, (5,), gamma), [x, gamma], dy)
    for got, due in zip(scope["backward"](dy, scope["forward"](*inputs)[1]), expected, strict=True):
        close(got, due, 1e-10)
    assert found.repaired is None and "follows from forward" in str(found)
    assert "follows from forward" not in found._text(with_fix=False)  # as an exercise shows it


@pytest.mark.parametrize("layer", [(norm_forward, norm_backward), NormOp, Norm()])
def test_each_form_of_layer_gets_one(layer):
    is_layer_norms(tn.diagnose(layer, X if isinstance(layer, Norm) else (X, GAMMA)))


@pytest.mark.parametrize(
    ("parts", "use"),
    [
        ([Norm], "layer = Norm()\ny = layer.forward(x)\ndx = layer.backward(dy)"),
        (
            [norm_forward, norm_backward],
            "y, cache = norm_forward(x, np.random.randn(6))\ndx, dgamma = norm_backward(dy, cache)",
        ),
    ],
)
def test_so_does_a_layer_in_a_script(parts, use, tmp_path):
    data = "x, dy = np.random.randn(4, 6), np.random.randn(4, 6)"
    text = "\n".join(["import numpy as np", *map(inspect.getsource, parts), data, use])
    (tmp_path / "layer.py").write_text(text)
    is_layer_norms(tn.diagnose(tmp_path / "layer.py"))


@pytest.mark.parametrize(("part", "is_written"), [("Root()", True), ("lambda v: v**0.5", False)])
def test_a_scripts_layer_with_a_part_of_its_own(part, is_written, tmp_path):
    layer = inspect.getsource(Norm).replace("np.sqrt(", "self.root(")
    layer = layer.replace(
        "        self.gamma =", f"        self.root = {part}\n        self.gamma ="
    )
    root = "class Root:\n    def __call__(self, v):\n        return v**0.5"
    use = "x, dy = np.random.randn(4, 6), np.random.randn(4, 6)\nlayer = Norm()\n"
    use += "y = layer.forward(x)\ndx = layer.backward(dy)"
    (tmp_path / "layer.py").write_text("\n".join(["import numpy as np", root, layer, use]))
    found = tn.diagnose(tmp_path / "layer.py")
    assert found.verdict == "wrong" and (found.written is not None) == is_written


@pytest.mark.parametrize("deed", ["print('forward')", "open('log.txt', 'w').close()"])
def test_writing_one_prints_nothing_and_changes_no_file(deed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    layer = inspect.getsource(Norm).replace("self.x = x", f"self.x = x; {deed}")
    use = "layer = Norm()\ny = layer.forward(np.random.randn(4, 6))\n"
    use += "dx = layer.backward(np.random.randn(4, 6))"
    (tmp_path / "layer.py").write_text("\n".join(["import numpy as np", layer, use]))
    (tmp_path / "log.txt").write_text("mine")
    found = tn.diagnose("layer.py")
    assert found.verdict == "wrong" and (found.written is None) == ("open" in deed)
    assert (tmp_path / "log.txt").read_text() == "mine" and not capsys.readouterr().out


def test_and_one_in_a_function():
    def program():
        layer = Norm()
        layer.forward(X)
        layer.backward(normal(4, 6, seed=5))

    is_layer_norms(tn.diagnose(program))


def test_there_is_none_if_it_is_right_or_repaired_or_not_covered():
    def square(x):
        return x * x, x

    def halved(dy, x):
        return dy * x

    def ordered(x):
        return np.sort(x), x

    assert tn.diagnose((square, lambda dy, x: 2 * dy * x), X).written is None
    repaired, uncovered = tn.diagnose((square, halved), X), tn.diagnose((ordered, halved), X)
    assert repaired.diff and repaired.written is None
    assert uncovered.verdict == "wrong" and uncovered.written is None


@pytest.mark.slow
@pytest.mark.parametrize("is_module", [False, True])
def test_a_function_of_pytorchs_gets_a_function(is_module):
    torch = pytest.importorskip("torch")
    from tests.support.pasting import pasted_right

    x = torch.randn(4, 6)
    found = tn.diagnose(with_a_function(is_module, detaches=False), x)
    assert "torch.autograd.Function" in str(found)
    pasted_right(found.written, lambda x: torch.nn.functional.normalize(x), (torch.randn(3, 5),))
    found = tn.diagnose(with_a_function(is_module, detaches=True), x)
    assert found.verdict == "wrong" and found.written is None


def with_a_function(is_module, detaches):
    import torch

    class Unit(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x / (x.detach() if detaches else x).norm(dim=-1, keepdim=True)

        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.saved_tensors[0].cos()

    class Wrapper(torch.nn.Module):
        def forward(self, x):
            return Unit.apply(x)

    return Wrapper() if is_module else Unit
