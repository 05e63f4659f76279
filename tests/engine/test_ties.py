"""eigh and svd at equal values, and CuPy's quiet failures. The truths are finite differences."""

import numpy as np
import pytest

import tinynorm as tn
from tests.support.helpers import close, leaf, normal, passes

TURN = np.linalg.qr(normal(3, 3))[0]
TIED = {
    "identity": np.eye(3),
    "a pair": TURN @ np.diag([2.0, 2, 0.5]) @ TURN.T,
    "a small pair": np.diag([300.0, 1, 1]),
    "a batch": np.stack([3 * np.eye(3), np.diag([1.0, 2, 3])]),
}


def polar(a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh


def rebuilt(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * s[..., None, :] ** 3) @ vh


def whitening(a):
    w, v = np.linalg.eigh(a)
    return (v / np.sqrt(w[..., None, :])) @ v.swapaxes(-1, -2)


def logarithm(a):
    """At the identity the vectors' gradient is 0, and their share of a's is not."""
    w, v = np.linalg.eigh(a)
    return (v * np.log(w[..., None, :])) @ v.swapaxes(-1, -2)


@pytest.mark.parametrize("name", TIED)
@pytest.mark.parametrize("fn", [polar, rebuilt, whitening, logarithm])
def test_a_result_that_does_not_care_where_the_vectors_point(fn, name, device):
    passes(tn.gradcheck(fn, tn.tensor(TIED[name], device=device)))
    wide, narrow = (leaf(TIED[name], device, dtype) for dtype in (np.float64, np.float32))
    dy = normal(*wide.shape)
    close(tn.grad(fn(narrow), narrow, dy)[0], tn.grad(fn(wide), wide, dy)[0], 1e-4)


def test_a_recorded_pass_takes_only_the_vectors_that_are_not_tied():
    a, v = TIED["a pair"], normal(3, 3)
    passes(tn.gradcheck(lambda a: np.linalg.eigh(a)[1][:, 0] ** 2, a, order=2))
    for fn in (polar, whitening, logarithm):
        with pytest.raises(ValueError, match="are equal"):
            tn.jvp(fn, a, v)


@pytest.mark.parametrize("shape", [(4, 8), (16, 32), (32, 128)])
def test_whitening_a_batch_with_fewer_samples_than_features(shape):
    def zca(x):
        centered = x - x.mean(0)
        w, v = np.linalg.eigh(centered.T @ centered / len(x))
        return centered @ (v * (w + 1e-5) ** -0.5) @ v.T

    x, dy, way = (normal(*shape, seed=i) for i in range(3))
    slope = ((zca(x + 1e-4 * way) - zca(x - 1e-4 * way)) * dy).sum() / 2e-4
    close((tn.grad(zca(x := leaf(x, "cpu")), x, dy)[0] * way).sum(), slope, 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_result_that_cares_only_a_little(dtype):
    w, v = np.linalg.eigh(leaf(np.diag([1.0, 1, 2]), "cpu", dtype))
    with pytest.raises(ValueError, match="are equal"):
        (((v * w) @ v.T).sum() + 1e-3 * v[0, 0] * v[1, 0]).backward()


def test_tall_and_of_low_rank():
    passes(tn.gradcheck(polar, np.eye(4, 2)))
    for a in (np.ones((3, 3)), np.ones((4, 2))):
        passes(tn.gradcheck(rebuilt, a))


@pytest.mark.parametrize("a", [*TIED.values(), np.eye(4, 2), np.ones((3, 3)), np.zeros((2, 3))])
def test_second_derivatives_of_the_values(a, device):
    x, v = leaf(a, device), normal(*a.shape)
    (dx,) = tn.grad((np.linalg.svd(x, compute_uv=False) ** 2).sum(), x, create_graph=True)
    close(tn.grad(dx, x, v)[0], 2 * v, 1e-9)  # since that is the sum of x's squares


@pytest.mark.parametrize("name", TIED)
@pytest.mark.parametrize(
    "fn",
    [
        lambda a: np.linalg.svd(a, compute_uv=False).sum() ** 2,
        lambda a: np.log(np.linalg.eigh(a)[0]).sum(-1),
    ],
)
def test_other_functions_of_the_values(fn, name):
    passes(tn.gradcheck(fn, TIED[name], order=2))


def second_of_the_largest(a):
    (da,) = tn.grad(np.linalg.svd(a, compute_uv=False)[0], a, create_graph=True)
    return da.sum()


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: np.linalg.svd(a)[0][0, 0],  # which is at its largest here, and so looks flat
        lambda a: np.linalg.eigh(a)[1][:, 0].sum(),
        lambda a: np.linalg.svd(a)[0][0, 1],
        lambda a: (polar(a * [1, 0, 0]) * normal(3, 3)).sum(),
        second_of_the_largest,
    ],
)
def test_a_result_that_does_care_is_refused(fn):
    with pytest.raises(ValueError, match="are equal"):
        fn(leaf(np.eye(3), "cpu")).backward()


@pytest.mark.parametrize("wanted", [False, True])
def test_a_singular_matrix_is_an_error_and_solve_broadcasts(wanted, device):
    zeros = tn.tensor(np.zeros((2, 2)), None, device, wanted)
    for fn in (np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.solve(a, a)):
        with pytest.raises(np.linalg.LinAlgError):
            fn(zeros)
    for a, b in ((normal(2, 2), normal(3, 2, 1)), (normal(3, 1, 2, 2), normal(4, 2, 5))):
        pair = tuple([tn.tensor(m, None, device, wanted) for m in (a, b)])
        close(tn.tensor(np.linalg.solve(*pair)), np.linalg.solve(a, b), 1e-12)
        passes(tn.gradcheck(np.linalg.solve, pair))
