"""What a run leaves behind: a graph of values, each with the operation and the line that made it.

The graph holds no numbers, and only suggests what to measure.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

Key = tuple[int, int]  # a site's number, and how many values it has made before: alike in each run
Line = tuple[str, int]  # a file, and a line's number in it
Slot = tuple[str, int, int, int, int]  # an expression: its file, and where it starts and ends
# Of a call: "main" is the user's own function of no arguments, and "users" any other of theirs.
Kind = Literal["main", "users", "library", "autograd"]


@dataclass(frozen=True, eq=False)
class Site:
    """A place in the text at which the hook is called."""

    number: int
    file: str
    lineno: int
    function: str
    name: str = ""  # of the operation, or of the variable that is assigned
    how: str = ""  # for a variable: "named", "stored", "argument" or "returned"
    has_literal: bool = False  # whether a number is spelled out there, as in `1 - p` or `b = 0`
    owner: str = ""  # the list of an append, as in `self.weights.append(w)`

    @property
    def line(self) -> Line:
        return self.file, self.lineno


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a function."""

    site: Site
    kind: Kind
    start: int  # the index of the first value that it may have made


@dataclass(frozen=True)
class Hold:
    """One way in which the program held on to a value."""

    how: str  # as for a Site, or "global" for a name at the program's top level
    name: str
    site: Site
    calls: tuple[Call, ...]
    item: str = ""  # what it can be called, if it has no name but is appended to a list


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """An array or a number, as a record on the engine's tape is, but without the numbers.

    `h = np.tanh(x @ W)` makes two: a "matmul", and then a "tanh" that is held under the name h.
    Writing into an array makes a new Value of it.
    """

    index: int  # its place in the run
    key: Key
    site: Site
    op: str
    operands: tuple[Value | None, ...]  # None stands for a constant
    shape: tuple[int, ...]
    is_float: bool
    calls: tuple[Call, ...]  # those that were open when it was made
    is_view: bool = False
    holds: list[Hold] = field(default_factory=list)
    children: list[Value] = field(default_factory=list)
    parents: list[Value] = field(init=False)
    size: int = field(init=False)
    # What reading/origins.py finds out about it:
    is_blank: bool = False  # only zeros, ones or the like, however it was scaled
    is_raw: bool = False  # made from no other array that the program holds, or a part of one such
    oldest: int = 0  # the index of the first array that it is made from

    def __post_init__(self) -> None:
        self.parents = [operand for operand in self.operands if operand]
        self.size = math.prod(self.shape)

    @property
    def axes(self) -> tuple[int, ...]:
        """The shape without its 1s, which people keep or drop as they like."""
        return tuple(n for n in self.shape if n != 1)

    @property
    def names(self) -> list[str]:
        return [hold.name for hold in self.holds if hold.name]

    @property
    def is_in_autograd(self) -> bool:
        return any(call.kind == "autograd" for call in self.calls)

    def is_held(self, *hows: str) -> bool:
        return any(hold.how in hows for hold in self.holds)


@dataclass
class Applied:
    """A call in which it is known what belongs to what: a Function's, or our own of a layer."""

    name: str
    inputs: dict[Value, Value | None]  # each that needs a gradient, and the one that it got
    outputs: dict[Value, Value | None]  # each, and the gradient that came down to it
    switches: tuple[object, ...]  # its arguments that may choose a branch, such as `training`
    inside: dict[Value, Value]  # for its results and their gradients: as its own code made them


def reached(start: Iterable[Value], step: Callable[[Value], Iterable[Value]]) -> set[Value]:
    """These values, and all that repeated steps lead to."""
    found = set(start)
    waiting = list(found)
    while waiting:
        for value in step(waiting.pop()):
            if value not in found:
                found.add(value)
                waiting.append(value)
    return found


def ancestors(*values: Value) -> set[Value]:
    return reached(values, lambda value: value.parents)


def descendants(*values: Value) -> set[Value]:
    return reached(values, lambda value: value.children)


def descendants_until(value: Value, end: Value) -> set[Value]:
    """What is made from it, followed no further than the time at which `end` is made."""
    return reached([value], lambda v: v.children if v.index < end.index else ())


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.index)
