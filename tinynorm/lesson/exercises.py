"""Checks for exercises. Each returns an outcome, which is true if the answer is right.

A check tries several inputs, takes a right answer however it is spelled, explains a wrong one in
terms of what the learner wrote, and never shows the answer.
"""

import inspect
import re
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tinynorm.checks.conventions.subject import fresh
from tinynorm.checks.diagnosis.diagnose import diagnose
from tinynorm.checks.gradcheck.check import gradcheck
from tinynorm.checks.report import Report
from tinynorm.checks.usercode.sources import NOT_THE_USERS
from tinynorm.derivations import derive
from tinynorm.derivations.spelling import plain
from tinynorm.engine.op import Op
from tinynorm.lesson.causes import judge
from tinynorm.lesson.comparing import compare
from tinynorm.lesson.copying import refuse_shortcuts
from tinynorm.lesson.slips import Case, slip_in
from tinynorm.tensors.own_ops import apply
from tinynorm.tensors.tensor import Tensor


class Outcome(Report):
    """`ok` says whether the answer is right, and `attempted` whether there was one."""

    def __init__(self, ok: bool, message: str, attempted: bool = True) -> None:
        self.ok, self.attempted, self._message = ok, attempted, message

    def _text(self) -> str:
        return self._message

    def _colour(self) -> str:
        return super()._colour() if self.attempted else "#999999"


def check(
    test: Callable[[], object], *, by_hand: Any = (), without: Collection[str] = ()
) -> Outcome:
    """Run `test`, which uses the learner's answer, and explains a wrong one in an assertion.

    `by_hand` is the learner's function or class, or several. These may use neither tinynorm's own
    layers and derivatives, nor any name in `without`.
    """
    try:
        test()
        for answer in by_hand if isinstance(by_hand, tuple | list) else [by_hand]:
            refuse_shortcuts(answer, without)
    except NotImplementedError:
        message = "Not yet attempted. Replace the `raise` line above, and run both cells again."
        return Outcome(False, message, attempted=False)
    except ImportError:  # a missing package is no wrong answer
        raise
    except AssertionError as error:
        return Outcome(False, f"Not right yet. {error}".strip())
    except Exception as error:
        return Outcome(False, f"Not right yet. {explained(error, test)}")
    return Outcome(True, "Right.")


def explained(error: Exception, test: Any) -> str:
    """Where an error arose: on which of the learner's lines, or else in the check's own."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(NOT_THE_USERS)]
    what = f"{type(error).__name__}: {error}"
    # The check stands in a cell of its own, or in a file, in a function of its own.
    code = getattr(test, "__code__", None)
    if not theirs or (
        code and (theirs[-1].filename, theirs[-1].name) == (code.co_filename, code.co_name)
    ):
        if isinstance(error, NameError):
            return f"The check met {what}. Run the cells above first, your answer's included."
        return f"The check could not use what your code returned, and met {what}"
    if isinstance(error, RecursionError):
        lines = {f"\n  {f.name}: {f.line}": 0 for f in theirs[-20:]}
        return f"Your code goes round for ever. These lines call each other:{''.join(lines)}"
    if isinstance(error, UnboundLocalError):
        what += ". A name that a function assigns is its own, on every line."
    return f"Your code raised {what}\n  line {theirs[-1].lineno}: {theirs[-1].line}"


def check_close(
    answer: Callable[[], Any], expected: Any, hint: str = "", *, tolerance: float = 1e-6
) -> Outcome:
    """Whether `answer()` equals `expected`, to `tolerance` times its largest entry.

    `expected` is a number, an array or a tuple of them. `hint` follows a wrong answer whose slip is
    not plain from its numbers. The answer must not merely name an array that holds `expected`.
    """

    def test() -> None:
        got = answer()
        compare("Your answer", got, expected, tolerance, hint)
        if got is expected and isinstance(got, np.ndarray | Tensor):
            raise AssertionError("That is the check's own result. Work yours out by yourself.")

    return check(test)


def check_function(
    answer: Callable,
    reference: Callable,
    cases: Sequence[tuple],
    *,
    mistakes: dict[str, Callable] | None = None,
    tolerance: float = 1e-6,
    hint: str = "",
    without: Collection[str] | None = (),
) -> Outcome:
    """Whether `answer(*case)` equals `reference(*case)`, for each of several cases.

    `mistakes` maps what to say to a function that makes that mistake, and `hint` is said if no
    cause is found. The answer may use neither tinynorm's own layers and derivatives nor a name in
    `without`, unless that is None.
    """

    def test() -> None:
        for case in cases:
            got, expected = (fn(*map(fresh, case)) for fn in (answer, reference))
            try:
                compare("Your result", got, expected, tolerance, "")
            except AssertionError as error:
                words = recognized(got, case) or f"{str(error).strip()} {slip() or hint}"
                raise AssertionError(f"{called(answer, case)}{words}") from None

    def slip() -> str:
        """Its first sentence says where. The others speak of gradients, which this may not be."""
        cause = slip_in(answer, [*map(trial, cases)])
        return re.split(r"(?<=\.) (?=[A-Z])", cause.message)[0] if cause else ""

    def trial(case: tuple) -> Case:
        expected = reference(*map(fresh, case))

        def is_right(got: Any) -> bool:
            compare("", got, expected, tolerance, "")
            return True

        return case, {}, is_right

    def recognized(got: Any, case: tuple) -> str:
        for words, mistaken in (mistakes or {}).items():
            with suppress(AssertionError):
                compare("", got, mistaken(*map(fresh, case)), tolerance, "")
                return words
        return ""

    return check(test, by_hand=() if without is None else answer, without=without or ())


def called(answer: Callable, case: tuple) -> str:
    """The call that went wrong, with small arguments in full and large ones by their shapes."""

    def shown(x: Any) -> str:
        if hasattr(x, "shape") and x.shape:
            return (
                str(np.round(np.asarray(x), 3).tolist())
                if x.size <= 4
                else f"an array of shape {x.shape}"
            )
        return f"{x:.4g}" if isinstance(x, float) else getattr(x, "__name__", f"{x!r:.30}")

    names = inspect.signature(answer).parameters
    return (
        f"With {', '.join(f'{name} = {shown(x)}' for name, x in zip(names, case))}:\n"
        if case
        else ""
    )


def check_stage(answer: Callable, forward: Callable, stage: str, cases: Sequence[tuple]) -> Outcome:
    """Whether `answer` gives the gradient of `forward`'s value or input named `stage`.

    `forward` is a plain NumPy function, which is tried on each of `cases`. `answer` is given
    what its parameters name: any of forward's values, `dy`, and the true gradients of others, such
    as `dvar`. So each stage is judged by itself, whatever became of the earlier ones.
    """

    return check(
        lambda: judge(answer, forward, stage, cases), by_hand=answer, without=[forward.__name__]
    )


def check_op(
    op: type[Op],
    inputs: Any,
    *,
    options: dict[str, Any] | None = None,
    forward: Callable | None = None,
    order: int = 1,
) -> Outcome:
    """Whether an Op's backward fits its forward, and its forward equals `forward(*inputs)`."""
    arrays = inputs if isinstance(inputs, tuple) else (inputs,)

    def test() -> None:
        y = apply(op, *arrays, **options or {})
        if forward is not None:
            compare("The result of forward", y, forward(*arrays), 1e-6, "")
        if not (diagnosis := diagnose(op, arrays, options=options)):
            raise AssertionError(diagnosis._text(with_fix=False))
        if not (report := gradcheck(op, arrays, order=order, options=options)):
            raise AssertionError(report._text())

    return check(test, by_hand=op)


def own(answer: Any, outcome: Outcome, spare: Any) -> Any:
    """The learner's answer if its check says that it is right, and else `spare`. It prints which.

    So a lesson can go on with the learner's own code, and someone who skips an exercise can too.
    """
    name = getattr(answer, "__name__", "answer")
    print(
        f"Using your {name}."
        if outcome
        else f"Using the library's in place of your {name}, for now."
    )
    return answer if outcome else spare


def check_steps(
    forward: str, steps: Callable[[], str], needs: Collection[str], *, scalars: Collection[str] = ()
) -> Outcome:
    """Whether the text that `steps()` returns is a right derivation of each gradient in `needs`."""

    def test() -> None:
        text = steps()
        if not isinstance(text, str):
            raise AssertionError("Return your steps as one string, with one equation a line.")
        try:
            derivation = derive(forward, text, scalars=scalars)
        except ValueError as error:
            raise AssertionError(f"The checker stops here: {error}") from error
        if not (report := derivation.check()):
            raise AssertionError(re.sub(r"\n +the left side is truly .*", "", report._text()))
        last = {str(step.equation.lhs): step.text for step in derivation.steps}
        for name in map(plain, needs):
            if "diff" in last.get(name, "diff"):
                raise AssertionError(
                    f"Every step so far holds. Go on to a formula for {name}, without diff."
                )

    return check(test)
