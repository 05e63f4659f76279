"""Other code for a function that is already defined: compiled again from its text, or an edit."""

import ast
import functools
import inspect
import itertools
import linecache
import types
from collections.abc import Iterator
from typing import Any

from tinynorm.checks.usercode.rewrite import rewritten
from tinynorm.checks.usercode.sources import Texts, tree_of
from tinynorm.checks.usercode.values import Site


class Twins:
    """`texts` take the place of their files' own. With `sites`, the code goes through the hook."""

    def __init__(self, texts: Texts, sites: list[Site] | None = None) -> None:
        self.texts, self.sites = texts, sites
        self.compiled: dict[tuple[str, int], list[types.CodeType]] = {}

    def of(self, live: types.CodeType) -> types.CodeType | None:
        """None if its text cannot be found, or has changed since it was defined."""
        file = live.co_filename
        text = "".join(linecache.getlines(file))
        for n, plains in enumerate(functions_in(text, file)):
            for k, plain in enumerate(plains):
                if is_same_text(plain, live):
                    if (file, n) not in self.compiled:
                        self.compiled[file, n] = self.anew(
                            file, self.texts.get(file, text), n, plains
                        )
                    return self.compiled[file, n][k]
        return None

    def anew(self, file: str, text: str, n: int, plains: list) -> list[types.CodeType]:
        """The functions of the text's nth statement."""
        tree = tree_of(text, file)
        future = [
            s for s in tree.body if isinstance(s, ast.ImportFrom) and s.module == "__future__"
        ]
        nodes = (
            node
            for node in ast.walk(tree.body[n])
            if isinstance(node, ast.FunctionDef | ast.Lambda)
        )
        for node, plain in zip(sorted(nodes, key=lambda node: node.lineno), plains):
            keep_closure(node, plain.co_freevars if file in self.texts else ())
        module = ast.fix_missing_locations(ast.Module([*future, tree.body[n]], []))
        if self.sites is None:
            return by_place(compile(module, file, "exec", dont_inherit=True))
        return by_place(rewritten(module, file, self.sites))


@functools.lru_cache(32)
def functions_in(text: str, file: str) -> list[list[types.CodeType]]:
    """Those of each of a file's statements."""
    try:
        tree = tree_of(text, file)
        codes = by_place(compile(tree, file, "exec", dont_inherit=True))
    except SyntaxError:
        return []
    ends = [0, *(statement.end_lineno or 0 for statement in tree.body)]
    return [[c for c in codes if a < c.co_firstlineno <= b] for a, b in itertools.pairwise(ends)]


def keep_closure(node: Any, names: tuple[str, ...]) -> None:
    """New code must name the same outer variables as the old, though an edit has dropped one."""
    if names:
        unused = ast.parse(f"({', '.join(names)}) if False else None", mode="eval").body
        for part in ast.walk(unused):
            ast.copy_location(part, node)
        if isinstance(node, ast.Lambda):
            node.body = ast.copy_location(
                ast.IfExp(ast.Constant(True), node.body, unused), node.body
            )
        else:
            node.body.append(ast.Expr(unused))


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def by_place(module: types.CodeType) -> list[types.CodeType]:
    """Its functions, without the code of classes and comprehensions."""
    named = (c for c in codes_in(module) if c.co_name == "<lambda>" or c.co_name[0] != "<")
    functions = (code for code in named if code.co_flags & inspect.CO_OPTIMIZED)
    return sorted(functions, key=lambda code: (code.co_firstlineno, code.co_qualname))


def is_same_text(plain: types.CodeType, live: types.CodeType) -> bool:
    """Whether the file still holds this function. pytest's own rewriting only adds to one."""

    def place(code: types.CodeType) -> tuple:
        return code.co_qualname, code.co_firstlineno, code.co_freevars

    def outline(code: types.CodeType) -> set:
        constants = {c for c in code.co_consts if isinstance(c, int | float)}
        return {*code.co_names, *code.co_varnames, *constants}

    if plain.co_name == "<lambda>" and plain.co_code != live.co_code:  # two may share a line
        return False
    return place(plain) == place(live) and outline(plain) <= outline(live)
