"""The derivation as a teacher would give it: a step for each named value, and then all in one."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from tinynorm.derivations.latex import Printer
from tinynorm.derivations.page import Page, Step
from tinynorm.derivations.writer.algebra import Term
from tinynorm.derivations.writer.code import SIGNS, tidy
from tinynorm.derivations.writer.graph import MAKERS, MOVES, PRODUCTS, REDUCTIONS, Node, behind
from tinynorm.derivations.writer.naming import Namer, is_count
from tinynorm.derivations.writer.reverse import Reverse
from tinynorm.derivations.writer.search import Backward
from tinynorm.derivations.writer.shorten import Writer
from tinynorm.derivations.writer.spelling import Speller

FACTS = {
    "divide": "Dividing by a value gives minus the quotient, over that value.",
    "sqrt": "A root's derivative is one over twice the root.",
    "power": "A power comes down in front, and drops by one.",
    "multiply": "In a product, each factor's derivative is the other factor.",
    "mean": "Each of the N terms of a mean has the derivative 1/N.",
    "sum": "Each term of a sum has the derivative 1.",
    "subtract": "What is subtracted has the derivative −1.",
    "exp": "The exponential is its own derivative.",
    "log": "A logarithm's derivative is one over its argument.",
    "tanh": "The derivative of tanh is one minus its square.",
    "absolute": "An absolute value's derivative is the sign.",
    "matmul": "Through a matrix product, the gradient meets the other factor, transposed.",
    **dict.fromkeys(
        ["max", "min"], "Only the entries that win get a gradient, and a tie shares it."
    ),
    **dict.fromkeys(
        ["maximum", "minimum", "where"], "The gradient follows the branch that was taken."
    ),
    **dict.fromkeys(MOVES, "Entries were only moved, so their gradients are moved back."),
    "take": "An entry gets the gradient of each place that it was taken to.",
    "pick": "Only the entry that was picked gets a gradient, which a one-hot row says.",
    "cumsum": "An entry is in its own sum and in every later one.",
    **dict.fromkeys(["tril", "triu"], "An entry that was set to zero gets no gradient."),
    "einsum": "Through an einsum, the gradient meets the other factors.",
    "sigmoid": "The derivative of a sigmoid s is s (1 − s).",
    "erf": "The derivative of erf(u) is 2 / √π times exp(−u²).",
}
UNDOING = {
    "index": "pad", "squeeze": "reshape", "concatenate": "part", "take": "scatter_add",
    "cumsum": "reverse_cumsum", "roll": "roll_back",
}  # fmt: skip


class Teacher:
    def __init__(self, reverse: Reverse, speller: Speller) -> None:
        self.reverse, self.speller, self.forward = reverse, speller, reverse.forward
        self.axes, self.namer = reverse.axes, Namer(self.forward)
        nodes = self.forward.nodes
        sums = Counter(self.axes.reduced(node) for node in nodes if node.op in REDUCTIONS)
        self.group = max(sums, key=lambda axes: sums[axes], default=frozenset())
        order = sorted(
            self.axes.order, key=lambda axis: axis not in self.group or len(self.group) > 1
        )
        letters = "i" * (len(self.group) == 1) + "bcpqrstuvwefghoz" * 30
        self.letters = dict(zip(order, letters))
        self.has_moves = any(n.op in MOVES | PRODUCTS and not self.axes.is_view(n) for n in nodes)
        self.known = dict(self.forward.names)

    def over(self, axes: frozenset) -> str:
        return "".join(self.letters[axis] for axis in self.axes.order if axis in axes)

    def text(self, node: Node, opened: bool = False) -> str:
        """In the notation of `tn.derive`, which leaves axes of size 1 unsaid."""
        op = node.op
        if node in self.known and not opened:
            return self.known[node]
        if op == "gradient":
            return self.forward.upstream.get(node.detail) or f"d{self.known[node.detail]}"
        if (
            is_count(node)
            and self.group
            and self.reverse.algebra.term(node) == self.reverse.algebra.count(self.group)
        ):
            return "N"
        if op == "size":
            axis = self.axes.layouts[node.args[0]][node.detail]
            return "1" if axis is None else f"N_{self.letters[axis]}"
        if op in ("constant", "table", "option", "finfo"):
            return repr(node.detail) if op == "constant" else node.detail
        if op in MAKERS:  # whose first argument is a dtype
            numbers = [self.text(number) for number in node.args[1:]]
            return numbers[0] if op == "full" else f"{op}({', '.join(numbers)})"
        first = f"({self.text(node.args[0])})"
        if self.axes.is_view(node) or op in ("broadcast_to", "item"):
            return first
        if op == "equal" and node.detail is not None:
            labels = node.args[0].args[0] if node.args[0].op == "remainder" else node.args[0]
            return f"one_hot({self.text(labels)})"
        if op == "pick":
            return self.text(
                node.args[2]
                .then("multiply", node.args[0])
                .then("total", detail=self.axes.reduced(node))
            )
        if op in ("to_integer", "joined"):
            return (
                f"trunc{first}"
                if op == "to_integer"
                else f"concatenate({', '.join(map(self.text, node.args))})"
            )
        if op in (*REDUCTIONS, "total", "average"):
            axes = self.axes.reduced(node)
            name = {"total": "sum", "average": "mean"}.get(op, op)
            return (
                f"{name}({first}, {', '.join(self.over(axes))})"
                if axes != self.group
                else f"{name}{first}"
            )
        if op == "undone" and node.detail[0].op == "einsum":
            return f"einsum({', '.join(map(self.text, node.args))})"
        if op == "undone" and len(node.args) > 1:
            other = f"transpose({self.text(node.args[1])})"
            return f"{other} @ {first}" if node.detail[1] else f"{first} @ {other}"
        if op == "undone":
            done, k = node.detail
            which = k + 1 if done.op == "concatenate" else self.which(done)
            return f"{UNDOING.get(done.op, done.op)}{which}{first}"
        if op in MOVES - {"concatenate", "take"}:
            return {"index": f"part{self.which(node)}", "squeeze": "reshape"}.get(op, op) + first
        args = [f"({self.text(arg)})" for arg in node.args]
        if op in SIGNS or op in ("negative", "invert"):
            return (
                f" {SIGNS[op]} ".join(args)
                if op in SIGNS
                else f"-{first}"
                if op == "negative"
                else f"1 - {first}"
            )
        return f"{'abs' if op == 'absolute' else op}({', '.join(args)})"

    def which(self, node: Node) -> str:
        """A slice's number, if forward takes several of one value."""
        slices = [n for n in self.forward.nodes if n.op == "index" and not self.axes.is_view(n)]
        slices = [n for n in slices if n.args[0] is node.args[0]]
        return str(slices.index(node) + 1) if node in slices and len(slices) > 1 else ""

    def formula(self, terms: list[Term]) -> str:
        return self.text(Writer(self.speller).formula(terms))

    def stops(self) -> set[Node]:
        """Where a step's paths end: at a name, or where no gradient passes."""
        return {*self.known, *(set(self.forward.nodes) - self.reverse.live)}

    def users(self, node: Node) -> dict[Node, list[Node]]:
        """The named values that a node goes straight into, each with the steps on the way."""
        found, stops = {}, self.stops()
        for user in (n for n in self.forward.nodes if n in self.reverse.live and n in self.known):
            way = [n for n in behind(user.args, stops) if n not in stops and n in self.reverse.live]
            way = [n for n in [*way, user] if node in behind(n.args, stops)]
            if way:
                found[user] = way
        return found

    def reason(self, node: Node) -> str:
        name, users = self.known[node], self.users(node)
        names = [self.known[user] for user in users]
        if not names:
            return f"The output does not depend on {name}."
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        sentences = [
            f"{name} goes into {listed}" + (", so those paths add up." if len(names) > 1 else ".")
        ]
        way = [step for steps in users.values() for step in steps]
        if any(self.axes.of(step) > self.axes.of(node) for step in way):
            sentences.append("It is shared by many entries, and gets the sum of their gradients.")
        for step in way:
            is_second = node in behind(step.args[1:], self.stops())
            if step.op in ("divide", "subtract") and not is_second:
                sentences.append(
                    "A numerator's derivative is one over the divisor." * (step.op == "divide")
                )
            elif not self.axes.is_view(step):
                is_square = step.op == "multiply" and step.args[0] is step.args[1]
                sentences.append(FACTS.get("power" if is_square else step.op, ""))
        return " ".join([*filter(None, dict.fromkeys(sentences))][:4])

    def by_name(self) -> Iterator[tuple[str, str, str]]:
        reverse, algebra = self.reverse, self.reverse.algebra
        named = [n for n in self.forward.nodes if n in self.known and n in reverse.live]
        named = [node for node in named if node not in self.forward.ys]
        reverse.zeros.clear()
        whole, zeros, said = reverse.gradients(()), dict(reverse.zeros), set()
        reverse.zeros.clear()
        local = reverse.gradients(named, lambda n: reverse.carrier("gradient", n, self.axes.of(n)))
        for node in sorted(named, key=lambda node: (node.op == "input", -node.number)):
            name = self.known[node]
            yield f"d{name}", self.formula(local[node]), self.reason(node)
            inner = behind([node], set(self.known) - {node})
            for fact in dict.fromkeys(
                f for n in inner if n is node or n not in self.known for f in zeros.get(n, ())
            ):
                if fact not in said:
                    said.add(fact)
                    a, b = (
                        self.formula([algebra.total(t, fact[1])])
                        for t in algebra.additions[fact[0]]
                    )
                    total = self.text(fact[0].then("total", detail=fact[1]))
                    why = (
                        "Deviations from a mean add up to zero"
                        if fact[0].args[1].op in ("mean", "squeeze")
                        else f"The sums of its two parts, {tidy(a)} and {tidy(b)}, cancel"
                    )
                    yield (
                        total,
                        "0",
                        f"{why}. So the path that has this sum as a factor carries nothing.",
                    )
            if local[node] and not whole[node]:
                yield f"d{name}", "0", (
                    f"Put in the earlier steps, and the terms cancel. A change of {name} alone "
                    f"does "
                    "not change the output, so this path carries nothing."
                )  # fmt: skip

    def all_in_one(self, backward: Backward, note: str) -> Iterator[tuple[str, str, str]]:
        saved = set(self.forward.nodes)
        used = [
            n
            for n in behind(backward.formulas.values(), saved)
            if n in saved and n.args and not n.is_number
        ]
        unnamed = [n for n in used if n not in self.known and not self.axes.is_view(n)]
        for node in [*unnamed, *self.namer.lines(backward, saved)]:
            if node not in backward.formulas.values():
                yield (
                    self.namer.name(node),
                    self.text(node),
                    "Give a name to this part, which the next lines use.",
                )
                self.known[node] = self.namer.name(node)
        for name, node in reversed(backward.formulas.items()):
            yield (
                f"d{name}",
                self.text(node),
                note or "Put the steps together, and take out what is common.",
            )
            if node.args and node not in self.known:
                self.known[node] = f"d{name}"

    def page(self, backward: Backward, note: str) -> Page:
        nodes = [n for n in self.forward.nodes if n.args and not n.is_number and n in self.known]
        forward = [(self.known[n], self.text(n, opened=True)) for n in nodes]
        lines, closed = list(self.by_name()), list(self.all_in_one(backward, note))
        said = {(left, tidy(right)) for left, right, _ in lines}
        lines += [line for line in closed[:-1] if (line[0], tidy(line[1])) not in said]
        if (lines[-1][0], tidy(lines[-1][1])) != (closed[-1][0], tidy(closed[-1][1])) or note:
            lines.append(closed[-1])
        indices = {name: self.over(self.axes.of(node)) for node, name in self.known.items()}
        indices["y"] = indices.get("y", self.over(self.axes.of(self.forward.ys[0])))
        gradients = {f"d{name}" for name in indices}
        indices = {f"d{name}": letters for name, letters in indices.items()} | indices
        table = {} if self.has_moves else indices, self.over(self.group)

        def printed(left: str, right: str) -> tuple[str, str]:
            sides = [ast.parse(side, mode="eval").body for side in (left, right)]
            return f"{tidy(left)} = {tidy(right)}", Printer(*table, gradients, *sides).equation()

        steps = [
            Step(k, text, line[2], None, latex)
            for k, line in enumerate(lines, 1)
            for text, latex in [printed(*line[:2])]
        ]
        return Page(
            [printed(*line) for line in forward],
            steps,
            self.legend(" ".join(s.text for s in steps)),
        )

    def legend(self, text: str) -> str:
        said = []
        for axis in self.axes.order:
            holder = next(
                (n for n in self.forward.names if axis in self.axes.layouts.get(n, ())), None
            )
            if holder and (
                axis in self.group
                or re.search(rf"[ _]{self.letters[axis]}[,)]|N_{self.letters[axis]}", text)
            ):
                said.append(
                    f"{self.letters[axis]} is axis {self.axes.layouts[holder].index(axis)} of "
                    f"{self.known[holder]}"
                )
        plain = f" A plain sum or mean runs over {', '.join(self.over(self.group))}." * bool(
            self.group
        )
        return f"Here {', '.join(said)}.{plain}" if said else ""
