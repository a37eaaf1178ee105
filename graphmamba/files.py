"""Writing that a kill or a full disk cannot leave half done, and the names and format version of a run's files."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphmamba.errors import RunError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 7  # runs/formats.py reads the others
CHECKSUM = "sha256"
MODEL_FILES = WEIGHTS, DESCRIPTION = "weights.safetensors", "model.json"
# All that a run writes in its folder, but for its pictures, which the first of them lists.
RUN_FILES = (
    "run.json",
    "metrics.json",
    "breakdown.json",
    "failure.json",
    "config.yaml",
    "train.log",
    "wandb.json",
    *(inner + name for inner in ("", "refit/") for name in ("checkpoint.ckpt", "epochs.csv")),
    *(f"model/{name}" for name in MODEL_FILES),
)


class WriteError(OSError):
    """A file could not be written. Unlike the system's error, it names the file and the way out."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "Make room on the disk." if is_full else "Choose another place."
        clear = WriteError(f"{path} cannot be written ({error.strerror or error}). {advice}")
        clear.errno = error.errno
        raise clear from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which then takes the place of ``path`` in one step."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        with writing(path):
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # a network disk may say only now that it is full
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT, **content}, indent=1) + "\n", encoding="utf-8")


def check_format(path: Path, version: object) -> None:
    if version not in range(1, FORMAT + 1):
        raise RunError(f"{path} has format {version}, and this graphmamba reads up to {FORMAT}. Upgrade graphmamba.")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = content["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(f"{path} is damaged, or was not written by graphmamba.") from error
    check_format(path, version)
    return content


def save_tensors(path: Path, tensors: dict[str, "Tensor"], metadata: dict[str, str] | None = None) -> None:
    """Writes a safetensors file, with a checksum among its metadata."""
    from safetensors.torch import save  # imports torch, which reading run folders does without

    copies = {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
    metadata = metadata or {}
    with replacing(path) as draft:
        draft.write_bytes(save(copies, metadata | {CHECKSUM: _checksum(copies, metadata)}))


def read_tensors(path: Path) -> tuple[dict[str, "Tensor"], dict[str, str]]:
    """The tensors and the metadata of a safetensors file. Its checksum is compared, if it has one."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise RunError(f"{path} is missing or damaged.") from error
    if (written := metadata.pop(CHECKSUM, None)) is not None and written != _checksum(tensors, metadata):
        raise RunError(f"{path} is damaged: its content does not match its checksum. Copy it again from its source.")
    return tensors, metadata


def _checksum(tensors: dict[str, "Tensor"], metadata: dict[str, str]) -> str:
    import torch

    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, x in sorted(tensors.items()):
        digest.update(f"{name} {x.dtype} {list(x.shape)}".encode())
        digest.update(x.reshape(-1).view(torch.uint8).numpy().data if x.numel() else b"")
    return digest.hexdigest()
