"""What tracing gives, and every later stage reads."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tinynorm.derivations.writer.graph import MOVES, Graph, Node, behind
from tinynorm.derivations.writer.layers import Layer


@dataclass
class Forward:
    """A forward pass as a graph. `arguments` has a node for each input and free option."""

    layer: Layer
    graph: Graph
    ys: list[Node]
    is_tuple: bool
    arguments: dict[str, Node]
    pinned: dict[str, Any]  # the others, each with the one value for which the graph holds
    names: dict[Node, str]
    updates: dict[str, Node]  # what forward leaves in each weight or buffer that it changes
    scopes: list[dict]  # the names of each module that it has code in
    in_torch: bool = False
    dtype: str = ""  # PyTorch's name for the one dtype for which it holds, if it branches on that
    guards: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # see guards.py
    unsure: dict[str, tuple[str, int]] = field(default_factory=dict)  # see widths.py
    widened: list[str] = field(default_factory=list)  # see layers.widen_example

    @cached_property
    def nodes(self) -> list[Node]:
        arrays = [self.arguments[name] for name in self.inputs if name in self.arguments]
        return behind([*self.ys, *arrays])

    @property
    def all_nodes(self) -> list[Node]:
        return behind([*self.nodes, *self.buffer_updates.values(), *self.conditions])

    @property
    def buffer_updates(self) -> dict[str, Node]:
        return {name: new for name, new in self.updates.items() if name in self.layer.buffers}

    @cached_property
    def conditions(self) -> dict[Node, bool]:
        """But none that asks only about attributes which the formula has no use for."""
        idle = self.layer.attributes.keys() - leaves([*self.ys, *self.buffer_updates.values()])
        return {
            test: holds for test, holds in self.graph.conditions.items() if leaves([test]) - idle
        }

    @cached_property
    def used(self) -> set[str]:
        return leaves([*self.ys, *self.buffer_updates.values(), *self.conditions])

    def computes_with(self, option: str) -> bool:
        """Whether it goes into a value, and not just into a shape."""
        steps = [node for node in self.nodes if not node.is_number and node.op not in MOVES]
        return any(option in arg.options for node in steps for arg in node.args if arg.is_number)

    @cached_property
    def inputs(self) -> list[str]:
        """A plain object also holds caches and gradients. Its weights are those that matter."""
        layer = self.layer
        return [n for n in layer.inputs if layer.is_module or n in layer.own or n in self.used]

    @property
    def options(self) -> list[str]:
        return [*self.layer.options.values(), *(n for n in self.layer.attributes if n in self.used)]

    @property
    def floats(self) -> list[str]:
        """The inputs that get a gradient."""
        return [n for n in self.inputs if n in self.arguments and self.arguments[n].has_gradient]

    @property
    def upstream(self) -> dict[Node, str]:
        """The name of each result's gradient."""
        return {y: f"dy{k}" if self.is_tuple else "dy" for k, y in enumerate(self.ys, 1)}


def leaves(roots: list[Node]) -> set[str]:
    """The names of the inputs and options that these are made of."""
    return {node.detail for node in behind(roots) if node.op in ("input", "option")}
