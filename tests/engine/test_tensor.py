import copy
import pickle

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close, leaf, python
from tinynorm import nn


def test_dtypes(device):
    assert tn.tensor([1.0]).dtype == np.float32
    assert tn.tensor([np.ones(2)]).dtype == tn.tensor(np.ones(2)).dtype == np.float64
    x = tn.ones(2, device=device)
    for other in (2, 2.0, np.float64(2), [1, 2], [0.1, 0.2]):
        assert (x * other).dtype == (other * x).dtype == np.float32
    assert (x.astype(np.float64) * [0.1, 0.1])[0].item() == 0.1
    with pytest.raises(TypeError, match="int64"):
        tn.tensor([1], requires_grad=True)
    with pytest.raises(TypeError, match="floats, integers or booleans"):
        tn.tensor(["a"])


def test_an_ndarray_on_the_left_is_recorded(device):
    x = leaf([1.0, 2.0], device)
    y = np.array([3.0, 4.0]) * x
    assert isinstance(y, tn.Tensor)
    y.sum().backward()
    close(x.grad, [3, 4])
    assert x.grad.dtype == np.float32


def test_numpy_is_read_only(device):
    with pytest.raises(ValueError, match="read-only"):
        (leaf([1.0], device) * 2).numpy()[0] = 0


@pytest.mark.parametrize(
    "lose",
    [
        np.asarray,
        lambda t: t + np.sum([t, t]),
        lambda t: tn.tensor([t, t]),
        np.median,
        np.cumprod,
        lambda t: t % 2,
        lambda t: np.add(np.ones(2), t, out=np.ones(2)),
    ],
)
def test_a_gradient_is_never_lost_silently(lose):
    x = leaf([1.0, 2.0], "cpu")
    with pytest.raises(TypeError, match=r"t\.numpy\(\).*np\.stack"):
        lose(x)
    lose(x.detach())
    with tn.no_grad():
        lose(x)


def test_numpy_cannot_write_into_a_tensor():
    x = tn.ones(2)
    for write in (
        lambda: np.add(x, 1, out=x),
        lambda: np.add.at(x, [0], 1),
        lambda: np.copyto(x, 0),
    ):
        with pytest.raises(TypeError, match="cannot write"):
            write()
    close(x, [1, 1])


def test_what_has_no_gradient_just_works(device):
    x = leaf([[1.0, -2.0]], device)
    assert ((x > [0, 0]) & np.isfinite(x)).numpy().tolist() == [[True, False]]
    assert x.argmax(1).item() == 0
    assert (x != 0).all()
    assert f"{x.sum():.1f}" == "-1.0"
    assert [float(t) for t in x[0]] == [1, -2]


@pytest.mark.parametrize(
    ("habit", "spelling"),
    [
        (lambda t: t.sum(dim=0), "axis="),
        (lambda t: t.var(0, keepdim=True), "keepdims="),
        (lambda t: t.std(unbiased=True), "ddof="),
        (lambda t: t.argmax(dim=0), "axis="),
        (lambda t: t.flatten(1), "reshape"),
        (lambda t: tn.cat([t, t]), "np.concatenate"),
        (lambda t: t.view(-1), "reshape"),
        (lambda t: t.transpose(0, 1), r"swapaxes\(0, 1\)"),
        (lambda t: t[None].transpose(2, 1), r"swapaxes\(2, 1\)"),
        (lambda t: t.to(np.float64), "astype"),
        (lambda t: t.float(), r"astype\(np.float32\)"),
        (lambda t: t.double(), r"astype\(np.float64\)"),
        (lambda t: t.long(), r"astype\(np.int64\)"),
        (lambda t: t.clone(), r"t.copy\(\)"),
        (lambda t: t.cpu(), r'to\("cpu"\)'),
        (lambda t: t.cuda(), r'to\("cuda"\)'),
        (lambda t: t.masked_fill(t > 0, 0), "np.where"),
        (lambda t: t.requires_grad_(), "requires_grad = True"),
    ],
)
def test_a_pytorch_habit_gets_our_spelling(habit, spelling):
    with pytest.raises((TypeError, ValueError, AttributeError), match=spelling):
        habit(tn.ones(2, 3))


def test_an_index_out_of_range(device):
    x = tn.ones(2, 3, device=device)
    for index in ([2], (slice(None), [-4]), (..., tn.tensor([3], device=device))):
        with pytest.raises(IndexError):
            x[index]
    assert x[..., [2, -3]].shape == (2, 2)


def test_copies_are_new_leaves(device):
    x = leaf([1.0], device)
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        (twin * 2).backward()
        assert (twin.grad.item(), x.grad, twin.device) == (2, None, device)


def test_one_seed_gives_the_same_draws_on_every_device():
    draws = []
    for device in ("cpu", "cuda"):
        tn.manual_seed(5)
        draws.append((tn.randn(3, device=device) + tn.rand(3, device=device)).numpy())
    assert np.array_equal(*draws)
    assert tn.rand(50_000, dtype=np.float16).max().item() < 1


def test_a_gradient_crosses_devices():
    x = leaf([1.0, 2.0], "cpu")
    (x.to("cuda") ** 2).sum().backward()
    assert x.grad.device == "cpu"
    close(x.grad, [2, 4])


def test_mixed_devices():
    here, there = tn.ones(2, 2), tn.ones(2, 2, device="cuda")
    stats = nn.BatchNorm1d(2, affine=False)
    for mix in (here.__add__, here.__matmul__, here.__lt__, nn.Linear(2, 2), stats):
        with pytest.raises(RuntimeError, match=r"\.to\('cuda'\)"):
            mix(there)


NO_GPU = """
import types
def count(): raise RuntimeError("cudaErrorInsufficientDriver")
cupy = sys.modules["cupy"] = types.ModuleType("cupy")
cupy.ndarray = type("ndarray", (), {})
cupy.cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(getDeviceCount=count))
"""


@pytest.mark.parametrize(
    ("setup", "advice"), [("sys.modules['cupy'] = None", "pip install"), (NO_GPU, "nvidia-smi")]
)
def test_no_cupy_or_no_gpu(setup, advice):
    code = "import tinynorm as tn\ntry: tn.ones(1).to('cuda')\nexcept RuntimeError as e: print(e)"
    assert advice in python(f"import sys\n{setup}\n{code}")


@pytest.mark.parametrize("given", [[1, 2], [1.0, 2.0]])
@pytest.mark.parametrize("options", [{}, {"dtype": np.float64}])
def test_full_like_is_numpys(given, options):
    t = tn.tensor(given)
    got, expected = (np.full_like(x, fill_value=1.5, **options) for x in (t, t.numpy()))
    assert got.dtype == expected.dtype and got.numpy().tolist() == expected.tolist()


def test_pytorchs_names_are_not_offered():
    t = tn.ones(2)
    assert "reshape" in dir(t) and "view" not in dir(t) and not hasattr(t, "view")
