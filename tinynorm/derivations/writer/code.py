"""Formulas as NumPy or PyTorch expressions, each lined up with the others for broadcasting."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinynorm.derivations.writer.axes import Axes, Layout
from tinynorm.derivations.writer.graph import MAKERS, MASKS, REDUCTIONS, Node

SIGNS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**", "matmul": "@",
    "floor_divide": "//", "remainder": "%", "bitwise_and": "&", "bitwise_or": "|", "equal": "==",
    "not_equal": "!=", "greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<=",
}  # fmt: skip
# For NumPy and, if it differs, for PyTorch. {0} is the first argument, and {d} the detail.
SPELLINGS = {
    "shape": ["{0}.shape"],
    "dtype_of": ["{0}.dtype"],
    "promoted": ["{lib}.promote_types({0}, {lib}.float32)"],
    "finfo": ["{lib}.finfo({0}).{d}"],
    "item": ["{0}.item()"],
    "output": ["{0}"],
    "stop_gradient": ["{0}"],
    "cast": ["{0}.astype({1})", "{0}.to({1})"],
    "to_integer": ["{0}.astype({1})", "{0}.to({1})"],
    "squeeze": ["{0}.squeeze({d})"],
    "flip": ["{lib}.flip({0}, {d})"],
    "roll": ["{lib}.roll({0}, {1}, {d})"],
    "cumsum": ["{0}.cumsum({d})"],
    "tril": ["{lib}.tril({0}, {1})"],
    "triu": ["{lib}.triu({0}, {1})"],
    "take": ["{0}[{rest}]"],
    "pick": ["np.take_along_axis({0}, {1}, {d[0]})", "{0}.gather({d[0]}, {1})"],
    "concatenate": ["np.concatenate([{0}, {rest}], {d})", "torch.cat([{0}, {rest}], {d})"],
    "negative": ["-{0}"],
    "invert": ["~{0}"],
    "absolute": ["{lib}.abs({0})"],
    "rint": ["{lib}.round({0})"],
    "erf": ["erf({0})", "torch.erf({0})"],
    "heaviside": ["np.heaviside({0}, 0.5)", "(torch.sign({0}) + 1) / 2"],
}
OF_NUMBERS = {
    "sqrt": "{0}**0.5", "negative": "-{0}", "invert": "not {0}", "absolute": "abs({0})",
    "maximum": "max({0}, {1})", "minimum": "min({0}, {1})", "rint": "round({0})",
    "where": "{1} if {0} else {2}", "arctan": "math.atan({0})", "sign": "({0} > 0) - ({0} < 0)",
}  # fmt: skip
CASTS = {"float32": "float", "float64": "double", "int64": "long"}


def tidy(text: str) -> str:
    """Without the brackets that it does not need."""
    text = re.sub(r"\*\* \((-[\d.]+)\)", r"** \1", ast.unparse(ast.parse(text)))
    text = re.sub(
        r"\b(reshape|permute|transpose|squeeze(?=\(\(\d,\)))\(\(([^()]+?),?\)\)", r"\1(\2)", text
    )
    return text.replace(" ** ", "**").replace("'", '"')


class Coder:
    """`known` has the text of each named node. `like` names an array of the right dtype.

    Code that `is_native` came from this library, whose own rules for dtypes then hold.
    """

    def __init__(self, axes: Axes, is_torch: bool, like: str, is_native: bool = False) -> None:
        self.axes, self.is_torch, self.like, self.is_native = axes, is_torch, like, is_native
        self.library, self.known = "torch" if is_torch else "np", dict[Node, str]()
        self.spellings = {op: both[-1 if is_torch else 0] for op, both in SPELLINGS.items()}

    def text(self, node: Node) -> str:
        return self.known.get(node) or f"({self.spelled(node)})"

    def at_hand(self) -> set[Node]:
        """The values that take no computing."""
        return set(self.known)

    def layout(self, node: Node) -> Layout:
        return self.axes.layouts.get(node, ())

    def spelled(self, node: Node) -> str:
        op, detail, first = node.op, node.detail, node.args[0] if node.args else node
        if op == "constant":
            return with_infinities(repr(detail))
        if op == "dtype":
            name = detail if self.is_torch else detail.replace("bfloat16", "float32")
            return f"{self.library}.{name}"
        if op == "size":
            return f"{self.text(first)}.shape[{from_either_end(detail, self.layout(first))}]"
        if op in MAKERS:
            return self.maker(node)
        if op in REDUCTIONS:
            return self.reduction(op, first, detail, keep=True)
        drops_them = op == "squeeze" and first.op in REDUCTIONS and first.detail == detail
        if drops_them and first not in self.at_hand():
            return self.reduction(first.op, first.args[0], detail, keep=False)
        if op == "index":
            return f"{self.text(first)}[{self.index(node.args[1:])}]"
        if op == "reshape":
            return f"{self.text(first)}.reshape({self.sizes(node.args[1:])})"
        if op == "broadcast_to":
            return f"{self.library}.broadcast_to({self.text(first)}, {self.sizes(node.args[1:])})"
        if op == "transpose":
            return self.transposed(self.text(first), detail)
        if op == "einsum":
            return self.einsum(detail, [*map(self.operand, node.args)])
        if op == "cast":
            return self.cast(self.text(first), node.args[1])
        return self.applied(node, self.arguments(node))

    def arguments(self, node: Node) -> list[str]:
        """PyTorch subtracts no booleans, and would divide two whole numbers in float32."""
        texts, args = [self.text(arg) for arg in node.args], node.args
        has_floats = any(not (arg.is_number or is_exact(arg)) for arg in args)
        if not self.is_torch or self.is_native or node.op in ("pick", "take"):
            return texts
        if is_exact(node):
            subtracts = node.op == "subtract"
            return [t + ".long()" * (subtracts and is_exact(a)) for t, a in zip(texts, args)]
        if not has_floats or node.op in ("subtract", "matmul"):
            start = node.op == "where"
            texts[start:] = map(self.floated, args[start:], texts[start:])
        return texts

    def applied(self, node: Node, args: list[str]) -> str:
        op, last = node.op, node.args[-1]
        if op == "power" and self.is_torch and last.detail == -0.5 and not node.is_number:
            return f"torch.rsqrt({args[0]})"
        if op in SIGNS:
            return f" {SIGNS[op]} ".join(args)
        if node.is_number and (op in OF_NUMBERS or op not in self.spellings or op == "erf"):
            return OF_NUMBERS.get(op, f"math.{op}({', '.join(args)})").format(*args)
        if op in self.spellings:
            others = {"lib": self.library, "d": node.detail, "rest": ", ".join(args[1:])}
            return self.spellings[op].format(*args, **others)
        if op == "sigmoid" and not self.is_torch:
            z = last.args[0] if last.op == "negative" and last not in self.at_hand() else None
            return f"1 / (1 + np.exp({self.text(z) if z else f'-{args[0]}'}))"
        if self.is_torch and op in ("maximum", "minimum") and last.is_number:
            return f"{args[0]}.clamp({'min' if op == 'maximum' else 'max'}={args[1]})"
        if self.is_torch and (op != "where" or not self.is_native):  # which want tensors
            is_needed = op != "where" or all(a.is_number for a in node.args[1:])
            args = [
                f"{self.like}.new_tensor({text})" if arg.is_number and is_needed else text
                for text, arg in zip(args, node.args)
            ]
        return f"{self.library}.{op}({', '.join(args)})"

    def floated(self, node: Node, text: str) -> str:
        if not is_exact(node):
            return text
        return f"{text}.to({self.like}.dtype)" if self.is_torch else f"({text} * 1.0)"

    def operand(self, node: Node) -> str:
        return self.floated(node, self.text(node))

    def cast(self, text: str, dtype: Node) -> str:
        if self.is_torch and dtype.op == "dtype" and dtype.detail in CASTS:
            return f"{text}.{CASTS[dtype.detail]}()"
        return self.spellings["cast"].format(text, self.text(dtype))

    def reduction(self, op: str, arg: Node, axes: Sequence[int], keep: bool) -> str:
        layout, text = self.layout(arg), self.text(arg)
        if not axes:
            return text
        text = self.floated(arg, text) if self.is_torch and op == "mean" else text
        name = f"a{op}" if self.is_torch and op in ("max", "min") else op
        if not keep and len(axes) == len(layout):
            return f"{text}.{name}()"
        which = tuple(axes) if len(axes) > 1 else from_either_end(axes[0], layout)
        keyword = ", keepdim=True" if self.is_torch else ", keepdims=True"
        return f"{text}.{name}({which}{keyword if keep else ''})"

    def maker(self, node: Node) -> str:
        dtype, *numbers = node.args
        name, args = node.op, [self.text(number) for number in numbers]
        if node.op == "table":
            name, args = "tensor" if self.is_torch else "array", [with_infinities(node.detail)]
        elif node.op == "full":
            name = {0: "zeros", 1: "ones"}.get(numbers[0].detail, "full")
            name = name if numbers[0].op == "constant" and not is_exact(node) else "full"
            args = [self.sizes(numbers[1:]), args[0]][: 2 if name == "full" else 1]
        if dtype.op != "constant":
            args.append(f"dtype={self.text(dtype)}")
        elif self.is_torch and not is_exact(node):
            args.append(f"dtype={self.like}.dtype")
        if self.is_torch:
            args.append(f"device={self.like}.device")
        return f"{self.library}.{name}({', '.join(args)})"

    def sizes(self, numbers: Sequence[Node]) -> str:
        """A tuple of them, which may be some array's shape."""
        array = numbers[0].args[0] if numbers and numbers[0].op == "size" else None
        if array and [(n.op, n.args, n.detail) for n in numbers] == [
            ("size", (array,), axis) for axis in range(len(self.layout(array)))
        ]:
            return self.text(array.then("shape"))
        return f"({''.join(f'{self.text(number)},' for number in numbers)})"

    def index(self, parts: Sequence[Node]) -> str:
        def text(part: Node) -> str:
            if part.op != "slice":
                return self.text(part)
            ends = ["" if end.value is None else self.text(end) for end in part.args]
            return ":".join(ends if ends[2] else ends[:2])

        return re.sub(r"^(:, ){2,}", "..., ", ", ".join(map(text, parts))) or "..."

    def transposed(self, text: str, order: Any) -> str:
        if tuple(order) == (1, 0):
            return f"{text}.T"
        moved = [k - len(order) for k, axis in enumerate(order) if k != axis]
        if len(moved) == 2:
            return f"{text}.swapaxes{tuple(moved)}"
        return f"{text}.{'permute' if self.is_torch else 'transpose'}({tuple(order)})"

    def einsum(self, words: Sequence[str], operands: list[str]) -> str:
        return (
            f"{self.library}.einsum('{','.join(words[:-1])}->{words[-1]}', {', '.join(operands)})"
        )


def is_exact(node: Node) -> bool:
    """Whether it is an array of booleans or integers."""
    if node.value is not None or node.is_number:
        return not node.is_number and np.asarray(node.value).dtype.kind != "f"
    is_made_of = node.op in ("multiply", "total") and all(map(is_exact, node.args))
    return node.op in MASKS or is_made_of


def from_either_end(axis: int, layout: Layout) -> int:
    return -1 if 0 < axis == len(layout) - 1 else axis


def with_infinities(text: str) -> str:
    return re.sub(r"^(-?(?:inf|nan))$|(?<=[\[ ])(-?(?:inf|nan))(?=[\],])", r"float('\g<0>')", text)
