"""Labels as tables hold them: words, flags, or whole numbers that were read as floats."""

from typing import Any

import numpy as np

from tinynorm.nn.losses import CrossEntropyLoss, cross_entropy
from tinynorm.tensors.tensor import Tensor


def words_in(y: Any) -> list[str]:
    """The different words among the labels, sorted: class 0, class 1, and so on."""
    labels = as_objects(y)
    return sorted({str(label) for label in labels.flat if isinstance(label, str)})


def as_objects(y: Any) -> np.ndarray:
    """The labels one by one, or none if they are sure to be numbers."""
    is_numbers = isinstance(y, Tensor) or getattr(getattr(y, "dtype", 0), "kind", "O") in "biuf"
    return np.asarray([] if is_numbers else y, object)


def numbered(name: str, y: Any, classes: list[str]) -> Any:
    """With each word's place in `classes` for that word."""
    labels, numbers = as_objects(y), {word: i for i, word in enumerate(classes)}
    if not classes and not words_in(labels):
        return y
    for label in labels.flat if labels.size else np.ravel(y)[:1]:
        if label not in numbers:
            known = f"{', '.join(map(repr, classes)):.200}" or "numbers"
            raise ValueError(
                f"{name} has the label {label!r:.60}, and train's labels are {known}: "
                "correct it, or leave that sample out"
            )
    return np.reshape([numbers[label] for label in labels.flat], labels.shape)


def wants_classes(loss: Any) -> bool:
    return loss is None or loss is cross_entropy or isinstance(loss, CrossEntropyLoss)


def as_classes(y: Tensor, is_table: bool) -> Tensor:
    """A table's one column is a list of labels, and 1.0 or True is class 1."""
    y = y[:, 0] if is_table and y.shape[1:] == (1,) else y
    is_whole = y.dtype == bool or (y.dtype.kind == "f" and y.ndim == 1 and is_small_whole(y))
    return y.astype(np.int64) if is_whole else y


def is_small_whole(y: Tensor) -> bool:
    values = y.numpy()
    return bool((np.abs(values) < 2**31).all() and (values == values.round()).all())
