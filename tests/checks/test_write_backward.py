import inspect
import re

import numpy as np
import pytest

import tinynorm as tn
from tests.support import forwards, more_forwards
from tests.support.counting import SIZES, by_hand, by_machine, example
from tests.support.helpers import close, normal, passes, python
from tinynorm.derivations.writer import write
from tinynorm.norms import batch, group, instance, l2, layer, local, rms, spectral, sync, weight

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies
CASES = forwards.CASES | more_forwards.CASES
EQUAL = dict.fromkeys(SIZES, 5) | {"1": 1}
LONGER = {"min_max": 5}  # its hand-written form is wrong at ties, and ours counts them


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(write, "SECONDS", 120)  # so that a busy machine changes no result


@pytest.mark.parametrize("name", CASES)
def test_as_short_as_by_hand_and_right_at_other_sizes(name):
    case = CASES[name]
    derivation = tn.write_backward(case["forward"], example(case["shapes"], EQUAL))
    scope = {}
    exec(derivation.source, scope)
    op, inputs = scope[derivation.op.__name__], example(case["shapes"], seed=1)
    dy = normal(*op().forward(*inputs).shape)
    (ours, count), (theirs, by_a_person) = by_machine(op, inputs, dy), by_hand(case, inputs, dy)
    for got, expected in zip(ours, theirs, strict=True):
        close(got, expected, 1e-10)
    assert count <= by_a_person + LONGER.get(name, 1)
    saved = set(re.findall(r"self\.\w+", derivation.source))
    assert saved == set(re.findall(r"self\.\w+", derivation.source.partition("def backward")[2]))


def in_pytorch(derivation, inputs, dy):
    torch = pytest.importorskip("torch")
    scope = {}
    exec(derivation.torch_source, scope)
    tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
    y = scope[derivation.op.__name__].apply(*tensors)
    wanted = [t for t in tensors if t.requires_grad]
    got = torch.autograd.grad(y, wanted, torch.tensor(dy))
    op = derivation.op()
    close(y.detach(), op.forward(*inputs), 1e-12)
    expected = op.backward(dy)
    expected = [
        g for g in (expected if isinstance(expected, tuple) else [expected]) if g is not None
    ]
    for a, b in zip(got, expected, strict=True):
        close(a, b, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_same_in_pytorch(name):
    inputs = example(CASES[name]["shapes"])
    derivation = tn.write_backward(CASES[name]["forward"], inputs)
    in_pytorch(derivation, inputs, normal(*derivation.op().forward(*inputs).shape))


PIECES = [
    "a + b", "a - b", "a * b", "a / (b * b + 1)", "np.tanh(a)", "np.exp(a / 30)", "abs(a)", "a**3",
    "np.sqrt(a * a + 1)", "np.log1p(a**2)", "np.maximum(a, b)", "np.minimum(a**2, 100)", "a * w",
    "np.where(a > 0.5, a, 0.1 * b)", "a * np.where(b > 0, 1.0, 0.01)", "np.clip(a, -1, 2)", "-a",
    "a - a.mean(0)", "a - b.mean(-1, keepdims=True)", "a / (1 + a.std(1, keepdims=True))", "a + w",
    "a * a.max(1)[:, None]", "a + b.sum()", "a * a.var(0, ddof=1)", "a[::-1]", "a.T.T * w[::-1]",
    "a / (1 + np.linalg.norm(b, axis=0))", "a * b[0]", "a + b[:, 1:].sum(1, keepdims=True)",
    "a @ (b.T @ a) / 9", "(a.reshape(-1) ** 2).reshape(a.shape)", "a * tn.stop_gradient(b)",
    "a * (a @ w)[:, None]", "a / len(a)", "a + (w[:, None] * w).sum(0)", "np.maximum(a, 0) ** 0.5",
    "a * ((a > 0) & ~(b > 1))", "np.logaddexp(a, 1)", "a.mean(0) + 0 * b", "np.sin(a) * a.size",
]  # fmt: skip
recipes = st.lists(st.tuples(st.sampled_from(PIECES), st.integers(0, 9)), min_size=1, max_size=5)


def built(recipe):
    lines, names = ["def forward(x, w):"], ["x"]
    for k, (piece, other) in enumerate(recipe):
        roles = {"a": names[-1], "b": names[other % len(names)]}
        lines.append(f"    v{k} = " + re.sub(r"\b[ab]\b", lambda m: roles[m[0]], piece))  # noqa: B023
        names.append(f"v{k}")
    scope = {"np": np, "tn": tn}
    exec("\n".join([*lines, f"    return {names[-1]}"]), scope)
    return scope["forward"]


def written_or_refused(forward, inputs):
    write.SECONDS = 0.3  # so that both short and plain forms are tried
    try:
        return tn.write_backward(forward, inputs)
    except ValueError as error:
        assert "not finite near the example" in str(error)
        hypothesis.reject()


def test_it_does_not_divide_by_x_to_reuse_y():
    def forward(x):
        a = x * x.max(1, keepdims=True)
        return a / (1 + a.std(1, keepdims=True))

    derivation = tn.write_backward(forward, normal(3, 4))
    assert tn.gradcheck(derivation.op, np.array([[0.0, 1.0, 3.0], [2.0, 0.0, -1.0]]))


@hypothesis.settings(max_examples=40, phases=[hypothesis.Phase.generate])  # shrinking is slow
@hypothesis.given(recipes, st.sampled_from([(3, 3), (2, 4)]))
def test_a_random_forward_is_right(recipe, shape):
    forward = built(recipe)
    derivation = written_or_refused(forward, (normal(*shape), normal(shape[1])))
    inputs = normal(4, 3), normal(3)
    close(derivation.op().forward(*inputs), forward(*inputs), 1e-12)
    assert "FAILED" not in str(tn.gradcheck(derivation.op, inputs))
    assert "$$" in derivation._repr_markdown_()


@pytest.mark.slow
@hypothesis.settings(max_examples=80, phases=[hypothesis.Phase.generate])
@hypothesis.given(recipes)
def test_a_random_forward_in_pytorch(recipe):
    inputs = normal(4, 3), normal(3)
    in_pytorch(written_or_refused(built(recipe), inputs), inputs, normal(4, 3, seed=1))


def gradient(forward, x, *others):
    op = tn.write_backward(
        forward, (normal(*np.shape(x)), *(normal(*np.shape(o)) for o in others))
    ).op
    x = tn.tensor(np.array(x, float), requires_grad=True)
    return tn.grad(tn.apply(op, x, *others).sum(), x)[0]


def test_the_three_traps():
    close(gradient(lambda x: x.max(), [3, 1, 3]), [0.5, 0, 0.5])
    close(gradient(lambda x: np.minimum(x**2, 100), [5, 20]), [10, 0])
    close(gradient(lambda g, x: g * x / x.sum(), [0, 0], np.array([1.0, 3])), [0.25, 0.75])
    close(gradient(lambda x: x / (1 + np.linalg.norm(x)), [0, 0]), [1, 1])


def test_a_batch_of_one_and_options():
    def forward(x, w, *, axis=-1, eps=0.1):
        return w * x / np.sqrt((x * x).mean(axis, keepdims=True) + eps)

    op = tn.write_backward(forward, (normal(1, 4), normal(4))).op
    passes(tn.gradcheck(op, (normal(3, 5), normal(5)), options={"eps": 2.0}))
    close(op().forward(np.ones((1, 1)), 1, eps=3), [[0.5]])
    with pytest.raises(ValueError, match="axis=-1"):
        op().forward(normal(3, 5), normal(5), axis=0)


def test_a_path_that_carries_nothing_is_shown_to_vanish():
    steps = tn.write_backward(forwards.layernorm, example(["B D", "D", "D"])).steps
    names = [step.text.partition(" =")[0] for step in steps]
    assert {"dx_hat", "dinv_std", "dvar", "dxc", "dmu", "dgamma", "dbeta"} <= set(names)
    assert "add up to zero" in steps[names.index("sum(xc)")].reason
    assert steps[-1].text == "dx = inv_std * (g - mean(g) - x_hat * mean(g * x_hat))"
    assert "dm = 0" in str(tn.write_backward(forwards.softmax, normal(3, 4)))


def test_out_of_time_it_gives_the_plain_steps(monkeypatch):
    monkeypatch.setattr(write, "SECONDS", -1)
    derivation = tn.write_backward(forwards.l2, normal(3, 4))
    assert "ran out of time" in derivation.steps[-1].reason and derivation.check()


@pytest.mark.parametrize("name", ["numpy_source", "source"])
def test_check_runs_the_text_that_is_shown(name):
    derivation = tn.write_backward(forwards.l2, normal(3, 4))
    setattr(derivation, name, getattr(derivation, name).replace("dy - ", "dy + "))
    assert str(derivation.check()).startswith(f"{name} has another gradient")


def special():
    return pytest.importorskip("scipy.special")


def sinkhorn(x):
    p = np.exp(x)
    for _ in range(20):
        p = p / p.sum()
        p = p / p.max()
    return p


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda x: np.sort(x), r"np\.sort on line \d+, `.*np\.sort\(x\)"),
        (lambda x: x.prod(), r"\.prod on line"),
        (lambda x: x * np.linspace(0, 1, len(x)), r"a size as a plain number on line \d+, `.*lins"),
        (lambda x: x * float(x[0]), "a plain number out of an array"),
        (lambda x: tn.nn.functional.silu(x), r"tinynorm's own functions.*`.*silu\(x\)"),
        (lambda x: special().gamma(x), "the function gamma"),
        (lambda x: special().logsumexp(x), "SciPy's `logsumexp` on line"),
        (sinkhorn, r"a loop of more than 6 rounds.*`.*p = "),
        (lambda x: x if x.sum() > 0 else -x, "an `if`"),
        (lambda x: x * np.random.rand(), "random"),
    ],
)
def test_what_it_does_not_cover_is_named(forward, named):
    with pytest.raises((TypeError, ValueError), match=named):
        tn.write_backward(forward, normal(3))


def test_a_running_mean_in_a_dict_is_left_as_it_was():
    def centered(x, state):
        state["mean"] = 0.9 * state["mean"] + 0.1 * x.mean()
        return x - x.mean()

    state, dy = {"mean": 0.0}, normal(3, seed=1)
    written, scope = tn.write_backward(centered, normal(3), options={"state": state}), {}
    exec(written.numpy_source, scope)
    close(scope["backward"](dy, scope["forward"](normal(3))[1]), dy - dy.mean(), 1e-12)
    assert state == {"mean": 0.0}


def test_it_needs_numpy_alone():
    code = """if True:
        import sys; sys.modules.update(dict.fromkeys(["sympy", "matplotlib", "scipy", "torch"]))
        import tinynorm as tn
        written = tn.write_backward(lambda x: x / x.sum(), [1.0, 2.0])
        print(written._repr_markdown_()[:6], written.check()._text().partition("Run as")[2])
        try:
            tn.write_backward(lambda x: x.mean(dim=-1), [1.0, 2.0])
        except TypeError as error:
            print(*error.__notes__)
    """
    ran, note = python(code).splitlines()
    assert (
        ran == "**The   shown: numpy_source, source. Not run, for want of a library: torch_source."
    )
    assert "NumPy's spelling" in note


def test_a_step_is_printed_alike_whoever_wrote_it():
    pytest.importorskip("sympy")
    written = tn.write_backward(forwards.l2, normal(5))
    texts = [
        "\n".join(text for text, _ in written._shown),
        "\n".join(s.text for s in written.steps),
    ]
    typed = tn.derive(*texts)
    assert typed.check() and typed._shown == written._shown
    assert [step.latex for step in typed.steps] == [step.latex for step in written.steps]


# Each norm: its op, an example that is one group of 5, its options, and its page's name for x.
ROW, AFFINE = normal(1, 5), (normal(5, seed=1), normal(5, seed=2))
ONE = (normal(1, seed=1), normal(1, seed=2))
NORMS = {
    "l2_normalize": (l2.L2Normalize, [ROW], {"axis": 1, "eps": 0.3}),
    "normalize": (l2.Normalize, [ROW], {"p": 2, "axis": 1, "eps": 0.3}),
    "normalize_p1": (l2.Normalize, [ROW], {"p": 1, "axis": 1, "eps": 0.3}),
    "batch_norm": (batch.BatchNormalize, [ROW.T, *ONE], {"axis": 1, "eps": 0.3}),
    "layer_norm": (layer.LayerNormalize, [ROW, *AFFINE], {"axis": 1, "eps": 0.3}),
    "group_norm": (group.GroupNormalize, [ROW, *AFFINE], {"groups": 1, "axis": 1, "eps": 0.3}),
    "instance_norm": (
        instance.InstanceNormalize,
        [ROW[None], *ONE],
        {"groups": 1, "axis": 1, "eps": 0.3},
    ),
    "rms_norm": (rms.RMSNormalize, [ROW, AFFINE[0]], {"axis": 1, "eps": 0.3}),
    "weight_norm": (weight.WeightNormalize, [ROW, ONE[0]], {"axes": (1,)}),
    "batch_norm_frozen": (
        batch.FrozenBatchNormalize,
        [ROW.T, *ONE, ONE[0], abs(ONE[1])],
        {"axis": 1, "eps": 0.3},
    ),
}


@pytest.mark.parametrize("name", NORMS)
def test_the_machine_agrees_with_each_norms_own_derivation(name):
    pytest.importorskip("sympy")
    from tinynorm.derivations.library import PAGES

    op, inputs, options = NORMS[name]
    written, dy = tn.write_backward(op, tuple(inputs), options=options).op(), normal(5, seed=3)
    written.forward(*inputs, **options)
    dx = written.backward(dy.reshape(inputs[0].shape))
    scope = {"sum": np.sum, "abs": abs, "eps": 0.3, "N": 5, "dy": dy, "dw": dy, "diff": None}
    scope |= {f: getattr(np, f) for f in ("sqrt", "mean", "maximum", "sign")}
    names = [
        {"mean": "mu", "var": "v"}.get(n, n) for n in inspect.getfullargspec(op.forward).args[1:]
    ]
    scope |= {n: x.ravel() for n, x in zip(names, inputs)}
    for line in (PAGES[name].forward + PAGES[name].backward).splitlines():
        if re.match(r" *\w+ = ", line):
            exec(re.sub(r"(, [bip])+\)", ")", line.strip()), scope)
    close(np.ravel(dx[0] if isinstance(dx, tuple) else dx), scope[f"d{names[0]}"], 1e-12)


@pytest.mark.parametrize("name", NORMS)
def test_the_formula_in_each_norms_docstring(name):
    pytest.importorskip("sympy")
    from tinynorm.derivations.library import PAGES

    page = PAGES[name]
    *_, formula = re.findall(r"^ +(d[xv] *=.*?)(?:,   with .*)?$", NORMS[name][0].__doc__, re.M)
    slope = "(r > eps) * " + ("sign(x)" if name == "normalize_p1" else "x / n")
    words = {"∂n/∂x": f"({slope})", "‖v‖": "n", "var": "v", "Σ dw·u": "sum(dw * u)"}
    for word, meaning in words.items():
        formula = formula.replace(word, meaning)
    left, *rights = formula.split("=")
    given = (
        "dg = sum(dw * u)"
        if name == "weight_norm"
        else "g = dy * weight" * ("weight" in page.forward)
    )
    scalars = [n for n, indices in page.special.items() if not indices]
    claims = "\n".join([given, *(f"{left}={right}" for right in rights)])
    assert tn.derive(page.forward, claims, scalars=scalars).check(), claims
    assert not tn.derive(page.forward, claims + " * 1.001", scalars=scalars).check()


def test_the_newer_norms_docstrings_and_the_machine():
    w, u, v, dy = normal(3, 4), normal(3), normal(4), normal(3, 4, seed=1)
    op = tn.write_backward(spectral.SpectralNormalize, (w, u, v)).op()
    y = op.forward(w, u, v)
    names = {"dy": dy, "y": y, "p": np.outer(u, v), "σ": u @ w @ v, "sum": np.sum}
    close(op.backward(dy)[0], documented(spectral.SpectralNormalize, "dw", names), 1e-12)

    x = tn.tensor(w, requires_grad=True)
    y = tn.nn.functional.local_response_norm(x, 3, 0.6, 0.7, 2)
    band = abs(np.subtract.outer(range(4), range(4))) <= 1
    names = {"dy": dy, "y": y.numpy(), "x": w, "a": 0.2, "β": 0.7, "s": 2 + 0.2 * w**2 @ band}
    names["window"] = lambda a: a @ band
    close(tn.grad(y, x, dy)[0], documented(local.LocalResponseNormalize, "dx", names), 1e-12)
    assert batch.BatchNormalize.__doc__.split("\n")[2] in sync.SyncBatchNormalize.__doc__


def documented(op, name, values):
    (formula,) = re.findall(rf"^ +{name} *= (.*)", op.__doc__, re.M)
    return eval(formula.translate(str.maketrans({"·": "*", "−": "-", "^": "**"})), values)
