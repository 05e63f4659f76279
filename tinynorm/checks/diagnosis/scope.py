"""What a line of the program can see while it runs, and working out another expression there."""

import ast
import itertools
import operator
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tinynorm.checks.usercode import arrays
from tinynorm.checks.usercode.rewrite import OPERATORS
from tinynorm.checks.usercode.sources import is_users

MOST_NAMES, MOST_ITEMS = 100, 40


class Scope:
    def __init__(self, own: Mapping, outer: Mapping, shared: set[str], most_entries: int) -> None:
        """A function may use the `shared` globals. That `x` is also its argument is mere chance."""
        code = {
            n: x for n, x in outer.items() if isinstance(x, types.ModuleType | types.FunctionType)
        }
        self.variables = dict(own)
        self.variables |= {
            n: x for n, x in outer.items() if n not in self.variables and (n in shared or n in code)
        }
        self.most_entries = most_entries

    def value(self, node: Any) -> Any:
        """As Python would give it, but for a result that is far too large."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Attribute(owner, name):
                owner = self.value(owner)
                is_private = name.startswith("__") and not name.endswith("__")
                return getattr(owner, f"_{type(owner).__name__}{name}" if is_private else name)
            case ast.Subscript(owner, index) if not isinstance(index, ast.Tuple | ast.Slice):
                return self.value(owner)[self.value(index)]
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in OPERATORS:
                name, operands = OPERATORS[type(op)], (self.value(a), self.value(b))
                arrays.refuse_if_over(self.most_entries, name, operands)
                return getattr(operator, f"__{name}__")(*operands)
            case ast.Call(function, args, keywords) if all(k.arg for k in keywords):
                f, given = self.value(function), [self.value(arg) for arg in args]
                all_given = [getattr(f, "__self__", None), *given]
                arrays.refuse_if_over(self.most_entries, getattr(f, "__name__", ""), all_given)
                return f(*given, **{str(k.arg): self.value(k.value) for k in keywords})
        return eval(compile(ast.Expression(node), "<edit>", "eval"), dict(self.variables))

    def names(self, counters: list[str]) -> dict[str, Any]:
        """Its arrays and numbers, as they are written: `x`, `self.W`, `cache["Z1"]`, `zs[k]`."""
        places = {
            f"{name}{text}": self.variables[name] + step
            for name in counters
            if type(self.variables.get(name)) is int
            for text, step in (("", 0), (" - 1", -1), (" + 1", 1))
        }
        variables = (
            (n, x)
            for n, x in self.variables.items()
            if (n[0] != "_" and n not in counters) or (is_editable(x) and np.ndim(x))
        )
        found = (
            pair for name, x in variables if name[0] != "_" for pair in held_in(name, x, places, 3)
        )
        return dict(sorted(itertools.islice(found, MOST_NAMES), key=lambda pair: "[" in pair[0]))

    def functions(self) -> list[str]:
        """The user's own that it can call."""
        methods = {
            f"self.{n}": x
            for kind in type(self.variables.get("self")).__mro__
            for n, x in vars(kind).items()
        }
        functions = {n: getattr(x, "__func__", x) for n, x in (self.variables | methods).items()}
        return [
            n
            for n, f in functions.items()
            if isinstance(f, types.FunctionType) and is_users(f.__code__.co_filename)
        ]

    def library(self, x: Any) -> str:
        """What the user calls NumPy, or PyTorch if x is a tensor."""
        module = arrays.torch() if arrays.is_tensor(x) else np
        return next((name for name, other in self.variables.items() if other is module), "np")


def held_in(name: str, x: Any, places: dict[str, int], depth: int) -> Iterator[tuple[str, Any]]:
    """In a loop, a list is indexed by the loop's counter: a fixed number fits one turn only."""
    parts: dict[str, Any] = {}
    if is_editable(x):
        yield name, x
    elif isinstance(x, dict):
        parts = {f'["{key}"]': x[key] for key in x if isinstance(key, str)}
        parts |= {
            f"[{text}]": x[k]
            for text, k in (places or {k: k for k in x}).items()
            if type(k) is int and k in x
        }
    elif isinstance(x, list | tuple):
        fixed = {str(k): k for k in range(len(x))} if len(x) < 12 else {}
        indices = places if places and isinstance(x, list) else fixed
        parts = {
            f"[{text}]": x[k]
            for text, k in indices.items()
            if -len(x) <= k < len(x) and not isinstance(x[k], int | float)
        }
    elif not isinstance(x, types.ModuleType | type | types.FunctionType):
        parts = {
            "." + re.sub("^_[^_]+(?=__)", "", key): inner
            for key, inner in getattr(x, "__dict__", {}).items()
        }
    for part, inner in list(parts.items())[: MOST_ITEMS if depth else 0]:
        yield from held_in(name + part, inner, places, depth - 1)


def is_editable(x: Any) -> bool:
    return isinstance(x, int | float | np.number) or arrays.is_array(x)
