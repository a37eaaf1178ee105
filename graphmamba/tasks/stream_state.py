"""The file that holds a stream's state. It opens only with the model that wrote it."""

import hashlib
import json
from pathlib import Path

from torch import Tensor, nn

from graphmamba.errors import RunError
from graphmamba.files import FORMAT, check_format, read_tensors, save_tensors


def _fingerprint(model: nn.Module, described: object) -> str:
    digest = hashlib.sha256(json.dumps(described).encode())
    for _, tensor in sorted(model.state_dict().items()):
        # Formats 1 and 2 held in float32 what is now float64.
        digest.update((tensor.float() if tensor.is_floating_point() else tensor).cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def write_state(
    path: Path, model: nn.Module, described: object, tensors: dict[str, Tensor], notes: dict[str, str]
) -> None:
    """``described`` is whatever tells the model from others beside its weights."""
    save_tensors(path, tensors, {"format": str(FORMAT), "model": _fingerprint(model, described)} | notes)


def read_state(path: Path, model: nn.Module, described: object) -> tuple[dict[str, Tensor], dict[str, str]]:
    tensors, notes = read_tensors(path)
    try:
        version, owner = int(notes["format"]), notes["model"]
    except (KeyError, ValueError) as error:
        raise RunError(f"{path} is damaged, or not a stream's state.") from error
    check_format(path, version)
    if owner != _fingerprint(model, described):
        raise RunError(f"{path} is the state of another model's stream. Start a new stream.")
    return tensors, notes


def with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
