"""Finding a model's files, and filling a model from them. Only JSON and safetensors are read."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tinynorm import checkpoint, nn
from tinynorm.arguments import one_of, require, whole_number
from tinynorm.pretrained import gpt2, llama
from tinynorm.tensors.creation import other_draws
from tinynorm.tensors.tensor import Tensor

FAMILIES: dict[str, Any] = {"gpt2": gpt2, "llama": llama}
SUPPORTED: dict[str, tuple] = {"quantization_config": (None,), "is_causal": (True,)}
HEAD = "lm_head.weight"
BYTES_A_WEIGHT = 12  # while it loads: the model in float32, the file, and what was read from that


class Tokenizer:
    """Text to token numbers, and back."""

    def __init__(self, path: Path) -> None:
        tokenizers = require("tokenizers", "pretrained", "a pretrained model")
        try:
            inner = tokenizers.Tokenizer.from_file(str(path))
            if hasattr(inner, "compile"):  # from 1.0 on; `transformers` still installs 0.x
                inner.truncation = inner.padding = None
                inner = inner.compile()
            else:
                inner.no_truncation(), inner.no_padding()
        except Exception as error:  # it has no class of its own
            raise ValueError(f"{path} is not a tokenizer ({error}): download it again") from error
        self._inner = inner

    def encode(self, text: str) -> list[int]:
        """The text's tokens, as numbers."""
        return [int(i) for i in self._inner.encode(text).ids]

    def decode(self, ids: Iterable) -> str:
        """The text of these tokens."""
        return self._inner.decode([int(i) for i in ids], skip_special_tokens=False)


def load(name: str | os.PathLike) -> tuple[Any, Tokenizer]:
    """`(model, tokenizer)` for a Hugging Face name or a local folder, in float32 and eval mode.

    It must be of the GPT-2 or the Llama family. `model(ids)` takes (batch, positions), and gives
    logits of shape (batch, positions, vocabulary).
    """
    family, config = checked(name, read_json(fetch(name, "config.json")))
    tokenizer, files = Tokenizer(fetch(name, "tokenizer.json")), weight_files(name)
    with other_draws():  # the first weights are only to be replaced
        model = family.Model(config)
        fill(model, family, files, config["tie_word_embeddings"])
    return model.eval(), tokenizer


def checked(name: Any, config: dict) -> tuple[Any, dict]:
    """The model's family and its full settings, if we can run it as it was trained."""
    family = FAMILIES[one_of(f"model_type in {name}'s config", config.get("model_type"), FAMILIES)]
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    config = family.SIZES | {"rope_type": rope.get("type", "default")} | config | rope
    config |= {ours: config[alias] for alias, ours in family.ALIASES.items() if alias in config}
    for key, choices in (family.SUPPORTED | SUPPORTED).items():
        config[key] = one_of(f"{key} in {name}'s config", config.get(key, choices[0]), choices)
    for key in family.SIZES:
        whole_number(f"{key} in {name}'s config", config.get(key))
    needed = BYTES_A_WEIGHT * family.count(config)
    free = require("psutil", "pretrained", "a pretrained model").virtual_memory().available
    if needed > free:
        raise MemoryError(
            f"{name} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB are "
            "free. Choose a smaller model, such as distilbert/distilgpt2."
        )
    return family, config


def fetch(name: Any, file: str) -> Path:
    if Path(name).is_dir():
        if not Path(name, file).is_file():
            raise FileNotFoundError(
                f"{name} has no {file}. A pickled pytorch_model.bin is never read."
            )
        return Path(name, file)
    hub = require("huggingface_hub", "pretrained", "downloading a model")
    from huggingface_hub.errors import GatedRepoError

    try:
        return Path(hub.hf_hub_download(os.fspath(name), file))
    except GatedRepoError as error:
        raise PermissionError(
            f"{name} is gated. Ask for access at https://huggingface.co/{name}, and then log in: "
            "run `hf auth login`, or set HF_TOKEN."
        ) from error
    except Exception as error:  # its errors have no common base
        raise FileNotFoundError(
            f"{name} is no folder, and its {file} could not be downloaded "
            f"({type(error).__name__}). "
            "Check the name and the network, or give a folder that holds the model's files."
        ) from error


def read_json(path: Path) -> dict:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a JSON object ({error}): download it again") from error


def weight_files(name: Any) -> list[Path]:
    try:
        return [fetch(name, "model.safetensors")]
    except FileNotFoundError as error:
        try:
            index = read_json(fetch(name, "model.safetensors.index.json"))
        except FileNotFoundError:
            raise error from None
    return [fetch(name, Path(part).name) for part in sorted(set(index["weight_map"].values()))]


def fill(model: Any, family: Any, files: list[Path], is_tied: bool) -> None:
    """One weight at a time, so that the model is never in memory twice over."""
    empty = dict(model.named_parameters())
    table, head = empty[family.TABLE], None
    for file in files:
        stored = checkpoint.load(file)
        while stored:
            name, weight = family.adapt(*stored.popitem())
            if name == HEAD:
                head = fitted(weight, table, name, file)
            elif name in empty:  # and not, say, a mask
                parameter = empty.pop(name)
                parameter.data = fitted(weight, parameter, name, file)
    # As in `transformers`: either stands for both if they are tied, but two that differ stay two.
    if head is None:
        empty |= {} if is_tied else {HEAD: None}
    elif is_tied and empty.pop(family.TABLE, None) is not None:
        table.data = head
    elif not is_tied or (head != table).any():
        model.lm_head = nn.Linear(table.shape[1], len(table), bias=False)
        model.lm_head.weight.data = head
    if empty:
        raise ValueError(f"{files[0].parent} lacks {len(empty)} weights, such as {min(empty)}")


def fitted(weight: Tensor, parameter: Tensor, name: str, file: Path) -> Tensor:
    if weight.shape != parameter.shape:
        raise ValueError(
            f"{file} has {name} with shape {weight.shape}, but config.json means "
            f"{parameter.shape}: the two files are not of one model"
        )
    return Tensor(weight, parameter.dtype)  # a copy in row order, for fast products
