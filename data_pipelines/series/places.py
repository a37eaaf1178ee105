"""Reads a table of the nodes of a series: where they are, and what else never changes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from data_pipelines.errors import DataError, did_you_mean, listed, quote
from data_pipelines.graphs.table_features import features_of, fit_columns, without
from data_pipelines.graphs.user_files import read_nodes
from data_pipelines.series.layouts import NODE_HEADINGS
from data_pipelines.series.series import Places, Series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.kinds import kind_of
from data_pipelines.tables.names import fold, positions
from data_pipelines.tables.numbers import read_columns
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.table import Table

LATITUDES, LONGITUDES = ("latitude", "lat"), ("longitude", "lon", "long", "lng")


def node_names(nodes: Sources, format: TableFormat) -> list[str]:
    """The sorted names in a table of nodes."""
    return _read(nodes, format)[2]


def _read(source: Sources, format: TableFormat, nodes: Sequence[str] = ()) -> tuple[Table, str, list[str], np.ndarray]:
    """One heading or position of the series' nodes need not be that of this table, but several must."""
    several = format.node_column if len(format.node_columns) > 1 else None
    headings = [format.node_heading, *NODE_HEADINGS, "name"]
    return read_nodes(source, replace(format, header_line=None, node_column=several), [], headings, nodes)


def with_places(
    series: Series, nodes: Sources, format: TableFormat, partial: bool = False, missing: Sequence[float] = ()
) -> Series:
    """Every column but names and notes is a feature, the coordinates too. Rows of other nodes are passed over.

    A ``partial`` table is expected to lack some nodes. The numbers in ``missing`` stand for none, except for 0.
    """
    table, key, names, rows = _read(nodes, format, series.nodes)
    found = positions(series.nodes, names)
    if (found < 0).all():
        hint = did_you_mean(series.nodes[0], names)
        raise DataError(f"{table.name} lacks node {quote(series.nodes[0])}, and all others of the series.{hint}")
    if (found < 0).any() and not partial:
        lacking = listed([name for name, row in zip(series.nodes, found, strict=True) if row < 0])
        warnings.warn(f"{table.name} has no row for {lacking}: they get no features and no place.", stacklevel=2)

    chosen = [name for name in table.others(key) if kind_of(table, name) != "text"]
    missing = [x for x in missing if x]
    columns = fit_columns(table, sorted(chosen, key=fold), format, robust=False, missing=missing)
    known, rows = torch.from_numpy(found >= 0)[:, None], rows[found]
    features = features_of(table, columns, format)[rows] * known
    coordinates, on_earth = _coordinates(table, format, missing)
    placed = None if coordinates is None else torch.from_numpy(coordinates[rows]).where(known, torch.nan)
    return replace(series, places=Places(table.name, features, placed, on_earth))


def _coordinates(table: Table, format: TableFormat, missing: Sequence[float]) -> tuple[np.ndarray | None, bool]:
    def read(*headings: Sequence[str]) -> np.ndarray | None:
        columns = [name for name in map(table.find, headings) if name]
        return without(read_columns(table, columns, format.decimal), missing) if len(columns) == 2 else None

    if (degrees := read(LATITUDES, LONGITUDES)) is None:
        return read(["x", "easting"], ["y", "northing"]), False
    for row in np.flatnonzero((np.abs(degrees) > [90, 360]).any(1)):
        raise table.cell_error(row, "this is no latitude and longitude in degrees. Other coordinates are x and y.")
    return degrees, True
