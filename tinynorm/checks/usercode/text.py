"""A file's text with its syntax tree, and changes that leave the rest as its author typed it."""

import ast
import itertools
import re
import symtable
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tinynorm.checks.usercode.sources import tree_of
from tinynorm.checks.usercode.values import Slot

OPEN, CLOSE = "(\f", "\f)"  # brackets that may prove needless. Python reads \f as a space.
BRACKETS = re.compile(r"\(\f([^\f]*)\f\)")


@dataclass(frozen=True)
class Change:
    """New text for the characters from `start` to `stop`."""

    file: str
    start: int
    stop: int
    text: str

    def overlaps(self, other: "Change") -> bool:
        return self.file == other.file and self.start < other.stop and other.start < self.stop


class Text:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.text, self.lines = file, text, text.split("\n")
        self.starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self.tree = tree_of(text, file)
        self.parents = {c: p for p in ast.walk(self.tree) for c in ast.iter_child_nodes(p)}
        self.slots: dict[Slot, Any] = {
            (file, n.lineno, n.col_offset, n.end_lineno or 0, n.end_col_offset or 0): n
            for n in self.parents
            if isinstance(n, ast.expr)
        }

    @cached_property
    def shared(self) -> set[str]:
        """The global variables that its functions use."""
        return shared_in(symtable.symtable(ast.unparse(self.tree), self.file, "exec"))

    def span(self, node: Any) -> tuple[int, int]:
        def offset(lineno: int, column: int) -> int:  # a tree counts columns in bytes
            return self.starts[lineno - 1] + len(self.lines[lineno - 1].encode()[:column].decode())

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def of(self, node: Any) -> str:
        return self.text[slice(*self.span(node))]

    def around(self, node: Any) -> Iterator[Any]:
        """The node, and each that holds it, from the inside out."""
        while node is not None:
            yield node
            node = self.parents.get(node)

    def statement_on(self, lineno: int) -> Any:
        """The innermost that covers this line."""
        statements = (node for node in self.parents if isinstance(node, ast.stmt))
        covering = [s for s in statements if s.lineno <= lineno <= (s.end_lineno or 0)]
        return max(covering, key=lambda s: (s.lineno, s.col_offset), default=None)

    def change(self, node: Any, text: str) -> Change:
        return Change(self.file, *self.span(node), text)

    def lineno_of(self, change: Change) -> int:
        """The first line on which it makes a difference."""
        old, new = (
            re.sub(r"[()\f]", "", t) for t in (self.text[change.start : change.stop], change.text)
        )
        pairs = enumerate(zip(old.split("\n"), new.split("\n")))
        return (
            self.text.count("\n", 0, change.start)
            + 1
            + next((n for n, (a, b) in pairs if a != b), 0)
        )

    def changed(self, changes: Iterable[Change], node: Any = None) -> str:
        """The whole text, or one node's, with these changes."""
        start, stop = self.span(node) if node else (0, len(self.text))
        text = self.text[start:stop]
        for change in sorted((c for c in changes if c.file == self.file), key=lambda c: -c.start):
            text = text[: change.start - start] + change.text + text[change.stop - start :]
        return text

    def tidied(self, change: Change, node: Any) -> Change:
        """Without the brackets that make no difference to this node's tree."""

        def tree(text: str) -> str:
            whole = self.changed([Change(self.file, change.start, change.stop, text)], node)
            try:
                return ast.dump(ast.parse(f"({whole})"))
            except SyntaxError:
                return ""

        text = change.text
        while OPEN in text:
            bare, kept = (BRACKETS.sub(form, text, 1) for form in (r"\1", r"(\1)"))
            text = bare if tree(bare) == tree(kept) and "\n" not in bare else kept
        return Change(self.file, change.start, change.stop, text)


def shared_in(top: symtable.SymbolTable) -> set[str]:
    """The global variables that the functions and classes within it use."""
    tables = top.get_children()
    for table in tables:
        tables += table.get_children()
    return {s.get_name() for table in tables for s in table.get_symbols() if s.is_global()}


def bracket(text: str) -> str:
    return OPEN + text + CLOSE
