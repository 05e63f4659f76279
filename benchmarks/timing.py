"""How everything here is timed: alternating rounds in one process, as a ratio to a peer."""

import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_info

PAUSE = 0.3  # seconds: one library's idle threads spin for a while, and would slow the other


@dataclass
class Timing:
    ours: list[float]  # seconds a call, one figure a round
    peers: list[list[float]]

    @property
    def theirs(self) -> list[float]:
        return min(self.peers, key=statistics.median)

    @property
    def ratios(self) -> list[float]:
        return [a / b for a, b in zip(self.ours, self.theirs)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    def __str__(self) -> str:
        times = [f"{1e3 * statistics.median(t):9.3f} ms" for t in (self.ours, *self.peers)]
        spread = f"{min(self.ratios):.2f} to {max(self.ratios):.2f}"
        return f"{' '.join(times)}   {self.ratio:5.2f} ({spread})"


def seconds(fn: Callable[[], object], budget: float = 0.12) -> float:
    """The median time of a call, over about `budget` seconds, after one call to warm up."""
    fn()
    times, end = list[float](), time.perf_counter() + budget
    while time.perf_counter() < end or len(times) < 3:
        start = time.perf_counter()
        fn()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(ours: Callable[[], object], *peers: Callable[[], object], rounds: int = 7) -> Timing:
    """Our time beside each peer's. The ratio is to the fastest of them."""
    timing = Timing([], [[] for _ in peers])
    for _ in range(rounds):
        for fn, times in zip((ours, *peers), (timing.ours, *timing.peers)):
            time.sleep(PAUSE)
            times.append(seconds(fn))
    return timing


def machine() -> str:
    about = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = re.findall(r"model name\s*: (.*)", about)[:1] or [platform.processor()]
    blas = [pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"]
    return (
        f"{processor[0]}, {torch.get_num_threads()} threads, Python {platform.python_version()}, "
        f"NumPy {np.__version__} (BLAS for {blas[0]}), PyTorch {torch.__version__}"
    )
