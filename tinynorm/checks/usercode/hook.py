"""The hook through which a rewritten program does all that it does.

Each method does what the text asked for, and shows the result to the tracker.
"""

import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from tinynorm.checks.usercode import arrays
from tinynorm.checks.usercode.autograd import apply, is_function_apply
from tinynorm.checks.usercode.loading import Loading
from tinynorm.checks.usercode.shield import Blank, Shield
from tinynorm.checks.usercode.tracker import MOST_ITEMS, Tracker, items
from tinynorm.checks.usercode.values import Call, Kind, Site, Slot, Value

# NumPy's functions that write into their first argument. PyTorch's end in an underscore.
WRITERS = {"fill", "at", "copyto", "put", "putmask", "place", "shuffle", "fill_diagonal", "sort"}
STORERS = {"append", "insert", "extend", "update", "appendleft", "setdefault"}
Editing = Callable[["Hook", Slot, Any, FrameType], Any]  # is shown a slot's value, and gives one


class Hook:
    def __init__(
        self,
        sites: list[Site],
        tracker: Tracker,
        shield: Shield,
        loading: Loading,
        tick: Callable[[int], None],
        editing: Editing | None,
    ) -> None:
        self.sites, self.tracker, self.shield, self.loading = sites, tracker, shield, loading
        self.tick = tick  # is called at each call and each turn of a loop, and may end the run
        self.modules: set[str] = set()  # the names of those that are the user's
        self.editing = editing
        self.most_entries = 0  # if it is set, no result may be larger

    # Computing

    def op(self, number: int, *operands: Any) -> Any:
        """An operator, such as `a * b`, `a[i]` or `a += b`."""
        site = self.sites[number]
        f = getattr(operator, f"__{site.name}__")
        if isinstance(operands[0], list | tuple | dict | str) and not arrays.is_array(operands[-1]):
            return f(*operands)
        if site.name == "sub" and np.ndarray in map(type, operands):  # a target may be a plain list
            operands = tuple(self.as_array(site, x) if type(x) is list else x for x in operands)
        values = self.values_in(site, operands)
        arrays.refuse_if_over(self.most_entries, site.name, operands)
        result = f(*operands)
        if result is operands[0] and arrays.is_array(result) and site.name != "getitem":
            self.tracker.written(site, site.name[1:], values, result)
            return result
        name = site.name if site.name == "invert" else site.name.removeprefix("i")
        return self.made(site, name, values, arrays.wide(result), operands[0])

    def as_array(self, site: Site, x: list) -> Any:
        return self.made(site, "array", self.values_in(site, [x]), np.array(x), None)

    def each(self, number: int, x: Any) -> Any:
        """What a loop goes through. A row of an array knows whose it is, but a number does not."""
        if type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind == "f":
            return (self.op(number, x, i) for i in range(len(x)))
        return x

    def attribute(self, number: int, x: Any) -> Any:
        site = self.sites[number]
        result = getattr(x, site.name)
        if not arrays.is_array(x):
            return result
        name = "autograd" if site.name == "grad" else site.name
        return self.made(site, name, self.values_in(site, [x]), result, x)

    def call(self, number: int, f: Any, /, *args: Any, **kwargs: Any) -> Any:
        site, tracker = self.sites[number], self.tracker
        self.tick(number)
        owner = getattr(f, "__self__", None)
        given = [*([owner] if arrays.is_numeric(owner) else []), *args, *kwargs.values()]
        operands = self.values_in(site, given)
        arrays.refuse_if_over(self.most_entries, site.name, given)
        home = getattr(f, "__module__", None) or type(f if owner is None else owner).__module__
        call = Call(site, self.kind_of(f, home, given), len(tracker.values))

        def run() -> Any:
            if is_function_apply(f):
                return apply(tracker, site, f, args, kwargs)
            if call.kind in ("main", "users"):
                return f(*args, **kwargs)
            # PyTorch's own gradcheck is handed `Function.apply`, and would call it unseen.
            seen = [partial(self.call, number, a) if is_function_apply(a) else a for a in args]
            return self.shield.call(site, home, *arrays.wide_call(f, tuple(seen), kwargs))

        tracker.calls += (call,)
        try:
            takes_arrays = any(value and value.shape for value in operands)
            result = run() if takes_arrays else self.loading.once(site, run)
        finally:
            tracker.calls = tracker.calls[:-1]

        name = (
            "autograd"
            if home.startswith("torch.autograd")
            else str(getattr(f, "__name__", site.name))
        )
        if call.kind in ("library", "autograd"):
            if isinstance(owner, list | dict) and name in STORERS:
                item = site.owner and f"{site.owner}[{len(owner) - 1}]"
                for label, x in [*items(args), *items(kwargs)]:
                    tracker.hold(site, "stored", label, x, item if item and x is args[0] else "")
            elif (target := written_by(name, given, kwargs, result)) is not None:
                tracker.written(site, name.rstrip("_"), operands, target)
                return result
        elif tracker.knows(result) or not arrays.is_numeric(result):
            return result  # the user's own function has shown us each of its steps
        # The call may have made values of its own, as in `sum(... for ...)`.
        operands += tracker.values[max(call.start, len(tracker.values) - MOST_ITEMS) :]
        return self.returned(site, name, operands, result, given[0] if given else None)

    def kind_of(self, f: Any, home: str, given: list) -> Kind:
        if is_function_apply(f):
            return "autograd"
        if home in self.modules:
            return "main" if inspect.isfunction(f) and not given else "users"
        return "autograd" if home.startswith(("torch", "tinynorm")) else "library"

    def returned(self, site: Site, name: str, operands: list, result: Any, first: Any) -> Any:
        """What a library's function has given."""
        operands = [None if v and v.op == "number" and not v.is_float else v for v in operands]
        is_drawn = getattr(result, "shape", ()) and not any(v and v.shape for v in operands)
        if name.endswith("_like") or (is_drawn and name not in ("array", "asarray", "tensor")):
            operands = []  # it took only a shape, or a mean and a spread
        if name in ("empty", "empty_like") and arrays.is_array(result):
            result[...] = 0.7  # it holds what chance left there, and each run must be alike
        if isinstance(result, tuple | list):
            for _, x in items(result, depth=3 if name == "tolist" else 1):
                self.made(site, name, operands, x, first)
            return result
        return self.made(site, name, operands, arrays.wide(result), first)

    def values_in(self, site: Site, given: Sequence[Any]) -> list[Value | None]:
        return [self.tracker.value_of(site, x) for inner in given for _, x in items(inner)]

    def made(self, site: Site, op: str, operands: list, result: Any, first: Any) -> Any:
        if self.tracker.knows(result) or not arrays.is_numeric(result):
            return result
        base = first if arrays.is_view_of(result, first) else None
        return self.tracker.add(site, op, operands, result, base)

    # Assigning

    def slot(self, slot: Slot, x: Any) -> Any:
        if self.editing is None or self.tracker.is_paused:
            return x
        return self.editing(self, slot, x, sys._getframe(1))

    def keep(self, number: int, x: Any) -> Any:
        """x gets a name, is stored on an object, is passed to a function, or is returned."""
        site = self.sites[number]
        if site.how == "stored" and "[" not in site.name:
            self.loading.has_changed_something()
        return self.kept(site, site.name, x)

    def kept(self, site: Site, name: str, x: Any) -> Any:
        if type(x) in (list, dict) and len(x) <= MOST_ITEMS:
            for key, inner in list(x.items() if isinstance(x, dict) else enumerate(x)):
                if type(inner) is float and not self.tracker.knows(inner):
                    x[key] = self.tracker.add(site, "number", [], inner * 1)
        elif not self.tracker.knows(x) and site.how != "returned":
            if type(x) is float or (type(x) is int and site.has_literal):
                x = self.tracker.add(
                    site, "number", [], x * 1 if type(x) is float else arrays.Whole(x)
                )
            elif arrays.is_numeric(x) and not self.tracker.knows(arrays.base_of(x)):
                x = self.tracker.add(site, "given", [], arrays.wide(x))
        for label, inner in items(x, name):
            self.tracker.hold(site, site.how, label, inner)
        return x

    def set_item(self, number: int, x: Any, target: Any, index: Any) -> None:
        site = self.sites[number]
        if arrays.is_array(target):
            values = self.values_in(site, [target, x, index])
            target[index] = x
            self.tracker.written(site, "setitem", values, target)
        else:
            target[index] = self.kept(site, f"{site.name.rpartition('[')[0]}[{index!r}]", x)

    def set_data(self, number: int, x: Any, target: Any) -> None:
        site = self.sites[number]
        if arrays.is_tensor(target):
            values = self.values_in(site, [target, x])
            target.data = x
            self.tracker.written(site, "setitem", values, target)
        else:
            target.data = self.kept(site, site.name, x)

    def unpack(self, number: int, x: Any, count: int) -> Any:
        return [x] * count if isinstance(x, Blank) else x


def written_by(name: str, given: list, kwargs: dict, result: Any) -> Any:
    """The array that a library's call has written into, or None."""
    if not given or name in ("requires_grad_", "detach_"):
        return None
    is_out = result is kwargs.get("out") or (len(given) > 1 and result is given[-1] is not given[0])
    if is_out and arrays.is_array(result):
        return result
    writes = name.endswith("_") if result is given[0] else result is None and name in WRITERS
    return given[0] if writes and arrays.is_array(given[0]) else None
