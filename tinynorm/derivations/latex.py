"""Printing an equation as a textbook would: in the order written, with indices and Greek.

An equation comes as two of Python's own syntax trees, whether a person or the machine wrote it.
"""

import ast
import re
from typing import Any

from tinynorm.derivations.spelling import GREEK

SPECIAL = {"eps": r"\varepsilon", "weight": r"\gamma", "bias": r"\beta"}
SUMS = {"sum": r"\sum", "mean": r"\sum", "max": r"\max", "min": r"\min"}
RELATIONS: dict[Any, str] = {
    ast.Gt: ">", ast.GtE: r"\ge", ast.Lt: "<", ast.LtE: r"\le", ast.Eq: "=", ast.NotEq: r"\ne",
    ast.BitAnd: r"\wedge", ast.BitOr: r"\vee", ast.Mod: r"\bmod", ast.FloorDiv: "/",
}  # fmt: skip


class Printer:
    """Prints one equation. An index for the samples is shown only if the equation sums over it.

    `indices` has those that each name carries, and `group` those that a plain sum runs over.
    """

    def __init__(
        self, indices: dict[str, str], group: str, gradients: set[str], *sides: Any
    ) -> None:
        self.indices, self.group, self.gradients, self.sides = indices, group, gradients, sides
        sums = [node for side in sides for node in ast.walk(side) if called(node) in SUMS]
        self.shown = set(group).union(*map(self.summed, sums))
        if any(len(node.args) > 1 for node in sums):  # type: ignore[attr-defined]
            self.shown |= set("".join(indices.values()))

    def summed(self, call: Any) -> str:
        return "".join(letter.id for letter in call.args[1:]) or self.group

    def free(self, e: Any) -> set[str]:
        if called(e) in SUMS:
            return self.free(e.args[0]) - set(self.summed(e))
        parts = e.args if called(e) else ast.iter_child_nodes(e)
        return set(self.indices.get(getattr(e, "id", ""), "")).union(*map(self.free, parts))

    def equation(self) -> str:
        free = {letter: letter for side in self.sides for letter in self.free(side)}
        return " = ".join(self.print(side, free) for side in self.sides)

    def print(self, e: Any, letters: dict[str, str]) -> str:
        """`letters` says what each index is called here: inside a sum over i, it is j."""
        match e:
            case ast.Name(id=name):
                shown = [letters.get(i, i) for i in self.indices.get(name, "") if i in self.shown]
                return self.name(name) + (f"_{{{''.join(shown)}}}" if shown else "")
            case ast.Constant(value=number):
                return re.sub(
                    r"e(-?)\+?0?(\d+)", r" \\cdot 10^{\1\2}", f"{number!r}".removesuffix(".0")
                )
            case ast.UnaryOp(operand=a):
                return "-" + self.factor(a, letters)
            case ast.BinOp(a, ast.Add() | ast.Sub() as op, b):
                sign = "+" if isinstance(op, ast.Add) else "-"
                return f"{self.print(a, letters)} {sign} {self.factor(b, letters)}"
            case ast.BinOp(ast.UnaryOp(operand=a), ast.Div(), b):
                return "-" + self.print(ast.BinOp(a, ast.Div(), b), letters)
            case ast.BinOp(a, ast.Div(), b):
                return rf"\frac{{{self.print(a, letters)}}}{{{self.print(b, letters)}}}"
            case ast.BinOp(a, ast.Mult() | ast.MatMult() as op, b):
                first, second = self.print(a, letters), self.factor(b, letters)
                first = bracket(first) if is_addition(a) or ends_in_sum(a) else first
                mixed = first[-1].isdigit() and second.startswith(r"\frac")  # would read as 2½
                if isinstance(op, ast.MatMult):
                    second = bracket(self.print(b, letters)) if isinstance(b, ast.BinOp) else second
                    return rf"{first} \mathbin{{@}} {second}"
                return first + (r" \cdot " if second[0].isdigit() or mixed else r" \, ") + second
            case ast.BinOp(a, ast.Pow(), b):
                base = self.print(a, letters)
                is_whole = isinstance(a, ast.Name | ast.Constant) or called(a) == "abs"
                return f"{base if is_whole else bracket(base)}^{{{self.print(b, letters)}}}"
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                first, second = self.print(a, letters), self.print(b, letters)
                return rf"\left[{first} {RELATIONS[type(op)]} {second}\right]"
            case ast.Call() if called(e) in SUMS:
                return self.reduction(e, letters)
            case ast.Call(args=args):
                parts = [self.print(part, letters) for part in args]
                forms = {
                    "diff": r"\frac{{\partial {}}}{{\partial {}}}",
                    "abs": r"\left|{}\right|",
                    "sqrt": r"\sqrt{{{}}}",
                }
                if called(e) in forms:
                    return forms[called(e)].format(*parts)
                name = called(e).replace("_", r"\_")
                return rf"\mathrm{{{name}}}{bracket(', '.join(parts))}"
        return rf"\mathrm{{{ast.unparse(e)}}}"  # a table of constants

    def factor(self, e: Any, letters: dict[str, str]) -> str:
        """What follows a sign, a factor or a Σ: in brackets, if it needs them."""
        text = self.print(e, letters)
        return bracket(text) if is_addition(e) or text[0] == "-" else text

    def reduction(self, e: Any, letters: dict[str, str]) -> str:
        inner, summed = dict(letters), self.summed(e)
        for index in summed:
            names = ["j", "k", "l", "m"] if index == "i" else [index + "'" * n for n in range(4)]
            inner[index] = next((name for name in names if name not in letters.values()), "n")
            inner[f"outer {inner[index]}"] = inner[index]  # stays taken in the sums within
        count = "N" if summed == self.group else " ".join(f"N_{index}" for index in summed)
        sign = rf"\frac{{1}}{{{count}}} " * (called(e) == "mean") + SUMS[called(e)]
        return (
            f"{sign}_{{{','.join(inner[index] for index in summed)}}} "
            f"{self.factor(e.args[0], inner)}"
        )

    def name(self, name: str) -> str:
        if name.endswith("′"):  # a sum that a later step adds to
            return f"{{{self.name(name[:-1])}'}}"
        if name in self.gradients:
            return "d" + self.name(name[1:])
        if name.endswith("_hat") and name != "_hat":
            return rf"\hat{{{self.name(name[:-4])}}}"
        if name in GREEK or name in SPECIAL:
            return SPECIAL.get(name, "\\" + name)
        escaped = name.replace("_", r"\_")
        return name if len(name) == 1 or re.fullmatch("N_.", name) else rf"\mathit{{{escaped}}}"


def called(e: Any) -> str:
    return e.func.id if isinstance(e, ast.Call) else ""  # type: ignore[attr-defined]


def is_addition(e: Any) -> bool:
    return isinstance(e, ast.BinOp) and isinstance(e.op, ast.Add | ast.Sub)


def ends_in_sum(e: Any) -> bool:
    """Whether a Σ in it would seem to swallow the factors that follow."""
    if isinstance(e, ast.BinOp) and isinstance(e.op, ast.Mult):
        return ends_in_sum(e.right)
    return ends_in_sum(e.operand) if isinstance(e, ast.UnaryOp) else called(e) in SUMS


def bracket(text: str) -> str:
    return rf"\left({text}\right)"
