"""The stages of loading that record a split, and keep that of the model which training starts from."""

import warnings
from dataclasses import replace
from typing import TypeVar

import numpy as np
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs, LabelledGraphs
from data_pipelines.graphs.hashing import graph_hashes, mixed, numbered, refined, row_hashes, summed
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.split_record import Keys, SplitRecord, kept_places, places_in
from data_pipelines.graphs.splits import PARTS

D = TypeVar("D", LabelledGraph, LabelledGraphs)


def node_keys(graph: LabelledGraph) -> Keys:
    """The nodes of many graphs are known by their graph's content and their place in it."""
    features, (source, target) = row_hashes(graph.x), graph.edge_index.numpy()
    if graph.owner is None:
        return Keys.of_nodes(graph.names, features, mixed(mixed(source) + target.astype(np.uint64)))
    owner = graph.owner.numpy()
    graphs = numbered(summed(refined(features, graph.edge_index, 1), owner, int(owner[-1]) + 1))
    return Keys(np.arange(len(owner), dtype=np.uint64), numbered(mixed(graphs[owner] + features)), features[:0])


def graph_keys(graphs: Graphs) -> Keys:
    return Keys(np.arange(len(graphs), dtype=np.uint64), graph_hashes(graphs), np.zeros(0, np.uint64))


def with_kept_split(data: D, earlier: SplitRecord | None, is_drawn: bool) -> D:
    """``data`` with its ``record``, in which nothing is in a later part than ``earlier`` has it in."""
    keys, things = (
        (node_keys(data), "nodes") if isinstance(data, LabelledGraph) else (graph_keys(data.graphs), "graphs")
    )
    record, rows = (earlier or SplitRecord()).meeting(keys, by_position=is_drawn)
    now = places_in(data.parts, len(rows))
    kept = kept_places(now, record.places_of(rows), is_drawn)
    if moved := int((kept != now).sum()):
        data = replace(data, parts=parts_of(kept, things))
    if moved and not is_drawn:
        warnings.warn(
            f"{moved:,} {things} stay in the part that init_from had them in. This split would score the model on "
            "what it has learned from.",
            stacklevel=2,
        )
    return replace(data, record=record.with_places(rows, kept))


def parts_of(places: Tensor, things: str) -> dict[str, Tensor]:
    parts = {part: (places == place).nonzero()[:, 0] for place, part in enumerate(PARTS)}
    if empty := [part for part, rows in parts.items() if not len(rows)]:
        raise DataError(
            f"Once the {things} that the model of init_from has met keep their parts, none is left for {empty[0]}. "
            f"Use the split of that run, or add {things}."
        )
    return parts
