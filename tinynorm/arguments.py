"""Checks of plain arguments, whose errors name the argument, its value and what would work."""

import importlib
import math
import re
import sys
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType
from typing import Any

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    """A finite number from `least` to `most`, as a Python float."""
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not (is_number and least <= value <= most and math.isfinite(value)):
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}")
    return float(value)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """An integer of at least `least`."""
    is_whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not is_whole or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection) -> Any:
    """One of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def axis_of(name: str, axis: Any, shape: tuple[int, ...]) -> int:
    """An axis of `shape`, which may be counted from the end, counted from the start."""
    is_whole = type(axis) is int or isinstance(axis, Integral)
    if not is_whole or not -len(shape) <= int(axis) < len(shape):
        advice = f"use {-len(shape)} to {len(shape) - 1}" if shape else "it has no axes"
        raise ValueError(f"{name}={axis!r} is out of range for an input of shape {shape}: {advice}")
    return int(axis) % len(shape)


def printable(text: object) -> str:
    """The text, with each character that no SVG or HTML may hold spelled out, as in \\x00."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if sys.platform == "emscripten":
            message = f"{purpose} needs {module}, which a browser lacks: use your own machine"
            raise ModuleNotFoundError(message, name=module) from error
        raise ModuleNotFoundError(
            f'{purpose} needs {module}. In the tinynorm folder, run: pip install ".[{extra}]"',
            name=module,
        ) from error
    except Exception as error:  # such as a shared library that is missing
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which is installed but does not load ({error!r}). "
            f'In the tinynorm folder, run: pip install --force-reinstall ".[{extra}]"',
            name=module,
        ) from error
