"""The two passes as text to paste: a tn.Op, a pair of NumPy functions, or a PyTorch Function."""

import re
import textwrap

from tinynorm.derivations.writer.code import is_exact
from tinynorm.derivations.writer.forward import Forward
from tinynorm.derivations.writer.graph import Node, behind
from tinynorm.derivations.writer.passes import WIDTH, Passes, assignments, is_literal

IMPORTS = {
    r"math\.": "import math",
    r"np\.": "import numpy as np",
    r"erf\(": "from scipy.special import erf",
    r"tn\.": "import tinynorm as tn",
    r"torch\.": "import torch",
}


def op_source(passes: Passes) -> str:
    forward = passes.graph
    options = ["*", *defaults(forward)] if defaults(forward) else []
    body = [
        *["broadcasts = True", ""] * bool(forward.widened),
        *function(
            "forward",
            ["self", *forward.inputs, *options],
            [*passes.forward, *assignments(passes.kept), f"return {results(passes)}"],
        ),
        "",
        *quiet(passes),
        *function("backward", ["self", "dy"], [*passes.backward, f"return {gradients(passes)}"]),
    ]
    return with_imports(passes, [f"class {forward.layer.title}(tn.Op):", *indented(body)])


def numpy_source(passes: Passes) -> str:
    forward, upstream = passes.graph, [*passes.graph.upstream.values()]
    y = f"({results(passes)})" if forward.is_tuple else results(passes)
    first = listing("", [*passes.kept], " = cache") if passes.kept else []
    if forward.is_tuple:
        first = listing("", upstream, " = dy") + first
    # A loss's gradient may come as a plain 1.0.
    first += [f"{dy} = np.asarray({dy})" for y, dy in forward.upstream.items() if not y.value.ndim]
    lines = [
        *function(
            "forward",
            [*forward.inputs, *defaults(forward)],
            [
                *passes.forward,
                *listing("cache = ", [*passes.kept.values()], ""),
                f"return {y}, cache",
            ],
        ),
        "",
        "",
        *quiet(passes),
        *function(
            "backward", ["dy", "cache"], [*first, *passes.backward, f"return {gradients(passes)}"]
        ),
    ]
    return with_imports(passes, lines)


def torch_source(passes: Passes) -> str:
    forward, title = passes.graph, passes.graph.layer.title
    numbers = {name: text for name, text in passes.kept.items() if name.startswith("ctx.")}
    tensors = {name: text for name, text in passes.kept.items() if name not in numbers}
    last, first = assignments(numbers), []
    if not is_twice_differentiable(passes):
        first += [
            "if torch.is_grad_enabled():  # autograd would take what was saved for constants",
            '    raise RuntimeError("this backward pass cannot be differentiated again")',
        ]
    if tensors:
        last += listing("ctx.save_for_backward(", [*tensors.values()], ")")
        first += listing("", [*tensors], " = ctx.saved_tensors")
    if held := [passes.coder.known[y] for y in forward.ys if not (y.has_gradient or is_exact(y))]:
        last += listing("ctx.mark_non_differentiable(", held, ")")
    answers = gradients(passes) + ", None" * len(defaults(forward))
    body = [
        "@staticmethod",
        *function(
            "forward",
            ["ctx", *forward.inputs, *defaults(forward)],
            [*passes.forward, *last, f"return {results(passes)}"],
        ),
        "",
        "@staticmethod",
        *function(
            "backward",
            ["ctx", *forward.upstream.values()],
            [*first, *passes.backward, f"return {answers}"],
        ),
    ]
    return with_imports(passes, [f"class {title}(torch.autograd.Function):", *indented(body)])


def is_twice_differentiable(passes: Passes) -> bool:
    """Autograd can follow a saved tensor back to the inputs only if it is one, or is a result."""
    forward = passes.graph
    results = {*forward.ys, *(y.args[0] for y in forward.ys if y.op == "output")}

    def is_followed(node: Node) -> bool:
        moves = any(n.op == "input" and n.detail in forward.floats for n in behind([node]))
        return (
            node in results or node.op == "input" or node.is_number or is_exact(node) or not moves
        )

    # The algebra takes stop_gradient(x) for x, which holds for its value alone.
    stops = any(node.op in ("stop_gradient", "item") for node in forward.nodes)
    return not stops and all(map(is_followed, passes.saved))


def option_names(forward: Forward) -> list[str]:
    """A pinned option that no text can spell, such as a function, is left out."""
    example = forward.layer.example
    return [n for n in forward.options if n in forward.arguments or is_literal(example[n])]


def defaults(forward: Forward) -> list[str]:
    values = {name: forward.layer.example[name] for name in option_names(forward)}
    values |= dict.fromkeys(forward.unsure)
    return [
        f"{name}=float('{v}')"
        if repr(v) in ("inf", "-inf")
        else f"{name}={v if is_literal(v) else None!r}"
        for name, v in values.items()
    ]


def results(passes: Passes) -> str:
    names = [passes.coder.known[y] for y in passes.graph.ys]
    return ", ".join(names) + "," * (passes.graph.is_tuple and len(names) == 1)


def gradients(passes: Passes) -> str:
    return ", ".join(passes.namer.gradients.get(name, "None") for name in passes.graph.inputs)


def quiet(passes: Passes) -> list[str]:
    """np.where computes the branch that it drops as well, and NumPy would warn of its 1/0."""
    drops = any("np.where(" in line for line in passes.backward)
    return ['@np.errstate(divide="ignore", invalid="ignore")'] if drops else []


def listing(before: str, parts: list[str], after: str) -> list[str]:
    """A tuple, or the arguments of a call: on one line if they fit, and else on several."""
    text, is_call = ", ".join(parts), before.endswith("(")
    if not is_call and (len(parts) < 2 or len(before + text + after) > WIDTH):
        text, before, after = text + "," * (len(parts) == 1), f"{before}(", f"){after}"
    if len(before + text + after) <= WIDTH:
        return [before + text + after]
    return [
        before,
        *indented(textwrap.wrap(text, WIDTH - 4, break_long_words=False, break_on_hyphens=False)),
        after,
    ]


def function(name: str, parameters: list[str], body: list[str]) -> list[str]:
    return [*listing(f"def {name}(", parameters, "):"), *indented(body)]


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def with_imports(passes: Passes, lines: list[str]) -> str:
    forward = passes.graph
    left_out = [
        name
        for name, new in forward.updates.items()
        if name not in passes.updates and forward.arguments[name] in behind([new])
    ]
    notes = [f"# Unlike the layer, this does not update {', '.join(left_out)}."] if left_out else []
    text = "\n".join(lines)
    imports = [line for use, line in IMPORTS.items() if re.search(rf"(?<![\w.]){use}", text)]
    return "\n".join([*imports, "", "", *notes, text, ""]).lstrip()
