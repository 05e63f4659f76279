"""Check every norm's first and second derivatives against finite differences."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tinynorm as tn
from tinynorm.arguments import one_of
from tinynorm.cli.common import add_device, own_command
from tinynorm.cli.outputs import check_files
from tinynorm.nn import functional as F
from tinynorm.tables import table


def sparse_batch_norm(values: tn.Tensor) -> tn.Tensor:
    points = tn.sparse.coo([[0, 0, 1, 1, 0], [1, 3, 0, 2, 1]], values, (2, 4, 3))
    return tn.sparse.BatchNorm(3).to(values.device)(points).values


FLOAT32_BOUND = 5e-7
IMAGES, CHANNELS = (3, 4, 2, 2), (4,)
# function → the cases to check, each with the shapes of its inputs
CASES: dict[str, dict[str, tuple[Callable, list[tuple[int, ...]]]]] = {
    "l2_normalize": {"": (F.l2_normalize, [(4, 5)])},
    "normalize": {
        "p=2": (F.normalize, [(4, 5)]),
        "p=1": (lambda x: F.normalize(x, p=1), [(4, 5)]),
    },
    "batch_norm": {
        "training": (
            lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
            [IMAGES, CHANNELS, CHANNELS],
        ),
        "frozen": (
            lambda x, weight, bias: F.batch_norm(x, [1, 0, -1, 2], [1, 2, 3, 4], weight, bias),
            [IMAGES, CHANNELS, CHANNELS],
        ),
    },
    "layer_norm": {
        "": (lambda x, weight, bias: F.layer_norm(x, 5, weight, bias), [(4, 5), (5,), (5,)])
    },
    "group_norm": {
        "": (lambda x, weight, bias: F.group_norm(x, 2, weight, bias), [IMAGES, CHANNELS, CHANNELS])
    },
    "instance_norm": {
        "": (
            lambda x, weight, bias: F.instance_norm(x, None, None, weight, bias),
            [IMAGES, CHANNELS, CHANNELS],
        )
    },
    "rms_norm": {"": (lambda x, weight: F.rms_norm(x, 5, weight), [(4, 5), (5,)])},
    "weight_norm": {"": (F.weight_norm, [(4, 5), (4, 1)])},
    "spectral_norm": {"": (F.spectral_norm, [(4, 5)])},
    "local_response_norm": {"": (lambda x: F.local_response_norm(x, 2, alpha=1), [IMAGES])},
    "sparse_batch_norm": {"": (sparse_batch_norm, [(5, 3)])},
}


def float32_error(fn: Callable, inputs: tuple[tn.Tensor, ...]) -> float:
    """Finite differences need float64. So hold float32's own kernels against those just checked."""
    found = []
    for dtype in (np.float32, np.float64):
        xs = [tn.tensor(x.astype(np.float32), dtype, x.device, requires_grad=True) for x in inputs]
        y = fn(*xs)
        grads = tn.grad(y, xs, np.random.default_rng(1).normal(size=y.shape))
        found.append(np.concatenate([t.numpy().ravel() for t in (y, *grads)]))
    return float(np.linalg.norm(found[0] - found[1]) / np.linalg.norm(found[1]))


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(CASES)}")
    add_device(parser)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the errors to this file")


def run(args: argparse.Namespace) -> int:
    names = [one_of("NAME", name, CASES) for name in args.names] or list(CASES)
    check_files(args.plot)
    on_gpu, reports, in_float32 = args.device == "cuda", {}, {}
    for name in names:
        for case, (fn, shapes) in CASES[name].items():
            rng = np.random.default_rng(0)
            inputs = tuple(tn.tensor(rng.normal(size=s), device=args.device) for s in shapes)
            label = f"{name}, {case}" if case else name
            # Left alone, the kernels would pass over inputs this small.
            with tn.use_kernels(on_gpu):
                reports[label] = [tn.gradcheck(fn, inputs, order=order) for order in (1, 2)]
                in_float32[label] = [float32_error(fn, inputs)] if on_gpu else []

    passed = {
        k: all(pair) and all(e < FLOAT32_BOUND for e in in_float32[k])
        for k, pair in reports.items()
    }
    errors = {label: [report.error for report in pair] for label, pair in reports.items()}
    rows = [["relative error of", "1st derivative", "1st and 2nd", *["float32"] * on_gpu, ""]]
    for label, pair in errors.items():
        figures = [f"{error:.1e}" for error in pair + in_float32[label]]
        rows.append([label, *figures, "ok" if passed[label] else "FAILED"])
    print(table(rows))
    for label, (_, report) in reports.items():
        if not report:
            print(f"\n{label}: {report}")
    if args.plot:
        from tinynorm.plots.checks import check_summary

        check_summary(errors, passed).savefig(args.plot, dpi=150)
        print(f"\nThe plot is in {args.plot}")
    if all(passed.values()):
        print(f"\nNext, see where these gradients come from:  {own_command()} lessons")
    return 0 if all(passed.values()) else 1
