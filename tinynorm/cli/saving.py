"""Where `train --save FILE` writes, so that no run costs you what FILE held before.

A run is saved after each epoch. If FILE is taken, those saves go to FILE.unfinished, and FILE is
replaced only by a run that has come to its end.
"""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from tinynorm import files
from tinynorm.module import Module
from tinynorm.toy import History, fit, saved
from tinynorm.toy.training import has_blown_up, never_recovered

SUFFIX = ".unfinished"


def unfinished(path: Path) -> Path:
    return Path(f"{path}{SUFFIX}")


def is_taken(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if is_taken(path) else ""


def to_resume(given: Path, save: Path | None) -> tuple[Path, saved.Run, Path | None]:
    """The file to go on from, its run, and where that is to be saved."""
    path = Path(str(given).removesuffix(SUFFIX))
    if is_taken(unfinished(path)):
        run = saved.read(unfinished(path))
        if fingerprint(path) in ("", run.replaces) or (save and given != path):
            return unfinished(path), run, save or path
        if given != path:
            raise ValueError(
                f"{path} has changed since {given} began, and would be lost: add --save FILE"
            )
    run = saved.read(path)
    return path, run, save or (None if run.is_finished else path)


class Saver:
    def __init__(self, path: Path, resumed: Path | None) -> None:
        is_own = is_taken(path) and resumed is not None and resumed.samefile(path)
        is_free = is_own or not (is_taken(path) or is_taken(unfinished(path)))
        self.path, self.meanwhile = path, path if is_free else unfinished(path)
        self.replaces = "" if is_free else fingerprint(path)
        self.stopped_run = unfinished(path).read_bytes() if is_taken(unfinished(path)) else b""
        self.has_written = False

    def epoch(self, run: saved.Run) -> None:
        saved.write(dataclasses.replace(run, replaces=self.replaces), self.meanwhile)
        self.has_written = True

    def finish(self, run: saved.Run) -> None:
        saved.write(run, self.path)
        if self.meanwhile != self.path:
            files.remove(self.meanwhile)

    def give_up(self) -> str:
        """Put back what was there before a run that diverged, if anything. Says what FILE holds."""
        if self.has_written and self.meanwhile == self.path:
            return f"{self.path} has the last whole epoch"
        if self.has_written and self.stopped_run:
            files.replace(self.meanwhile, self.stopped_run)
        elif self.has_written:
            files.remove(self.meanwhile)
        return f"{self.path} stays as it was" if is_taken(self.path) else "Nothing was saved"


class Kept:
    """Stands in for `toy.fit` in a comparison, whose first run it saves or resumes."""

    def __init__(self, settings: dict, saver: Saver | None, stopped: saved.Run | None) -> None:
        self.settings, self.saver, self.stopped = settings, saver, stopped
        self.has_run = False

    def __call__(self, model: Module, *data: Any, optimizer: Any, **options: Any) -> History:
        if self.has_run:
            return fit(model, *data, optimizer=optimizer, **options)
        self.has_run = True
        if self.stopped:
            model.load_state_dict(self.stopped.weights)
            optimizer.load_state_dict(self.stopped.optimizer)
            options["resume"] = self.stopped.history

        def so_far(history: History) -> saved.Run:
            return saved.Run(self.settings, model.state_dict(), optimizer.state_dict(), history)

        def keep(history: History) -> None:
            run = so_far(history)
            is_finite = all(np.isfinite(w.numpy()).all() for w in run.weights.values())
            is_sound = is_finite and not has_blown_up(history, history.test_loss[-1])
            if self.saver and is_sound and not run.is_finished:
                self.saver.epoch(run)

        history = fit(model, *data, optimizer=optimizer, after_epoch=keep, **options)
        if self.saver and not (history.diverged or never_recovered(history)):
            self.saver.finish(so_far(history))
        return history
