"""Redraw every picture in this folder from a real run: `python figures/draw.py`."""

import contextlib
import linecache
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tinynorm as tn
from tinynorm import plots
from tinynorm.cli import main
from tinynorm.nn import functional as F

HERE = Path(__file__).absolute().parent


def pair_from(code: str, name: str) -> tuple:
    linecache.cache[name] = len(code), None, code.splitlines(True), name
    exec(compile(code, name, "exec"), names := {})
    return names["rmsnorm_forward"], names["rmsnorm_backward"]


def diagnosis() -> Figure:
    """The README's example: its code as `diagnose` marks it, and the gradients beside it."""
    readme = (HERE.parent / "README.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)\nprint\(tn.diagnose", readme, re.S)[1]
    x, dy = np.random.default_rng(3).normal(size=(2, 1, 6)) * [[[3]], [[1]]]
    dy, w, (forward, wrong) = dy + x / 3, np.ones(6), pair_from(code, "<as written>")
    (found,) = tn.diagnose((forward, wrong), (x, w)).findings
    mended = pair_from(code.replace(found.line, found.fix), "<mended>")[1]

    fig, (page, chart) = plots.figure(2, alt="", size=(10.5, 3.3), width_ratios=[1.25, 1])
    page.set_axis_off()
    page.set_title("Your code, and what tn.diagnose says", loc="left", fontweight="bold")
    rows = []
    for line in code[code.index("def rmsnorm_backward") :].strip().split("\n"):
        is_wrong = line.strip() == found.line
        rows += (
            [(f"- {line}", "#FBE0CF"), (f"+     {found.fix}", "#CDEFE3")]
            if is_wrong
            else [(f"  {line}", "none")]
        )
    for i, (text, colour) in enumerate(rows):
        box = {"facecolor": colour, "edgecolor": "none", "pad": 2}
        page.text(0, 0.88 - 0.1 * i, text, family="monospace", fontsize=11.5, bbox=box)
    said = textwrap.fill(found.message.replace("`", ""), 60)
    page.text(0, 0.12, said, fontsize=12.5, color=plots.COLORS[3])

    steps, entries = 1e-6 * np.eye(6), np.arange(1, 7)
    true = ((forward(x + steps, w)[0] - forward(x - steps, w)[0]) * dy).sum(1) / 2e-6
    chart.bar(entries, true, 0.6, color="#C8C8C8", label="the true gradient")
    for backward, style, colour, label in [
        (wrong, "X", plots.COLORS[3], "your backward"),
        (mended, "o", plots.COLORS[2], "with the line fixed"),
    ]:
        chart.plot(
            entries, backward(dy, forward(x, w)[1])[0][0], style, c=colour, ms=8, label=label
        )
    chart.set(xlabel="entry of x", ylabel="gradient of the loss")
    chart.legend(frameon=False)
    return fig


if __name__ == "__main__":
    diagnosis().savefig(HERE / "diagnose.png", dpi=130)
    main(["train", "--plot", str(HERE / "train.png")])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page = (HERE.parent / "docs" / "own-norm.md").read_text(encoding="utf-8")
        Path("mine.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
        command = re.findall(r"```sh\ntinynorm (.*)", page)[0].split()
        main([*command, "--plot", str(HERE / "compare.png")])
    rows = np.random.default_rng(0).normal(size=(4, 5))
    tn.gradcheck(F.l2_normalize, rows).plot().savefig(HERE / "gradcheck.png", dpi=110)
    # This one needs PyTorch, Numba, a quiet machine and about a quarter of an hour.
    benchmark = [sys.executable, HERE.parent / "benchmarks" / "speed.py", "norms", "steps"]
    subprocess.run([*benchmark, "--plot", HERE / "speed.png"], check=True)
