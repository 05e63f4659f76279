"""What a reading consists of."""

from dataclasses import dataclass, field
from functools import cached_property

from tinynorm.checks.usercode.values import Applied, Value, descendants, in_order


@dataclass(eq=False)
class Weight:
    old: Value  # as the first forward pass found it
    new: Value  # as the second found it, or as the program left it
    updates: list[Value]  # the additions that lead from one to the other
    use: Value  # the first value that forward made from it
    reuse: Value | None  # the same value in the second pass
    versions: set[Value]  # all that stand for it, from `old` to the end of the run
    next_update: Value | None  # the first addition after `new`


@dataclass(eq=False)
class Claim:
    """That one of `arrays` is the gradient of one of `owners`.

    For `W -= lr * dW`, the value is the new W, the arrays are `lr * dW` and `dW`, and the one owner
    is the old W. For `return dx`, the value and the one array are dx, and each input may own it.
    """

    value: Value  # the last word on it: an updated weight, or the array that was handed out
    arrays: list[Value]  # latest first. With Adam or clipping, the gradient is an early one.
    owners: list[Value] = field(default_factory=list)
    weight: Weight | None = None  # if the claim is a step
    is_meant: bool = True  # whether it is plain that a gradient was meant


@dataclass(frozen=True)
class Term:
    y: Value
    other: Value | None = None  # dy itself, or the `p - t` that a target can be read from


@dataclass(eq=False)
class Objective:
    """What the claims may be gradients of: the sum of dy * y over its terms, with dy held still.

    kind          the program has                         y               dy
    "loss"        a loss                                  the loss        1
    "implied"     an output p that it compares with a t   p               a usual loss's slope
    "upstream"    a gradient from above                   the output      that gradient
    "slope"       only a slope, such as sigmoid_prime     the output      all ones
    """

    kind: str
    terms: list[Term]
    is_meant: bool = True  # whether it is plain that the gradients ought to fit it
    name: str = ""  # of an implied loss, such as "squared error"
    # Of a computed loss:
    is_late: bool = False  # whether it comes only after the weights have been updated
    forms: set[str] = field(default_factory=set)  # whether it has a "square", and a "log"
    has_penalty: bool = False  # a term of the weights alone
    is_guarded: bool = False  # as log(p + 1e-7) is

    @property
    def y(self) -> Value:
        return self.terms[-1].y

    @property
    def others(self) -> list[Value]:
        return [term.other for term in self.terms if term.other]

    def makes(self, x: Value) -> bool:
        """Whether forward makes it for itself, as it does a mask or a first state."""
        return any(call.kind == "users" and call in self.y.calls for call in x.calls[-1:])


@dataclass
class Pass:
    """One backward pass."""

    claims: list[Claim]
    computed: set[Value]  # all that the claims were computed from, forward's values included
    objectives: list[Objective] = field(default_factory=list)
    other_losses: list[Objective] = field(default_factory=list)  # which will not be measured
    updates: set[Value] = field(default_factory=set)  # of any weight, that the claims depend on
    without: list[Value] = field(default_factory=list)  # the inputs that got no gradient
    doubts: dict[Value, str] = field(default_factory=dict)  # that keep it from being called right
    applied: Applied | None = None  # if it is a Function's, or our own call of a layer

    @property
    def is_autograd(self) -> bool:
        return self.applied is not None

    @property
    def weights(self) -> list[Weight]:
        return [claim.weight for claim in self.claims if claim.weight]

    @property
    def owners(self) -> list[Value]:
        return in_order({owner for claim in self.claims for owner in claim.owners})

    @cached_property
    def versions(self) -> set[Value]:
        return {version for weight in self.weights for version in weight.versions}

    @cached_property
    def moved(self) -> set[Value]:
        """All that changes when the weights do."""
        return descendants(*(weight.old for weight in self.weights))

    def horizon(self, with_all_losses: bool) -> int:
        """How many values a run must make to show it, with some to spare."""
        values = [claim.value for claim in self.claims]
        values += [v for weight in self.weights for v in (weight.reuse, weight.next_update) if v]
        values += [o.y for o in self.objectives + self.other_losses * with_all_losses]
        return int(1.3 * in_order(values)[-1].index) + 200

    def of_kind(self, kind: str) -> list[Objective]:
        return [objective for objective in self.objectives if objective.kind == kind]
