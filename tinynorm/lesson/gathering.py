"""`gather`: the learner's answers, from their saved notebooks, as one program.

The program's frame is `my_library.py` among the lessons' sources, where a line `# gather: NAME`
stands for each piece. An answer takes the place of the course's solution if the library still
computes the same with it. So what the check last said, and whether it was saved, does not matter.
"""

import builtins
import hashlib
import importlib
import os
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tinynorm import files
from tinynorm.course import editions, sources, versions
from tinynorm.course.sources import CORE
from tinynorm.lesson.answers import Statement, statements_of, versions_of
from tinynorm.lesson.exercising import results_of
from tinynorm.tables import table

FILE, NUMPY = "my_library.py", "import numpy as np"
PLACE = re.compile(r"^# gather: (\w+)$", re.M)
SEAL = "\n\n# `lesson.gather()` writes this file anew only if you have not edited it: {}\n"
FROM_THE_FRAME = {CORE[0]: {"tape", "gradients"}}  # which the lesson supplies too


@dataclass
class Piece:
    name: str
    lesson: str
    exercise: str
    statements: list[Statement]
    why_not: str = ""  # it is the learner's own

    @property
    def place(self) -> str:
        return f"lesson {int(self.lesson[:2])}, exercise {self.exercise}"


@dataclass(repr=False)
class Gathered:
    """`path` is the library. `yours` and `filled_in` name its pieces, unless it was left alone."""

    path: Path
    yours: list[str]
    filled_in: list[str]
    text: str

    def __repr__(self) -> str:
        return self.text


def gather(folder: str | os.PathLike = ".") -> Gathered:
    """Write `my_library.py` beside the lessons, from the right answers in them as last saved.

    It needs NumPy alone. Each answer stands as you wrote it, with the helpers that it calls. One
    that is missing or wrong is filled in, and marked so. A file that you have edited is left alone.
    """
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"there is no folder {folder}: name the one that has your lessons")
    path = Path(folder, FILE)
    if os.path.lexists(path) and not is_as_written(path):
        text = f"You have edited {path}, so it stays as it is. To gather anew, rename it first."
        return Gathered(path, [], [], text)
    frame = (sources.COURSE / "source" / FILE).read_text(encoding="utf-8")
    pieces = solutions(PLACE.findall(frame))
    expected = results_of(assembled(frame, pieces))
    for name in pieces:
        pieces[name] = own_or_solution(name, pieces, Path(folder), frame, expected)
    text = assembled(frame, pieces).rstrip()
    sealed = (text + SEAL.format(fingerprint(text))).encode()
    if not (path.exists() and path.read_bytes() == sealed):
        files.replace(path, sealed)
        importlib.invalidate_caches()  # so that `import my_library` finds it at once
    yours = [name for name, piece in pieces.items() if not piece.why_not]
    rows = [
        [p.name, p.place, f"filled in: {p.why_not}" if p.why_not else "yours"]
        for p in pieces.values()
    ]
    summary = f"{path} is written. {len(yours)} of its {len(pieces)} pieces are yours."
    return Gathered(
        path, yours, [n for n in pieces if n not in yours], f"{summary}\n\n{table(rows)}"
    )


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def is_as_written(path: Path) -> bool:
    whole = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    text = whole.rstrip().rpartition("\n\n")[0]
    return whole == text + SEAL.format(fingerprint(text))


def solutions(names: list[str]) -> dict[str, Piece]:
    found = {}
    for lesson in CORE[:-1]:
        for cell in editions.cut(lesson, r"\2", r"\2"):  # with each solution in place
            kind, _, exercise = (
                cell["metadata"].get("nbgrader", {}).get("grade_id", "").partition("-")
            )
            for statement in read([cell["source"]]) if kind == "answer" else ():
                for name in statement.binds & set(names):
                    found[name] = Piece(name, lesson, exercise, [statement])
    return {name: found[name] for name in names}


def read(cells: list[str]) -> list[Statement]:
    """The library has an `Op` of its own, and no use for the mark of a blank."""
    cells = [re.sub(r"(?m)^ *# YOUR CODE HERE\n", "", cell) for cell in cells]
    return statements_of([re.sub(r"\b(?:tn|tinynorm)\.Op\b", "Op", cell) for cell in cells])


def own_or_solution(
    name: str, pieces: dict[str, Piece], folder: Path, frame: str, expected: list
) -> Piece:
    """The learner's last definition of that name which works. Or else the solution, and why."""
    piece = pieces[name]
    path = folder / f"{piece.lesson}.ipynb"
    if not (notebook := versions.opened(path)):
        why_not = "its notebook cannot be read" if path.exists() else "its notebook is not here"
        return replace(piece, why_not=why_not)
    cells = [versions.joined(c["source"]) for c in notebook["cells"] if c["cell_type"] == "code"]
    statements, reasons = read(cells), []
    given = {other.name for other in pieces.values() if other.lesson == piece.lesson} - {name}
    given |= {"Op", *FROM_THE_FRAME.get(piece.lesson, ())}
    for version in versions_of(name, statements, given):
        own = replace(piece, statements=version)
        reason = foreign(own) or misfit(assembled(frame, pieces | {name: own}), expected)
        if not reason:
            return own
        reasons.append(reason)
    return replace(piece, why_not=[*reasons, "your notebook has none that Python can read"][0])


def foreign(piece: Piece) -> str:
    packages = {package for statement in piece.statements for package in statement.packages}
    packages -= {"numpy", *sys.stdlib_module_names}
    return f"yours needs {min(packages)}, and not only NumPy" if packages else ""


def misfit(text: str, expected: list) -> str:
    try:
        results = results_of(text)
    except NotImplementedError:
        return "it is not yet answered, or not saved"
    except RecursionError:
        return "yours goes round for ever"
    except (Exception, SystemExit) as error:
        return f"yours raises {type(error).__name__}. Is all it needs in its cell?"
    is_same = len(results) == len(expected) and all(
        got.shape == want.shape and np.allclose(got, want, 0, 1e-5 * np.abs(want).max() + 1e-12)
        for got, want in zip(results, expected)
    )
    return "" if is_same else "yours is not right yet"


def assembled(frame: str, pieces: dict[str, Piece]) -> str:
    """The frame with each piece in its place, and their imports at the top."""
    supplied, imports = statements_of([frame]), [NUMPY]
    there = {statement.text for statement in supplied}
    taken = {*pieces, *dir(builtins), *(name for s in supplied for name in s.binds)}

    def text_of(place: re.Match) -> str:
        piece, texts = pieces[place[1]], list[str]()
        names = new_names(piece, there, taken)
        for statement in piece.statements:
            if (text := statement.renamed(names)) not in there:
                (imports if statement.is_import else texts).append(text)
        there.update(texts, imports)
        taken.update(names.get(name, name) for s in piece.statements for name in s.binds)
        marks = [f"# Mine, from {piece.place}."]
        if piece.why_not:
            marks = [f"# Filled in: the course's solution to {piece.place}."]
        marks += [
            f"# My {old} is {new} here, since that name is taken." for old, new in names.items()
        ]
        return "\n".join([*marks, "\n\n\n".join(texts)])

    return PLACE.sub(text_of, frame).replace(NUMPY, "\n".join(imports), 1)


def new_names(piece: Piece, there: Collection[str], taken: set[str]) -> dict[str, str]:
    """For each helper whose name already means something else. One that calls it differs too."""
    names: dict[str, str] = {}
    while clashes := {
        name
        for statement in piece.statements
        if statement.renamed(names) not in there
        for name in statement.binds & taken - {piece.name, *names}
    }:
        for name in sorted(clashes):
            names[name] = next(n for k in range(2, 99) if (n := f"{name}_{k}") not in taken)
    return names
