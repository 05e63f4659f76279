"""Lifting one answer out of a notebook, as it was typed, with all that it needs to run."""

import ast
import re
import symtable
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tinynorm.checks.usercode.sources import without_magics
from tinynorm.checks.usercode.text import shared_in

# Such as `MyOp.backward = mine`, `options["axis"] = 0` or `axes.append(0)`.
CHANGE = re.compile(r"(\w+)(?:(?:\.\w+|\[.*?\])+ \S?= |\.(?:append|extend|insert|add|update)\()")


@dataclass
class Statement:
    """One at the top level of a cell."""

    text: str
    cell: int

    def __post_init__(self) -> None:
        self.node = ast.parse(self.text).body[0]
        top = symtable.symtable(self.text, "<cell>", "exec")
        self.binds = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
        self.reads = {s.get_name() for s in top.get_symbols() if s.is_referenced()}
        self.reads |= self.binds if isinstance(self.node, ast.AugAssign) else set()
        if change := CHANGE.match(ast.unparse(self.node)):
            self.binds.add(change[1])
        if isinstance(self.node, ast.For | ast.While):  # what a loop leaves behind is an accident
            self.binds.clear()
        self.calls = shared_in(top)  # which are read later, when its functions are called

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def packages(self) -> set[str]:
        """Those that it imports, also inside a function."""
        nodes = list(ast.walk(self.node))
        names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
        names += [n.module or "." for n in nodes if isinstance(n, ast.ImportFrom)]
        return {name.partition(".")[0] for name in names}

    def renamed(self, names: Mapping[str, str]) -> str:
        """Its text, with other names for some global variables."""
        if self.is_import:
            node = ast.parse(self.text).body[0]
            (alias,) = node.names  # type: ignore[attr-defined]
            alias.asname = names.get(alias.asname or alias.name, alias.asname)
            return ast.unparse(node)
        lines = [line.encode() for line in self.text.split("\n")]  # a tree counts in bytes
        for row, column, old in sorted(places(self.node, set(names)), reverse=True):
            start, rest = lines[row - 1][:column], lines[row - 1][column:].decode()
            lines[row - 1] = start + re.sub(rf"\b{old}\b", names[old], rest, count=1).encode()
        return b"\n".join(lines).decode()


def places(node: ast.AST, names: set[str], is_top: bool = True) -> Iterator[tuple[int, int, str]]:
    """Where these names stand, except in a function that has an argument of that name."""
    if isinstance(node, ast.Name) and node.id in names:
        yield node.lineno, node.col_offset, node.id
    if is_top and isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name in names:
        yield node.lineno, node.col_offset, node.name
    signature = getattr(node, "args", None)
    arguments = ast.walk(signature) if isinstance(signature, ast.arguments) else ()
    inside = names - {a.arg for a in arguments if isinstance(a, ast.arg)}
    for child in ast.iter_child_nodes(node):
        yield from places(child, names if child is signature else inside, is_top=False)


def statements_of(cells: Sequence[str]) -> list[Statement]:
    """With the comments right above each, and an import for each name. A broken cell has none."""
    found: list[Statement] = []
    for number, cell in enumerate(cells):
        with suppress(SyntaxError, ValueError):
            found += [Statement(text, number) for text in texts_in(cell)]
    return found


def texts_in(cell: str) -> Iterator[str]:
    cell = cell.replace("\r\n", "\n")
    try:
        body = ast.parse(cell).body
    except SyntaxError:
        body = ast.parse(cell := without_magics(cell)).body
    lines, end = cell.split("\n"), 0
    for node in body:
        start = min(n.lineno for n in [node, *getattr(node, "decorator_list", ())]) - 1
        is_alone = start >= end and not any(
            n.lineno == node.end_lineno for n in body if n is not node
        )
        while start > end and lines[start - 1].startswith("#"):
            start -= 1
        end = node.end_lineno or 0
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in imported_by(node):
                node.names = [alias]
                yield ast.unparse(node)
        else:
            yield "\n".join(lines[start:end]) if is_alone else ast.unparse(node)


def imported_by(node: ast.Import | ast.ImportFrom) -> list[ast.alias]:
    """With a `*` spelled out."""
    if node.names[0].name != "*":
        return list(node.names)
    names: dict = {}
    with suppress(ImportError):
        exec(ast.unparse(node), {}, names)
    return [ast.alias(name) for name in names]


def versions_of(name: str, statements: list[Statement], given: Collection[str]) -> Iterator[list]:
    """Each definition of that name, the last first, with what it needs.

    Its helpers are taken as they stand after its own cell, and then as at the notebook's end.
    """
    for i in reversed([i for i, statement in enumerate(statements) if name in statement.binds]):
        after_its_cell = sum(statement.cell <= statements[i].cell for statement in statements)
        yield (first := needed_by(i, after_its_cell, statements, given))
        if (last := needed_by(i, len(statements), statements, given)) != first:
            yield last


def needed_by(
    answer: int, called_at: int, statements: list[Statement], given: Collection[str]
) -> list[Statement]:
    """That statement, and what it uses if it is called at that place, in the notebook's order."""

    def definition(name: str, before: int) -> list[int]:
        """The last before that place, or else the first after: cells may be run in any order."""
        binding = [i for i, statement in enumerate(statements) if name in statement.binds]
        return [i for i in binding if i < before][-1:] or binding[:1]

    chosen = [answer]
    for i in chosen:
        statement = statements[i]
        wanted = [(name, i) for name in statement.reads]
        wanted += [(name, called_at) for name in statement.calls - statements[answer].binds]
        found = {j for name, place in wanted if name not in given for j in definition(name, place)}
        chosen += found - set(chosen)
    return [statements[i] for i in sorted(chosen)]
