"""Noticing an answer that only hands the work to the library, or to the lesson's own code."""

import dis
import inspect
import types
from collections.abc import Collection, Iterator
from typing import Any

from tinynorm.checks.usercode.sources import OURS

# Where the library keeps what a learner is asked to derive.
SHORTCUTS = (
    "tinynorm.norms",
    "tinynorm.checks",
    "tinynorm.derivations",
    "tinynorm.kernels",
    "tinynorm.tensors.autograd",
)


def refuse_shortcuts(answer: Any, without: Collection[str]) -> None:
    """An answer's own code, and that of the helpers which it calls, must name no shortcut."""
    if isinstance(answer, type):
        answer = getattr(answer, "backward", None) or getattr(answer, "forward", None)
    for name, value in names_used(answer, set()):
        home = getattr(value, "__module__", "") if callable(value) else ""
        if name in without or str(home).startswith(SHORTCUTS):
            raise AssertionError(
                f"The numbers are right, but they come from `{name}`. Here, work them out yourself."
            )


def names_used(function: Any, seen: set) -> Iterator[tuple[str, Any]]:
    """Each global and attribute that a function reads, with its value if that can be known."""
    function = getattr(function, "py_func", function)  # under Numba's decorator
    if (
        not inspect.isfunction(function)
        or function in seen
        or function.__code__.co_filename.startswith(OURS)
    ):
        return
    seen.add(function)
    codes, value = [function.__code__], None
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                value = function.__globals__.get(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                value = getattr(value, step.argval, None) if inspect.ismodule(value) else None
            else:
                continue
            yield step.argval, value
            yield from names_used(value, seen)
