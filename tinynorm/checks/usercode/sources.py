"""Which files are the user's, and the text of a script or of a notebook's cells."""

import ast
import importlib.util
import json
import linecache
import os
import re
import site
from collections.abc import Mapping
from pathlib import Path

import numpy as np

OURS = str(Path(__file__).parents[2]) + os.sep
# In a browser, the standard library is a zip file, which only one of its modules can show.
LIBRARIES = [Path(ast.__file__).parent, Path(np.__file__).parents[1], *site.getsitepackages()]
NOT_THE_USERS = (OURS, "<frozen", *(f"{folder}{os.sep}" for folder in LIBRARIES))
Texts = Mapping[str, str]  # of files, or of a notebook's cells, by the names that a traceback shows


def is_users(file: str) -> bool:
    return not file.startswith(NOT_THE_USERS) and "site-packages" not in file


def parts_of(path: Path) -> dict[str, str]:
    """A script's text, or that of each cell of a notebook, by the name that a traceback shows."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {str(path)!r}: give a .py file or a notebook")
    if path.suffix == ".ipynb":
        parts = {name: "".join(cell["source"]) for name, cell in notebook_at(path)[1].items()}
    else:
        parts = {str(path): text_of(path)}
    for name, text in parts.items():
        linecache.cache[name] = len(text), None, text.splitlines(True), name
    return parts


def notebook_at(path: Path) -> tuple[dict, dict[str, dict]]:
    """The whole, and each of its code cells by name."""
    try:
        notebook = json.loads(path.read_bytes())
        cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
        for cell in cells:
            cell["source"] = "".join(cell["source"]).splitlines(True)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path.name} is not a notebook as Jupyter saves one: {error}") from None
    return notebook, {f"{path}, code cell {n}": cell for n, cell in enumerate(cells, 1)}


def text_of(path: Path) -> str:
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeDecodeError):
        raise ValueError(f"{path.name} is not text in UTF-8, as Python needs: save it so") from None


def tree_of(text: str, file: str) -> ast.Module:
    try:
        return ast.parse(text, file)
    except SyntaxError:
        if file.endswith(".py") and os.path.isfile(file):
            raise
        return ast.parse(without_magics(text), file)  # it is a notebook's cell


def without_magics(cell: str) -> str:
    """A cell as plain Python, with its lines where they were."""
    if re.match(r"\s*%%(?!time|capture)", cell):  # it is in another language
        return ""
    cell = re.sub(r"(?m)^([ \t]*)%time ", r"\1", cell)
    return re.sub(r"(?m)^([ \t]*)([%!]+[\w./].*|[\w.]+\?+)$", r"\1pass", cell)
