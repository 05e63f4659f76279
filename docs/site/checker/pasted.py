"""Reading what a visitor of the checker typed: their code, its inputs, and which layer."""

import ast
import inspect
import itertools
import linecache
import math
import re
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

import tinynorm as tn
from tinynorm.checks.conventions.meeting import has_own_backward
from tinynorm.checks.diagnosis.diagnose import MOST_NUMBERS
from tinynorm.checks.reading import words
from tinynorm.checks.usercode.sources import without_magics

FILE = "<your code>"
NO_SHAPE = re.compile(r"ax[ie]s|dims?$|shape|size")  # arguments whose tuple is meant as it stands
FENCE = re.compile(r"^ *(?:```|~~~).*$", re.M)
SHELL, PROMPT = re.compile(r"^ *>>> ", re.M), re.compile(r"^ *(>>>|\.\.\.)( |$)")
EXAMPLE = "`x=(4, 6), w=(6,)`"


class Unclear(Exception):
    """Something that the visitor must change, in words for them."""


def cleaned(code: str) -> str:
    """Python, from what a chat, a shell or a web page makes of it. Each line keeps its number."""
    code = re.sub("\r\n?", "\n", code.removeprefix("\ufeff"))
    if is_python(code):
        return code
    code = re.sub("[\u200b\ufeff]", "", re.sub("[\xa0\u2002-\u200a\u202f]", " ", code))
    if FENCE.search(code):
        parts = FENCE.split(code)  # prose and code, by turns
        is_open = len(parts) == 2 and is_python(textwrap.dedent(parts[0])) and parts[0].strip()
        code = "".join(p if i % 2 != bool(is_open) else blank(p) for i, p in enumerate(parts))
    if SHELL.search(code):  # then a line with no prompt is what the shell printed
        code = "\n".join(PROMPT.sub("", s) if PROMPT.match(s) else "" for s in code.split("\n"))
    elif not is_python(textwrap.dedent(code)):  # a notebook's prompt stands on a cell's first line
        code = re.sub(r"(?m)^Out ?\[\d*\]:.*(\n(?!In ?\[).*)*", lambda out: blank(out[0]), code)
        code = re.sub(r"(?m)^(In ?\[[\d *]*\]:| +\.\.\.:) ?", "", code)
    code = textwrap.dedent(code)
    return code if is_python(code) else without_magics(code)


def blank(text: str) -> str:
    return "\n" * text.count("\n")


def is_python(code: str) -> bool:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError):
        return False
    return True


def executed(code: str) -> tuple[dict[str, Any], list[BaseException]]:
    """The names that the code defines, and the errors of the statements that were passed over.

    An idle import or a failing test need not stand in the way.
    """
    linecache.cache[FILE] = len(code), None, code.splitlines(True), FILE  # for `diagnose`
    names, errors = {"__name__": "yours", "np": np, "tn": tn, "math": math}, []
    for statement in ast.parse(code, FILE).body:
        compiled = compile(ast.Module([statement], []), FILE, "exec")
        try:
            exec(compiled, names)
        except BaseException as error:
            errors.append(error)
    return names, errors


def likely_layer(names: dict[str, Any], named: dict[str, Any]) -> str:
    """What to put in the field for the layer, if that is empty and there is only one candidate."""
    own = {name: x for name, x in names.items() if getattr(x, "__module__", None) == "yours"}
    objects = [name for name, x in own.items() if hasattr(x, "forward") or has_own_backward(x)]
    classes = [own[name] for name in objects if isinstance(own[name], type)]
    functions = [name for name, x in own.items() if inspect.isfunction(x)]
    backwards = [name for name in functions if words.BACKWARD.search(name)]
    called = {name for f in functions for name in own[f].__code__.co_names if name != f}
    forwards = [name for name in functions if name not in backwards and name not in called]
    forwards = forwards or [name for name in functions if name not in backwards]
    if len(backwards) > 1:
        backwards = [name for name in backwards if name not in called]

    pairs = list(itertools.product(forwards, backwards))

    def made(kind: type) -> str:
        given = dict.fromkeys(required(kind), "?") | taken(kind, named)
        call = f"{kind.__name__}({', '.join(f'{k}={v!r}' for k, v in given.items())})"
        return kind.__name__ if issubclass(kind, tn.Op) else call.replace("'?'", "?")

    choices = (
        [name for name in objects if not isinstance(own[name], type)]
        or [made(kind) for kind in classes if not any(kind in c.__bases__ for c in classes)]
        or [f"{f}, {b}" for f, b in pairs if b.startswith(re.sub("_?(forward|fwd)", "", f) or "-")]
        or [f"{f}, {b}" for f, b in pairs]
        or forwards
    )
    if not choices:
        raise Unclear("There is no forward here. Write one, such as `def forward(x):`.")
    if len(choices) > 1 or "?" in choices[0]:
        listed = " or ".join(f"`{choice}`" for choice in choices[:4])
        raise Unclear(f"Which layer is meant? Write it in the field for the layer, as in {listed}.")
    return choices[0]


def typed_inputs(text: str, names: dict[str, Any]) -> tuple[list, dict[str, Any]]:
    """The values without a name, and those with one. A tuple stands for an array of that shape."""
    call = re.sub(r"(^|[,;])\s*(\w+)\s*:", r"\1\2=", text.strip(" ,;")).replace(";", ",")
    call = re.sub(r"\b\d+( ?[x×] ?\d+)+", lambda m: f"({re.sub('[x×]', ',', m[0])})", call)
    call = re.sub(r"(?<![\w)\]])\((\w+)\)", r"(\1,)", call)  # to Python, (6) is only a 6
    call = re.sub(r"(?<=[\w)\]}])\s+(?=\w+\s*=)|(?<=\))\s*(?=\()", ", ", call)
    call = f"f(({call},))" if re.fullmatch(r"[\d, ]+", call) else f"f({call})"
    rng, named = np.random.default_rng(0), {}

    def value(name: str, node: ast.expr) -> Any:
        given = eval(compile(ast.Expression(node), "", "eval"), names | named)
        if not isinstance(given, tuple | list) or NO_SHAPE.search(name):
            return given
        if not all(type(n) is int and n > 0 for n in given):
            raise Unclear(
                f"A shape holds whole numbers from 1 on, and `{given}` does not. "
                f"For these very numbers, write `np.array({list(given)})`."
            )
        if math.prod(given) > MOST_NUMBERS:
            raise Unclear(
                f"The shape `{given}` has over {MOST_NUMBERS:,} numbers. "
                "A small one, such as `(4, 6)`, shows the same mistakes."
            )
        return rng.standard_normal(given)

    try:
        np.random.seed(0)
        tree = ast.parse(call, mode="eval").body
        for keyword in tree.keywords:
            named[keyword.arg] = value(keyword.arg, keyword.value)
        return [value("", node) for node in tree.args], named
    except Unclear:
        raise
    except Exception as error:
        reason = "" if isinstance(error, SyntaxError) else f" ({error})"
        raise Unclear(f"The shapes `{text}` cannot be read{reason}. Write {EXAMPLE}.") from None


def taken(function: Callable, named: dict[str, Any]) -> dict[str, Any]:
    """Those of the named values that this function has arguments for."""
    return {name: named[name] for name in inspect.signature(function).parameters if name in named}


def required(function: Callable) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and "*" not in str(p)]


def arguments(forward: Callable, plain: list, named: dict[str, Any]) -> tuple[dict, dict]:
    """Forward's inputs and its options, each by name."""
    signature = inspect.signature(forward)
    if "self" in signature.parameters:
        raise Unclear(f"`{forward.__name__}` is a method. Paste its whole class.")
    try:
        bound = signature.bind(*plain, **taken(forward, named))
    except TypeError as error:
        raise Unclear(
            f"The shapes do not fit `{forward.__name__}({', '.join(signature.parameters)})`: "
            f"{error}. Give each array its shape, as in {EXAMPLE}, and anything else its value, "
            "as in `groups=2` or `bn_param={'mode': 'train'}`."
        ) from None
    bound.apply_defaults()
    values = [*zip(signature.parameters, bound.args)]
    count = max((i + 1 for i, (_, v) in enumerate(values) if isinstance(v, np.ndarray)), default=0)
    if not count:
        raise Unclear(f"No input is an array. Give each its shape, as in {EXAMPLE}.")
    return dict(values[:count]), dict(values[count:]) | bound.kwargs
