"""Draws the split of a saved model again, if the model keeps no record of it.

Its ``run.json`` has the seed of the draw, and the hash of what it was scored on. A draw counts only if it gives that
hash on the part of today's data that the model knew.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.content_hashes import identities
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.split_record import SplitRecord
from data_pipelines.graphs.splits import UNUSED, drawn_parts, parts_from, places_in, strata
from graphmamba.files import read_json
from graphmamba.tasks.sources.fingerprints import fingerprint


def run_of(path: str | int | None) -> dict[str, Any]:
    """The settings and the ``protocol`` of the run in a folder, or of the one whose model that folder is."""
    folder = Path(str(path)).expanduser()
    file = (folder.parent if folder.name == "model" else folder) / "run.json"
    run = read_json(file) if file.is_file() else {}
    return run.get("settings", {}) | {"protocol": run.get("protocol")}


def known_nodes(data: LabelledGraph, start: Any) -> Tensor:
    """The rows of the model's nodes, in its order."""
    if data.names is None:
        return torch.arange(min(start.num_nodes, len(data.x)))
    rows = torch.from_numpy(pd.Index(data.names).get_indexer(pd.Index(start.names or ())))
    return rows[rows >= 0]


def redrawn_record(data: LabelledGraph | LabelledGraphs, start: Any, run: dict[str, Any]) -> SplitRecord | None:
    draws = _of_nodes(data, start, run) if isinstance(data, LabelledGraph) else _of_graphs(data, run)
    for known, parts in draws:
        record, rows = SplitRecord().extended(identities(data), by_position=True)
        places = torch.full((len(rows),), UNUSED).index_copy(0, known, places_in(parts, len(known)))
        return record.with_places(rows, places)
    return None


def _of_nodes(data: LabelledGraph, start: Any, run: dict[str, Any]) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    known, seed = known_nodes(data, start), run.get("dataset.split")
    known = known[known < len(data.y)]  # of a HeteroData, the labelled type
    y = data.y[known]
    if y.dim() == 1 and data.names is not None:  # a new class may have moved the others' numbers
        y = torch.tensor([*pd.Index(start.classes or ()).get_indexer(pd.Index(data.classes or ())), -1])[y]
    names = repr((start.names, start.classes, start.columns))
    for parts in drawn_parts(strata(y), seed or 0), parts_from(places_in(data.parts, len(data.y))[known]):
        if fingerprint(y, str(seed), *parts.values(), names) == run["protocol"]:
            yield known, parts


def _of_graphs(data: LabelledGraphs, run: dict[str, Any]) -> Iterator[tuple[Tensor, dict[str, Tensor]]]:
    """The earlier list is looked for at the start of this one."""
    digest, ending = hashlib.sha256(), f"graph {run.get('dataset.fold')} {run.get('dataset.split')}"
    for count, label in enumerate(data.y.numpy().reshape(len(data.y), -1), 1):
        digest.update(label.tobytes())
        (whole := digest.copy()).update(ending.encode())
        if whole.hexdigest()[:16] == run["protocol"] and data.is_drawn:
            yield torch.arange(count), drawn_parts(strata(data.y[:count]), run.get("dataset.split") or 0)
    if fingerprint(data.y, ending, *data.parts.values()) == run["protocol"]:
        yield torch.arange(len(data.y)), dict(data.parts)
