"""Keeping a run from doing harm by accident. It is no sandbox: code that means to get out, can.

Files are written to a scratch folder, nothing is drawn or printed, and the random streams, which
start alike in each run, are put back afterwards.
"""

import io
import logging
import os
import random
import re
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tinynorm.checks.usercode import arrays
from tinynorm.checks.usercode.values import Key, Site

WINDOWS = re.compile(
    "matplotlib|mpl_toolkits|seaborn|pandas.plotting|plotly|IPython|tkinter|turtle|pygame|webbrowser"
)
SHOWERS = {"show", "imshow", "waitKey"}
SEEDERS = {"seed", "default_rng", "RandomState", "Random", "manual_seed"}
SAVERS = re.compile("save|imwrite|export|^to_(hdf|parquet|feather)")  # some never tell Python
# Python announces these before it does them. See sys.addaudithook.
CHANGES = re.compile(r"os\.(remove|rename|mkdir|rmdir|truncate|chmod|link|symlink)|shutil\.rmtree")
STARTS = re.compile(r"subprocess\.Popen|os\.(system|exec|fork|posix_spawn|spawn)|sqlite3\.connect$")
WRITING = os.O_WRONLY | os.O_RDWR


class Refused(BaseException):
    """A library was about to change this path, or (with none) to start another program."""


class Interrupted(BaseException):
    """The program cannot go on here. The message says why. No `except Exception` stops it."""


class Blank:
    """What a call gives that was not made: it takes anything, and does nothing."""

    def __call__(self, *args: Any, **kwargs: Any) -> "Blank":
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __getattr__(self, name: str) -> "Blank":
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    __getitem__ = __setitem__ = __enter__ = __call__

    def __exit__(self, *error: Any) -> None:
        pass


class Shield:
    def __init__(self, seeds: dict[Key, tuple], on_read: Callable[[], None]) -> None:
        self.seeds, self.seeded, self.on_read = seeds, 0, on_read
        self.undo, self.scratch, self.has_torch = ExitStack(), "", False
        self.moved: set[str] = set()  # the paths that stand in the scratch folder for this run

    @contextmanager
    def up(self) -> Iterator[None]:
        listen()
        with self.undo as undo:
            self.scratch = undo.enter_context(
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            )
            undo.callback(os.chdir, os.getcwd())
            undo.callback(logging.root.setLevel, logging.root.level)
            undo.callback(setattr, logging.root, "handlers", list(logging.root.handlers))
            changed = {"stdin": io.StringIO(), "dont_write_bytecode": True}
            changed |= {"path": list(sys.path), "argv": list(sys.argv)}
            for place, name, value in [
                *((sys, *c) for c in changed.items()),
                (tempfile, "tempdir", self.scratch),
            ]:
                undo.callback(setattr, place, name, getattr(place, name))
                setattr(place, name, value)
            nowhere = undo.enter_context(open(os.devnull, "w", errors="ignore"))  # noqa: SIM115
            quiet = redirect_stdout(nowhere), redirect_stderr(nowhere), np.errstate(all="ignore")
            for manager in (*quiet, np.printoptions(), warnings.catch_warnings(action="ignore")):
                undo.enter_context(manager)
            undo.enter_context(same_draws(in_torch=False))
            self.meet_torch()
            yield

    def meet_torch(self) -> None:
        """Its settings, as soon as it has been imported."""
        if not self.has_torch and (torch := arrays.torch()):
            self.has_torch, stream = True, torch.default_generator
            self.undo.callback(stream.set_state, stream.get_state())
            self.undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            self.undo.enter_context(torch.enable_grad())
            stream.manual_seed(0)
            torch.set_default_dtype(torch.float64)

    def call(self, site: Site, home: str, f: Any, args: tuple, kwargs: dict) -> Any:
        """Call a library's function, unless it would wait, draw or write."""
        self.meet_torch()
        name = str(getattr(f, "__name__", ""))
        if f is input or name in ("getpass", "breakpoint", "set_trace"):
            raise Interrupted(f"it waits for {name}()")
        if f is time.sleep:
            self.on_read()  # it stands for a slow load as well as a file does
            return None
        if (WINDOWS.match(home) and name != "imread") or name in SHOWERS:
            return Blank()
        if name in SEEDERS and kwargs.get("seed") is None:  # with no seed, or one from the clock
            given = args if args and args[0] is not None else ()
            self.seeded += 1
            args, kwargs = (
                self.seeds.setdefault((site.number, self.seeded), given or (self.seeded,)),
                {},
            )
        if SAVERS.search(name) and not home.startswith("numpy"):
            self.moved.update(paths_among([None, *args, *kwargs.values()]).values())
        while True:
            try:
                return self.watched(f, args, kwargs)
            except Refused as refusal:
                # Move the argument that names it, which may lack the ending that np.save adds.
                paths = paths_among(
                    [getattr(f, "__self__", None), *args, *kwargs.values()]
                ).values()
                named = {p for p in paths if any(a.startswith(p) for a in refusal.args)}
                if named <= self.moved or name in ("makedirs", "mkdir"):
                    return Blank()
                self.moved |= named | set(refusal.args)

    def watched(self, f: Any, args: tuple, kwargs: dict) -> Any:
        if self.moved:
            given: list = [getattr(f, "__self__", None), *args, *kwargs.values()]
            for n, path in paths_among(given).items():
                given[n] = self.in_scratch(given[n], path)
            f = getattr(given[0], f.__name__) if isinstance(given[0], Path) else f
            args, kwargs = (
                tuple(given[1 : 1 + len(args)]),
                dict(zip(kwargs, given[1 + len(args) :])),
            )
        outside, NOW.shield = getattr(NOW, "shield", None), self
        try:
            return f(*args, **kwargs)
        finally:
            NOW.shield = outside

    def in_scratch(self, x: str | Path, path: str) -> str | Path:
        twin = Path(self.scratch, *Path(path).parts[1:])
        if path.startswith(self.scratch) or not (path in self.moved or os.path.isfile(twin)):
            return x
        twin.parent.mkdir(parents=True, exist_ok=True)
        return twin if isinstance(x, Path) else str(twin)

    def hear(self, event: str, arguments: tuple) -> None:
        if STARTS.match(event):
            raise Refused
        if event == "open" and not arguments[2] & WRITING:
            self.on_read()
        elif event == "open" or CHANGES.match(event):
            paths = [path_in(x) for x in arguments[: 1 if event == "open" else 2]]
            if theirs := [p for p in paths if p and not p.startswith((self.scratch, os.devnull))]:
                raise Refused(*theirs)


@contextmanager
def same_draws(in_torch: bool) -> Iterator[None]:
    """Start the global random streams afresh, as dropout needs, and then restore them."""
    with ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        np.random.seed(0)
        random.seed(0)
        if in_torch:
            stream = sys.modules["torch"].default_generator
            undo.callback(stream.set_state, stream.get_state())
            stream.manual_seed(0)
        yield


NOW = threading.local()  # the shield that is up in this thread, if any


@cache
def listen() -> None:
    """Python cannot take a listener off again, so there is one, which is idle between runs."""

    def listener(event: str, arguments: tuple) -> None:
        if shield := getattr(NOW, "shield", None):
            shield.hear(event, arguments)

    sys.addaudithook(listener)


def paths_among(given: list) -> dict[int, str]:
    """The arguments that may name a file: the first text, and later ones such as "b.txt"."""
    texts = [n for n, x in enumerate(given) if path_in(x) and (n or not isinstance(x, str))]
    return {
        n: path_in(given[n])
        for n in texts
        if n == texts[0] or re.search(r"\w[./]\w", str(given[n]))
    }


def path_in(x: Any) -> str:
    is_path = isinstance(x, Path) or (isinstance(x, str) and 0 < len(x) < 1000 and "\0" not in x)
    return os.path.abspath(x) if is_path else ""
