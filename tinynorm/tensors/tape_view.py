"""Looking at a tape: as a table, as a drawing, and one backward step at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tinynorm.arguments import printable
from tinynorm.engine.core import Record, history, rewind
from tinynorm.engine.passes import plan
from tinynorm.engine.ties import around_ties, tied_in
from tinynorm.tables import table
from tinynorm.tensors.tensor import Tensor, first_gradient, record_of, wrap

MOST_ROWS = 60  # of a printed or drawn tape


@dataclass(frozen=True)
class Entry:
    """One record: `name = op(*inputs)`. An input that needs no gradient is called "const"."""

    name: str
    op: str
    inputs: tuple[str, ...]
    shape: tuple[int, ...]
    stands_for: str = ""  # the op whose place a fused kernel has taken

    @property
    def label(self) -> str:
        return f"{self.op}[{self.stands_for}]" if self.stands_for else self.op

    def __str__(self) -> str:
        return f"{self.name} = {self.label}({', '.join(self.inputs)})"


@dataclass(frozen=True)
class Step:
    """One record of a backward pass: `dy` goes in, and `grads` come out, one for each input."""

    record: Entry
    dy: Tensor
    grads: tuple[Tensor | None, ...]

    def __str__(self) -> str:
        out = [
            f"d{name} += {g.numpy()}"
            for name, g in zip(self.record.inputs, self.grads)
            if g is not None
        ]
        return f"{self.record}:  d{self.record.name} = {self.dy.numpy()}  →  {', '.join(out)}"


class Tape:
    """The records behind `y`, oldest first. Print it, or show it in a notebook."""

    def __init__(self, y: Tensor) -> None:
        if not isinstance(y, Tensor):
            raise TypeError(f"Tape takes a Tensor, not a {type(y).__name__}")
        self._y = y
        records = history([y._record] if y._record else [])
        ops = [record for record in records if record.parents]
        self._leaves = [record for record in records if not record.parents]
        self._names: dict[Record | None, str] = {None: "const"}
        for prefix, group in (("leaf", self._leaves), ("t", ops)):
            self._names |= {r: printable(r.name or f"{prefix}{i}") for i, r in enumerate(group, 1)}
        self._entries = {
            r: Entry(
                self._names[r],
                printable(r.op_type.__name__),
                tuple(map(self._names.__getitem__, r.parents)),
                r.shape,
                getattr(getattr(r.op_type, "reference", None), "__name__", ""),
            )
            for r in ops
        }

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def __getitem__(self, index: int) -> Entry:
        return list(self)[index]

    def steps(self, gradient: Any = None) -> Iterator[Step]:
        """The backward pass, newest record first. It changes no `.grad` and frees nothing."""
        start = {record_of(self._y): first_gradient(self._y, gradient, False)}
        tape, step = plan(start, retain=True)
        step = around_ties(step, tied_in(tape, None), dict(start), wrap)
        for record, dy, dxs in rewind(tape, start, step):
            if record.parents:
                grads = tuple(None if dx is None else wrap(dx) for dx in dxs)
                yield Step(self._entries[record], wrap(dy), grads)

    def __repr__(self) -> str:
        if not self._entries:
            return "an empty tape: no recorded op made this tensor"
        rows = [("#", "result", "op", "inputs", "shape")]
        for i, entry in list(enumerate(self, 1))[-MOST_ROWS:]:
            rows.append(
                (str(i), entry.name, entry.label, ", ".join(entry.inputs), str(entry.shape))
            )
        lines = table(rows).split("\n")
        if len(self) > MOST_ROWS:
            lines.insert(1, f"... {len(self) - MOST_ROWS} older records")
        return "\n".join(lines)

    def _repr_svg_(self) -> str | None:
        from tinynorm.plots.tape import tape_svg

        if not 0 < len(self) <= MOST_ROWS:
            return None  # the notebook shows the table instead
        labels = {leaf: self._names[leaf] for leaf in self._leaves}
        labels |= {record: str(entry) for record, entry in self._entries.items()}
        row = {record: i for i, record in enumerate(labels)}
        return tape_svg(
            [(label, r.shape, [row[p] for p in r.parents if p]) for r, label in labels.items()]
        )
