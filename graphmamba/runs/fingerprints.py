"""Hashes that tell whether two runs read the same data, and are scored on the same."""

import hashlib
from dataclasses import fields, is_dataclass
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.events.labels import Labelled
from data_pipelines.events.log import EventLog
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.runs.datasets import Data
from graphmamba.runs.settings import RunSettings


def protocol_of(data: Data, settings: RunSettings) -> str:
    """A hash of what a run is scored on. Runs that differ in inputs alone, such as edges or look-back, share it."""
    dataset = settings.dataset
    if isinstance(data, EventLog):
        return fingerprint(data.ends, data.step, str(settings.task["max_queries"]))
    if isinstance(data, Labelled):
        return fingerprint(data.node, data.step, data.y)
    if isinstance(data, LabelledGraphs):
        return fingerprint(data.y, f"graph {dataset.get('fold')} {dataset.get('split')}")
    if isinstance(data, LabelledGraph):
        if settings.task["name"] == "link":
            return fingerprint(data.edge_index, "link")
        return fingerprint(data.y, str(dataset.get("split")), *_own_split(data, settings))
    dates = [f"{key} {dataset[key]}" for key in ("val_start", "test_start") if dataset.get(key) is not None]
    return fingerprint(data.values[..., : data.num_targets], data.times, str(dataset["horizon"]), *dates)


def data_hash(data: Data, settings: RunSettings) -> str:
    """A hash of all that a run reads, so that it is not resumed on other data."""
    return fingerprint(data, *_own_split(data, settings))


def _own_split(data: Data, settings: RunSettings) -> list[Any]:
    """A benchmark's split follows from the settings. A user's split and names are data."""
    if isinstance(data, LabelledGraph) and settings.dataset["name"] in ("graph_csv", "pyg"):
        return [*data.parts.values(), repr((data.names, data.classes, data.columns))]
    return []


def fingerprint(*parts: Any) -> str:
    """A hash of tensors, times and text, also within data classes."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, Tensor):
            digest.update(part.contiguous().numpy().data)
        elif isinstance(part, pd.Index):
            digest.update(f"{part[0]} {part[-1]}".encode())
        elif is_dataclass(part):
            for field in fields(part):
                add(getattr(part, field.name))

    for part in parts:
        add(part)
        digest.update(part.encode() if isinstance(part, str) else b"")
    return digest.hexdigest()[:16]
