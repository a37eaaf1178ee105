"""Finds the split of a model of format 3 or older, which keeps no record of it.

Such a split was drawn from the labels or the edges, and ``run.json`` holds a hash of those. Where the part of today's
data that the model knew gives that hash, the draw is repeated.
"""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.links import linked_pairs, split_links
from data_pipelines.graphs.split_record import UNUSED, Keys, SplitRecord, places_in
from data_pipelines.graphs.splits import PARTS, drawn_parts, strata
from graphmamba.files import read_json
from graphmamba.tasks.graphs.kept_split import graph_keys, node_keys

UNKNOWN = (
    "The model of init_from does not say which {0} it was trained on, and its run's split cannot be drawn again from "
    "these data"
)


def earlier_nodes(data: LabelledGraph, start: Any, path: str, is_drawn: bool) -> SplitRecord | None:
    run, known = _run_at(path), _known_nodes(data, start)
    known = known[known < len(data.y)]  # of a HeteroData, the labelled type
    seed, y = run.get("dataset.split"), data.y[known]
    if y.dim() == 1 and data.names is not None:  # a new class may have moved the others' numbers
        y = torch.tensor([*_positions(start.classes, data.classes or ()), -1])[y]
    given = places_in(data.parts, len(data.y))[known]
    candidates = drawn_parts(strata(y), seed or 0), {x: (given == k).nonzero()[:, 0] for k, x in enumerate(PARTS)}
    places = torch.full((len(data.x),), UNUSED)
    for parts in candidates:
        if _hash(y, str(seed), *parts.values(), repr((start.names, start.classes, start.columns))) == run["protocol"]:
            places[known] = places_in(parts, len(y))
            return _record(node_keys(data), places)
    if not is_drawn:
        return _trusted("nodes") if len(known) else None
    _require_new(int((given < UNUSED).sum()), sum(map(len, data.parts.values())), "nodes")
    return _record(node_keys(data), places.index_fill(0, known, 0))


def earlier_graphs(data: LabelledGraphs, path: str, is_drawn: bool) -> SplitRecord | None:
    """The earlier list is looked for at the start of this one."""
    run, digest = _run_at(path), hashlib.sha256()
    ending = f"graph {run.get('dataset.fold')} {run.get('dataset.split')}"
    for count, label in enumerate(data.y.numpy().reshape(len(data.y), -1), 1):
        digest.update(label.tobytes())
        (whole := digest.copy()).update(ending.encode())
        if whole.hexdigest()[:16] == run["protocol"]:
            parts = drawn_parts(strata(data.y[:count]), run.get("dataset.split") or 0)
            return _record(graph_keys(data.graphs), places_in(parts, len(data.y)))
    if is_drawn:
        raise DataError(
            f"{UNKNOWN.format('graphs')}. Start the list with that run's graphs, or give splits= whose val and test "
            "it was not trained on."
        )
    return None if _hash(data.y, ending, *data.parts.values()) == run["protocol"] else _trusted("graphs")


def earlier_links(data: LabelledGraph, start: Any, path: str) -> SplitRecord:
    run, known = _run_at(path), _known_nodes(data, start)
    position = torch.full((len(data.x),), -1).index_copy(0, known, torch.arange(len(known)))
    among = (position[data.edge_index] >= 0).all(0)
    edges, weight = position[data.edge_index[:, among]], None if data.edge_weight is None else data.edge_weight[among]
    if _hash(edges, "link") == run["protocol"]:
        joined = split_links(edges, weight, len(known), run["seed"]).joined
    else:
        _require_new(edges.shape[1], len(among), "links")
        joined = dict.fromkeys(PARTS, edges[:, :0]) | {"train": linked_pairs(edges, weight, len(known))[0]}
    record, rows = SplitRecord().meeting(node_keys(data), by_position=True)
    return record.with_links(rows, {part: known[pairs] for part, pairs in joined.items()})


def _run_at(path: str) -> dict[str, Any]:
    """The settings and the ``protocol`` of the run in a folder, or of the one whose model that folder is."""
    folder = Path(str(path)).expanduser()
    file = (folder.parent if folder.name == "model" else folder) / "run.json"
    run = read_json(file) if file.is_file() else {}
    return run.get("settings", {}) | {"protocol": run.get("protocol")}


def _positions(among: Any, names: Any) -> list[int]:
    return pd.Index(among or ()).get_indexer(pd.Index(names)).tolist()


def _known_nodes(data: LabelledGraph, start: Any) -> Tensor:
    if data.names is None:
        return torch.arange(min(start.num_nodes, len(data.x)))
    return torch.tensor([row for row in _positions(data.names, start.names or ()) if row >= 0], dtype=torch.long)


def _hash(*parts: Tensor | str) -> str:
    content = b"".join(x.encode() if isinstance(x, str) else x.contiguous().numpy().tobytes() for x in parts)
    return hashlib.sha256(content).hexdigest()[:16]


def _record(keys: Keys, places: Tensor) -> SplitRecord:
    record, rows = SplitRecord().meeting(keys, by_position=True)
    return record.with_places(rows, places)


def _require_new(known: int, count: int, things: str) -> None:
    """All that the model may have met is trained on, which must leave a fair share to score."""
    if 2 * known > count:
        own = " Or give a split whose val and test it was not trained on." * (things == "nodes")
        raise DataError(
            f"{UNKNOWN.format(things)}. Run init_from=<its run folder> once on that run's own data, and start from "
            f"the result.{own}"
        )


def _trusted(things: str) -> SplitRecord | None:
    warnings.warn(f"{UNKNOWN.format(things)}. Make sure that your val and test parts hold none.", stacklevel=2)
    return None
