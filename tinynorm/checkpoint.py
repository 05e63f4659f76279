"""Saving and loading state dicts, as plain safetensors files that PyTorch reads and writes too."""

import hashlib
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tinynorm import files
from tinynorm.tensors.tensor import Tensor, as_tensor

CHECKSUM = "tinynorm.sha256"  # a key of the metadata, which other programs' files lack
DTYPES = {
    "BF16",
    "BOOL",
    "F16",
    "F32",
    "F64",
    *(f"{sign}{bits}" for sign in "IU" for bits in (8, 16, 32, 64)),
}


def save(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike,
    *,
    metadata: dict[str, str] | None = None,
) -> None:
    """Write a dict of tensors to `path`. If that fails half way, an earlier file stays whole.

    It replaces a checkpoint, and no other kind of file.
    """
    content = packed(state_dict, metadata)
    refuse_other_files(path)
    files.replace(path, content)


def refuse_other_files(path: str | os.PathLike) -> None:
    if files.place_of(path).exists() and os.path.getsize(path) and not is_checkpoint(path):
        raise FileExistsError(
            f"{path} is not a checkpoint, and would be lost: name another file, or delete it first"
        )


def is_checkpoint(path: str | os.PathLike) -> bool:
    """Whether it starts as a safetensors file does: a length in 8 bytes, and then JSON."""
    with open(path, "rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def library() -> Any:
    if sys.platform == "emscripten":
        raise ModuleNotFoundError(
            "a checkpoint needs safetensors, which a browser lacks: use your own machine, "
            "or keep the arrays with np.savez"
        )
    import safetensors.numpy

    return safetensors


def packed(state_dict: Mapping[str, Any], metadata: dict[str, str] | None = None) -> bytes:
    safetensors = library()

    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"save takes model.state_dict() and then a path, not a {type(state_dict).__name__}"
        )
    arrays = {}
    for name, value in state_dict.items():
        if not isinstance(name, str) or name == "__metadata__" or isinstance(value, Mapping | str):
            raise TypeError(f"a state dict maps names to tensors, but has {name!r}: {value!r:.40}")
        # safetensors writes an array's memory as it lies, which would scramble a transposed one.
        arrays[name] = np.asarray(as_tensor(value).numpy(), order="C")
    metadata = (metadata or {}) | {CHECKSUM: checksum(arrays, metadata or {})}
    return in_order(safetensors.numpy.save(arrays, metadata))


def checksum(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> str:
    about = sorted(item for item in metadata.items() if item[0] != CHECKSUM)
    digest = hashlib.sha256(json.dumps(about).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def in_order(content: bytes) -> bytes:
    """safetensors shuffles the metadata. Sorted, the same run gives the same file."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, memoryview(content)[end:]])


def load(path: str | os.PathLike) -> dict[str, Tensor]:
    """The tensors in a safetensors file, on the CPU. Nothing in the file is ever run.

    bfloat16 comes as float32, which holds it exactly.
    """
    return with_metadata(path)[0]


def with_metadata(path: str | os.PathLike) -> tuple[dict[str, Tensor], dict[str, str]]:
    tensors, metadata = unpacked(path)
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    if CHECKSUM in metadata and metadata[CHECKSUM] != checksum(arrays, metadata):
        raise ValueError(
            f"{path} is damaged: it does not match its checksum. Copy or save it again. "
            f"If another program changed it on purpose, have that leave out the key {CHECKSUM}."
        )
    return tensors, metadata


def unpacked(path: str | os.PathLike) -> tuple[dict[str, Tensor], dict[str, str]]:
    safetensors = library()
    with open(path, "rb") as file:
        start = file.read(9)
    try:
        with safetensors.safe_open(os.fspath(path), framework="np") as stored:
            names = stored.keys()
            for name in names:
                if (dtype := stored.get_slice(name).get_dtype()) not in DTYPES:
                    raise ValueError(
                        f"{path} holds {name} as {dtype}, a dtype that tinynorm lacks. "
                        "In PyTorch, convert it with .float() and save it again."
                    )
            halves = {name for name in names if stored.get_slice(name).get_dtype() == "BF16"}
            wide = from_bfloat16(path, halves) if halves else {}
            return {
                name: Tensor(wide.pop(name) if name in wide else stored.get_tensor(name))
                for name in names
            }, stored.metadata() or {}
    except safetensors.SafetensorError as error:
        if start[8:] == b"{" or not start:
            cause = f"is cut off or damaged ({error}). Copy or save it again."
        elif start.startswith((b"\x80", b"PK")):
            cause = (
                "is a pickle or a zip archive, as torch.save writes, and opening one can run code. "
                "Save it with safetensors.torch.save_file instead."
            )
        else:
            cause = "is not a safetensors file, or is cut off or damaged. Write one with tn.save."
        raise ValueError(f"{path} {cause}") from error


def from_bfloat16(path: str | os.PathLike, names: set[str]) -> dict[str, np.ndarray]:
    """A bfloat16 is the upper half of a float32, and NumPy has no dtype for it."""
    import safetensors

    arrays, stored = {}, safetensors.deserialize(Path(path).read_bytes())
    while stored:
        name, entry = stored.pop()
        if name in names:
            bits = np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16
            arrays[name] = bits.view(np.float32).reshape(entry["shape"])
    return arrays
