"""Writing that a kill cannot leave half done, and the format version of all that a run writes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphmamba.errors import RunError, SettingError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 2  # every key that format 1 lacks has a default, so its files open as they are


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which then takes the place of ``path`` in one step."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
    from safetensors.torch import save  # imports torch, which reading run folders does without

    copies = {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
    with replacing(path) as draft:
        draft.write_bytes(save(copies, metadata))


def keep_inputs(out: str, inputs: list[object]) -> None:
    from data_pipelines.tables.reading import names_file

    names = [name for given in inputs for name in (given if isinstance(given, list) else [given])]
    if any(names_file(x, Path(out)) for x in names if isinstance(x, str)):
        raise SettingError(f"out={out} would overwrite an input, or be read as one. Choose another file.")
