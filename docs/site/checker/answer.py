"""The checker's answer, as a list of blocks that checker.js shows. It runs in the browser.

The verdicts are those of `tn.diagnose` and `tn.write_backward`, which get what the visitor typed.
"""

import contextlib
import copy
import functools
import io
import json
import sys
import tempfile
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pasted

import tinynorm as tn
from tinynorm.checks.conventions.doubts import AS_A_PROGRAM
from tinynorm.checks.conventions.meeting import has_own_backward
from tinynorm.checks.usercode.shield import Blank

Blocks = list[tuple]
SCRIPT = "your_code.py"
AS_A_SCRIPT = (
    "For a whole script, empty the two fields under the code. Any layer can be checked so too: "
    "end your code with lines that run its forward and its backward."
)
PLOTTING = "matplotlib matplotlib.pyplot matplotlib.cm mpl_toolkits mpl_toolkits.mplot3d seaborn"
SECONDS = 90  # for the search: a browser is slow, the verdict is shown first, and there is a Stop


def as_json(code: str, inputs: str, layer: str, early: Callable[[str], object]) -> str:
    for (
        name
    ) in PLOTTING.split():  # a check draws nothing anyway, so their imports need only succeed
        sys.modules[name] = module = types.ModuleType(name)
        vars(module).update(__file__=None, __path__=[], __getattr__=lambda _: Blank())
    return json.dumps(answer(code, inputs, layer, lambda blocks: early(json.dumps(blocks))))


def answer(code: str, inputs: str = "", layer: str = "", early: Callable = id) -> Blocks:
    """`early` is shown a verdict of "wrong" before the search for the line begins."""
    code, skipped, notes = pasted.cleaned(code), list[BaseException](), Blocks()
    try:
        compile(code, pasted.FILE, "exec")
        if not (inputs.strip() or layer.strip()):
            return of_a_script(code, early)
        with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            names, skipped = pasted.executed(code)
            blocks = of_a_layer(names, inputs, layer, early, notes)
    except BaseException as error:  # whatever their code raises, sys.exit too
        if skipped and (isinstance(error, NameError) or "no forward" in str(error)):
            error, notes = skipped.pop(0), []  # which is then the likely cause
        blocks = trouble(error, bool(notes))
    if blocks[0][2] == "not judged" and (inputs.strip() or layer.strip()):
        notes.append(("text", AS_A_SCRIPT))
    return blocks + notes + [("text", f"Passed over: {trouble(e)[0][1]}") for e in skipped[:3]]


def of_a_script(code: str, early: Callable) -> Blocks:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        (path := Path(SCRIPT)).write_text(code, encoding="utf-8")
        found = tn.diagnose(path, seconds=SECONDS, on_verdict=lambda v: tell(v, early))
    advice = "With no shapes, your code is run as a script. For a layer, give its inputs' shapes."
    return diagnosis(found) + [("text", advice)] * (found.verdict == "not judged")


def tell(found: Any, early: Callable) -> None:
    if found.verdict == "wrong":
        early([("verdict", found._headline(), "wrong")])


def of_a_layer(names: dict, inputs: str, layer: str, early: Callable, notes: Blocks) -> Blocks:
    plain, named = pasted.typed_inputs(inputs, names)
    layer = layer.strip() or pasted.likely_layer(names, named)
    notes.append(("text", f"The layer: `{layer}`."))
    subject = eval(layer, names | named)
    first = subject[0] if isinstance(subject, tuple | list) else subject
    forward = getattr(first() if isinstance(first, type) else first, "forward", first)
    if not callable(forward):
        raise pasted.Unclear(
            f"`{layer}` has no `forward`. Call it yourself in a script, with no shapes."
        )
    arrays, options = pasted.arguments(forward, plain, named)
    notes.append(("text", f"Inputs: {', '.join(map(described, (arrays | options).items()))}."))
    given = tuple(arrays.values())
    y = copy.deepcopy(forward)(*copy.deepcopy(given), **copy.deepcopy(options))
    if not has_own_backward(subject):
        return derivation(subject, forward, y, given, options)
    if tn.gradcheck(subject, given, options=options).verdict == "wrong":
        early([("verdict", "Its gradients do not match finite differences.", "wrong")])
    return diagnosis(tn.diagnose(subject, given, options=options, seconds=SECONDS))


def described(item: tuple[str, Any]) -> str:
    name, value = item
    is_array = isinstance(value, np.ndarray)
    return f"`{name}` of shape {value.shape}" if is_array else f"`{name}` = {value!r:.60}"


def derivation(subject: Any, forward: Callable, y: Any, inputs: tuple, options: dict) -> Blocks:
    has_cache = isinstance(y, tuple | list) and len(y) == 2

    @functools.wraps(forward)
    def alone(*inputs: Any, **options: Any) -> Any:
        return forward(*inputs, **options)[0]

    if has_cache:
        y, subject = y[0], alone
    check_result(y[0] if isinstance(y, tuple) else y)
    written = tn.write_backward(subject, inputs, options=options)
    blocks: Blocks = [("verdict", "Here is its backward pass, checked on fresh inputs.", "derived")]
    blocks += [
        ("text", "Its second result was taken for a cache, and was not checked.")
    ] * has_cache
    blocks += [("formula", written.steps[-1].latex, written.steps[-1].text)]
    blocks += [("heading", "The forward pass"), ("text", written._legend)]
    blocks += [("formula", latex, text) for text, latex in written._shown]
    blocks += [("heading", "The backward pass, step by step")]
    for step in written.steps:
        blocks += [
            ("text", f"Step {step.number}. {step.reason}"),
            ("formula", step.latex, step.text),
        ]
    return [
        *blocks,
        *[("heading", "For NumPy"), ("source", written.numpy_source)],
        *[("heading", "For PyTorch"), ("source", written.torch_source)],
    ]


def check_result(y: Any) -> None:
    if not isinstance(y, np.ndarray | np.generic | float):
        raise pasted.Unclear(
            f"Forward must return its result, an array, but it returns `{y!r:.60}`."
        )
    if not np.isfinite(y).all():
        raise pasted.Unclear(
            "Forward gives NaN or inf on these inputs. A shape stands for random numbers of both "
            "signs. For numbers from 0 to 1, write `x=np.random.rand(4, 6)`."
        )


def diagnosis(found: Any) -> Blocks:
    headline, *why = (
        found._headline()
        .replace(pasted.FILE, "your code")
        .replace(f"\n{AS_A_PROGRAM}", "")
        .split("\n")
    )
    blocks: Blocks = [("verdict", headline, found.verdict)]
    blocks += [("plain", "\n".join(why))] * bool(why)
    for finding in found.findings:
        blocks.append(("text", finding.message))
        is_theirs = Path(finding.file or "").name in (SCRIPT, pasted.FILE)
        if lines := ([finding.lineno] if finding.line else finding.lines) * is_theirs:
            words = "The mistake is on" if finding.line else "Look at"
            blocks.append(("lines", words, lines))
        blocks += [("text", finding._change)] * bool(finding._change and found.diff)
    if found.diff:
        blocks += [("heading", "With this repair it is judged right")]
        blocks += [
            ("diff", "\n".join(line.splitlines()[0] for line in found._hunks), found.repaired)
        ]
    elif found._offer:
        blocks += [("heading", "No small repair was found, but this follows from forward")]
        blocks += [("source", found._offer.text)]
    blocks += [("text", found._cut_short)] * bool(found._cut_short)
    return blocks + [("heading", "How it was read"), ("plain", found.reading)] * bool(found.reading)


def trouble(error: BaseException, has_inputs: bool = False) -> Blocks:
    frames = traceback.extract_tb(error.__traceback__)
    lineno = next((f.lineno for f in reversed(frames) if f.filename == pasted.FILE), None)
    if isinstance(error, SyntaxError):
        lineno, message = error.lineno, f"Python cannot read line {error.lineno}: {error.msg}."
    elif isinstance(error, ModuleNotFoundError):
        message = f"Line {lineno} imports `{error.name}`, and this page has only NumPy."
        if error.name == "torch":
            message += " With tinynorm installed, `tn.diagnose` takes PyTorch's code too."
    elif lineno:
        on, why = " on these inputs" * has_inputs, f": {error!s:.300}" * bool(str(error))
        message = f"Line {lineno} fails{on}, with {type(error).__name__}{why}."
        if isinstance(error, IndexError) and "integer" in str(error):
            message += " Give labels as they are, such as `y=np.array([0, 2, 1, 1])`."
    else:
        message = f"{str(error) or type(error).__name__:.600}"
    return [("verdict", message, "not judged"), *[("lines", "Look at", [lineno])] * bool(lineno)]
