"""The ways in which people write a step, brought to the one spelling that notation.py reads."""

import ast
import re
import unicodedata
from typing import Any

import numpy as np

GREEK = {"alpha", "beta", "gamma", "delta", "kappa", "mu", "nu", "rho", "sigma", "tau", "theta"}
LETTERS = {unicodedata.lookup(f"GREEK SMALL LETTER {name.upper()}"): name for name in GREEK}
LETTERS |= dict.fromkeys("εϵ", "eps")
SIGNS = {"^": "**", "²": "**2", "³": "**3", "−": "-", "·": "*", "×": "*", "\u0302": "_hat"}
FORMULAS = {  # functions that are short for a formula in a, b and c
    "square": "a**2",
    "power": "a**b",
    "pow": "a**b",
    "rsqrt": "1 / sqrt(a)",
    "var": "mean((a - mean(a))**2)",
    "std": "sqrt(mean((a - mean(a))**2))",
    "dot": "sum(a * b)",
    "where": "a * b + (1 - a) * c",
    "clip": "minimum(maximum(a, b), c)",
    "len": "N",
}
LARGEST_POWER, DEEPEST = 1000, 3


def plain(text: str) -> str:
    """With names for Greek letters, as in dμ, and Python's signs."""
    text = unicodedata.normalize("NFD", text).replace("µ", "μ")
    return unicodedata.normalize("NFC", text.translate(str.maketrans(LETTERS | SIGNS)))


def sides(equation: str) -> tuple[ast.expr, ast.expr]:
    """The two sides of `a = b`, or of `a += b` and its like."""
    text, depth, signs = plain(equation), 0, []
    for token in re.finditer(r"[()]|[<>=!]=|[-+*/]?=", text):
        depth += (token[0] == "(") - (token[0] == ")")
        signs += [token] * (depth == 0 and token[0][-1] == "=" and token[0][:-1] not in [*"<>=!"])
    if len(signs) != 1:
        raise SyntaxError if depth else ValueError("a line needs exactly one = sign")
    left, right = text[: signs[0].start()].strip(), text[signs[0].end() :].strip()
    right = f"{left} {signs[0][0][0]} ({right})" if len(signs[0][0]) > 1 else right
    trees = [Respeller().visit(ast.parse(side, mode="eval").body) for side in (left, right)]
    for tree in trees:
        refuse_towers(tree)
    return trees[0], trees[1]


class Respeller(ast.NodeTransformer):
    """NumPy's spellings: np.sum(x, axis=0) and x.sum() are both sum(x). There is only one axis."""

    def visit_Call(self, node: Any) -> Any:
        self.generic_visit(node)
        func, arguments = node.func, node.args
        if isinstance(func, ast.Attribute):
            is_library = ast.unparse(func.value) in ("np", "numpy", "math", "torch")
            arguments = arguments if is_library else [func.value, *arguments]
            func = ast.Name(func.attr)
        name, keywords = getattr(func, "id", ""), node.keywords
        if name in ("sum", "mean", "max", "var", "std"):
            keywords = [k for k in keywords if k.arg not in ("axis", "dim", "keepdims", "keepdim")]
            if (
                func is not node.func
                and len(arguments) == 2
                and re.fullmatch(r"-?\d", ast.unparse(arguments[1]))
            ):
                arguments = arguments[:1]
        if name in FORMULAS and not keywords:
            formula = ast.parse(FORMULAS[name], mode="eval").body
            if len(arguments) == max(len(set(re.findall(r"\b[abc]\b", FORMULAS[name]))), 1):
                return Filler(dict(zip("abc", arguments))).visit(formula)
        return ast.Call(func, arguments, keywords)

    def visit_Subscript(self, node: Any) -> Any:
        return ast.Name("N") if getattr(node.value, "attr", "") == "shape" else node


class Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, ast.expr]) -> None:
        self.parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self.parts.get(node.id, node)


def refuse_towers(node: Any, depth: int = 0) -> float:
    """Refuse a number that would take for ever to write out. Gives a constant's value, or NaN."""
    if depth > DEEPEST:
        raise ValueError(f"it stacks more than {DEEPEST} powers, which is too large to check")
    is_power = isinstance(getattr(node, "op", None), ast.Pow)
    is_exp = getattr(getattr(node, "func", None), "id", "") == "exp"
    parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    values = [
        refuse_towers(part, depth + ((is_power or is_exp) and part is parts[-1])) for part in parts
    ]
    operations: dict[type, Any] = {
        ast.Add: np.add,
        ast.Sub: np.subtract,
        ast.Mult: np.multiply,
        ast.Pow: np.power,
        ast.USub: np.negative,
    }
    value = np.nan
    with np.errstate(all="ignore"):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            value = float(node.value) if abs(node.value) < 1e300 else np.inf
        elif isinstance(getattr(node, "op", None), ast.Div) and values[1]:
            value = values[0] / values[1]
        elif operation := operations.get(type(getattr(node, "op", None))):
            value = float(operation(*values))
    if np.isinf(value) or ((is_power or is_exp) and abs(values[-1]) > LARGEST_POWER):
        raise ValueError(
            f"a number in it is too large: the limits are 1e300, and {LARGEST_POWER} for a power"
        )
    return value
