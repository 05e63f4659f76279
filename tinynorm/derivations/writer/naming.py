"""The author's names, and others for what a backward pass needs to speak of."""

import re
from collections import Counter

import numpy as np

from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.graph import MASKS, MOVES, Node, behind
from tinynorm.derivations.writer.layers import RESERVED, unused
from tinynorm.derivations.writer.search import Backward

NOUNS = {
    "sum": "total", "total": "total", "average": "average", "mean": "average", "max": "largest",
    "min": "smallest", "subtract": "difference", "add": "terms", "multiply": "product",
    "divide": "ratio", "power": "power", "exp": "exps", "sqrt": "root", "undone": "grad",
    "reshape": "reshaped", "index": "part", "absolute": "magnitude", "shape": "shape",
    "promoted": "wide", "dtype_of": "dtype", "sigmoid": "s", "heaviside": "step", "full": "filled",
    "pick": "picked", "take": "taken", "concatenate": "joined", "arange": "places",
    "rint": "rounded",
    "matmul": "product", "einsum": "product", "where": "chosen", "transpose": "moved",
}  # fmt: skip
PHRASES = {  # for a value whose parts have names
    "total": "sum_{}", "sum": "sum_{}", "average": "mean_{}", "mean": "mean_{}", "exp": "exp_{}",
    "multiply": "{}_{}", "divide": "{}_over_{}", "add": "{}_plus_{}", "equal": "is_{1}",
    "shape": "{}_shape", "transpose": "{}_t", "cast": "{}_cast", "stop_gradient": "{}_held",
}  # fmt: skip


class Namer:
    def __init__(self, forward: Forward) -> None:
        self.forward, self.names = forward, dict(forward.names)
        self.taken = {
            *RESERVED,
            "mean",
            "N",
            *self.names.values(),
            *forward.inputs,
            *forward.options,
        }
        self.taken |= set(forward.upstream.values())
        self.gradients = {name: self.unused(f"d{name}") for name in forward.floats}
        self.taken |= {f"d{name}" for name in self.names.values()}

    def unused(self, wish: str) -> str:
        self.taken.add(name := unused(wish, self.taken))
        return name

    def name(self, node: Node) -> str:
        if node not in self.names:
            is_scaled_dy = node.op == "multiply" and [a.op for a in node.args] == [
                "gradient",
                "input",
            ]
            wish = "g" if is_scaled_dy and "g" not in self.taken else self.phrase(node)
            if not (wish.isidentifier() and len(wish) < 20):
                wish = (
                    "mask"
                    if node.op in MASKS
                    else NOUNS.get(node.op, "n" if node.is_number else node.op)
                )
            is_hot = node.op == "equal" and node.detail is not None
            self.names[node] = self.unused("n" if is_count(node) else "one_hot" if is_hot else wish)
        return self.names[node]

    def phrase(self, node: Node, depth: int = 2) -> str:
        """Such as mean_g_x_hat. It is no identifier if some part has no name."""
        if node in self.names or node.op in ("gradient", "constant"):
            upstream = self.forward.upstream.get(node.detail) if node.op == "gradient" else ""
            return self.names.get(node, upstream or str(node.detail).replace("1", "one"))
        for user, name in self.forward.names.items():
            if user.op in MOVES and user.args[0] is node:
                return f"{name}_inner"
        if node.op == "subtract" and node.args[1].op == "mean":
            return "centered"
        if node.op in ("index", "squeeze"):
            return self.phrase(node.args[0], depth)
        parts = [self.phrase(arg, depth - 1) for arg in node.args] if depth else []
        return PHRASES[node.op].format(*parts) if parts and node.op in PHRASES else "?"

    def lines(self, backward: Backward, saved: set[Node]) -> list[Node]:
        """The parts of the formulas that get a line: the results, and whatever is used twice."""
        nodes = [n for n in behind(backward.formulas.values(), saved) if n not in saved and n.args]
        uses = Counter([*(arg for node in nodes for arg in node.args), *backward.formulas.values()])
        for node in (node for node in nodes if node in backward.lines):
            if backward.lines[node] in self.forward.names and node not in self.names:
                wish = f"d{self.names[backward.lines[node]]}"
                is_free = wish not in (
                    *self.names.values(),
                    *self.forward.upstream.values(),
                    *RESERVED,
                )
                self.names[node] = wish if is_free else self.unused(wish)
        return [
            n
            for n in nodes
            if not n.is_number and (uses[n] > 1 or n in self.names or is_scatter(n))
        ]


def with_roles(forward: Forward) -> dict[Node, str]:
    """The author's names. Where there is none, or it is used again, a norm's part gets a book's."""
    names, given = dict(forward.names), set(forward.names.values())
    for node in forward.nodes:
        is_again = re.sub(r"_\d+$", "", names.get(node, "")) in given - {names.get(node)}
        if (node not in names or is_again) and (wish := role(node)):
            names[node] = unused(wish, {*names.values(), *forward.layer.example})
    return names


def role(node: Node) -> str:
    if node.is_number:
        return ""
    if node.op == "sqrt" or (node.op == "power" and node.args[1].detail == -0.5):
        sums = [n for n in behind([node]) if n.op in ("mean", "sum")]
        if sums and np.shape(sums[-1].value) == np.shape(node.value):
            is_centered = any(n.op == "subtract" and n.args[1] in sums for n in behind(sums[-1:]))
            name = "std" if is_centered else "rms" if sums[-1].op == "mean" else "norm"
            return name if node.op == "sqrt" else f"inv_{name}"
    if node.op in ("multiply", "divide") and role(node.args[1]) and node.args[1].op != node.op:
        return "x_hat" if node.args[0] in behind(node.args[1:]) else ""
    return ""


def is_scatter(node: Node) -> bool:
    return node.op == "undone" and node.detail[0].op in ("index", "take")


def is_count(node: Node) -> bool:
    """Whether it is a size, or a product of sizes."""
    return node.op == "size" or (node.op == "multiply" and all(map(is_count, node.args)))
