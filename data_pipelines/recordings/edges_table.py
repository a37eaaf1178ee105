"""Reads the edges of recordings: one graph that they share, or one for each."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import DataError, and_more, did_you_mean, quote
from data_pipelines.graphs.user_files import undirected
from data_pipelines.recordings.labelled import EdgeList
from data_pipelines.recordings.recording import Recording
from data_pipelines.recordings.series_table import RECORDING_HEADINGS, Readings, SeriesTable
from data_pipelines.series.user_edges import SOURCES, TARGETS, read_edges
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold, positions
from data_pipelines.tables.node_columns import with_end_columns
from data_pipelines.tables.numbers import holds_notes, read_columns
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table


def with_edges(
    series: SeriesTable, source: Sources, format: TableFormat, directed: bool, known: Collection[str] = ()
) -> tuple[list[Recording], EdgeList | None]:
    """The recordings, and their edges if they share them. Those may also join the nodes ``known``.

    ``source`` is ``[recording,]source,target[,weight]``, or a square matrix.
    """
    headings = [*RECORDING_HEADINGS, *SOURCES, *TARGETS]
    table = with_end_columns(read_table(source, replace(format, header_line=None), "edges", headings), format)
    key, ends = table.find(RECORDING_HEADINGS), [name for name in (table.find(SOURCES), table.find(TARGETS)) if name]
    for name in table.others(key, *ends, table.find(["weight"])) if len(ends) == 2 and len(table) else ():
        if not holds_notes(table.columns[name]) and table.first_cell(name).strip():
            raise DataError(
                f"{table.name}: column {quote(name)} is not one of recording, source, target and weight. Rename or "
                "delete it. A recording's edges do not change in time, and a larger weight is a stronger link."
            )
    if key is not None and len(ends) < 2:
        raise DataError(f"{table.name} has a column recording, so it needs the headings source and target too.")
    if key is not None:
        return _with_own_edges(series, table, key, ends, format, directed), None
    nodes = sorted({*known, *(name for each in series.recordings.values() for name in each.nodes)})
    found = read_edges(source, nodes, None, format, series.name)
    edges = tuple(
        (nodes[a], nodes[b], weight) for a, b, weight in zip(*found.index.tolist(), found.weight.tolist(), strict=True)
    )
    return with_shared_edges(series, edges, directed), edges


def with_shared_edges(series: SeriesTable, edges: EdgeList, directed: bool) -> list[Recording]:
    """Each recording gets those between its own nodes."""
    outgoing: dict[str, list[tuple[str, float]]] = {}
    for source, target, weight in edges:
        outgoing.setdefault(source, []).append((target, weight))
    graphs = {}
    for nodes in {each.nodes for each in series.recordings.values()}:
        place = {name: number for number, name in enumerate(nodes)}
        own = [(place[a], place[b], weight) for a in nodes for b, weight in outgoing.get(a, ()) if b in place]
        rows = np.array(own).reshape(-1, 3).T
        graphs[nodes] = _graph(rows[:2].astype(np.int64), rows[2], len(nodes), directed)
    return [Recording(x.values, graphs[x.nodes], x.times, x.nodes) for x in series.recordings.values()]


def _with_own_edges(
    series: SeriesTable, table: Table, key: str, ends: list[str], format: TableFormat, directed: bool
) -> list[Recording]:
    """The edges of recordings that the series lacks are passed over."""
    weighted = table.find(["weight"])
    weight = read_columns(table, [weighted], format.decimal)[:, 0] if weighted else np.ones(len(table))
    for row in np.flatnonzero(~(weight >= 0)):
        raise table.error(row, "the weight is empty or negative. Use 0 or more.")
    codes, names = table.names(key)
    rows_of = {names[code]: rows for code, rows in pd.Series(codes).groupby(codes).indices.items()}
    if not rows_of.keys() & series.recordings.keys():
        raise DataError(f"{table.name} has no edge of any recording of {series.name}. Name the recordings alike.")
    if bare := [name for name, x in series.recordings.items() if name not in rows_of and len(x.nodes) > 1]:
        hint = did_you_mean(bare[0], rows_of.keys() - series.recordings.keys())
        table.warn(f"recording {quote(bare[0])}{and_more(len(bare))} has no edges.{hint}")
    pairs = np.stack([np.array(spelled, dtype=object)[codes] for codes, spelled in map(table.names, ends)])

    def recording(name: str, own: Readings) -> Recording:
        rows = rows_of.get(name, np.zeros(0, np.int64))
        index = positions(pairs[:, rows].ravel().tolist(), own.nodes).reshape(2, -1)
        for edge, end in np.argwhere(index.T < 0):
            node = pairs[end, rows[edge]]
            way = (
                did_you_mean(next((x for x in own.nodes if fold(x) == fold(node)), node), own.nodes)
                + " A node without readings needs one row there, with an empty value."
            )
            raise table.error(
                rows[edge], f"node {quote(node)} is not in recording {quote(name)} of {series.name}.{way}"
            )
        return Recording(own.values, _graph(index, weight[rows], len(own.nodes), directed), own.times, own.nodes)

    return [recording(name, own) for name, own in series.recordings.items()]


def _graph(ends: np.ndarray, weights: np.ndarray, nodes: int, directed: bool) -> dict[str, torch.Tensor]:
    order = np.lexsort((weights, ends[1], ends[0]))
    index, weight = torch.from_numpy(ends[:, order]), torch.from_numpy(weights[order]).float()
    index, weight = (index, weight) if directed else undirected(index, weight, nodes)
    return {"edge_index": index, "edge_weight": weight}
