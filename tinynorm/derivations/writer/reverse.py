"""The chain rule, on the graph and in the normal form."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any

import numpy as np

from tinynorm.derivations.writer.algebra import MINUS, ONE, Algebra, Term, atom, collect
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.graph import MOVES, Node

MOST_TERMS = 14  # in one gradient. With more, it is kept as a line of its own.


class Reverse:
    """With `careful`, a branch not taken gets np.where's 0, which even inf cannot spoil."""

    def __init__(self, forward: Forward, algebra: Algebra, careful: bool) -> None:
        self.forward, self.algebra, self.axes, self.careful = (
            forward,
            algebra,
            algebra.axes,
            careful,
        )
        self.live = {forward.arguments[name] for name in forward.floats}
        for node in forward.nodes:
            if node.has_gradient and self.live & set(node.args):
                self.live.add(node)
        self.dys = {y: self.carrier("gradient", y, self.axes.of(y)) for y in forward.ys}
        terms = [algebra.term(node) for node in forward.nodes]
        self.divisors = {x for term in terms for x, power in term.powers if power < 0}
        self.zeros: dict[Node, list] = {}  # the vanishing sums that each gradient met

    def carrier(self, op: str, detail: Any, axes: Any) -> Term:
        node = self.axes.declare(self.algebra.graph.node(op, detail=detail), axes)
        self.algebra.carriers.add(node)
        return atom(node)

    def gradients(
        self, cuts: Collection[Node], cut: Callable | None = None
    ) -> dict[Node, list[Term]]:
        """Each value's gradient. That of one in `cuts` goes on as an atom, not multiplied out."""
        arriving: dict[Node, list[Term]] = defaultdict(
            list, {y: [dy] for y, dy in self.dys.items()}
        )
        found, slices = {}, defaultdict[Node, dict[Node, list[Term]]](dict)
        for node in reversed([node for node in self.forward.nodes if node in self.live]):
            arriving[node] += self.unsliced(node, slices[node])
            terms = found[node] = self.algebra.folded(collect(arriving[node]))
            if terms and (node in cuts or len(terms) > MOST_TERMS):
                terms = [cut(node) if cut and node in cuts else self.whole("line", node, terms)]
            if terms and node.op == "index" and not self.axes.is_view(node):
                slices[node.args[0]][node] = terms
                continue
            for k, arg in enumerate(node.args):
                if arg in self.live and terms:
                    known = len(self.algebra.zeros)
                    arriving[arg] += self.handed(node, k, terms)
                    self.zeros.setdefault(arg, []).extend(self.algebra.zeros[known:])
        return found

    def unsliced(self, node: Node, slices: dict[Node, list[Term]]) -> list[Term]:
        """What the slices of a value hand to it. If they make up the whole, joining them does."""
        axes = self.axes.of(node)
        if pieces := in_a_row(slices):
            return [self.carrier("join", tuple((p, tuple(slices[p])) for p in pieces), axes)]
        return [self.whole("undo", (piece, 0), terms, axes) for piece, terms in slices.items()]

    def whole(self, op: str, about: Any, terms: list[Term], axes: Any = None) -> Term:
        """Some terms as one atom. A constant stays outside, where it may cancel."""
        summed = [x.detail[1] for x in terms[0].atoms if x.op == "sigma"]
        counts = self.algebra.count(frozenset().union(*summed))  # but a sum's N makes it a mean
        constant = terms[0].part(lambda x: x.is_number and x not in counts.atoms)
        constant *= Term(terms[0].factor)
        inside = tuple(term / constant for term in terms)
        spanned = frozenset().union(*map(self.algebra.spanned, terms)) if axes is None else axes
        return constant * self.carrier(op, (inside, about, constant == ONE), spanned)

    def handed(self, node: Node, k: int, terms: list[Term]) -> list[Term]:
        """What a node hands to its k-th argument."""
        algebra, axes, arg = self.algebra, self.axes, node.args[k]
        spanned = axes.of(node)
        if node.op == "matmul":
            spanned = frozenset(axes.layouts[node][:-2] + axes.layouts[arg][-2:]) - {None}
            terms = [self.whole("undo", (node, k), terms, spanned)]
        elif node.op in (*MOVES, "einsum") and not axes.is_view(node):
            return [self.whole("undo", (node, k), terms, axes.of(arg))]
        else:
            terms = [algebra.masked(t * slope) for t in terms for slope in self.slopes(node, k)]
            if self.careful and (mask := self.mask(node, k)):
                terms = [self.whole("select", mask, terms, spanned)]
        return [algebra.total(term, spanned - axes.of(arg)) for term in terms]  # undo broadcasting

    def slopes(self, node: Node, k: int) -> list[Term]:
        if node.op in ("maximum", "minimum") and node.detail is None:
            return self.shares(node, k)
        if node.op != "absolute" and (mask := self.mask(node, k)):
            return [ONE if self.careful else self.algebra.term(mask)]
        return [self.slope(node, k)]

    def mask(self, node: Node, k: int) -> Node | None:
        """Where a choice falls on the k-th argument. The detail may say to which a tie goes."""
        if node.op == "absolute":
            return node.args[0].then("not_equal", 0)
        if node.op == "where":
            return node.args[0] if k == 1 else node.args[0].then("invert")
        if node.op in ("maximum", "minimum"):
            side = "greater" if (node.op == "maximum") == (k == 0) else "less"
            op = f"{side}_equal" if node.detail in (k, None) else side
            return node.args[0].then(op, node.args[1])
        return None

    def shares(self, node: Node, k: int) -> list[Term]:
        """The winner's slope is 1, and at a tie each has a half: a step, or 1 less that step."""
        first = next(i for i, arg in enumerate(node.args) if arg in self.live)
        a, b = node.args if (node.op == "maximum") == (first == 0) else node.args[::-1]
        is_zero = b.op == "constant" and b.detail == 0
        step = self.algebra.term((a if is_zero else a.then("subtract", b)).then("heaviside"))
        return [step] if k == first else [ONE, MINUS * step]

    def slope(self, node: Node, k: int) -> Term:
        """∂node/∂argument, entry by entry."""
        term, graph = self.algebra.term, self.algebra.graph
        y, x, other = node, node.args[k], node.args[k - 1]

        def off_zero(value: Node) -> Term:
            """At a length's kink the top of the fraction is 0, so any divisor will do there."""
            is_divisor = term(value).atoms.keys() <= self.divisors
            return term(value if is_divisor else value.then("add", value.then("equal", 0)))

        def power() -> Term:
            if k == 1 and other.op == "constant" and other.value > 0:
                return term(y) * term(other.then("log"))
            if k == 1:
                return term(y) * term(other.then("add", other.then("equal", 0)).then("log"))
            if term(other).powers:
                return term(other) * term(x.then("power", other.then("subtract", 1)))
            n = term(other).factor
            if n % 1 or not n:
                return Term(n) * term(x.then("power", float(n - 1)))
            return Term(n) * term(x) ** int(n - 1)

        def winners() -> Term:  # which share the gradient, so that a tie does not double it
            wins = x.then("equal", y)
            return term(wins) / term(wins.then("total", detail=self.axes.reduced(y)))

        rules: dict[str, Callable[[], Term]] = {
            "subtract": lambda: MINUS if k else ONE,
            "negative": lambda: MINUS,
            "multiply": lambda: term(other),
            "divide": lambda: MINUS * term(y) / term(x) if k else ONE / term(other),
            "power": power,
            "sqrt": lambda: ONE / Term(2) / (off_zero(y) if y.detail else term(y)),
            "hypot": lambda: term(x) / off_zero(y),
            "exp": lambda: term(y),
            "expm1": lambda: term(x.then("exp")),
            "log": lambda: ONE / term(x),
            "log1p": lambda: ONE / term(graph.node("add", 1, x)),
            "logaddexp": lambda: term(x.then("subtract", y).then("exp")),
            "tanh": lambda: term(graph.node("subtract", 1, y.then("power", 2))),
            "sigmoid": lambda: term(y) * term(graph.node("subtract", 1, y)),
            "erf": lambda: (
                Term(Fraction(2 / math.sqrt(math.pi)))
                * term(x.then("power", 2).then("negative").then("exp"))
            ),
            "arctan": lambda: ONE / term(graph.node("add", 1, x.then("power", 2))),
            "pick": lambda: term(node.args[2]),
            "sin": lambda: term(x.then("cos")),
            "cos": lambda: MINUS * term(x.then("sin")),
            "sinh": lambda: term(x.then("cosh")),
            "cosh": lambda: term(x.then("sinh")),
            "absolute": lambda: term(x.then("sign")),
            "mean": lambda: ONE / self.algebra.count(self.axes.reduced(y)),
            "max": winners,
            "min": winners,
        }
        is_one = node.op in ("add", "sum", "broadcast_to") or self.axes.is_view(node)
        return ONE if is_one else rules[node.op]()


def in_a_row(slices: Collection[Node]) -> list[Node]:
    """The slices in order, if they tile one axis: each begins just where the one before ends."""
    starting: dict[tuple[int, Node], Node] = {}
    for piece in slices:
        cuts = [pair for pair in enumerate(piece.args[1:]) if pair[1].value != slice(None)]
        if len(cuts) != 1 or cuts[0][1].op != "slice" or cuts[0][1].value.step is not None:
            return []
        axis, cut = cuts[0]
        starting[axis, cut.args[0]] = piece
    if len(slices) < 2:
        return []
    row, place = list[Node](), piece.graph.constant(None)
    while (axis, place) in starting:
        row.append(starting.pop((axis, place)))
        place = row[-1].args[1 + axis].args[1]
        if place.value is None:
            covered = sum(np.shape(part.value)[axis] for part in row)
            return (
                row
                if len(row) == len(slices) and covered == piece.args[0].value.shape[axis]
                else []
            )
    return []
