"""Reads a user's graph from a table of nodes and a table of edges."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.graphs.content_hashes import in_content_order
from data_pipelines.graphs.encoding import Encoding, Trained
from data_pipelines.graphs.labelled import LabelledGraph, structural_features
from data_pipelines.graphs.quantities import wants_quantities
from data_pipelines.graphs.scaling import Column
from data_pipelines.graphs.splits import (
    PART_NAMES,
    PARTS,
    UNUSED,
    parts_from,
    strata,
    stratified_split,
    with_validation,
)
from data_pipelines.graphs.table_features import features_of, fit_columns
from data_pipelines.graphs.table_labels import LABEL_HEADINGS, MissingLabels, as_list, label_columns, read_labels
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.joining import join_tables
from data_pipelines.tables.kinds import categories_of
from data_pipelines.tables.names import fold
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import TOTAL, Table

NODE_HEADINGS = ("node", "node_id", "id", "name")
Names = list[str] | str | None


def read_graph(
    needs_labels: bool,
    *,
    nodes: Names,
    edges: Names,
    directed: bool,
    split: int,
    robust: bool,
    node_order: Literal["content", "name"],
    format: TableFormat,
    label: Names = None,
    features: Names = None,
    ignore: Names = None,
    missing_labels: MissingLabels = None,
    missing_values: list[float] | None = None,
    regression: bool | None = None,
    start: Trained | None = None,
) -> LabelledGraph:
    """The order of the rows and columns changes nothing. From Python, DataFrames take the place of files.

    Args:
        needs_labels: False passes the labels over.
        nodes: A row for each node: its name, its label if known, perhaps a ``split``, and its features.
        edges: ``source,target[,weight]``, or a square matrix.
        directed: Whether an edge carries messages from source to target only.
        split: The seed of the split, unless the table has a column of that name.
        robust: Whether a few far values are kept from deciding a feature's scale, and bounded smoothly.
        node_order: What orders the nodes: their links and features, or their names.
        format: The user's options. Its ``header_line`` is the nodes' alone.
        label: The heading of the labels; None looks for ``label`` or ``class``. Several are flags or targets.
        features: The columns to read; None for all others.
        ignore: Columns to pass over.
        missing_labels: The texts that mean no label, beside an empty cell; None for the usual ones, such as NA.
        missing_values: The numbers that mean a missing feature.
        regression: Whether the labels are quantities; None leaves it to ``start``, or else to their values.
        start: The model that training starts from. Its columns are read as it read them.
    """
    if nodes is None or edges is None:
        raise DataError("dataset=graph_csv needs two tables: dataset.nodes=<file> and dataset.edges=<file>.")
    regression = wants_quantities(regression, start)
    table, key, names, rows = read_nodes(nodes, format, as_list(label))
    labels = label_columns(table, label, several=True)
    parts = table.find(["split"])
    unused = {"", key, *labels, parts, *(table.require(name, "ignore") for name in as_list(ignore))}
    chosen = [name for name in table.columns if name not in unused]
    if features is not None:
        chosen = [table.require(name, "features") for name in as_list(features)]
        if both := [name for name in labels if name in chosen]:
            raise DataError(f"dataset.features names {quote(both[0])}, which holds the labels.")
    if needs_labels and not labels:
        raise DataError(
            f"{table.name} has no column named label or class. Name the labels' column with dataset.label: "
            f"it has {quote(', '.join(filter(None, table.columns)))}."
        )
    columns: tuple[Column, ...] | None
    if start is None:
        columns = fit_columns(table, sorted(set(chosen), key=fold), format, robust, missing_values or ())
    elif (columns := start.encoding.columns) is None:
        raise DataError("The model of init_from was not trained on tables, so it knows no columns.")
    elif read := set(map(fold, labels)) & {fold(column.name) for column in columns}:
        raise DataError(f"The model of init_from reads {quote(min(read))} as a feature, so it cannot be the label.")
    elif new := [name for name in chosen if fold(name) not in {fold(column.name) for column in columns}]:
        warnings.warn(f"{table.name}: the model of init_from has no input for {quote(', '.join(new))}.", stacklevel=2)
    if missing_values:
        columns = tuple(replace(column, missing=tuple(missing_values)) for column in columns)
    graph = _graph(table, key, names, rows, columns, edges, directed, format)
    if needs_labels:
        y, classes = read_labels(table, labels, regression, format.decimal, missing_labels, flags=True)
        graph = replace(graph, y=torch.from_numpy(y[rows]), num_classes=len(classes), classes=tuple(classes))
    if needs_labels and parts is not None:
        graph = replace(graph, parts=given_parts(table, parts, rows, strata(graph.y)))
    graph = in_content_order(graph) if node_order == "content" else graph
    if needs_labels and parts is None:
        graph = replace(graph, parts=stratified_split(strata(graph.y), split, table.name), is_drawn=True)
    return graph


def read_graph_like(
    nodes: Sources, edges: Sources, columns: Sequence[Column], directed: bool, format: TableFormat
) -> LabelledGraph:
    """A graph without labels, whose features are made as those of training were."""
    table, key, names, rows = read_nodes(nodes, format, [column.name for column in columns])
    return _graph(table, key, names, rows, tuple(columns), edges, directed, format)


def read_nodes(
    source: Sources,
    format: TableFormat,
    known: Sequence[str],
    headings: Sequence[str] = NODE_HEADINGS,
    nodes: Sequence[str] = (),
) -> tuple[Table, str, list[str], np.ndarray]:
    """The table, the heading of its names, the sorted names, and the row of each.

    ``nodes`` are as in ``with_node_column``.
    """
    known = [*map(str, format.node_columns), *headings, *LABEL_HEADINGS, *known]
    files = read_tables(source, format, "nodes", known, 1)
    table = join_tables([with_node_column(file, format, nodes) for file in files])
    given = format.node_columns
    if len(given) > 1 and "node" not in table.columns:
        for heading in given:
            table.require(heading, "node_column")
    key = table.require(given[0], "node_column") if len(given) == 1 else table.find(headings)
    if key is None and "" not in table.columns:
        raise DataError(
            f"{table.name} has no column named node, id or name. Name the one with the nodes' names with "
            f"dataset.node_column: it has {quote(', '.join(table.columns))}."
        )
    if not len(table):
        raise DataError(f"{table.name} has no rows below its headings.")
    codes, names = table.names(key or "")
    if (twice := pd.Index(codes).duplicated()).any():
        raise table.error(twice.argmax(), f"node {quote(names[codes[twice.argmax()]])} has two rows. Delete one.")
    if total := next(filter(TOTAL.fullmatch, names), None):
        warnings.warn(f"{table.name}: {quote(total)} is read as a node. If it holds totals, delete it.", stacklevel=2)
    return table, key or "", names, codes.argsort()


def _graph(
    table: Table,
    key: str,
    names: list[str],
    rows: np.ndarray,
    columns: tuple[Column, ...],
    edges: Sources,
    directed: bool,
    format: TableFormat,
) -> LabelledGraph:
    links = read_edges(edges, names, None, format, table.name)
    index, weight = (links.index, links.weight) if directed else undirected(links.index, links.weight, len(names))
    x = features_of(table, columns, format, key)[rows] if columns else structural_features(index, len(names))
    return LabelledGraph.without_labels(
        x, index, edge_weight=weight, names=tuple(names), encoding=Encoding(columns=columns)
    )


def undirected(index: Tensor, weight: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Edges both ways. Repeated rows add up, but a link that is listed in both directions counts once."""
    keys, owner = (index[0] * nodes + index[1]).unique(return_inverse=True)
    weight = weight.new_zeros(len(keys)).index_add(0, owner, weight)
    keys, owner = torch.cat([keys, keys % nodes * nodes + keys // nodes]).unique(return_inverse=True)
    weight = weight.new_zeros(len(keys)).scatter_reduce(0, owner, weight.repeat(2), "amax")
    return torch.stack([keys // nodes, keys % nodes]), weight


def stated_places(table: Table, column: str) -> Tensor:
    """The part that ``column`` states for each row, or ``UNUSED`` where it is empty."""
    codes, names = categories_of(table, column)
    for code, name in enumerate(names):
        if fold(name) not in PART_NAMES:
            cause = f"the split {quote(name)} is not train, val or test.{did_you_mean(name, PARTS)}"
            raise table.error(np.argmax(codes == code), cause)
    return torch.tensor([*(PART_NAMES[fold(name)] for name in names), UNUSED])[codes]


def given_parts(table: Table, column: str, rows: np.ndarray, y: Tensor, thing: str = "node") -> dict[str, Tensor]:
    """The split that ``column`` states, for the ``rows`` of the table whose ``strata`` are ``y``."""
    parts = parts_from(stated_places(table, column)[rows].where(y >= 0, UNUSED))
    if len(parts["train"]) > 1 and not len(parts["val"]):
        parts |= with_validation(y, parts["train"])
    if empty := [part for part in PARTS if not len(parts[part])]:
        raise DataError(
            f"{table.name}: column {quote(column)} puts no labelled {thing} in {empty[0]}. Add some, or delete it."
        )
    return parts
