"""A wheel and a git URL, in new environments outside the checkout.

The extras `lessons`, `mpi`, `pretrained` and `site` do their jobs in the tests of those names, each
in an environment of its own. `cuda12` and `cuda13` have no job without a GPU.
"""

import functools
import shutil

import pytest

from tests.support import installs
from tests.support.helpers import ROOT
from tinynorm.course.sources import NAMES


@pytest.fixture
def run(tmp_path):
    return functools.partial(installs.run, cwd=tmp_path)


def test_with_no_extra_from_a_wheel_and_from_git(installed, run, tmp_path):
    scripts, script = installed(), shutil.copy(ROOT / "examples" / "two_layers.py", tmp_path)
    assert "bigram" in run(scripts / "tinynorm", "train", "transformer", "--epochs", "1")
    assert ".[lessons]" in run(scripts / "tinynorm", "lessons", status=2)
    for source in ("wheel", "git"):
        if source == "git":
            url = f"git+{ROOT.as_uri()}"
            installs.pip(scripts, "install", "--force-reinstall", "--no-deps", url)
        assert "held-out accuracy" in run(scripts / "tinynorm", "train")
        assert "FAILED" not in run(scripts / "python", "-m", "tinynorm", "check")
        assert "should be `h`" in run(scripts / "tinynorm", "diagnose", script, status=1)
        run(scripts / "tinynorm", "lessons", source, "--no-open")
        lessons, solutions = tmp_path.glob(f"{source}/*.ipynb"), tmp_path.glob(f"{source}/sol*/*")
        assert len([*lessons]) - 1 == len([*solutions]) == len(NAMES)
        assert "Begin with" in run(scripts / "tinynorm", "progress", source)


def test_fast(installed, run):
    code = """if True:
        import tinynorm as tn
        x, layer = tn.randn(64, 128, requires_grad=True), tn.nn.LayerNorm(128)
        dy = tn.randn(64, 128)
        with tn.use_kernels(False):
            (plain,) = tn.grad(layer(x), x, dy)
        print(tn.Tape(y := layer(x))[0].op, abs(tn.grad(y, x, dy)[0] - plain).max().item() < 1e-5)
    """
    assert run(installed("fast") / "python", "-c", code).split() == ["FusedNorm", "True"]


def test_the_start_page(installed, run):
    run(installed("lessons") / "tinynorm", "lessons", ".", "--no-open")
    assert "Executing" in run(installed("lessons") / "jupyter", "execute", "00_start_here.ipynb")
