"""The file that holds a stream's state. It opens only with the model that wrote it."""

import hashlib
import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from graphmamba.errors import RunError, SettingError
from graphmamba.files import FORMAT, check_format, read_tensors, save_tensors, writing
from graphmamba.outputs import Output, check_outputs


def _fingerprint(model: nn.Module, described: object) -> str:
    digest = hashlib.sha256(json.dumps(described).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update((tensor.float() if tensor.is_floating_point() else tensor).cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def write_state(
    path: str | Path, model: nn.Module, described: object, tensors: dict[str, Tensor], notes: dict[str, str]
) -> None:
    """``described`` is whatever tells the model from others beside its weights."""
    path = Path(path).expanduser()
    check_outputs([Output(f"save({str(path)!r})", path, "state")])
    # A stream does not know which files it was fed from, so it replaces nothing but a state.
    if path.exists() and path.stat().st_size and not _is_state(path):
        raise SettingError(f"{path} is not a stream's state, and would be overwritten. Choose another name.")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    save_tensors(path, tensors, {"format": str(FORMAT), "model": _fingerprint(model, described)} | notes)


def _is_state(path: Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
        return {"format", "model"} <= (file.metadata() or {}).keys()
    return path.suffix == ".safetensors"  # a damaged one


def read_state(path: str | Path, model: nn.Module, described: object) -> tuple[dict[str, Tensor], dict[str, str]]:
    path = Path(path).expanduser()
    tensors, notes = read_tensors(path)
    try:
        version, _ = int(notes["format"]), notes["model"]
    except (KeyError, ValueError) as error:
        raise RunError(f"{path} is damaged, or not a stream's state.") from error
    check_format(path, version)
    if hasattr(model, "migrate_state"):  # A model that was opened from a folder has it.
        tensors, notes = cast(Any, model).migrate_state(tensors, notes, partial(_fingerprint, model))
    if notes["model"] != _fingerprint(model, described):
        raise RunError(f"{path} is the state of another model's stream. Start a new stream.")
    return tensors, notes


def with_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
