"""Every workload beside PyTorch, as our time over theirs. With a GPU, it is measured too.

A norm meets the faster of eager PyTorch and torch.compile, which needs a C++ compiler.

Run: python benchmarks/speed.py [norms] [steps] [memory] [profile] [--plot FILE]
"""

import argparse
import cProfile
import math
import statistics
import tracemalloc
from collections import Counter
from unittest import mock

import numpy as np
import torch
import workloads
from timing import Timing, machine, race, seconds

import tinynorm as tn
from tinynorm import plots
from tinynorm.backend import DeviceError, load_cupy
from tinynorm.kernels import memory as recycling

TIMES = f"{'':44}{'tinynorm':>12} {'PyTorch':>12}"
RATIO = "   ratio (least to most)"


def label(name, shape, last):
    return f"{name}{', channels last' * last} {'×'.join(map(str, shape))}"


def finishing(fn, device):
    """A GPU call returns before its work is done, so wait for it."""
    return fn if device == "cpu" else lambda: (fn(), load_cupy().cuda.runtime.deviceSynchronize())


def norms(device):
    print(f"\n{TIMES} {'compiled':>12}{RATIO}{'   over the floor' * (device == 'cpu')}")
    timings = {}
    for case in workloads.norm_cases():
        runners = [workloads.norm(library, *case, device) for library in (tn, torch)]
        runners.append(workloads.norm(torch, *case, device, compiled=True))
        timing = timings[case] = race(*(finishing(fn, device) for fn in runners), rounds=7)
        floor = statistics.median(seconds(workloads.floor(case[1])) for _ in range(3))
        over = f"{statistics.median(timing.ours) / floor:14.1f}" * (device == "cpu")
        print(f"{label(*case):44}{timing}{over}", flush=True)
    summary("up to 3 million numbers", {c: t for c, t in timings.items() if is_usual(c)})
    summary("larger", {c: t for c, t in timings.items() if not is_usual(c)})
    return timings


def is_usual(case):
    return math.prod(case[1]) <= workloads.USUAL


def summary(title, timings):
    ratios = {label(*case): timing.ratio for case, timing in timings.items()}
    by_round = [statistics.geometric_mean(r) for r in zip(*(t.ratios for t in timings.values()))]
    worst = max(ratios, key=ratios.get)
    print(
        f"{title}: geometric mean {statistics.geometric_mean(ratios.values()):.2f} "
        f"({min(by_round):.2f} to {max(by_round):.2f} by round); worst {ratios[worst]:.2f}, "
        f"{worst}; {sum(r > 1 for r in ratios.values())} of {len(ratios)} are over 1"
    )


def steps(device):
    print(f"\n{TIMES}{RATIO}")
    pairs = {f"training step: {name}": workloads.steps(name, device) for name in workloads.STEPS}
    if device == "cpu":
        pairs["a chain of 300 small ops"] = workloads.chain(tn), workloads.chain(torch)
    timings = {}
    for name, pair in pairs.items():
        timings[name] = race(*pair, rounds=31)
        print(f"{name:44}{timings[name]}", flush=True)
    return timings


def traced(fn):
    """The bytes that fn's result holds on to, and the most that were in use on the way."""
    fn()
    with mock.patch.object(recycling, "RECYCLED", np.inf):  # reused memory would go uncounted
        tracemalloc.start()
        result = fn()  # noqa: F841
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return held, peak


def memory():
    print(f"\n{'KB kept for backward, beyond x and y':44}    kernel  plain op composite         x")
    for name, (shapes, _) in workloads.NORMS.items():
        forward = workloads.norm(tn, name, shapes[2], False).forward
        row, x_bytes = f"{label(name, shapes[2], False):44}", 4 * math.prod(shapes[2])
        for mode in (tn.use_kernels(True), tn.use_kernels(False), tn.decompose()):
            with mode:
                row += f"{(traced(forward)[0] - x_bytes) / 1e3:10.0f}"
        print(f"{row}{x_bytes / 1e3:10.0f}")


def profile():
    """The share of each function's own time. The profiler makes Python's part look larger."""
    cases = [("WeightNorm", (512, 64), False), ("GroupNorm", (32, 64, 7, 7), False)]
    runners = {label(*case): workloads.norm(tn, *case) for case in cases}
    runners |= {name: workloads.steps(name)[0] for name in workloads.STEPS}
    for name, fn in runners.items():
        fn()
        with cProfile.Profile() as profiler:
            seconds(fn, budget=2)
        shares = Counter()
        for entry in profiler.getstats():
            shares[getattr(entry.code, "co_qualname", entry.code)] += entry.inlinetime
        top = (
            f"{function} {time / shares.total():.0%}" for function, time in shares.most_common(8)
        )
        print(f"\n{name}: {', '.join(top)}")


def draw(by_norm: dict[tuple, Timing], others: dict[str, Timing]):
    rows: dict[str, list[Timing]] = {name: [timing] for name, timing in others.items()}
    for name, shape, last in filter(is_usual, by_norm):
        rows.setdefault(name + ", channels last" * last, []).append(by_norm[name, shape, last])
    alt = "Our time over PyTorch's for each workload, on a logarithmic scale. Left of 1 is faster."
    fig, ax = plots.figure(alt=alt, size=(8, 1.2 + 0.33 * len(rows)))
    for row, timings in enumerate(rows.values()):
        for i, t in enumerate(timings):
            spread = [[t.ratio - min(t.ratios)], [max(t.ratios) - t.ratio]]
            style = {
                "fmt": "o",
                "ms": 3.5 + 1.3 * i,
                "color": plots.COLORS[row < len(others)],
                "lw": 0.8,
            }
            ax.errorbar(t.ratio, row + 0.17 * (i - (len(timings) - 1) / 2), xerr=spread, **style)
    ax.axvline(1, color="black", lw=1)
    ax.set(xscale="log", yticks=range(len(rows)), yticklabels=list(rows))
    ax.set(xlabel="our time ÷ PyTorch's (larger dots: larger inputs; bars: the rounds)")
    ax.set_xticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
    ax.invert_yaxis()
    return fig


def has_gpu():
    try:
        return bool(load_cupy()) and torch.cuda.is_available()
    except DeviceError:
        return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["norms", "steps", "memory", "profile"])
    parser.add_argument("--plot", default="tinynorm-speed.png")
    args = parser.parse_args()
    print(machine())
    with tn.use_kernels(True):  # so that a missing Numba is an error
        timings = [part("cpu") if part.__name__ in args.parts else {} for part in (norms, steps)]
        if any(timings):
            draw(*timings).savefig(args.plot, dpi=130)
        for part in (memory, profile):
            if part.__name__ in args.parts:
                part()
        if has_gpu():
            print(f"\nOn {torch.cuda.get_device_name()}:")
            norms("cuda"), steps("cuda")
        else:
            print("\nNo GPU that both CuPy and PyTorch can use: nothing was measured on one.")
