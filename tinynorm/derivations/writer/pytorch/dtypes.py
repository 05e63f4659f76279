"""Telling a cast to a fixed dtype from a cast to an input's, by tracing in several."""

from contextlib import suppress
from dataclasses import replace

import torch

from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.graph import Node, behind
from tinynorm.derivations.writer.layers import Layer
from tinynorm.derivations.writer.pytorch.dispatch import FLOATS, TorchTracer, name_of


def trace(layer: Layer, dtype: torch.dtype) -> Forward:
    """In float32, `.float()` and `.to(x.dtype)` look alike. So trace in a dtype that none names.

    The formula must come out the same in each dtype. If not, it holds for the example's alone.
    """
    own = TorchTracer(dtype).trace(layer)
    traces = {dtype: own}
    for other in set(FLOATS) - {dtype}:
        with suppress(TypeError):  # forward may refuse that dtype
            traces[other] = TorchTracer(other).trace(layer)
    if len({without_casts(forward) for forward in traces.values()}) > 1:
        fixed = TorchTracer(dtype, is_fixed=True).trace(layer)
        return replace(fixed, in_torch=True, dtype=name_of(dtype))
    named = {n.detail for forward in traces.values() for n in forward.nodes if n.op == "dtype"}
    best = next((traces[d] for d in FLOATS if d in traces and name_of(d) not in named), own)
    return replace(best, in_torch=True)


def without_casts(forward: Forward) -> tuple:
    marks: dict[Node, int] = {}
    for node in behind(forward.ys):
        args = [marks[arg] for arg in node.args]
        if node.op in ("cast", "dtype", "dtype_of", "promoted"):
            marks[node] = args[0] if node.op == "cast" else 0
        else:
            marks[node] = hash((node.op, *args, repr(node.detail)))
    return tuple(marks[y] for y in forward.ys)
