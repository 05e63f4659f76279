"""Our work holds BLAS to one thread, and leaves the setting as it found it."""

import numpy as np
import pytest

from tests.support.helpers import close, normal, python
from tinynorm import blas, nn, toy
from tinynorm.cli import check, main

threadpoolctl = pytest.importorskip("threadpoolctl")


def threads():
    """Of NumPy's BLAS. SciPy brings one of its own, which we never call."""
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools if "scipy.libs" not in pool["filepath"]}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpoolctl.threadpool_limits(2, "blas"):
        if threads() != {2}:
            pytest.skip("this BLAS cannot be told how many threads to use")
        yield


def test_fit():
    model, seen = nn.Linear(1000, 1000), []
    model.register_forward_hook(lambda *_: seen.append(threads()))
    toy.fit(model, (normal(4, 1000), np.arange(4)), epochs=1, progress=False)
    assert seen == [{1}] and threads() == {2}


@pytest.mark.parametrize(
    "sizes", [(63, 2001, 777), (777, 2001, 63), (512, 1000, 10), (1, 10**5, 1)]
)
def test_a_product_is_the_same_whatever_the_setting(sizes):
    a, b = normal(*sizes[:2]), normal(*sizes[1:])
    y = blas.product(a, b)
    close(y, a @ b, 1e-13)
    assert threads() == {2}
    with threadpoolctl.threadpool_limits(1):
        close(blas.product(a, b), y, 0)


def test_the_commands(monkeypatch):
    monkeypatch.setattr(check, "run", lambda args: threads())
    assert main(["check"]) == {1} and threads() == {2}


def test_runs_that_overlap():
    with blas.one_thread:
        with blas.one_thread:
            assert threads() == {1}
        assert threads() == {1}
    assert threads() == {2}


def test_importing_changes_nothing():
    code = """if True:
        import numpy, threadpoolctl
        threadpoolctl.threadpool_limits(2)
        import tinynorm.cli, tinynorm.lesson, tinynorm.toy
        print(threadpoolctl.threadpool_info()[0]["num_threads"])
    """
    assert python(code).strip() == "2"
