"""Where no small repair is found: the backward pass that follows from the layer's own forward."""

import ast
import copy
import functools
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from tinynorm.checks.conventions.subject import Subject, torch_side
from tinynorm.checks.diagnosis.findings import Finding, Offer
from tinynorm.checks.gradcheck.check import gradcheck
from tinynorm.checks.usercode.autograd import takes_ctx
from tinynorm.checks.usercode.run import RUN_SECONDS, Enough, Runner
from tinynorm.checks.usercode.script import Script
from tinynorm.checks.usercode.shield import Interrupted, Refused, Shield
from tinynorm.derivations.writer.running import executed
from tinynorm.derivations.writer.write import write_backward


def for_a_layer(subject: Subject, inputs: list) -> Offer:
    inputs = [subject.lent(x) for x in inputs]
    if subject.form == "function":
        given, options = split(dict(zip(subject.names, inputs)))
        return for_a_function(subject.code, given, options | subject.options)
    forward = without_cache(subject.code[0]) if subject.form == "pair" else subject.code
    written = write_backward(forward, tuple(inputs), options=subject.options)
    return Offer(written, written.source if subject.form == "op" else written.numpy_source)


def for_a_function(function: Any, inputs: list, options: dict) -> Offer:
    """Of a torch.autograd.Function, whose `ctx` is no input."""
    forward = function.forward
    if takes_ctx(function):
        needs = (True,) * len(torch_side().in_order(function, inputs, options))
        forward = functools.partial(forward, torch_side().Context(needs))
        vars(forward).update(__name__=function.__name__)
    written = write_backward(forward, tuple(inputs), options=options)
    # Inside a Function, detach() and no_grad mean nothing. Outside, they cut the gradient.
    *_, ours = executed(written.torch_source).values()
    if gradcheck(ours.apply, tuple(inputs)).verdict == "wrong":
        raise ValueError("the written backward is not that of the Function")
    return Offer(written, written.torch_source)


def without_cache(forward: Callable) -> Callable:
    @functools.wraps(forward)
    def result(*args: Any, **kwargs: Any) -> Any:
        both = forward(*args, **kwargs)
        return both[0] if isinstance(both, tuple) else both

    return result


def for_a_program(runner: Runner, finding: Finding) -> Offer:
    """The layer at fault is the one whose backward holds the suspect lines. Catch its forward."""
    program, file = runner.program, finding.file or ""
    tree = ast.parse(program.text_of(file))
    definition = forward_beside(tree, finding.lines)
    scope, named = first_call(runner, file, definition)
    shield = Shield({}, on_read=lambda: None)
    shield.has_torch = True  # so that its default dtype stays
    try:
        with shield.up():  # forward now runs without the hook, and still may change no file
            return shield.watched(caught, (program, file, tree, definition, scope, named), {})
    except (Enough, Interrupted, Refused):  # the first two from a lambda of the run that has ended
        raise LookupError("forward only runs under the hook") from None


def caught(
    program: Any, file: str, tree: ast.Module, definition: ast.FunctionDef, scope: dict, named: dict
) -> Offer:
    first = next(iter(named.values()))
    kind = getattr(first, "_forward_cls", type(first))  # a Function's `ctx` knows its class
    if isinstance(program, Script):  # whose functions ran under the hook, and are gone
        own = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        exec(compile(ast.Module([*own], []), file, "exec"), scope)
        kind = scope.get(kind.__name__, kind)
    if hasattr(kind, "apply"):
        return for_a_function(kind, *split(dict([*named.items()][1:])))
    if definition in tree.body:
        forward = without_cache(scope[definition.name])
    else:
        unhook(named.pop(next(iter(named))), scope if isinstance(program, Script) else {})
        forward = getattr(first, definition.name)
    inputs, options = split(named)
    written = write_backward(forward, tuple(inputs), options=options)
    return Offer(written, written.numpy_source)


def unhook(x: Any, scope: dict, depth: int = 4) -> None:
    """Give a layer, and each layer within it, the class of that name in `scope`."""
    if hasattr(x, "__dict__") and isinstance(kind := scope.get(type(x).__name__), type):
        x.__class__ = kind
        for part in vars(x).values() if depth else ():
            unhook(part, scope, depth - 1)


def split(arguments: dict) -> tuple[list, dict]:
    """The inputs, and after the last array the options."""
    count = 1 + max(k for k, x in enumerate(arguments.values()) if hasattr(x, "shape"))
    return [*arguments.values()][:count], dict([*arguments.items()][count:])


def forward_beside(tree: ast.Module, lines: list[int]) -> ast.FunctionDef:
    """`norm_forward` for lines in `norm_backward`, or their class's `forward` for `backward`."""
    for holder in (node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.ClassDef)):
        functions = {node.name: node for node in holder.body if isinstance(node, ast.FunctionDef)}
        for name, node in functions.items():
            if "backward" in name and any(
                node.lineno <= n <= (node.end_lineno or 0) for n in lines
            ):
                return functions.get(name.replace("backward", "forward")) or functions["__call__"]
    raise LookupError("the mistake is in no layer's backward")


def first_call(runner: Runner, file: str, definition: ast.FunctionDef) -> tuple[dict, dict]:
    """The global names that the function sees, and copies of its arguments."""
    calls: list[tuple[dict, dict]] = []
    starts = [definition.lineno, *(node.lineno for node in definition.decorator_list)]

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        is_it = (code.co_filename, code.co_name) == (file, definition.name)
        if event == "call" and is_it and code.co_firstlineno in starts and not calls:
            names = code.co_varnames[: code.co_argcount]
            calls.append((dict(frame.f_globals), {n: kept(frame.f_locals[n]) for n in names}))

    runner.deadline, before = time.monotonic() + RUN_SECONDS, sys.getprofile()
    sys.setprofile(on_event)
    try:
        runner.run({}, is_enough=lambda _: bool(calls))
    finally:
        sys.setprofile(before)
    return calls[0]


def kept(x: Any) -> Any:
    if hasattr(x, "save_for_backward"):
        return x
    return x.detach().clone() if hasattr(x, "grad_fn") else copy.deepcopy(x)
