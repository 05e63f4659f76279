"""Running a PyTorch forward, and the written Function, on numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from tinynorm.checks.conventions.pytorch import InFloat64, to_numpy
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.layers import Layer
from tinynorm.derivations.writer.pytorch.dtypes import trace
from tinynorm.derivations.writer.running import (
    Outcome,
    Values,
    arguments,
    executed,
    several,
    upstream,
)


class AsIf(InFloat64):
    """Computes in float64, while each tensor of floats says that it has the example's dtype."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        return self.dtype if result is torch.float64 else result


class PyTorch:
    """`dtypes` has that of each tensor of floats in the example."""

    truth_is = "autograd's"

    def __init__(self, layer: Layer, given: list) -> None:
        tensors = dict(zip(layer.own, given)) | layer.weights | layer.buffers
        floats = {n: x for n, x in tensors.items() if torch.is_tensor(x) and x.is_floating_point()}
        self.dtypes = {name: x.dtype for name, x in floats.items()}
        self.dtype = next(iter(self.dtypes.values()), torch.float64)

    def run(self, layer: Layer, values: Values) -> list[np.ndarray]:
        dtypes = dict.fromkeys(values, self.dtype) | self.dtypes
        with torch.enable_grad():
            tensors = as_tensors(values, [*layer.own, *layer.weights], dtypes)[0]
            return [to_numpy(y) for y in several(layer(tensors)[0])]

    def trace(self, layer: Layer) -> Forward:
        return trace(layer, self.dtype)

    @contextmanager
    def in_float64(self, forward: Forward) -> Iterator[None]:
        # The limits of a dtype must be float64's, as they are for the NumPy texts.
        has_limits = any(node.op == "finfo" for node in forward.nodes) and not forward.dtype
        before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            with AsIf(torch.float64 if has_limits else self.dtype):
                yield
        finally:
            torch.set_default_dtype(before)

    def theirs(self, forward: Forward) -> Callable:
        return lambda tensors: forward.layer(tensors, self.in_float64(forward))

    def truth(self, forward: Forward, values: Values) -> Outcome:
        return outcome(self.theirs(forward), forward, values)


class Function:
    """The written text, which is run as it stands."""

    def __init__(self, text: str, forward: Forward, library: Any) -> None:
        self.forward = forward
        self.library = library if forward.in_torch else PyTorch(forward.layer, [])
        self.plain, self.wide = (executed(text)[forward.layer.title] for _ in range(2))
        backward = self.wide.backward

        def in_float64(*args: Any) -> Any:
            with self.library.in_float64(forward):
                return backward(*args)

        self.wide.backward = staticmethod(in_float64)

    def apply(self, function: Any, tensors: Values) -> tuple[Any, Values]:
        inputs, options = arguments(self.forward, tensors)
        return function.apply(*inputs, *options.values()), tensors

    def ours(self, tensors: Values) -> tuple[Any, Values]:
        with self.library.in_float64(self.forward):
            return self.apply(self.wide, tensors)

    def __call__(self, values: Values) -> Outcome:
        return outcome(self.ours, self.forward, values)

    def dtype_fault(self) -> str:
        """With its casts at work, it must give forward's dtypes, also in half precision."""
        forward, example = self.forward, self.forward.layer.example
        own = dict.fromkeys(example, self.library.dtype) | self.library.dtypes
        for dtypes in (own, dict.fromkeys(example, torch.bfloat16))[: 1 if forward.dtype else 2]:
            try:
                expected = several(forward.layer(as_tensors(example, [], dtypes)[0])[0])
            except Exception:  # forward refuses this dtype
                continue
            tensors, leaves = as_tensors(example, forward.floats, dtypes)
            ys = several(self.apply(self.plain, tensors)[0])
            gradients(ys, leaves)
            if (got := [y.dtype for y in ys]) != (due := [y.dtype for y in expected]):
                return f"gives {got}, where forward gives {due}."
        return ""

    def second_derivatives(self, values: Values) -> list[list[np.ndarray]]:
        """Its own and autograd's, along one direction. There are none if either refuses."""
        both = []
        for run in self.ours, self.library.theirs(self.forward):
            tensors, leaves = as_tensors(values, self.forward.floats)
            try:
                first = gradients(several(run(tensors)[0]), leaves, create_graph=True)
                both.append([to_numpy(x) for x in gradients(first, leaves)])
            except RuntimeError:
                return []
        return both


def as_tensors(values: Values, wanted: list[str], dtypes: Any = None) -> tuple[Values, list]:
    """Forward may write into a tensor, which it may not do to a leaf. So it gets copies."""
    tensors = {n: torch.tensor(x) if isinstance(x, np.ndarray) else x for n, x in values.items()}
    floats = [n for n, x in tensors.items() if torch.is_tensor(x) and x.is_floating_point()]
    tensors |= {name: tensors[name].to(dtypes[name]) for name in floats if dtypes}
    leaves = {name: tensors[name].requires_grad_() for name in wanted if name in floats}
    with torch.enable_grad():
        return tensors | {name: leaf.clone() for name, leaf in leaves.items()}, [*leaves.values()]


@torch.enable_grad()
def gradients(ys: list, leaves: list, create_graph: bool = False) -> list:
    loss = sum(x.sum() * 0 for x in leaves)
    for k, y in enumerate(ys):
        if y.requires_grad:
            loss = loss + (y * torch.from_numpy(upstream(y.shape, k))).sum()
    return list(torch.autograd.grad(loss, leaves, create_graph=create_graph))  # type: ignore[arg-type]


@torch.enable_grad()
def outcome(run: Callable, forward: Forward, values: Values) -> Outcome:
    tensors, leaves = as_tensors(values, forward.floats)
    result, left = run(tensors)
    ys = several(result)
    parts = ys, gradients(ys, leaves), [left[name] for name in forward.layer.buffers]
    return Outcome(*([to_numpy(x) for x in part] for part in parts))
