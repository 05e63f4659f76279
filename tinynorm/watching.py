"""`watch_norms`: what each norm of a model does to the signal, and to the gradient."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tinynorm import nn
from tinynorm.arguments import one_of
from tinynorm.backend import Array, device_of, to_device
from tinynorm.engine.op import Op
from tinynorm.module import Module
from tinynorm.norms.running import ChannelNorm
from tinynorm.sparse import SparseTensor
from tinynorm.tables import table
from tinynorm.tensors.tensor import Tensor, run, unwrap

NORMS = (nn.LayerNorm, nn.RMSNorm, nn.L2Norm, nn.GroupNorm, ChannelNorm)
PATHS = ("mean", "variance")


@dataclass
class Row:
    """One call of one norm.

    `shares` has an array for each path that it has, with a number for each group: how much of the
    direct path's squared gradient that path takes away.
    """

    name: str
    kind: str
    rms: float
    largest: float
    feature: int  # where the largest entry is, along the features or channels
    shares: dict[str, np.ndarray] = field(default_factory=dict)

    def share(self, path: str) -> float:
        """At the median group. NaN if there is no such path, or no gradient has come."""
        return float(np.median(self.shares[path])) if len(self.shares.get(path, ())) else np.nan


class Groups:
    """A norm's input in float64, in a shape in which each group lies along `axes`."""

    def __init__(self, norm: Any, x: np.ndarray) -> None:
        weight = getattr(norm, "weight", None)
        self.weight = 1 if weight is None else weight.numpy()
        self.shape, self.paths, self.eps = x.shape, list(PATHS), norm.eps or 0
        self.axis = getattr(norm, "channel_axis", getattr(norm, "axis", -1))
        if isinstance(norm, nn.LayerNorm | nn.RMSNorm):
            self.axes = tuple(range(-len(norm.normalized_shape), 0))
            if norm.eps is None:
                self.eps = np.finfo(np.promote_types(x.dtype, np.float32)).eps
        elif isinstance(norm, nn.L2Norm):
            self.axes = (self.axis,)
        else:
            is_instance = isinstance(
                norm, nn.InstanceNorm1d | nn.InstanceNorm2d | nn.InstanceNorm3d
            )
            self.axis -= is_instance and self.axis > 0 and x.ndim == norm._ranks[0]  # no batch axis
            axis = self.axis % x.ndim
            self.weight = np.reshape(self.weight, (-1, *[1] * (x.ndim - 1 - axis)))
            groups = getattr(norm, "num_groups", x.shape[axis])
            self.shape = (*x.shape[:axis], groups, -1, *x.shape[axis + 1 :])
            by_sample = isinstance(norm, nn.GroupNorm) or (is_instance and x.ndim > norm._ranks[0])
            self.axes = tuple(i for i in range(by_sample, x.ndim + 1) if i != axis)
            is_training = norm.training and not getattr(norm, "use_global_stats", False)
            if getattr(norm, "running_mean", None) is not None and not is_training:
                self.paths = []
        if isinstance(norm, nn.RMSNorm | nn.L2Norm):
            self.paths = ["variance"]
        self.x, self.is_length = x.astype(float).reshape(self.shape), isinstance(norm, nn.L2Norm)

    def gradients(self, dy: np.ndarray) -> dict[str, np.ndarray]:
        """What each path adds to dx, as in norms/standardize.py."""

        def mean(a: np.ndarray) -> np.ndarray:
            return a.mean(self.axes, keepdims=True)

        x = self.x - mean(self.x) if "mean" in self.paths else self.x
        count = x.shape[self.axes[0]] if self.is_length else 1
        sigma = np.sqrt(mean(x * x) * count + self.eps)
        g, x_hat = (dy * self.weight).reshape(x.shape) / sigma, x / sigma
        paths = {"mean": -mean(g) + 0 * g, "variance": -x_hat * mean(g * x_hat) * count}
        return {"direct": g} | {path: paths[path] for path in self.paths}


class Tap(Op):
    """Hands y on unchanged. On the way back it weighs the paths, and cancels those that are cut."""

    def forward(self, y: Array, x: Array, *, row: Row, groups: Groups, cut: list[str]) -> Array:
        self.row, self.groups, self.cut = row, groups, cut
        return y

    def backward(self, dy: Array) -> tuple[Array, Array]:
        if isinstance(dy, Tensor) and self.cut:
            raise ValueError("a path that is cut has no second derivative: use cut=()")
        parts = self.groups.gradients(to_device(unwrap(dy), "cpu"))
        sizes = {path: (part**2).sum(self.groups.axes).ravel() for path, part in parts.items()}
        reached = sizes["direct"] > 0
        self.row.shares = {
            p: sizes[p][reached] / sizes["direct"][reached] for p in self.groups.paths
        }
        closed = [parts[path] for path in self.cut if path in parts]
        return dy, to_device(-sum(closed).reshape(dy.shape), device_of(dy)) if closed else None  # type: ignore[union-attr]


def is_known(kind: type) -> bool:
    return issubclass(kind, NORMS) and not issubclass(kind, nn.SyncBatchNorm)


def own_classes(model: Module, also: Any) -> tuple[type, ...]:
    classes = tuple(also) if isinstance(also, list | tuple | set | frozenset) else (also,)
    for kind in classes:
        if not (isinstance(kind, type) and issubclass(kind, Module)):
            raise TypeError(f"also must list classes, as in also=[MyNorm], not {kind!r:.60}")
        if not any(isinstance(module, kind) for module in model.modules()):
            raise ValueError(
                f"also names {kind.__name__}, and the model has no such layer. If that class was "
                "defined again, as when a cell is run twice, build or load the model with this one."
            )
    return classes


class watch_norms:
    """In this `with` block, note what each norm in `model` does in a forward and a backward pass.

    It prints as a table, and iterates over rows with `name`, `kind`, `rms`, `largest`, `feature`
    and `share(path)`. `cut` names paths to close, "mean" or "variance", to see what they were
    worth. `also` lists classes of your own to watch. Their features are on the last axis, and their
    paths are not known, so they have no shares.
    """

    def __init__(
        self, model: Module, cut: Collection[str] = (), also: Collection[type[Module]] = ()
    ) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"model must be an nn.Module, not {model!r:.60}")
        self._cut = [
            one_of("each name in cut", p, PATHS)
            for p in dict.fromkeys([cut] if isinstance(cut, str) else cut)
        ]
        own = own_classes(model, also)
        if self._cut and (unknown := [kind for kind in own if not is_known(kind)]):
            raise ValueError(
                f"the paths of {unknown[0].__name__} are not known, so they cannot be cut: leave "
                "it out of `also`, and close them in its forward with tn.stop_gradient"
            )
        self._names: dict[Module, str] = {
            module: name or type(module).__name__
            for name, module in model.named_modules()
            if is_known(type(module)) or isinstance(module, own)
        }
        if not self._names:
            raise ValueError(
                "model has no norm to watch, such as nn.LayerNorm or nn.BatchNorm1d. "
                "Name a class of your own with also=[MyNorm]."
            )
        self._rows: list[Row] = []

    def __enter__(self) -> Self:
        self._hooks = [norm.register_forward_hook(self._see) for norm in self._names]
        return self

    def __exit__(self, *error: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def _see(self, norm: Module, inputs: tuple, output: Any) -> Any:
        if isinstance(output, SparseTensor):
            return output.with_values(self._see(norm, (inputs[0].values,), output.values))
        if not inputs or not np.size(inputs[0]):
            return output
        x = (
            inputs[0]
            if isinstance(inputs[0], Tensor)
            else Tensor(inputs[0], device=getattr(output, "device", None))
        )
        values = x.numpy()
        groups = Groups(norm, values) if is_known(type(norm)) else None
        place = np.unravel_index(np.abs(values).argmax(), x.shape)
        rms = float(np.sqrt(np.mean(values.astype(float) ** 2)))
        row = Row(
            self._names[norm],
            type(norm).__name__,
            rms,
            float(values[place]),
            int(place[groups.axis if groups else -1]),
        )
        self._rows.append(row)
        if groups is None:
            return output
        return run(Tap(), (output, x), {"row": row, "groups": groups, "cut": self._cut})

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def __repr__(self) -> str:
        rows = [["norm", "input RMS", "largest", "feature", "mean path", "variance path"]]
        for row in self:
            shares = [
                "–" if np.isnan(s := row.share(path)) else f"{100 * s:.3g}%" for path in PATHS
            ]
            rows.append(
                [row.name, f"{row.rms:.3g}", f"{row.largest:.4g}", str(row.feature), *shares]
            )
        note = "A path's share is of the squared gradient, at the median group."
        return "\n".join([table(rows), note + f" Cut: {', '.join(self._cut)}." * bool(self._cut)])

    def plot(self) -> Any:
        """The size of each norm's input, and each path's share of its gradient, by depth."""
        from tinynorm import plots

        if not self._rows:
            raise ValueError("no norm has run yet: call the model inside the `with` block")
        alt = "For each norm in turn: the size of its input, and each path's share of the gradient."
        fig, (left, right) = plots.figure(2, alt=alt)
        order, label = np.arange(1, len(self._rows) + 1), "norm, in the order in which they ran"
        sizes = {"RMS": [row.rms for row in self], "largest entry": [abs(r.largest) for r in self]}
        plots.lines(order, sizes, xlabel=label, ylabel="size of the input", log="y", ax=left)
        shares = {f"{path} path": [100 * row.share(path) for row in self] for path in PATHS}
        shares = {name: values for name, values in shares.items() if np.isfinite(values).any()}
        if shares:
            plots.lines(
                order, shares, xlabel=label, ylabel="share of the gradient (%)", log="y", ax=right
            )
        else:
            right.remove()
        return fig
