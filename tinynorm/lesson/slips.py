"""A slip that nobody foresaw: `diagnose`'s own small edits, tried on an answer.

If one makes it right in every case, the feedback says what was wrong there, and not what is right.
"""

import ast
import linecache
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import fresh
from tinynorm.checks.diagnosis.edits import Edit, Editor
from tinynorm.checks.diagnosis.explaining import Cause, of_an_edit
from tinynorm.checks.diagnosis.scope import Scope
from tinynorm.checks.diagnosis.slips import SLIPS
from tinynorm.checks.diagnosis.vocabulary import Context
from tinynorm.checks.differences import quietly
from tinynorm.checks.usercode.text import Text
from tinynorm.checks.usercode.watching import watched

SECONDS, MOST_ENTRIES, MOST_ROUNDS = 3, 10**5, 2000
# The answer's arguments, the other values that it might have asked for, and a test of its result.
Case = tuple[Sequence, dict[str, Any], Callable[[Any], bool]]


def slip_in(
    answer: Callable, cases: Sequence[Case], forward: Callable | None = None
) -> Cause | None:
    """None if no one edit will do. An edit may use a phrase of `forward`."""
    deadline = time.monotonic() + SECONDS
    with quietly(), suppress(SyntaxError, LookupError):  # a lambda, or no source
        text, phrases = text_of(answer), phrases_of(forward) if forward else []
        for edit in sorted(edits_of(answer, text, cases[0], phrases), key=lambda edit: edit.cost):
            if time.monotonic() > deadline:
                break
            with suppress(Exception):  # most edits make nonsense
                edited = bounded(definition_in(ast.parse(text.changed(edit.changes)), answer))
                if all(passes(edited, answer, case) for case in cases):
                    return of_an_edit(replace(edit, was=told_apart(edit, text)))
    return None


def told_apart(edit: Edit, text: Text) -> str:
    """An exponent with its base, since one line may have the same number twice."""
    numbers = (node for node in text.parents if isinstance(node, ast.Constant))
    node: Any = next((n for n in numbers if text.span(n)[0] == edit.changes[0].start), None)
    if node is None or edit.slip != "power" or text.of(node) != edit.was:
        return edit.was
    while not isinstance(node, ast.BinOp):
        node = text.parents[node]
    return text.of(node)


def text_of(function: Any) -> Text:
    file = function.__code__.co_filename if hasattr(function, "__code__") else ""
    return Text(file, "".join(linecache.getlines(file)))


def definition_in(tree: ast.AST, function: Any) -> ast.FunctionDef:
    found = {(n.name, n.lineno): n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)}
    code = getattr(function, "__code__", None)
    return found[code and (code.co_name, code.co_firstlineno)]  # type: ignore[index]


def phrases_of(forward: Callable) -> list[str]:
    nodes = ast.walk(definition_in(text_of(forward).tree, forward))
    return [ast.unparse(node) for node in nodes if isinstance(node, ast.BinOp)]


def edits_of(answer: Callable, text: Text, case: Case, phrases: list[str]) -> Iterator[Edit]:
    (arguments, others, _), definition = case, definition_in(text.tree, answer)

    def run() -> None:
        with suppress(Exception):  # shapes that do not fit have a cause too
            answer(*map(fresh, arguments))

    variables = others | watched(run).get(answer.__code__, {})
    scope = Scope(variables, answer.__globals__, set(), MOST_ENTRIES)
    for statement in ast.walk(definition):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Return) and statement.value:
            edits = Editor(text, statement.value, np.zeros(1), scope, Context(phrases)).edits()
            # A factor that is put in can make up for any slip, and so shows none.
            yield from (e for e in edits if e.slip in SLIPS and e.slip != "factor missing")


def bounded(definition: Any) -> Any:
    """An edit may keep a loop from ever ending, so each round draws on a finite supply."""
    for loop in (node for node in ast.walk(definition) if isinstance(node, ast.While | ast.For)):
        loop.body.insert(0, ast.parse("next(_rounds)").body[0])
    return definition


def passes(definition: ast.FunctionDef, answer: Callable, case: Case) -> bool:
    arguments, others, is_right = case
    scope = answer.__globals__ | fresh(others) | {"_rounds": iter(range(MOST_ROUNDS))}
    exec(compile(ast.Module([definition], []), "<edit>", "exec"), scope)
    return is_right(scope[definition.name](*map(fresh, arguments)))
