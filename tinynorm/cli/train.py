"""Train a toy model with each of several norms, and compare the runs."""

import argparse
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinynorm import optim, toy
from tinynorm.arguments import number, whole_number
from tinynorm.cli.common import add_device, own_command
from tinynorm.cli.outputs import check_files
from tinynorm.cli.saving import Kept, Saver, to_resume
from tinynorm.toy import own, saved
from tinynorm.toy.comparison import Runs


@dataclass(frozen=True)
class Recipe:
    """How a model is trained unless the flags say otherwise."""

    about: str
    data: Callable
    norm: str
    optimizer: Callable
    lr: float
    epochs: int
    batch_size: int
    other_rates: tuple[float, ...] = ()  # for norms that do not bear its own


RECIPES = {
    "mlp": Recipe(
        "a 6-layer MLP on handwritten digits", toy.digits,
        "none,batch", optim.SGD, lr=1.0, epochs=12, batch_size=64,
        other_rates=(0.5, 0.3, 0.1, 0.03),
    ),
    "cnn": Recipe(
        "a convnet on handwritten digits", functools.partial(toy.digits, images=True),
        "none,batch", optim.Adam, lr=0.005, epochs=12, batch_size=64,
    ),
    "transformer": Recipe(
        "a character transformer on text", toy.text,
        "layer", optim.Adam, lr=0.01, epochs=2, batch_size=16,
    ),
    "sparse": Recipe(
        "a sparse network on voxel shapes", toy.voxels,
        "none,batch", optim.Adam, lr=0.01, epochs=16, batch_size=32,
    ),
}  # fmt: skip


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", choices=list(RECIPES), help="default: mlp")
    add(
        "--norm",
        metavar="NAMES",
        help="such as none,batch or layer,mine.py:MyClass; a wrong name lists the others",
    )
    add("--seeds", type=int, metavar="N", help="runs of each norm, for a mean ± spread; default: 1")
    add("--epochs", type=int, help="passes over the training data")
    add(
        "--lr",
        type=rates,
        help="the learning rate, which falls to 0 in a straight line; "
        "with several, as in 0.01,0.03, each norm gets its best",
    )
    add("--batch-size", type=int, help="samples in one step")
    add("--seed", type=int, help="for the first weights and the order of the batches; default: 0")
    add_device(parser)
    add(
        "--text",
        type=Path,
        metavar="FILE",
        help="the transformer's text: UTF-8 or UTF-16, from 1,000 characters to 10 MB",
    )
    add("--post-norm", action="store_true", help="the transformer's norms go after each branch")
    add("--qk-norm", action="store_true", help="the transformer's queries and keys get an RMSNorm")
    add("--clip", type=float, metavar="LENGTH", help="clip the gradients to this length")
    add(
        "--resume",
        type=Path,
        metavar="FILE",
        help="go on with a run of --save that was stopped, and save it there",
    )
    add("--plot", type=Path, metavar="FILE", help="default: tinynorm-MODEL.png")
    add(
        "--save",
        type=Path,
        metavar="FILE",
        help="write the last norm's model here; an earlier one stays until this run has ended",
    )


def rates(text: str) -> list[float]:
    return [float(rate) for rate in text.split(",")]


def run(args: argparse.Namespace) -> int:
    resumed, stopped, save = (
        to_resume(args.resume, args.save) if args.resume else (None, None, args.save)
    )
    settings = chosen(args, stopped.settings if stopped else {})
    recipe, plot = (
        RECIPES[settings["model"]],
        args.plot or Path(f"tinynorm-{settings['model']}.png"),
    )
    text = args.text or (settings.get("text") and found(settings["text"], args.resume))
    check_files(plot, save, text, resumed)
    saver = Saver(save, resumed) if save else None
    corpus = corpus_for(settings, text) if settings["model"] == "transformer" else None
    train, test = (corpus.train, corpus.test) if corpus else recipe.data()
    norms = norms_in(args.norm, settings)
    last, kept = list(norms)[-1], Kept(settings, saver, stopped)

    def compared(names: Iterable[str], rates: list[float], **options: Any) -> toy.Comparison:
        return toy.compare(
            lambda norm: saved.build(settings, norm).to(args.device),
            {name: norms[name] for name in names}, train, test,
            optimizer=recipe.optimizer, lr=rates, seed=settings["seed"],
            epochs=settings["epochs"], batch_size=settings["batch_size"],
            schedule=lambda done: 1 - done, max_norm=settings["clip"],
            **{"seeds": settings["seeds"]} | options,
        )  # fmt: skip

    if stopped:
        done = f"{len(stopped.history.loss)} of its {settings['epochs']} epochs"
        print(f"{resumed} has had {done}.")
    print(f"Training {recipe.about}: {len(train[0]):,} samples, and {len(test[0]):,} held out.\n")
    lr, others = settings["lr"], settings["other_rates"]
    comparison = compared(norms, [lr, *others], fit=None if others else kept)
    runs = comparison.runs[-1]
    if others and saver:  # only now do we know which run is worth keeping
        settings |= {"lr": runs.lr, "other_rates": [], "try_rates": False}
        compared([last], [runs.lr], seeds=1, fit=kept)
    elif "none" in norms and settings["try_rates"] and recipe.other_rates and not others:
        add_best(comparison, compared(["none"], [*recipe.other_rates]).runs[0], recipe)
    elif settings["seeds"] > 1 and not others:
        more = f"--lr {0.3 * lr:g},{lr:g},{3 * lr:g}"
        comparison.notes.append(f"All had one learning rate. To give each its best, use {more}")
    notes = about_last(runs, corpus, settings["seed"], saver, is_resumed=bool(stopped))
    print(comparison, "", *notes, sep="\n")
    comparison.plot().savefig(plot, dpi=150)
    print(f"The plot is in {plot}")
    if not any(map(own.is_in_a_file, norms)):
        print(f"Next, check the gradients that did this:  {own_command()} check")
    return 1 if saver and runs.histories[0].diverged else 0


def add_best(comparison: toy.Comparison, other: Runs, recipe: Recipe) -> None:
    """Show the model without a norm at its best learning rate too."""
    usual = next(runs for runs in comparison.runs if runs.name == "none")
    best = min(usual, other, key=Runs.rank)
    comparison.runs += [] if best is usual else [best]
    tried = ", ".join(f"{rate:g}" for rate in sorted([recipe.lr, *recipe.other_rates]))
    comparison.notes.append(f"Without a norm, {best.lr:g} is the best learning rate of {tried}.")


def about_last(
    runs: Runs, corpus: toy.Corpus | None, seed: int, saver: Saver | None, is_resumed: bool
) -> Iterator[str]:
    """What the last norm's first model writes, and where it is saved."""
    model: Any = runs.models[0]
    diverged, which = runs.histories[0].diverged, f"model with norm {runs.name}"
    if corpus:
        yield f"A bigram model has a held-out loss of {corpus.bigram_loss():.4f}."
    if corpus and not diverged:
        yield f"The {which} writes:\n\n{model.sample(corpus, seed=seed)}\n"
    if saver and diverged:
        advice = "start anew with a lower --lr" if is_resumed else "lower --lr"
        yield f"{saver.give_up()}, since the {which} diverged: {advice}."
    elif saver:
        yield f"The {which} is in {saver.path}"


def norms_in(typed: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """Each name, or the class in the file that it names, but only if the user has typed it."""
    names = [name.strip() for name in (typed or settings["norm"]).split(",")]
    if not typed and any(map(own.is_in_a_file, names)):
        raise ValueError(
            "this run has a norm from a file, and a checkpoint never runs a file by itself. If "
            f"you trust that file, name it: add --norm {settings['norm']!r:.200}"
        )
    for name in (name for name in names if not own.is_in_a_file(name)):
        try:
            saved.build(settings, name)
        except ValueError as error:
            raise ValueError(f"{error}. Name a class of your own as in mine.py:MyNorm.") from None
    return {name: own.resolved(name) for name in names}


def found(name: str, checkpoint: Path) -> Path:
    """The text that a checkpoint names: in the current folder, or else beside the checkpoint."""
    for path in (Path(name), checkpoint.parent / Path(name).name):
        if path.is_file():
            return path
    raise ValueError(
        f"{checkpoint} was trained on {Path(name).name}: say where that is, with --text"
    )


def chosen(args: argparse.Namespace, earlier: dict[str, Any]) -> dict[str, Any]:
    """The model's recipe with what the flags change, or else the settings of the stopped run."""
    flags = {name: getattr(args, name) for name in (*saved.FLAGS, "seeds")}
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    if args.norm is not None:
        given["norm"] = saved.without_folders(args.norm)
    if args.lr:
        given["lr"], *given["other_rates"] = (number("--lr", rate) for rate in args.lr)
        if earlier.get("lr") in args.lr:  # of several, a run keeps only the best
            del given["lr"], given["other_rates"]
    for name in (name for name in given if earlier and given[name] != earlier[name]):
        raise ValueError(
            f"{args.resume} was begun with {name.replace('_', '-')} {earlier[name]}, not "
            f"{given[name]}. A run goes on with its own settings: give that, or leave it out."
        )
    recipe = RECIPES[given.get("model", "mlp")]
    usual = {"model": "mlp", "seed": 0, "post_norm": False, "qk_norm": False, "clip": None}
    usual |= {name: getattr(recipe, name) for name in ("norm", "lr", "epochs", "batch_size")}
    settings: dict[str, Any] = dict(earlier) or saved.OPTIONAL | usual | given | {
        "try_rates": not args.lr
    }
    is_contest = settings["seeds"] > 1 or any(map(own.is_in_a_file, settings["norm"].split(",")))
    if is_contest and not (earlier or args.lr):  # a rate that suits one norm would decide it
        settings["other_rates"] = list(recipe.other_rates)
    if (args.text or args.post_norm or args.qk_norm) and settings["model"] != "transformer":
        raise ValueError(
            "--text, --post-norm and --qk-norm are for the transformer: tinynorm train transformer"
        )
    number("--clip", settings["clip"] or 0)
    whole_number("--epochs", settings["epochs"])
    whole_number("--batch-size", settings["batch_size"])
    whole_number("--seeds", settings["seeds"])
    whole_number("--seed", settings["seed"], least=0)
    return settings


def corpus_for(settings: dict[str, Any], path: Path | None) -> toy.Corpus:
    """The text, of which the settings keep the name, the alphabet and a fingerprint."""
    corpus = toy.text(path)
    digest = hashlib.sha256(corpus.alphabet.encode() + corpus.train[0].tobytes()).hexdigest()
    if settings.setdefault("digest", digest) != digest:
        raise ValueError(
            f"{path or 'the built-in text of this Python'} is not the text that the run began "
            "with: give that with --text"
        )
    settings |= {"text": path and path.name, "alphabet": corpus.alphabet}
    return corpus
