"""A figure that is written whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_pipelines.errors import DataError
from graphmamba.drawing import drawing
from graphmamba.files import WriteError, replacing


@contextmanager
def saved_figure(path: Path, height: float) -> Iterator[Any]:
    from matplotlib.figure import Figure

    with drawing({"date.converter": "concise", "legend.frameon": False}):
        figure = Figure(figsize=(9, height), layout="constrained")
        yield figure
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                figure.savefig(draft, dpi=110, format=path.suffix[1:] or "png")
        except WriteError:
            raise
        except (OSError, ValueError) as error:
            raise DataError(f"{path} cannot be written: {error}") from error
