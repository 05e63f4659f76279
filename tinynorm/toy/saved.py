"""A run of `tinynorm train` in one file. Its tensors are the model's state dict and nothing else.
Its metadata has the rest: how to build the model, the history, and the optimizer's state.
"""

import base64
import functools
import json
import os
import re
from dataclasses import asdict, dataclass
from typing import Any

from tinynorm import checkpoint
from tinynorm.arguments import one_of
from tinynorm.module import Module
from tinynorm.toy import own
from tinynorm.toy.convnet import ConvNet
from tinynorm.toy.history import History
from tinynorm.toy.mlp import MLP
from tinynorm.toy.norms import Maker
from tinynorm.toy.transformer import Transformer
from tinynorm.toy.voxels import VoxelNet

FLAGS = ("model", "norm", "lr", "epochs", "batch_size", "seed", "post_norm", "qk_norm", "clip")
OPTIONAL = {"seeds": 1, "other_rates": []}  # settings that a file need not have
MODELS: dict[str, Any] = {
    "mlp": MLP,
    "cnn": ConvNet,
    "transformer": Transformer,
    "sparse": VoxelNet,
}


@dataclass
class Run:
    settings: dict[str, Any]  # the command's flags, and for a transformer its text's alphabet
    weights: dict[str, Any]
    optimizer: dict[str, Any]
    history: History
    replaces: str = ""  # the fingerprint of the file whose place it is to take, once finished

    @property
    def is_finished(self) -> bool:
        return len(self.history.loss) >= self.settings["epochs"]


def without_folders(norms: str) -> str:
    """The list of norms as a checkpoint keeps it: with a file's name, and not its place."""
    names = dict.fromkeys(name.strip() for name in norms.split(","))
    return ",".join(re.sub(r".*[/\\]", "", name) for name in names)


def build(settings: dict[str, Any], norm: str | Maker) -> Module:
    if settings["model"] != "transformer":
        return MODELS[settings["model"]](norm)
    options = {"pre_norm": not settings["post_norm"], "qk_norm": settings["qk_norm"]}
    model = Transformer(norm, alphabet_size=len(settings["alphabet"]), **options)
    model.alphabet = settings["alphabet"]
    return model


def write(run: Run, path: str | os.PathLike) -> None:
    optimizer = base64.b64encode(checkpoint.packed(run.optimizer)).decode()
    about = {"settings": run.settings, "history": asdict(run.history), "optimizer": optimizer}
    about |= {"replaces": run.replaces} if run.replaces else {}
    checkpoint.save(run.weights, path, metadata={"tinynorm.run": json.dumps(about)})


def read(path: str | os.PathLike) -> Run:
    (weights, metadata), safetensors = checkpoint.with_metadata(path), checkpoint.library()
    text = metadata.get("tinynorm.run")
    if text is None:
        raise ValueError(
            f"{path} holds weights alone, with no record of a run of `tinynorm train --save`. "
            "Build the model, and call model.load_state_dict(tn.load(path))."
        )
    try:
        about = json.loads(text)
        optimizer = safetensors.numpy.load(base64.b64decode(about["optimizer"]))
        history = History(**about["history"])
        run = Run(
            OPTIONAL | about["settings"], weights, optimizer, history, about.get("replaces", "")
        )
        check(run.settings)  # an older file has no checksum
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ValueError(f"{path} has a damaged record of its run ({error!r})") from error
    return run


def check(settings: dict[str, Any]) -> None:
    one_of("model", settings["model"], MODELS)
    of_text = ("text", "alphabet", "digest") if settings["model"] == "transformer" else ()
    for name in (*FLAGS, "try_rates", *of_text):
        if name not in settings:
            raise KeyError(name)


def load(path: str | os.PathLike, norm: str | Maker | None = None) -> Any:
    """The model that `tinynorm train --save` wrote, in eval mode. A transformer can `.sample()`.

    A checkpoint holds no code, and runs none. If it was trained with a norm of your own, give that
    as `norm`: the class, or "mine.py:ScaleNorm".
    """
    run = read(path)
    name = run.settings["norm"].split(",")[-1].strip()
    if own.is_in_a_file(name) and norm is None:
        raise ValueError(
            f"{path} was trained with {name!r:.80}, and a checkpoint never runs a file by itself. "
            f"If you trust that file, name it: toy.load(path, norm={name!r:.80})"
        )
    model = own.built(functools.partial(build, run.settings), own.resolved(norm) or name)
    model.load_state_dict(run.weights)
    return model.eval()
