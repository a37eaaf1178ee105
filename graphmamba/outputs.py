"""The one check of where a command or a method may write. It comes before the work, so a refusal costs nothing."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from typing import Literal, NamedTuple

from data_pipelines.tables.reading import names_file
from data_pipelines.tables.writing import TABLE_KINDS, table_kind, without_compression
from graphmamba.errors import RunError, SettingError
from graphmamba.files import MODEL_FILES, RUN_FILES
from graphmamba.runs.formats import read_record

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".ps", ".svgz", ".tif", ".tiff", ".webp")


class Output(NamedTuple):
    """A file to be written. ``setting`` is how the user asked for it, such as ``out=a.csv``."""

    setting: str
    path: str | Path
    kind: Literal["table", "picture", "state"] | None = None


def beside(path: str | Path, ending: str) -> Path:
    """A file named after another: ``a_by_node.csv`` for ``a.parquet`` or ``a.csv.gz``."""
    plain = without_compression(Path(path).expanduser())
    return plain.parent / (plain.stem + ending)


def check_outputs(outputs: Sequence[Output], inputs: Iterable[str | Path] = (), run: Path | None = None) -> None:
    """Refuses an output whose name promises another format, or that is an input, another output or a file of any run.

    Args:
        outputs: All that will be written.
        inputs: Files, patterns or sheets.
        run: The one run folder whose own files may be written.
    """
    sources = list(map(str, inputs))
    for setting, name, kind in outputs:
        path = Path(name).expanduser()
        for source in sources:
            if names_file(source, path) or is_same_file(Path(source).expanduser(), path):
                raise SettingError(
                    f"{setting} would overwrite an input, or be read as one: {path}. Choose another name."
                )
        if (owner := _owner(path)) is not None and (run is None or not is_same_file(owner, run)):
            raise SettingError(f"{setting} would overwrite the run's own {path.name} in {owner}. Choose another name.")
        if path.exists() and not path.is_file():
            raise SettingError(f"{setting} needs {path} for a file, but it is a folder or a device.")
        if blocking := [place for place in path.parents if place.is_file()]:
            raise SettingError(f"{setting} needs {blocking[0]} for a folder, but it is a file.")
        if kind is not None and (way := _misnamed(path, kind)):
            raise SettingError(f"{setting} cannot be written in the format that its name says. {way}")
    paths = {output: Path(output.path).expanduser() for output in outputs}
    # Some file systems ignore case, which a file that is not there yet cannot show.
    folded = {output: Path(str(path.resolve()).lower()) for output, path in paths.items()}
    for first, second in permutations(outputs, 2):
        path, other = paths[first], paths[second]
        if folded[second].is_relative_to(folded[first]) or (path.exists() and is_same_file(path, other)):
            raise SettingError(f"{first.setting} and {second.setting} both name {path}. Give each a file of its own.")


def is_same_file(first: Path, second: Path) -> bool:
    """Also through links, and where the file system ignores case. Neither need exist."""
    with suppress(OSError):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _misnamed(path: Path, kind: str) -> str | None:
    """The way out, if the name does not suit the kind. A name without a suffix promises nothing."""
    suffix = path.suffix.lower()
    if kind == "table" and table_kind(path) is None:
        return f"End a table's name in {TABLE_KINDS}."
    if kind == "picture" and suffix not in ("", *PICTURES):
        return "End a picture's name in .png, .svg, .pdf or .jpg."
    if kind == "state" and suffix and (suffix in PICTURES or table_kind(path) is not None):
        return "End the name of a stream's state in .safetensors."
    return None


def _owner(path: Path) -> Path | None:
    """The run folder or model folder to which a file belongs, or will when its run goes on."""
    for place in (path.parent.resolve() / path.name, path.resolve()):  # a link, and what it points to
        for folder in place.parents:
            inner = place.relative_to(folder).as_posix().lower()
            if (folder / RUN_FILES[0]).is_file() and (
                inner in (*RUN_FILES, *_pictures(folder)) or inner.startswith("wandb/")
            ):
                return folder
        if place.name.lower() in MODEL_FILES and all((place.parent / name).is_file() for name in MODEL_FILES):
            return place.parent
    return None


def _pictures(folder: Path) -> Sequence[str]:
    with suppress(RunError, OSError):
        return [name.lower() for name in read_record(folder / RUN_FILES[0]).get("pictures", ())]
    return ()
