"""The statements of a forward and of a backward pass. Forward saves only what backward uses."""

import ast
import json
from collections import Counter
from contextlib import suppress
from typing import Any

from tinynorm.derivations.writer.axes import Axes
from tinynorm.derivations.writer.code import Coder, is_exact, tidy
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.functions import dtype_of, widened
from tinynorm.derivations.writer.graph import ABOUT_AN_ARRAY, MOVES, PRODUCTS, Node, behind
from tinynorm.derivations.writer.naming import Namer, is_count, is_scatter
from tinynorm.derivations.writer.search import Backward
from tinynorm.derivations.writer.symbols import Symbol
from tinynorm.derivations.writer.undoing import BackwardCoder

WIDTH = 80
REFUSAL = "this was derived for"


class Passes:
    """`form` is "op", "numpy" or "torch". `saved` has backward's name for each saved value."""

    def __init__(self, forward: Forward, backward: Backward, axes: Axes, form: str) -> None:
        self.graph, self.axes, self.form = forward, axes, form
        self.namer, self.saved = Namer(forward), dict[Node, str]()
        self.updates = {} if form == "op" else forward.buffer_updates  # an op's forward is pure
        self.backward = self.backward_lines(backward)
        is_native = form == "torch" and forward.in_torch
        self.coder = Coder(axes, form == "torch", forward.floats[0], is_native)
        if form == "op":
            self.coder.spellings["stop_gradient"] = "tn.stop_gradient({0})"
        self.forward = self.guards() + self.forward_lines()

    def statement(self, coder: Any, name: str, node: Node, target: Node | None = None) -> list[str]:
        """`name = ...`, after a line for each part that would make this one too long."""
        text = tidy(coder.fitted(node, target) if target else coder.spelled(node))
        at_hand = coder.at_hand()
        parts = [n for n in behind([node], at_hand) if n not in at_hand and n.args]
        parts = [n for n in parts if n is not node and not n.is_number and len(text) > WIDTH]
        sizes = {part: len(tidy(coder.spelled(part))) for part in parts}
        fitting = [part for part in sizes if 20 < sizes[part] <= WIDTH - 15]
        if not fitting:
            return [f"{name} = {text}"]
        part = max(fitting, key=lambda part: (part.op in ("total", "average"), sizes[part]))
        return self.line(coder, part) + self.statement(coder, name, node, target)

    def line(self, coder: Any, node: Node, name: str = "") -> list[str]:
        name = name or self.namer.name(node)
        lines = (
            coder.scattered(name, node) if is_scatter(node) else self.statement(coder, name, node)
        )
        coder.known[node] = name
        return lines

    # Backward

    def save(self, node: Node) -> str:
        holder = {"op": "self.", "numpy": "", "torch": "ctx." if node.is_number else ""}[self.form]
        return self.saved.setdefault(node, holder + self.namer.name(node))

    def backward_lines(self, backward: Backward) -> list[str]:
        forward, nodes = self.graph, set(self.graph.nodes)
        coder = BackwardCoder(self.axes, self.form == "torch", forward.upstream, nodes, self.save)
        coder.any_rank = forward.in_torch  # as PyTorch's layers take any number of them
        used = [n for n in behind(backward.formulas.values(), nodes) if n not in nodes]
        counts = [a for n in used if not is_count(n) for a in n.args if is_count(a)]
        counts = [n for n in dict.fromkeys(counts) if n not in nodes and n.op != "size"]
        lines, results = [], {node: name for name, node in backward.formulas.items()}
        for node in [*counts, *self.namer.lines(backward, nodes)]:
            target = forward.arguments.get(results.get(node, ""))
            is_result = target and coder.layout(node) == coder.layout(target)
            lines += self.line(
                coder, node, self.namer.gradients[results[node]] if is_result else ""
            )
        for name, node in backward.formulas.items():
            if coder.known.get(node) != (gradient := self.namer.gradients[name]):
                lines += self.statement(coder, gradient, node, forward.arguments[name])
            if self.form == "numpy" and name in forward.widened:  # an engine would do this
                shape = coder.save(forward.arguments[name].then("shape"))
                ones = f"tuple(np.flatnonzero(np.equal({shape}, 1)))"
                lines.append(f"{gradient} = {gradient}.sum({ones}, keepdims=True)")
        return self.widening(coder) + lines

    def widening(self, coder: BackwardCoder) -> list[str]:
        """Backward computes in the widest dtype that forward casts to."""
        casts = [n for n in self.graph.nodes if n.op == "cast" and not is_exact(n.args[0])]
        ranks = {"float32": 1, None: 2, "float64": 3}  # None: float32 at least
        dtypes = [n.args[1] for n in casts if n.args[1].op in ("dtype", "promoted")]
        wide = max(dtypes, key=lambda dtype: ranks.get(dtype.detail, 0), default=None)
        has_product = any(node.op in PRODUCTS for node in self.graph.nodes)
        if wide is None and has_product and any(n.detail == "float32" for n in self.graph.nodes):
            first = Symbol(self.graph.arguments[self.graph.floats[0]])
            wide = dtype_of(widened(first)).node  # a float32 table may have made dy the wider
        if wide is None or wide.detail not in ranks:
            return []
        pairs = [*self.graph.upstream.items(), *self.saved.items()]
        floats = [(n.dtype_from, name) for n, name in pairs if not (n.is_number or is_exact(n))]
        narrow = [name for n, name in floats if not (n.op == "cast" and n.args[1] is wide)]
        return assignments({name: tidy(coder.cast(name, wide)) for name in narrow})

    # Forward

    def guards(self) -> list[str]:
        """What the formula takes for granted about its arguments."""
        forward, lines = self.graph, []
        for name, value in forward.pinned.items():
            if name not in forward.layer.attributes and is_literal(value):
                test = f"{name} is not None" if value is None else f"{name} != {value!r}"
                lines += refusal(test, f"{REFUSAL} {name}={value!r}")
        text = "source" if self.form == "op" else f"{self.form}_source"
        for test, holds in forward.guards.get(text, forward.guards.get("numpy_source", [])):
            lines += refusal(test.format(lib=self.coder.library), f"{REFUSAL} {holds}")
        if forward.dtype and self.form == "torch":
            test = f"{forward.floats[0]}.dtype != torch.{forward.dtype}"
            lines += refusal(
                test, f"{REFUSAL} {forward.dtype}, and forward differs in other dtypes"
            )
        for name, (array, axis) in forward.unsure.items():
            value, n = forward.layer.example[name], forward.layer.example[array].shape[axis]
            test = f"{name} is None and {array}.shape[{axis}] != {n}"
            lines += refusal(test, f"pass {name}, which was {value!r} where that size was {n}")
            lines.append(f"{name} = {value!r} if {name} is None else {name}")
        return lines

    def forward_lines(self) -> list[str]:
        forward, coder, lines = self.graph, self.coder, []
        coder.known = {node: name for name, node in forward.arguments.items()}
        targets = {name: name for name in self.updates}
        for name in (name for name in self.updates if self.is_kept(forward.arguments[name])):
            targets[name] = self.namer.unused(f"{name}_buffer")
            lines.append(
                f"{targets[name]}, {name} = {name}, {name} + 0  # backward needs it as it is"
            )
        results = [*forward.ys, *self.updates.values()]
        nodes = behind([*results, *self.saved, *forward.conditions])
        users = [n for n in nodes if not n.is_number or n.op in ABOUT_AN_ARRAY]
        uses = Counter(a for n in users for a in (n.args[:2] if n.op == "pick" else n.args))
        for node in (node for node in nodes if node not in coder.known):
            is_wanted = node in forward.names or node in results or uses[node] > 1 > node.is_number
            is_wanted |= node.op == "promoted"
            if node in forward.conditions:
                test = tidy(coder.spelled(node))
                opposite = tidy(f"not ({test})")
                holds, fails = (test, opposite) if forward.conditions[node] else (opposite, test)
                lines += refusal(fails, f"{REFUSAL} {holds}")
            elif (
                node.op == "output" and node.args[0].op == "stop_gradient" and self.form == "torch"
            ):
                coder.known[node] = self.namer.name(node)  # it must not be the tensor that was held
                lines.append(
                    f"{coder.known[node]} = {tidy(f'{coder.text(node.args[0])}.detach()')}"
                )
            elif node.op == "output" and node.args[0] in coder.known:
                coder.known[node] = coder.known[node.args[0]]
            elif is_wanted or (node in self.saved and not node.is_number):
                lines += self.line(coder, node)
        self.kept = {name: tidy(coder.text(node)) for node, name in self.saved.items()}
        return lines + [
            f"{targets[n]}[...] = {coder.known[new]}" for n, new in self.updates.items()
        ]

    def is_kept(self, array: Node) -> bool:
        """Whether backward gets this array, or what may be a view of it."""
        views = {array}
        for node in self.graph.nodes:
            if (
                node.op in (*MOVES, "cast", "broadcast_to", "stop_gradient")
                and node.args[0] in views
            ):
                views.add(node)
        return bool(views & self.saved.keys())


def assignments(values: dict[str, str]) -> list[str]:
    """Three to a line."""
    rows = [[*values][k : k + 3] for k in range(0, len(values), 3)]
    return [f"{', '.join(row)} = {', '.join(values[name] for name in row)}" for row in rows]


def refusal(test: str, message: str) -> list[str]:
    return [f"if {test}:", f"    raise ValueError({json.dumps(message)})"]


def is_literal(value: Any) -> bool:
    with suppress(ValueError, SyntaxError):
        return bool(ast.literal_eval(repr(value)) == value)
    return False
