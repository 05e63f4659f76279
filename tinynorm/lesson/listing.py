"""Showing the library's real source in a notebook."""

import ast
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

from tinynorm.course.sources import PACKAGE

GO_ON = "If this notebook is from an earlier version, just read on: nothing depends on this cell."


@dataclass(repr=False)
class Listing:
    path: str
    text: str
    is_note: bool = False

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str | None:
        if self.is_note:
            return None  # so that it shows as plain text
        language = "python" if self.path.endswith(".py") else "cpp"
        return f"From `tinynorm/{self.path}`:\n\n```{language}\n{self.text}\n```"


def source(path: str, name: str = "") -> Listing:
    """A file of the library, such as "norms/l2.py", or a class, function or Class.method in it.

    A notebook may be older than the library. So for what is not there, it shows a short note.
    """
    absent = f"This version of tinynorm has no {f'{name} in ' if name else ''}{path}."
    if not (PACKAGE / path).is_file():
        return Listing(path, f"{absent} {GO_ON}", is_note=True)
    if not name:
        return Listing(path, (PACKAGE / path).read_text(encoding="utf-8").rstrip("\n"))
    if name in (found := definitions(path)):
        return Listing(path, found[name])
    names = ", ".join(known for known in found if "." not in known) or "no definitions"
    return Listing(path, f"{absent} That file has {names}. {GO_ON}", is_note=True)


def definitions(path: str) -> dict[str, str]:
    """The text of each class, function and method in a file, by its dotted name."""
    text = (PACKAGE / path).read_text(encoding="utf-8") if path.endswith(".py") else ""
    lines, found = text.splitlines(), {}

    def collect(parent: Any, prefix: str) -> None:
        for node in parent.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                start = min(item.lineno for item in [node, *node.decorator_list])
                found[prefix + node.name] = dedent("\n".join(lines[start - 1 : node.end_lineno]))
                collect(node, f"{prefix}{node.name}.")

    collect(ast.parse(text), "")
    return found
