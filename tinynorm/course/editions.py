"""The notebooks that are cut from one source: for a learner, solved, for a teacher, and to read.

A source has each solution between nbgrader's markers.
"""

import ast
import re

from tinynorm.course import sources
from tinynorm.course.sources import CORE, EXERCISE, START, Cell, Notebook, prose, tagged
from tinynorm.course.versions import stamped

SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n(.*?)\n *### END SOLUTION$", re.M | re.S)
HIDDEN = re.compile(r"\n*### BEGIN HIDDEN TESTS\n.*?### END HIDDEN TESTS", re.S)
BLANK = r"\1# YOUR CODE HERE\n\1raise NotImplementedError()"
WRITE_HERE = "YOUR ANSWER HERE"
RESUME = (
    "*Coming back after a break?* Python has forgotten the cells above your place, and would stop "
    "with a `NameError`. Click where you left off, and choose "
    "**Run ▸ Run All Above Selected Cell**."
)


def for_learner(name: str) -> Notebook:
    """With a blank in place of each solution, and a link to it. A teacher can grade it as it is."""
    cells = cut(name, BLANK, WRITE_HERE)
    for cell in cells:
        if heading := EXERCISE.search(cell["source"]):
            place = f"solutions/{solved_name(name)}.ipynb#{sources.anchor(heading[1])}"
            cell["source"] += f"\n\nStuck? See [the solution]({place})."
    bar = links(name, f"[Start page and syllabus]({START}.ipynb)")
    return notebook("learner", framed(cells, bar, RESUME))


def solved(name: str) -> Notebook:
    """With each solution in place."""
    back = f"**This copy holds the solutions.** [Back to your own](../{name}.ipynb)"
    return notebook("solved", framed(ungraded(cut(name, r"\2", r"\2")), back))


def for_reader(name: str) -> Notebook:
    """For the repository, where it is shown with its outputs."""
    solutions = "`tinynorm lessons` gives you a copy to work in, and the solutions."
    return notebook(
        "reader",
        framed(
            ungraded(cut(name, BLANK, WRITE_HERE)), links(name, "[Syllabus](README.md)"), solutions
        ),
    )


def for_teacher(name: str) -> Notebook:
    """For nbgrader. It is handed out alone, so it links nowhere, and no cell reveals an answer."""
    cells = [cell for cell in for_class(name) if not tagged(cell, "reveals")]
    for cell in (cell for cell in cells if tagged(cell, "check")):
        cell["source"] = graded(cell["source"])
    return notebook("teacher", [cells[0], prose(RESUME), *cells[1:]])


def graded(check: str) -> str:
    """The mark is the verdict that the student sees, and its words are the feedback."""
    lines, last = check.split("\n"), ast.parse(check).body[-1].lineno - 1
    lines[last] = f"outcome = {lines[last]}"
    hidden = ["### BEGIN HIDDEN TESTS", "assert outcome, outcome", "### END HIDDEN TESTS"]
    return "\n".join([*lines, "outcome", *hidden])


def start_page(place: str = "local") -> Notebook:
    """How to work, the cell that shows progress, and the syllabus from the course's README."""
    elsewhere = "browser" if place == "local" else "local"
    cells: list[Cell] = [
        cell | {"metadata": {}} for cell in sources.read(START) if not tagged(cell, elsewhere)
    ]
    readme = (sources.COURSE / "README.md").read_text(encoding="utf-8")
    return notebook("start", [*cells, prose(readme[readme.index("## Syllabus") :].strip())])


def solved_name(name: str) -> str:
    """It differs near its start, so that even a narrow tab tells it from the learner's own."""
    return name.replace("_", "_solved_", 1)


def for_class(name: str) -> list[Cell]:
    """Without the cells that only the course's own tests use, and with what nbgrader needs."""
    cells = [cell for cell in sources.read(name) if not tagged(cell, "wrong", "also", "claim")]
    number = ""
    for cell in cells:
        number = heading[2] if (heading := EXERCISE.search(cell["source"])) else number
        is_answer, is_check = bool(SOLUTION.search(cell["source"])), tagged(cell, "check")
        is_written = is_answer and cell["cell_type"] == "markdown"  # and so graded by hand
        if is_answer or is_check:
            cell["metadata"]["nbgrader"] = {
                "schema_version": 3,
                "grade_id": "written"
                if is_written
                else f"{'answer' if is_answer else 'check'}-{number}",
                "solution": is_answer,
                "grade": is_check or is_written,
                "locked": is_check,
                "task": False,
            } | ({"points": 1} if is_check or is_written else {})
    return cells


def cut(name: str, in_code: str, in_prose: str) -> list[Cell]:
    """With something else in place of each solution."""
    cells = for_class(name)
    for cell in cells:
        blank = in_code if cell["cell_type"] == "code" else in_prose
        cell["source"] = SOLUTION.sub(blank, cell["source"])
    return cells


def ungraded(cells: list[Cell]) -> list[Cell]:
    for cell in cells:
        cell["metadata"].pop("nbgrader", None)
    return cells


def links(name: str, home: str) -> str:
    """Along the core, to which an elective leads back."""
    before = [f"[← {sources.title(other)}]({other}.ipynb)" for other in CORE if other < name]
    after = [f"[{sources.title(other)} →]({other}.ipynb)" for other in CORE if other > name]
    return " · ".join([*before[-1:], home, *after[:1]])


def framed(cells: list[Cell], bar: str, note: str = "") -> list[Cell]:
    """With a bar of links after the introduction, and again at the end."""
    return [cells[0], prose(f"{bar}\n\n{note}".strip()), *cells[1:], prose(f"---\n\n{bar}")]


def notebook(edition: str, cells: list[Cell]) -> Notebook:
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
    }
    cells = [cell | {"id": f"cell-{i}"} for i, cell in enumerate(cells)]
    whole = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return stamped(whole, edition)
