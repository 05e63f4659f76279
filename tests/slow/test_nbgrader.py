"""docs/teaching.md, for real."""

import csv
import html
import json
import subprocess
import sys

import pytest

from lessons import proof
from tinynorm.cli import main
from tinynorm.course import editions, sources
from tinynorm.course.sources import tagged

nbformat = pytest.importorskip("nbformat")
pytest.importorskip("nbgrader")


def nbgrader(folder, *arguments):
    subprocess.run([sys.executable, "-m", "nbgrader", *arguments], cwd=folder, check=True)


def test_no_handout_holds_an_answer(tmp_path):
    main(["lessons", str(tmp_path), "--instructor", "--no-open"])
    nbgrader(tmp_path, "generate_assignment", "lesson*")
    for name in sources.NAMES:
        notebook = nbformat.read(tmp_path / "release" / f"lesson{name[:2]}" / f"{name}.ipynb", 4)
        assert proof.answers_in(notebook.cells, name) == []
        assert not any(
            word in json.dumps(notebook) for word in ("SOLUTION", "HIDDEN", "solutions/")
        )


def exercises(name):
    """For each, its check and the cells before it: the solution, the `also`s and the `wrong`s."""
    answers = []
    for cell in (cell for cell in sources.read(name) if cell["cell_type"] == "code"):
        if tagged(cell, "wrong", "also") or editions.SOLUTION.search(cell["source"]):
            answers.append(cell)
        elif tagged(cell, "check"):
            yield cell, answers
            answers = []


def submitted(start, answers, folder):
    notebook = nbformat.read(start, 4)
    for cell, answer in zip([c for c in notebook.cells if "YOUR CODE HERE" in c.source], answers):
        cell.source = editions.SOLUTION.sub(r"\2", answer)
    folder.mkdir(parents=True)
    nbformat.write(notebook, folder / start.name)


@pytest.mark.parametrize("name", sources.CORE)
def test_the_mark_is_what_the_student_was_told(name, tmp_path):
    assignment, found = f"lesson{name[:2]}", list(exercises(name))
    main(["lessons", str(tmp_path), "--instructor", "--no-open"])
    main(["lessons", str(tmp_path / "own"), "--no-open"])
    nbgrader(tmp_path, "generate_assignment", assignment)
    handout = tmp_path / "release" / assignment / f"{name}.ipynb"
    right = [answers[0]["source"] for _, answers in found]
    (main_one,) = [k for k, (check, _) in enumerate(found) if tagged(check, "main")]
    also, wrong = (
        [c["source"] for c in found[main_one][1] if tagged(c, t)] for t in ("also", "wrong")
    )

    def with_this(answer):
        return [f"{text}\n{answer}" if k == main_one else text for k, text in enumerate(right)]

    students = {f"also_{k}": (handout, with_this(also[k])) for k in range(3)}
    students |= {"solved": (handout, right), "untouched": (handout, [])}
    students["slipped"] = tmp_path / "own" / handout.name, with_this(wrong[0])
    for student, (start, answers) in students.items():
        submitted(start, answers, tmp_path / "submitted" / student / assignment)
    nbgrader(tmp_path, "autograde", assignment)
    nbgrader(tmp_path, "generate_feedback", assignment, "--student=slipped")
    nbgrader(tmp_path, "export")

    with open(tmp_path / "grades.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["assignment"] == assignment]
    marks = dict.fromkeys(students, len(right)) | {"untouched": 0, "slipped": len(right) - 1}
    assert {row["student_id"]: float(row["score"]) for row in rows} == marks
    assert {float(row["max_score"]) for row in rows} == {len(right) + 1}  # and the written question
    for student in "solved", "untouched":  # no cell needs one that the handout leaves out
        graded = nbformat.read(tmp_path / "autograded" / student / assignment / handout.name, 4)
        others = [c for c in graded.cells if c.cell_type == "code" and not tagged(c, "check")]
        assert not any(o.output_type == "error" for c in others for o in c.outputs)
    feedback = next(tmp_path.glob("feedback/slipped/*/*.html")).read_text(encoding="utf-8")
    words = " ".join(html.unescape(feedback).rpartition("Not right yet")[2].split())
    assert wrong[0].partition("\n")[0].removeprefix("# says: ") in words
