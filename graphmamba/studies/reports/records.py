"""Finds run folders, and reads what they say."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from graphmamba.errors import RunError, SettingError
from graphmamba.files import read_json
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.formats import read_record
from graphmamba.runs.identity import flatten
from graphmamba.tasks.metrics import Metric
from graphmamba.tasks.training.breakdown import Breakdown

MAX_RUNS, MAX_FOLDERS = 20_000, 200_000
BREAKDOWN = TypeAdapter(Breakdown)


@dataclass(frozen=True, eq=False)
class Record:
    """One run.

    Attributes:
        settings: Flat, without the seed and without those that are null. Empty if the folder cannot be read.
        data: The fingerprint of its data, like ``protocol`` of what it is scored on. None if it never read any.
        metrics: Its flat ``metrics.json``; None unless it has finished.
        problem: Why it has not finished.
        scores: The metrics that its task reports.
        split: Its ``dataset.split``, if the report averages over the splits.
    """

    folder: Path
    settings: dict[str, Any]
    seed: int | None = None
    data: str | None = None
    protocol: str | None = None
    preset: str | None = None
    metrics: dict[str, Any] | None = None
    problem: str | None = None
    scores: Sequence[Metric] = ()
    split: int | None = None

    def curves(self) -> pd.DataFrame:
        """A row per epoch; none for a model that is fitted in closed form."""
        try:
            return pd.read_csv(RunFolder(self.folder).epochs, index_col="epoch", dtype=float)
        except (OSError, ValueError):
            return pd.DataFrame()

    def breakdown(self, part: str) -> Breakdown:
        """Empty if the run has none that can be read."""
        try:
            return BREAKDOWN.validate_python(read_json(RunFolder(self.folder).breakdown)[part])
        except (OSError, RunError, KeyError, ValueError):
            return Breakdown()


def read_run(path: Path) -> Record:
    folder = RunFolder(path)
    try:
        run = read_record(folder.record)
        settings = {key: value for key, value in run["settings"].items() if value is not None and key != "seed"}
        known = path, settings, run["settings"]["seed"], run["data"], run["protocol"], run["preset"]
        if folder.metrics.exists():
            return Record(
                *known, metrics=flatten(read_json(folder.metrics)), scores=[Metric(*x) for x in run["metrics"]]
            )
        if folder.failure.exists():
            return Record(*known, problem=read_json(folder.failure)["error"])
        return Record(*known, problem="Unfinished: it was killed, or is still running.")
    except (RunError, OSError) as error:
        return Record(path, {}, problem=str(error))
    except (KeyError, TypeError, AttributeError):
        return Record(path, {}, problem=f"{path} is damaged: it does not describe a run.")


def find_records(places: Sequence[str]) -> list[Record]:
    """The runs at any depth under ``places``, each once."""
    paths: dict[Path, Path] = {}
    for place in places:
        root = Path(place).expanduser()
        if not root.is_dir():
            raise SettingError(f"runs={place} is not a folder.")
        found = list(_run_folders(root))
        if not found:
            raise SettingError(f"{place} holds no runs. Give the folder of a sweep, or any folder above run folders.")
        paths |= {path.resolve(): path for path in found}
    if len(paths) > MAX_RUNS:
        raise SettingError(f"There are {len(paths):,} runs, and a report takes {MAX_RUNS:,}. Give a folder with fewer.")
    return [read_run(path) for path in paths.values()]


def _run_folders(root: Path) -> Iterator[Path]:
    for count, (place, folders, files) in enumerate(os.walk(root)):
        if count > MAX_FOLDERS:
            raise SettingError(f"{root} holds over {MAX_FOLDERS:,} folders. Give the one with the runs.")
        is_run = RunFolder(root).record.name in files
        folders[:] = [] if is_run else sorted(name for name in folders if not name.startswith("."))
        if is_run:
            yield Path(place)
