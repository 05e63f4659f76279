"""Taking a user's samples, which may be arrays, lists or tables, for one model."""

from typing import Any

import numpy as np

from tinynorm import nn
from tinynorm.module import Module
from tinynorm.norms.norm import LARGEST
from tinynorm.tensors.arrays import new_array, refuse_masks
from tinynorm.tensors.tensor import Tensor, unwrap, wrap
from tinynorm.toy import labels
from tinynorm.toy.convnet import ConvNet

PASSING_ON = [m.forward for m in (nn.Sequential, nn.Flatten, nn.Identity, ConvNet)]
SEVERAL = "The model gets one input, so join several with np.column_stack"


def classes_of(train: Any) -> list[str]:
    return labels.words_in(as_pair("train", train)[1])


def lined_up(test: Any, train: Any) -> Any:
    """A table of held-out samples, with its columns in the order of train's."""
    (x, y), names = as_pair("test", test), list(getattr(train[0], "columns", ()))
    if not (names and hasattr(x, "columns")) or list(x.columns) == names:
        return test
    if odd := [c for c in [*names, *x.columns] if (c in names) != (c in list(x.columns))]:
        raise ValueError(
            f"only one of train's x and test's x has the column {odd[0]!r}: prepare one table, "
            "and split it afterwards"
        )
    return x[names], y


def as_pair(name: str, pair: Any) -> Any:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"{name} must be a pair of arrays, (x, y), not a {type(pair).__name__}")
    rows: Any = [getattr(part, "index", None) for part in pair]  # pandas' names for the rows
    if (
        all(hasattr(index, "equals") for index in rows)
        and not rows[0].equals(rows[1])
        and set(rows[0]) == set(rows[1])
    ):
        raise ValueError(
            f"{name}'s x and y have their rows in different orders: give y.loc[x.index], "
            "or y.to_numpy() if they belong together as they stand"
        )
    return pair


def on_device(
    name: str, pair: Any, model: Module, loss: Any, classes: list[str]
) -> tuple[Tensor, Tensor]:
    """The pair as Tensors on the model's device, with floats in the model's dtype."""
    like = next(model.parameters())
    x = as_numbers(f"{name}'s x", as_pair(name, pair)[0], like.device)
    y = as_numbers(f"{name}'s y", labels.numbered(f"{name}'s y", pair[1], classes), like.device)
    if labels.wants_classes(loss):
        y = labels.as_classes(y, is_table=hasattr(pair[1], "columns"))
    # A table of flags, or of flags and counts, holds features. Only plain integers may be tokens.
    is_mixed = getattr(getattr(pair[0], "values", pair[0]), "dtype", None) == np.dtype(object)
    if x.dtype == bool or is_mixed or (x.dtype.kind in "iu" and takes_floats(model)):
        x = x.astype(np.float64)
    if x.shape[:1] != y.shape[:1] or x.shape[:1] in ((), (0,)):
        raise ValueError(
            f"{name} has x of shape {x.shape} and y of shape {y.shape}: "
            "both need one row for each sample, and there must be at least one"
            + f". {SEVERAL}"
            * isinstance(pair[0], tuple)
        )
    return in_dtype(f"{name}'s x", x, like.dtype), in_dtype(f"{name}'s y", y, like.dtype)


def takes_floats(model: Module) -> bool:
    """Whether its first layer is known, and is one that has no use for integers."""
    first = next(m for m in model.modules() if type(m).forward not in PASSING_ON)
    is_a_layer = type(first).__module__.startswith(("tinynorm.nn.", "tinynorm.norms."))
    return is_a_layer and not isinstance(first, nn.Embedding)


def in_dtype(name: str, part: Tensor, dtype: np.dtype) -> Tensor:
    if part.dtype.kind != "f" or not part.size:
        return part
    largest = float(np.abs(unwrap(part)).max())
    if not np.isfinite(largest):
        raise ValueError(f"{name} holds inf or NaN: remove or fill those entries")
    if largest > min(float(np.finfo(dtype).max), LARGEST):
        raise ValueError(
            f"{name} holds {largest:.3g}, which is too large for the model's {dtype}: "
            "scale it down" + (", or convert the model with astype" if largest <= LARGEST else "")
        )
    narrow = part.astype(dtype)
    if narrow is not part and largest * float(np.finfo(dtype).eps) >= 1:  # as for times and ids
        wide = unwrap(part).astype(np.float64)
        lost, spread = np.abs(unwrap(narrow) - wide).max(0), wide.max(0) - wide.min(0)
        if ((lost >= 1) & (lost > spread / 20) & (spread > 0)).any():
            raise ValueError(
                f"{name} has a column of large numbers that lie so close together that the model's "
                f"{dtype} cannot tell them apart: subtract their mean, or use model.astype(float)"
            )
    return narrow


def as_numbers(name: str, part: Any, device: str) -> Tensor:
    refuse_masks(part)
    try:
        return wrap(new_array(unwrap(part), None, device, np.float64))
    except (TypeError, ValueError) as error:
        advice = (
            SEVERAL
            if isinstance(part, tuple | dict)
            else "Make its rows equally long, fill any gaps, and turn words into numbers"
        )
        if words := [c for c in getattr(part, "columns", ()) if labels.words_in(part[c])]:
            advice = f"Its column {words[0]!r} holds words: drop it, or use pd.get_dummies"
        raise type(error)(
            f"{name}, a {type(part).__name__}, is not one array of numbers. {advice}."
        ) from error
