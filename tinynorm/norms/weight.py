"""WeightNorm: normalize a layer's weights, and not its activations."""

from typing import Any

import numpy as np

from tinynorm.arguments import axis_of
from tinynorm.backend import Array
from tinynorm.module import Module, Parameter
from tinynorm.norms.norm import Norm, run_norm
from tinynorm.norms.shapes import along
from tinynorm.tensors.inputs import fitting, floats
from tinynorm.tensors.tensor import Tensor, unwrap
from tinynorm.tensors.views import view_of


class WeightNormalize(Norm):
    """w = g · u, where u = v / ‖v‖: each row of w has the length g and the direction of v.

    The row's entries share g. And u is an L2 normalization, with ε = 0 and the gradient g · dw:

        dg = Σ dw · u
        dv = (g / ‖v‖) · (dw − u · Σ dw·u) = (g / ‖v‖) · (dw − u · dg)
    """

    function = "weight_norm"

    def forward(self, v: Array, g: Array, *, axes: tuple[int, ...]) -> Array:
        self.g, self.axes = g, axes
        self.squares = (v * v).sum(axes, keepdims=True)
        self.norm = np.sqrt(self.squares)
        self.unit = v / self.norm
        return g.reshape(self.norm.shape) * self.unit

    def backward(self, dw: Array) -> tuple[Array, Array]:
        dg = (dw * self.unit).sum(self.axes, keepdims=True)
        dv = None
        if self.needs[0]:
            dv = self.g.reshape(dg.shape) / self.norm * (dw - self.unit * dg)
        return dv, dg.reshape(self.g.shape)


@np.errstate(invalid="ignore")  # a row of zeros is refused below, in words
def weight_norm(v: Any, g: Any, dim: int | None = 0) -> Tensor:
    """g · v / ‖v‖, with the norm over all axes but `dim`, or over all of them if it is None.

    `g` has one number for each index along `dim`: flat, or in a shape such as (out, 1).
    """
    v = floats(v, g)
    axes, shape = _rows(v, dim)
    flat = (g.ndim if isinstance(g, Tensor) else np.ndim(g)) == 1
    g = fitting("g", g, (v.shape[dim],) if flat and dim is not None else shape, v)
    w, op = run_norm(WeightNormalize, v, g, axes=axes)
    lengths = unwrap(op.squares)
    if np.count_nonzero(lengths) < lengths.size:
        raise ValueError(
            f"row {int((lengths == 0).argmax())} of the weight (along dim={dim}) is all zeros, and "
            "has no direction. Start it at random values; to start the layer at zero, set g to 0."
        )
    return w


def _rows(v: Tensor, dim: int | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes that one row spans, and the shape of g."""
    if dim is None:
        return tuple(range(v.ndim)), ()
    axis = axis_of("dim", dim, v.shape)
    return (*range(axis), *range(axis + 1, v.ndim)), along(axis, v)


class Reweighted(Module):
    """A layer whose `weight` is no parameter any more, but is computed from others at each call."""

    def __init__(self, layer: Any) -> None:
        if not isinstance(getattr(layer, "weight", None), Parameter):
            raise TypeError(
                f"{type(self).__name__} needs a layer with a weight, such as Linear, not "
                f"{layer!r:.60}"
            )
        # Take over all the layer's state, so that it has PyTorch's names: bias, not layer.bias.
        vars(self).update({name: value for name, value in vars(layer).items() if name != "weight"})
        self._layer_type = type(layer)

    def forward(self, *inputs: Any, **options: Any) -> Tensor:
        layer = object.__new__(self._layer_type)
        vars(layer).update(vars(self), weight=self.weight)  # type: ignore[attr-defined]
        return layer.forward(*inputs, **options)


class WeightNorm(Reweighted):
    """A layer such as Linear or Conv2d, with `weight_g` and `weight_v` in place of its weight.

    It starts out computing what `layer` does. Use it in the layer's place.
    """

    def __init__(self, layer: Any, dim: int | None = 0) -> None:
        super().__init__(layer)
        axes, shape = _rows(layer.weight, dim)
        lengths = np.sqrt(np.square(unwrap(layer.weight).astype(np.float64)).sum(axes))
        learns = layer.weight.requires_grad
        self.weight_g = Parameter(lengths.reshape(shape).astype(layer.weight.dtype), learns)
        self.weight_v, self._dim = Parameter(layer.weight, learns), dim

    @property
    def weight(self) -> Tensor:
        """The weight that the layer uses, computed afresh."""
        return view_of(self.weight_v, weight_norm(self.weight_v, self.weight_g, self._dim))
