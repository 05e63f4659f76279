"""Finding the constants in someone's code, such as its ε, and running it with others.

It may be an option, a setting in a dict, a default argument, a literal, an attribute or a global.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import Patch, Subject, get
from tinynorm.checks.usercode.rewrite import with_constants

Rewrite = Callable[[str, Any], Any]  # a constant's name and value → the value to use


def small_constants(
    subject: Subject, inputs: list, functions: list[FunctionType]
) -> dict[float, bool]:
    """Each constant that might be an ε, and whether it surely is one."""
    found: dict[float, bool] = {}

    def note(name: str, value: Any) -> Any:
        is_named = "eps" in name.lower() or name.lower().startswith("smooth")
        if isinstance(value, float | np.floating) and value > 0 and (value <= 1e-2 or is_named):
            found[float(value)] = found.get(float(value), False) or is_named or bool(value <= 1e-4)
        return value

    rewritten(subject, inputs, functions, note)
    return found


def zeroing(values: Any) -> Rewrite:
    return lambda _, value: (
        0.0 if isinstance(value, float | np.floating) and float(value) in values else value
    )


def rewritten(
    subject: Subject, inputs: list, functions: list[FunctionType], change: Rewrite
) -> tuple[Subject, list]:
    """The subject and its inputs, with `change(name, value)` in place of each constant."""

    def deep(name: Any, value: Any) -> Any:
        if type(value) is dict:
            return {key: deep(key, inner) for key, inner in value.items()}
        return change(str(name), value)

    code = subject.code
    if subject.form == "object" and hasattr(code, "__dict__"):
        code = copy.copy(code)
        vars(code).update(deep("", vars(code)))
    patches = [*in_functions(functions, deep)]
    for kind in getattr(code if isinstance(code, type) else type(code), "__mro__", ()):
        patches += [(kind, k, deep(k, v)) for k, v in vars(kind).items() if isinstance(v, float)]
    subject = replace(subject, code=code, options=deep("", subject.options), patches=tuple(patches))
    return subject, [deep(name, x) for name, x in zip(subject.names, inputs)]


def in_functions(functions: list[FunctionType], change: Rewrite) -> Iterator[Patch]:
    for function in functions:
        code = function.__code__
        yield function, "__code__", with_constants(code, lambda value: change("", value))
        if defaults := function.__defaults__:
            names = code.co_varnames[code.co_argcount - len(defaults) :]
            yield function, "__defaults__", tuple(map(change, names, defaults))
        yield function, "__kwdefaults__", change("", function.__kwdefaults__)
        places: list = [(function.__globals__, name, name) for name in code.co_names]
        cells = zip(function.__closure__ or (), code.co_freevars)
        places += [(cell, "cell_contents", name) for cell, name in cells]
        for place, key, name in places:
            with suppress(KeyError, ValueError):  # it is no global, or an empty cell
                if isinstance(value := get(place, key), float | np.floating):
                    yield place, key, change(name, value)
