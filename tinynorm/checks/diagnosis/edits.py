"""Small edits of one expression: the undoing of each slip that people make.

An edit that takes something out or swaps it costs less than one that puts something in, since
something put in can often make up for a slip that lies elsewhere. slips.py has each slip's words.
"""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tinynorm.checks.diagnosis.vocabulary import SLOPE, Vocabulary
from tinynorm.checks.usercode.text import Change, bracket

SIGNS: dict[Any, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
SIGNS |= {ast.MatMult: "@"}
SWAPS = {"+": "-*", "-": "+", "*": "/+@", "/": "*", "@": "*", "**": "*"}
SUMS = ("sum", "mean")
TWINS = [SUMS, ("sqrt", "square", "rsqrt"), ("exp", "log"), ("abs", "sign"), ("var", "std")]
TWINS += [("maximum", "minimum"), ("dot", "multiply", "outer"), ("convolve2d", "correlate2d")]
IS_SLOPE = re.compile(rf"{SLOPE.pattern}|\b1(\.0?)? - | > 0")
WORD, IS_NUMBER = re.compile(r"[\w.]+"), re.compile(r"^[\d.]|^len$|\.(shape|size|numel)$")
SIZE = re.compile(r"len\([^()]*\)|[^ ]*\.(shape\[-?\d\]|size(\(-?\d\))?|numel\(\))")
NAMES = ast.Name | ast.Attribute | ast.Subscript
Draft = tuple[int, str, str]  # its cost, the slip, and the new text of one node


@dataclass(frozen=True)
class Edit:
    cost: int
    slip: str
    changes: tuple[Change, ...]
    was: str = ""  # what to look at
    has_a_number: bool = False  # that it puts in, and that may fit these sizes only

    def overlaps(self, others: Iterable[Change]) -> bool:
        return any(a.overlaps(b) for a, b in itertools.product(self.changes, others))


class Editor(Vocabulary):
    def edits(self) -> Iterator[Edit]:
        nodes = list(self.parts(self.root))
        for node in nodes:
            drafts = list(self.drafts(node))
            yield from (self.edit([node], *draft) for draft in drafts)
            # A slip is often made alike in several places, as in `a * (1 - a)`.
            uses = [other for other in nodes if self.text.of(other) == self.text.of(node)]
            if len(uses) > 1 and node is uses[0]:
                yield from (
                    self.edit(uses, *d)
                    for d in drafts
                    if d[1] in ("value", "slope at", "axis", "keepdims", "count")
                )

    def parts(self, node: Any) -> Iterator[Any]:
        """Each that has a value of its own: not the `np.sum` of a call, nor the x of `len(x)`."""
        is_called = getattr(self.text.parents[node], "func", None) is node
        if isinstance(node, ast.expr) and not (
            is_called or isinstance(node, ast.Tuple | ast.Slice | ast.Starred)
        ):
            yield node
        if not (self.is_a_size(node) or isinstance(node, ast.JoinedStr | ast.Lambda)):
            for child in ast.iter_child_nodes(node):
                yield from self.parts(child) if hasattr(child, "lineno") else ()

    def edit(self, nodes: list[Any], cost: int, slip: str, new: str) -> Edit:
        was = self.text.of(nodes[0])
        old, now = Counter(WORD.findall(was)), Counter(WORD.findall(new))
        has_a_number = any(w in self.numbers or IS_NUMBER.search(w) for w in now - old)
        cost += bool(re.search(r"(?<!shape)\[\d+\]$", new))  # a name says more than `cache[3]`
        cost += len(nodes) > 1
        changes = tuple(self.text.change(node, bracket(new)) for node in nodes)
        return Edit(
            cost,
            slip,
            changes,
            was,
            has_a_number and not slip.startswith(("slope", "axis", "keep", "softmax", "sum")),
        )

    def drafts(self, node: Any) -> Iterator[Draft]:
        if isinstance(node, ast.Constant | ast.JoinedStr):
            yield from self.constant(node)
        elif self.is_a_size(node):
            yield from ((1, "count", count) for count in self.counts)
            yield 2, "count", f"{self.of(node)} - 1"
        elif isinstance(node, NAMES):
            yield from self.name(node)
        elif isinstance(node, ast.BinOp) and type(node.op) in SIGNS:
            yield from self.operation(node)
            yield from self.brackets(node)
        elif isinstance(node, ast.Call):
            yield from self.call(node)
        else:
            yield from self.other(node)
        if self.shape(node):
            yield from self.array(node)
        if node is self.root or (self.shape(node) and not self.is_a_factor(node)):
            yield from self.factors(node)
        if node is self.root:
            yield from self.terms(node)

    # Another thing in its place

    def constant(self, node: Any) -> Iterator[Draft]:
        value, parent = getattr(node, "value", ""), self.text.parents[node]
        role = getattr(parent, "arg", None) or getattr(getattr(parent, "func", None), "attr", "")
        if isinstance(value, bool):
            yield 1, "keepdims" if "keep" in role else "constant", str(not value)
        elif isinstance(value, str):  # another letter in `cache["A" + str(k)]`
            for start in dict.fromkeys(re.findall(r'"([A-Za-z_]+)', " ".join(self.arrays))):
                yield (
                    1,
                    "value",
                    re.sub(r"(?<=[\"'])[A-Za-z_]+", start, self.text.of(node), count=1),
                )
        elif isinstance(value, int | float) and not isinstance(parent, ast.Compare):
            holder = self.text.parents[parent] if isinstance(parent, ast.UnaryOp) else parent
            is_power = isinstance(getattr(holder, "op", None), ast.Pow)
            slip = "power" if is_power else "axis" if role in ("axis", "dim", *SUMS) else "constant"
            sizes = {n for shape in self.arrays.values() for n in shape if n > 2 and not is_power}
            yield 1, "sign", f"{-value:.12g}"
            near = [value + 1, value - 1, value * 2, value / 2, value + 0.5, value - 0.5, 0.5, 1, 2]
            yield from (
                (1, slip, f"{n:.12g}")
                for n in dict.fromkeys(near)
                if n not in sizes and (n or slip == "axis")
            )
            yield from ((2, "constant", name) for name in self.numbers + self.counts)
            yield from ((3, "known", name) for name in self.unused if value == 1 and not is_power)

    def name(self, node: Any) -> Iterator[Draft]:
        own, shape = self.text.of(node), self.shape(node)
        if getattr(node, "attr", "") == "T":
            yield 1, "transpose", self.of(node.value)
        elif shape:
            for sign in "+-" if isinstance(node, ast.Subscript) else ():
                if not isinstance(node.slice, ast.Constant):
                    yield 1, "index", f"{self.of(node.value)}[{self.text.of(node.slice)} {sign} 1]"
            slip = "slope at" if self.is_in_a_slope(node) else "value"
            yield from ((1 + (other != shape), slip, n) for n, other in self.arrays.items())
            yield from ((2, slip, form.format(own)) for form in self.activations)
            yield from ((3, slip, phrase) for phrase in self.phrases)
            yield from ((2, "value", f"{self.library}.sign({n})") for n in self.alike(node))
            yield from ((2, "power", f.format(own)) for f in ("{}**2", "{}**0.5", "{}**3"))
            yield 2, "value", f"1 - {own}"
        elif shape is not None:
            yield from ((1, "value", name) for name in ["1", *self.numbers])
            yield from ((2, "count", count) for count in (f"{own} - 1", f"{own} + 1", *self.counts))
            yield 2, "value", f"1 - {own}"
        yield from ((2, "epsilon", f"{own} + {n}") for n in self.numbers if "eps" in n.lower())

    def operation(self, node: Any) -> Iterator[Draft]:
        a, sign, b = self.of(node.left), SIGNS[type(node.op)], self.of(node.right)
        at = self.text.text.index(sign, self.text.span(node.left)[1])
        for other in SWAPS[sign]:
            in_place = self.text.changed([Change(self.text.file, at, at + len(sign), other)], node)
            binds_alike = sign != "**" and (sign in "+-") == (other in "+-")
            slip = "sign" if {sign, other} == {"+", "-"} else "operation"
            yield 1, slip, in_place if binds_alike else f"{a} {other} {b}"
        for rest, gone in ((a, b), (f"-{b}" if sign == "-" else b, a)):
            factor = "slope too many" if IS_SLOPE.search(gone) else "factor too many"
            yield 1, "term too many" if sign in "+-" else "power" if sign == "**" else factor, rest
            if sign == "*" and (
                IS_SLOPE.search(gone) or node is self.root
            ):  # a Jacobian's diagonal
                for p, axes in itertools.product(self.alike(node), self.axes(node)[1::2]):
                    yield 2, "softmax", f"{p} * ({rest} - ({rest} * {p}).sum({axes}))"
            if sign == "*" and gone.replace(".", "").isdigit():
                yield from ((2, "known", f"{rest} {k} {n}") for k in "*/" for n in self.arrays)
        if sign == "-":
            yield 2, "term too many", b
        if sign in ("-", "/", "@"):
            yield 1, "sign" if sign == "-" else "order", f"{b} {sign} {a}"
        if sign in "+-" and node is self.root:
            yield from ((2, "known", f"{a} {other} {n}") for other in "*/" for n in self.arrays)

    def brackets(self, node: Any) -> Iterator[Draft]:
        """The same three operands, joined in the other order."""
        a, sign, b = self.of(node.left), SIGNS[type(node.op)], self.of(node.right)
        if isinstance(left := node.left, ast.BinOp) and (inner := SIGNS.get(type(left.op))):
            p, q = self.of(left.left), self.of(left.right)
            yield 1, "bracket", f"{p} {inner} {bracket(f'{q} {sign} {b}')}"
            yield 2, "bracket", f"{bracket(f'{p} {sign} {b}')} {inner} {q}"
        if isinstance(right := node.right, ast.BinOp) and (inner := SIGNS.get(type(right.op))):
            p, q = self.of(right.left), self.of(right.right)
            yield 1, "bracket", f"{bracket(f'{a} {sign} {p}')} {inner} {q}"
            yield 2, "bracket", f"{p} {inner} {bracket(f'{a} {sign} {q}')}"
        for call, form in ((node.left, f"{{}} {sign} {b}"), (node.right, f"{a} {sign} {{}}")):
            if operand := self.operand(call):
                yield 2, "bracket", self.within(call, operand, form.replace("{}", self.of(operand)))

    def call(self, node: Any) -> Iterator[Draft]:
        if (operand := self.operand(node)) is None:
            return
        name = getattr(node.func, "attr", "") or getattr(node.func, "id", "")
        slip = "sum too many" if name in SUMS else "call too many"
        slip = "slope at" if self.is_in_a_slope(node) else slip
        yield 1, "transpose" if name in ("t", "transpose") else slip, self.of(operand)
        if isinstance(operand, ast.BinOp) and (sign := SIGNS.get(type(operand.op))):
            a, b = self.of(operand.left), self.of(operand.right)
            yield 2, "bracket", f"{self.within(node, operand, a)} {sign} {b}"
            yield 2, "bracket", f"{a} {sign} {self.within(node, operand, b)}"
        for twin in (twin for twins in TWINS if name in twins for twin in twins if twin != name):
            function = self.text.of(node.func).removesuffix(name) + twin
            yield 1, "mean" if name in SUMS else "operation", self.within(node, node.func, function)
        for other in [argument for argument in node.args if argument is not operand][:1]:
            swapped = (
                self.text.change(operand, self.of(other)),
                self.text.change(other, self.of(operand)),
            )
            yield 1, "order", self.text.changed(swapped, node)
        for twin, axes in itertools.product(SUMS if name in SUMS else (), self.axes(operand)):
            is_method = operand is getattr(node.func, "value", None)
            start = (
                f"{self.of(operand)}.{twin}("
                if is_method
                else f"{self.library}.{twin}({self.text.of(operand)}, "
            )
            is_same = axes.partition("=")[2].partition(", keep")[0] == self.axis_of(node, operand)
            slip = "axis" if not is_same else "keepdims" if twin == name else "mean"
            yield 1 + (twin != name), slip, f"{start}{axes})"

    def axis_of(self, call: Any, operand: Any) -> str:
        """The one that a sum runs over, counted from the front, if it is written as a number."""
        given = [k.value for k in call.keywords if k.arg in ("axis", "dim")]
        given += [argument for argument in call.args if argument is not operand]
        text, rank = self.text.of(given[0]) if given else "", len(self.shape(operand) or ())
        return str(int(text) % rank) if re.fullmatch(r"-?\d", text) and rank else ""

    def other(self, node: Any) -> Iterator[Draft]:
        if isinstance(node, ast.UnaryOp):
            yield 1, "sign", self.of(node.operand)
        elif isinstance(node, ast.Compare):
            a, b = self.of(node.left), self.of(node.comparators[0])
            yield from ((1, "comparison", f"{a} {sign} {b}") for sign in ("<", ">", "<=", ">="))
        elif isinstance(node, ast.BinOp):  # % or //, which find a place in a flat index
            a, b = self.of(node.left), self.of(node.right)
            shares = [f"{a} // (len({name}) // {b})" for name in self.arrays]
            yield from ((1, "count", text) for text in (f"{a} // {b}", f"{a} % {b}", *shares))

    def array(self, node: Any) -> Iterator[Draft]:
        own, parent = self.of(node), self.text.parents[node]
        if isinstance(node, ast.BinOp | ast.Call | ast.Compare):  # it was computed already
            yield from ((1 + (node is not self.root), "known", name) for name in self.alike(node))
            for name, axes in itertools.product(SUMS, self.axes(node)):
                yield 3, "sum missing", f"{own}.{name}({axes})"
        if IS_SLOPE.search(own) or self.is_a_factor(node) or node is self.root:
            yield from ((2, "slope", slope) for slope in self.slopes_for(node))
        if len(self.shape(node) or ()) == 2 and getattr(node, "attr", "") != "T":
            yield 1 if is_a_product(parent) else 2, "transpose", f"{own}.T"
        if is_a_product(node):
            matrices = [name for name, shape in self.arrays.items() if len(shape) == 2][:14]
            for a, b in itertools.permutations(matrices, 2):
                yield from ((3, "product", product) for product in (f"{a}.T @ {b}", f"{a} @ {b}.T"))

    # Something put in

    def factors(self, node: Any) -> Iterator[Draft]:
        own = self.of(node)
        yield 2, "sign", f"-{own}"
        # A product with a count would only make up for a slip elsewhere, such as in forward.
        yield from ((2, "count missing", f"{own} / {bracket(n)}") for n in self.counts)
        for sign in "*/":
            yield from (
                (2, "factor missing", f"{own} {sign} {n}")
                for n in (*self.numbers, "2", *self.arrays)
            )
            yield from ((3, "factor missing", f"{own} {sign} (1 - {n})") for n in self.numbers)
        for slope in self.slopes_for(node):
            yield 2, "slope missing", f"{own} * {slope if ' * (' in slope else bracket(slope)}"
        for name, axes in itertools.product(
            SUMS if isinstance(node, NAMES) else (), self.axes(node)
        ):
            yield 3, "sum missing", f"{own}.{name}({axes})"

    def terms(self, node: Any) -> Iterator[Draft]:
        own, shares = self.of(node), ["", *(f" / {n}" for n in self.numbers)]
        for other, share in itertools.product(self.unused, shares):
            yield 2, "term missing", f"{own} + {other}{share}"
        for other in self.alike(node):
            yield from ((2, "term missing", f"{own} {sign} {other}") for sign in "+-")
            for two, rate, share in itertools.product(("", "2 * "), self.penalties, shares):
                yield 2 + bool(share), "penalty", f"{own} + {two}{rate} * {other}{share}"

    # Reading and writing nodes

    def of(self, node: Any) -> str:
        is_whole = isinstance(node, NAMES | ast.Call | ast.Constant)
        return self.text.of(node) if is_whole else bracket(self.text.of(node))

    def within(self, call: Any, part: Any, text: str) -> str:
        return self.text.changed([self.text.change(part, bracket(text))], call)

    def operand(self, call: Any) -> Any:
        """What a call works on: x, in both np.sum(x) and x.sum()."""
        if not isinstance(call, ast.Call):
            return None
        owner = getattr(call.func, "value", None)
        return owner if owner and self.shape(owner) else call.args[0] if call.args else None

    def is_a_size(self, node: Any) -> bool:
        return bool(SIZE.fullmatch(self.text.of(node))) and self.shape(node) == ()

    def is_a_factor(self, node: Any) -> bool:
        """Whether a further factor on it might as well go on the product that it is in."""
        parent = self.text.parents[node]
        is_scaled = isinstance(getattr(parent, "op", None), ast.Mult | ast.Div | ast.Pow)
        return node is not self.root and is_scaled and self.shape(parent) == self.shape(node)

    def is_in_a_slope(self, node: Any) -> bool:
        """As the a of `a * (1 - a)`, `1 - a**2` and `sigmoid_prime(a)` is."""
        _, parent, *others = self.text.around(node)
        function = next((other.name for other in others if isinstance(other, ast.FunctionDef)), "")
        call = self.text.of(parent) if isinstance(parent, ast.Call) else ""
        is_argument = SLOPE.search(call.partition("(")[0]) or call.endswith("True)")
        is_in_a_formula = f"1 - {self.text.of(node)}" in self.text.of(self.root)
        return bool(is_in_a_formula or is_argument or re.search("(?i)prime|deriv|slope", function))


def is_a_product(node: Any) -> bool:
    name = getattr(getattr(node, "func", node), "attr", "")
    return isinstance(getattr(node, "op", None), ast.MatMult) or name in ("dot", "matmul", "mm")
