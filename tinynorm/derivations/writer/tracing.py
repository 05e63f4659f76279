"""Running a forward pass on symbols, and learning what its author calls each value."""

import sys
import traceback
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.frames import (
    WRITER,
    authors_line,
    callers,
    is_in,
    is_machinery,
    within_forward,
)
from tinynorm.derivations.writer.functions import stop_gradient
from tinynorm.derivations.writer.graph import Graph, Node
from tinynorm.derivations.writer.layers import RESERVED, Layer, unused
from tinynorm.derivations.writer.standins import StandIns, swapping
from tinynorm.derivations.writer.symbols import NotCovered, Pinned, Symbol, new
from tinynorm.engine.modes import setting
from tinynorm.tensors.stopping import HOLD

MOST_ROUNDS = 6  # of a loop, each of which is written out: 20 take 8 s, and 45 fail
STUMBLES = NotCovered, TypeError, ValueError, RuntimeError, IndexError, AttributeError
COVERED = (
    "It covers elementwise functions, reductions, reshapes, indexing, splitting and joining, "
    "masks, @ and einsum."
)


class Tracer(StandIns):
    """Traces a NumPy forward. pytorch/dispatch.py has the same for PyTorch."""

    def call(self, layer: Layer, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        with setting(HOLD, stop_gradient):
            return layer(values)

    def trace(self, layer: Layer) -> Forward:
        """Numbers among the arguments stay symbols, unless forward needs them as they are."""
        pinned = {name: v for name, v in layer.example.items() if not may_vary(name, v)}
        pinned |= {name: layer.example[name] for name in layer.follows}
        while True:
            try:
                return self.once(layer, pinned)
            except Pinned as options:
                pinned |= {name: layer.example[name] for name in options.args}
            except STUMBLES as error:
                places = [*traceback.walk_tb(error.__traceback__)]
                line, scipys = (
                    authors_line(places[::-1]),
                    [f for f, _ in places if is_in(f, "scipy")],
                )
                if scipys:  # whatever it stumbled over inside is no help
                    error = NotCovered(f"SciPy's `{scipys[0].f_code.co_name}`")
                if isinstance(error, NotCovered):
                    words = f"write_backward does not cover {error}{line}. {COVERED}"
                else:
                    words = f"write_backward stops at {error!r}{line}. {COVERED}"
                raise TypeError(words) from None

    def once(self, layer: Layer, pinned: dict[str, Any]) -> Forward:
        graph, arguments = Graph(still=[*layer.buffers, *layer.options.values()]), {}
        for name, value in layer.example.items():
            if name not in pinned:
                kind = "input" if isinstance(value, np.ndarray) else "option"
                arguments[name] = graph.node(kind, detail=name)
                arguments[name].value = value
        values = layer.example | {name: Symbol(node) for name, node in arguments.items()}
        names = {node: name for name, node in arguments.items()}
        scopes: list[dict] = []
        result, left = self.watch(lambda: self.call(layer, values), graph, names, scopes)
        is_tuple = isinstance(result, tuple | list)
        ys = list(result) if is_tuple else [result]
        if not all(isinstance(y, Symbol) and not y.node.is_number for y in ys) or not ys:
            kinds = ", ".join("array" if isinstance(y, Symbol) else type(y).__name__ for y in ys)
            raise NotCovered(f"a result of ({kinds}): each must be an array made from the inputs")
        if is_tuple:  # one result may go into another, so that its whole gradient is more than dy
            ys = [new("output", y.node.value, y, detail=k) for k, y in enumerate(ys)]
            names = {node: name for node, name in names.items() if not is_a_results(node, name)}
            names |= {y.node: f"y{k}" for k, y in enumerate(ys, 1)}
        else:
            names.setdefault(
                ys[0].node, unused("out" if "y" in names.values() else "y", names.values())
            )
        updates = {n: x.node for n, x in left.items() if isinstance(x, Symbol)}
        updates = {n: node for n, node in updates.items() if node is not arguments[n]}
        results = [y.node for y in ys]
        return Forward(layer, graph, results, is_tuple, arguments, pinned, names, updates, scopes)

    def watch(self, run: Callable, graph: Graph, names: dict[Node, str], scopes: list[dict]) -> Any:
        """Call forward, and after each of its lines note any value that has been given a name."""
        rounds, grown = Counter[tuple](), dict[tuple, int]()

        def on_call(frame: FrameType, *_: Any) -> Any:
            if is_machinery(frame):
                return on_line if is_in(frame, f"{WRITER}.pytorch.formulas") else None
            if any(f.f_code.co_name == "<module>" for f, _ in within_forward(callers())):
                return None  # a module that is being imported would keep the stand-ins for good
            swap(frame.f_globals)
            scopes.append(frame.f_globals)
            return on_line

        def on_line(frame: FrameType, event: str, _: Any) -> Any:
            variables = dict(frame.f_locals)
            variables |= getattr(variables.get("self"), "__dict__", {})
            for name, value in variables.items():
                if isinstance(value := self.symbol(value), Symbol) and value.node not in names:
                    is_again = name in names.values() and value.node.op in ("cast", "stop_gradient")
                    is_fixed = value.node.op in ("constant", "dtype", "dtype_of", "promoted")
                    if name.isidentifier() and name != "_" and not (is_again or is_fixed):
                        names[value.node] = unused(name, {*names.values(), *RESERVED})
            place = frame, frame.f_lasti
            rounds[place] += event == "line" and grown.get(place, -1) < graph.arrays
            grown[place] = graph.arrays
            if rounds[place] > MOST_ROUNDS + 1:
                raise NotCovered(
                    f"a loop of more than {MOST_ROUNDS} rounds (one round alone would do)"
                )
            return on_line

        before = sys.gettrace()
        with swapping(self.changes) as swap:
            sys.settrace(on_call)
            try:
                return run()
            finally:
                sys.settrace(before)


def may_vary(name: str, value: Any) -> bool:
    """A whole number below 2 is mostly an axis, or a switch."""
    if type(value) is int:
        return value > 1 and "axis" not in name
    return type(value) in (float, np.ndarray)


def is_a_results(node: Node, name: str) -> bool:
    return node.op != "input" and name[0] == "y" and name[1:].isdigit()
