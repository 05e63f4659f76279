"""A first try of the documented call: does it fit, and whose gradients come back?"""

import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import (
    Subject,
    Unclear,
    argument_names,
    as_array,
    get,
    is_float,
    torch_side,
)
from tinynorm.checks.usercode.autograd import takes_ctx
from tinynorm.checks.usercode.shield import same_draws
from tinynorm.engine.op import Op

# Floats for which nobody expects a gradient.
SETTINGS = re.compile("mask|label|target|true|running|moving|momentum|eps", re.I)


def meet(code: Any, given: list, options: dict | None, rng: Any) -> tuple[Subject, list]:
    """The subject, and its inputs as arrays on the CPU, with the floats in float64."""
    torch: Any = sys.modules.get("torch")
    in_torch = bool(torch and any(map(torch.is_tensor, given)))
    if isinstance(code, tuple | list):
        form, forward = "pair", code[0]
    elif torch and isinstance(code, type) and issubclass(code, torch.autograd.Function):
        form, forward, in_torch = "function", get(code, "forward"), True
    elif isinstance(code, type) and issubclass(code, Op):
        form, forward = "op", code.forward
    elif isinstance(code, type):
        raise TypeError(
            f"pass a layer and not its class: write {code.__name__}(...), with brackets"
        )
    elif hasattr(code, "backward") and callable(getattr(code, "forward", code)):
        form, forward = "object", getattr(code, "forward", code)
    else:
        raise Unclear("it has no methods called `forward` and `backward`.")
    if any(isinstance(x, list) and any(map(is_float, x)) for x in given):
        raise Unclear("one of its inputs is a list of arrays.", may_be_read=True)
    skip = form == "op" or (form == "function" and takes_ctx(code))
    names = argument_names(forward, len(given), skip)
    subject = Subject(form, code, dict(options or {}), names, in_torch)
    inputs = [as_array(torch_side().to_numpy(x) if in_torch else x) for x in given]
    asked = [i for i, x in enumerate(given) if in_torch and getattr(x, "requires_grad", False)]
    subject = replace(
        subject, wanted=tuple(asked or [i for i, x in enumerate(inputs) if is_float(x)])
    )
    return settled(subject, inputs, bool(asked), rng), inputs


def settled(subject: Subject, inputs: list, is_told: bool, rng: Any) -> Subject:
    """Run it once, to see whether it is random and which inputs it gives gradients for."""
    steady = replace(subject, is_random=True)
    try:
        y = steady.result(inputs)
    except (NotImplementedError, ImportError):  # an exercise that is not begun, or cannot be run
        raise
    except Exception as error:
        raise Unclear from error
    if subject.form == "object" and not y.ndim and takes(subject.code.backward, 0):
        subject, steady = (replace(s, is_loss=True) for s in (subject, steady))
    with same_draws(subject.in_torch):  # which leaves the user's own streams as they were
        if not all(np.array_equal(y, subject.result(inputs), True) for _ in range(8)):
            subject = steady
    if subject.is_random and (
        subject.form == "op" or not np.array_equal(y, steady.result(inputs), True)
    ):
        raise Unclear("forward is random. Draw outside it, and pass the draw as an option.")
    results: list = []
    try:
        results = subject.gradients(inputs, np.asarray(rng.standard_normal(y.shape)))
    except Unclear:
        raise
    except Exception as error:  # if it arose in backward itself, the check will look for a cause
        count = {"pair": 2, "object": 1 - subject.is_loss}.get(subject.form)
        if (count and not takes(subject.backward, count)) or works_in_float32(subject, inputs, y):
            raise Unclear from error
    answers = [*range(len(inputs))]
    if subject.form in ("pair", "object"):
        if len(results) != len(inputs):
            answers = owners(results, inputs, subject.names)
        refuse_other_orders(subject, results, [inputs[i] for i in answers])
        subject = replace(
            subject, has_more_results=any(dx is not None for dx in results[len(answers) :])
        )
    given = dict(zip(answers, results))
    wanted = []
    for i in answers:
        is_none = i in given and given[i] is None
        if isinstance(inputs[i], float | np.floating) and given.get(i) is not None:
            inputs[i] = np.array(inputs[i], float)  # a plain number counts if backward thinks so
            wanted.append(i)
        elif i in subject.wanted and (
            is_told or not (is_none and is_setting(subject.names[i], inputs[i]))
        ):
            wanted.append(i)
    if not wanted:
        raise ValueError("no input holds floats, so there is nothing to check: write 3.0 for 3")
    return replace(subject, wanted=tuple(wanted), answers=tuple(answers))


def works_in_float32(subject: Subject, inputs: list, y: np.ndarray) -> bool:
    with suppress(Exception):
        narrow = [x.astype(np.float32) if is_float(x) else x for x in inputs]
        return bool(subject.gradients(narrow, y.astype(np.float32)))
    return False


def takes(function: Callable, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        return bool(inspect.signature(function).bind(*[None] * count))
    except TypeError:
        return False


def owners(results: list, inputs: list, names: tuple[str, ...]) -> list[int]:
    """The float arrays that the results belong to. Others, such as a mask, pass through."""
    floats = [i for i, x in enumerate(inputs) if is_float(x)]
    if not results or len(results) >= len(floats):
        return floats
    likely = [i for i in floats if not SETTINGS.search(names[i])]
    floats = likely if len(likely) >= len(results) else floats
    rest = iter(floats)
    fitting = [next((i for i in rest if inputs[i].shape == np.shape(dx)), -1) for dx in results]
    return floats[: len(results)] if -1 in fitting or fitting[0] != floats[0] else fitting


def refuse_other_orders(subject: Subject, results: list, inputs: list) -> None:
    got, needed = ([np.shape(x) for x in xs if x is not None] for xs in (results, inputs))
    if got != needed and len(got) == len(results) and sorted(got) == sorted(needed):
        raise Unclear("its gradients do not come in the order of its inputs.", may_be_read=True)
    if results and not got and subject.form == "object":
        raise Unclear("its backward returns nothing.", may_be_read=True)


def is_setting(name: str, x: np.ndarray) -> bool:
    return bool(SETTINGS.search(name)) or set(np.unique(x)) == {0, 1}
