"""write_backward: run the stages, and hold the texts against forward.

A NumPy forward's `torch_source` is run only by `check`.
"""

import graphlib
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import is_float
from tinynorm.checks.differences import quietly
from tinynorm.checks.report import listed
from tinynorm.checks.usercode.shield import same_draws
from tinynorm.derivations.page import DerivationReport, Page
from tinynorm.derivations.writer import running, search, source
from tinynorm.derivations.writer.algebra import Algebra
from tinynorm.derivations.writer.axes import Axes
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.guards import guards_for
from tinynorm.derivations.writer.layers import Layer, widen_example
from tinynorm.derivations.writer.naming import with_roles
from tinynorm.derivations.writer.passes import Passes
from tinynorm.derivations.writer.reverse import Reverse
from tinynorm.derivations.writer.spelling import Speller
from tinynorm.derivations.writer.steps import Teacher
from tinynorm.derivations.writer.trials import MOST_NUMBERS, Trials, differ
from tinynorm.derivations.writer.widths import tie_to_sizes

SECONDS = 5  # for simplifying
OUT_OF_TIME = "Simplifying ran out of time, so this is the plain chain rule."
NOT_SAFE = "The shorter form failed a check, so this is the plain chain rule."


class WrittenDerivation(Page):
    """`steps`, and the code to paste: `numpy_source`, `torch_source`, and `source` for a tn.Op.

    `op` is that class. An op has one result, so for a forward with several both are None.
    """

    def __init__(self, page: Page, backward: search.Backward, axes: Axes, trials: Trials) -> None:
        vars(self).update(vars(page))
        self._trials, forward = trials, trials.forward
        self.numpy_source = source.numpy_source(Passes(forward, backward, axes, "numpy"))
        self.torch_source = source.torch_source(Passes(forward, backward, axes, "torch"))
        self.source: Any = None
        if not forward.is_tuple:
            self.source = source.op_source(Passes(forward, backward, axes, "op"))

    @cached_property
    def op(self) -> Any:
        return self.source and running.executed(self.source)[self._trials.forward.layer.title]

    def check(self) -> DerivationReport:
        """Run each text whose library is installed, on inputs that have not been used before."""
        with aside():
            runners = self._runners(with_torch=True)
            fault = fault_in(runners, self._trials)
        texts = ["numpy_source", "torch_source", "source"][: 3 if self.source else 2]
        message = (
            f"The written backward gives {self._trials.library.truth_is} gradients, on fresh "
            f"inputs and at other sizes. Run as shown: {', '.join(sorted(runners))}."
        )
        if others := [name for name in texts if name not in runners]:
            message += f" Not run, for want of a library: {', '.join(others)}."
        return DerivationReport([len(self.steps)] if fault else [], fault or message)

    def _runners(self, with_torch: bool) -> dict[str, Any]:
        forward, runners = self._trials.forward, dict[str, Any]()
        with suppress(ModuleNotFoundError):  # SciPy, for erf
            runners["numpy_source"] = running.pair_runner(self.numpy_source, forward)
            if self.source:
                runners["source"] = running.op_runner(self.source, forward)
        with suppress(ModuleNotFoundError):
            if with_torch:
                from tinynorm.derivations.writer.pytorch.running import Function

                runners["torch_source"] = Function(self.torch_source, forward, self._trials.library)
        return runners


@contextmanager
def aside() -> Iterator[None]:
    """Forward is run many times on odd inputs, which should cost no warning and no random draw."""
    with (
        quietly(),
        warnings.catch_warnings(action="ignore"),
        same_draws(bool(sys.modules.get("torch"))),
    ):
        yield


def fault_in(runners: dict[str, Any], trials: Trials) -> str:
    fault = trials.fault(runners)
    if not fault and trials.forward.in_torch:
        return torchs_own_fault(runners["torch_source"], trials)
    return fault


def torchs_own_fault(function: Any, trials: Trials) -> str:
    both = function.second_derivatives(trials.near(trials.example, keep_sign=True))
    if both and np.isfinite(sum(x.sum() for x in both[1])) and differ(*both, 1e-6):  # type: ignore[call-arg]
        return "torch_source has another second derivative than autograd's."
    try:
        return (fault := function.dtype_fault()) and f"torch_source {fault}"
    except RuntimeError as error:
        return f"torch_source raises {error!r} when its casts are at work."


def write_backward(
    forward: Any, inputs: Any, *, options: dict[str, Any] | None = None
) -> WrittenDerivation:
    """Derive the backward pass of a forward that is written in NumPy or in PyTorch.

    `forward` is a function, an Op class, a `torch.nn.Module`, or an object with its own weights,
    which become further inputs. `inputs` is an example: one array or tensor, or a tuple.

    The result shows its `.steps` as `tn.derivation` does, and has `.check()`. Three texts work at
    any sizes with as many axes: `.numpy_source` is a pair of plain functions, `.torch_source` a
    `torch.autograd.Function`, and `.source` a `tn.Op`, whose class is `.op`.
    """
    with aside():
        layer, library = taken_in(forward, listed(inputs), dict(options or {}))
        if not any(is_float(layer.example[name]) for name in (*layer.own, *layer.weights)):
            raise ValueError("no input holds floats, so there is no gradient: write 3.0 for 3")
        widened = widen_example(layer, library)
        graph = library.trace(layer)
        unsure = tie_to_sizes(layer, graph.used)
        graph = library.trace(layer) if layer.follows else graph
        unsure = {name: axis for name, axis in unsure.items() if graph.computes_with(name)}
        graph, fault = replace(graph, names=with_roles(graph), widened=widened, unsure=unsure), ""
        for teacher, backward, note in candidates(graph):
            trials = Trials(graph, teacher.axes, library)
            written = WrittenDerivation(
                teacher.page(backward, note), backward, teacher.axes, trials
            )
            runners = written._runners(with_torch=graph.in_torch)
            if not (fault := fault_in(runners, trials)):
                graph.guards = guards_for(runners, trials)
                return WrittenDerivation(written, backward, teacher.axes, trials)
    raise ValueError(f"write_backward found no backward that passes its check. {fault}")


def taken_in(forward: Any, given: list, options: dict[str, Any]) -> tuple[Layer, Any]:
    """Forward as a Layer, and the library that runs it: that of its inputs, or else the other."""
    torch = sys.modules.get("torch")
    has_tensors = torch and any(
        isinstance(x, torch.Tensor | torch.nn.Module) for x in [forward, *given]
    )
    errors = []
    for in_torch in [True, False] if has_tensors else [False, True] if torch else [False]:
        # To NumPy's users a float is an input like any other. PyTorch's have tensors for that.
        arrays = list | np.floating if in_torch else list | np.floating | float
        layer = Layer(
            forward, [np.array(x) if isinstance(x, arrays) else x for x in given], options
        )
        size = sum(x.size for x in layer.example.values() if isinstance(x, np.ndarray))
        if size > MOST_NUMBERS:
            raise ValueError(
                f"the example may have {MOST_NUMBERS:,} numbers, weights included, and not "
                f"{size:,}: a small layer and a small slice will do"
            )
        library: Any = running.NumPy()
        if in_torch:
            from tinynorm.derivations.writer.pytorch.running import PyTorch

            library = PyTorch(layer, given)
        try:
            library.run(layer, layer.example)
        except Exception as error:
            errors.append(error)
        else:
            return layer, library
    if isinstance(errors[0], TypeError | AttributeError) and not torch:
        errors[0].add_note(
            "Forward was run on NumPy arrays, so it needs NumPy's spelling, as in axis= for dim=. "
            "If it is written for PyTorch, give tensors as the example."
        )
    raise errors[0]  # forward's own


def candidates(graph: Forward) -> Iterator[tuple[Teacher, search.Backward, str]]:
    """The shortest backward first, and then ever plainer ones."""
    deadline = [time.monotonic() + SECONDS]

    def tick() -> None:
        if time.monotonic() > deadline[0]:
            raise TimeoutError

    for see_through in (True, False):
        try:
            axes = Axes(graph.all_nodes, see_through)
        except graphlib.CycleError:  # one axis meets itself, as in x[:, None] - x
            continue
        algebra = Algebra(graph.nodes, axes)
        for careful in (False, True):
            reverse = Reverse(graph, algebra, careful)
            speller, tried, note = Speller(reverse, tick), dict[Any, search.Backward](), ""
            try:
                search.shortest(reverse, speller, tried)
            except TimeoutError:
                note = OUT_OF_TIME
            speller.tick = lambda: None
            if not careful:  # the steps by name are the same either way
                by_name = reverse, speller
            plain = search.written(reverse, speller, search.places(reverse), factorize=False)
            best = min([*tried.values(), plain], key=lambda backward: backward.cost)
            yield Teacher(*by_name), best, note if best is plain else ""
        yield Teacher(*by_name), plain, NOT_SAFE
