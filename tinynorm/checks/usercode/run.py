"""Running a program: once to see what it does, and then again and again with a value changed."""

import gc
import linecache
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tinynorm.checks.usercode import arrays
from tinynorm.checks.usercode.function import Function
from tinynorm.checks.usercode.hook import Editing, Hook
from tinynorm.checks.usercode.loading import Loaded, Loading
from tinynorm.checks.usercode.script import Script
from tinynorm.checks.usercode.shield import Interrupted, Shield
from tinynorm.checks.usercode.sources import Texts, is_users
from tinynorm.checks.usercode.tracker import Tracker
from tinynorm.checks.usercode.values import Applied, Key, Value

RUN_SECONDS, ALL_SECONDS = 30, 120
MOST_VALUES, MOST_BYTES = 1_000_000, 6 * 2**30
OUR_CALL = "<the call"  # how the name of a program begins that we have written ourselves
DATA = {"array", "randint", "integers", "choice", "loadtxt", "load"}
Change = Callable[[np.ndarray], np.ndarray]


class Enough(BaseException):
    """The run has shown all that was wanted of it."""


@dataclass
class Run:
    values: list[Value] = field(default_factory=list)
    applied: list[Applied] = field(default_factory=list)
    numbers: dict[Key, np.ndarray] = field(default_factory=dict)  # of the values that were wanted
    is_cut_short: bool = False  # by us, with nothing amiss
    error: BaseException | None = None  # what ended it, if it did not end well


@dataclass
class Runner:
    """One program, and what its runs share."""

    program: Script | Function
    on_run: Callable[[], object] = lambda: None
    loaded: dict[Key, Loaded] = field(default_factory=dict)
    seeds: dict[Key, tuple] = field(default_factory=dict)
    count: int = 0
    horizon: int = 0  # if it is known how many values a run must make to show all its passes
    shuffles: bool = False  # the rows of each array of data, so that other samples come first

    def __post_init__(self) -> None:
        self.deadline, self.start_bytes = time.monotonic() + ALL_SECONDS, peak_bytes()

    def on(self, texts: Texts) -> "Runner":
        """A runner of the program with these texts in place of its own, on the same clock."""
        loaded = {key: replace(data, span=range(0)) for key, data in self.loaded.items()}
        other = Runner(self.program.edited(texts), self.on_run, loaded, horizon=2 * self.horizon)
        other.deadline = self.deadline
        return other

    @property
    def is_spent(self) -> bool:
        return time.monotonic() > self.deadline or peak_bytes() > self.start_bytes + MOST_BYTES

    def run(
        self,
        changes: Mapping[Key, Change],
        wanted: Collection[Key] = (),
        is_enough: Callable[[Run], bool] | None = None,
        editing: Editing | None = None,
    ) -> Run:
        """Apply `changes` as values are made. Keep the numbers of `wanted`, and then stop."""
        run, deadline = Run(), min(time.monotonic() + RUN_SECONDS, self.deadline)
        next_look = started = time.monotonic()

        def on_value(value: Value, x: Any) -> Any:
            if self.shuffles and value.op in DATA and value.shape and not value.parents:
                x[...] = x[np.roll(np.arange(len(x)), len(x) // 2).tolist()]
            if value.key in changes:
                x = arrays.with_numbers(x, changes[value.key](arrays.numbers(x)))
            if value.key in wanted:
                run.numbers[value.key] = arrays.numbers(x)
            if len(run.numbers) == len(wanted) > 0 or (is_enough and is_enough(run)):
                run.is_cut_short = True
            tick()
            return x

        def tick(site: int = 0) -> None:
            nonlocal next_look
            if run.is_cut_short:
                raise Enough
            if (now := time.monotonic()) >= next_look:
                if now > self.deadline:
                    raise Interrupted(f"the check has run out of its {ALL_SECONDS} s")
                if now > deadline or len(run.values) > MOST_VALUES:
                    raise Interrupted(
                        f"it is still running after {RUN_SECONDS} s or {MOST_VALUES:,} operations"
                    )
                if peak_bytes() > self.start_bytes + MOST_BYTES:
                    raise Interrupted(f"it takes over {MOST_BYTES >> 30} GB of memory")
                next_look = now + 0.01

        tracker = Tracker(on_value)
        loading = Loading(self.loaded, tracker.values, is_first=not self.count)
        shield = Shield(self.seeds, loading.has_read_a_file)
        hook = Hook(self.program.sites, tracker, shield, loading, tick, editing)
        run.values, run.applied = tracker.values, tracker.applied
        self.count += 1
        self.on_run()
        try:
            with shield.up():
                self.program.start(hook)
        except (Exception, Enough, Interrupted, SystemExit) as error:
            if not run.is_cut_short and (not isinstance(error, SystemExit) or error.code):
                run.error = error
        tracker.entries.clear()
        if time.monotonic() > started + 0.3:  # it may have left much data in cycles
            gc.collect()
        return run


def trouble(error: BaseException | str) -> str:
    """What has ended a run, in words, and on which of the user's lines."""
    if isinstance(error, str):
        return f"{error}."
    if isinstance(error, Interrupted):
        what = f"{error}."
    elif isinstance(error, ModuleNotFoundError):
        what = f"it imports `{error.name}`, which is not installed."
    elif isinstance(error, SystemExit):
        what = f"it exits with {error.code!r}. If it takes arguments, give them after its name."
    else:
        cause = error.msg if isinstance(error, SyntaxError) else f"{error!s:.400}".rstrip(".")
        what = f"it stops with {type(error).__name__}: {cause}."
        if re.search(r"float(32|64)|\bDouble\b", cause):
            what += " Note that it is run in float64."
    return f"{what}\n  {place}" if (place := place_of(error)) else what


def place_of(error: BaseException) -> str:
    """The last of the user's own lines that an error passed through."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return line_at(error.filename, error.lineno)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    frames = [frame for frame in frames if not frame.filename.startswith(OUR_CALL)]
    return line_at(frames[-1].filename, frames[-1].lineno or 0) if frames else ""


def line_at(file: str, lineno: int) -> str:
    text = linecache.getline(file, lineno).strip()
    return f"line {lineno} of {os.path.basename(file)}: {text:.200}"


def peak_bytes() -> int:
    """The most memory that this process has held, where the system tells."""
    with suppress(ImportError, AttributeError):
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else 1024 * peak
    return 0
