"""The tables beside a series: its known values, and its predictions."""

from collections.abc import Mapping, Sequence

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.cells import ROW_INDEX
from data_pipelines.series.covariates import Sources, with_known
from data_pipelines.series.series import Series
from data_pipelines.series.times import not_yet_open
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.node_columns import node_parts
from data_pipelines.tables.table import listed
from graphmamba.tasks.series.metadata import SeriesMetadata

LATER_COLUMNS = ("origin", "step", "filled")  # Backtests and filled gaps add these.


def long_table(metadata: SeriesMetadata, times: pd.Index, values: Tensor, names: Sequence[str]) -> pd.DataFrame:
    """``values`` ``[times, nodes, targets, names]`` as a row for each time, node and variable."""
    levels = {"time": times, "node": metadata.nodes, "variable": metadata.variables[: metadata.num_targets]}
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    table[list(names)] = values.flatten(0, 2).cpu().numpy()
    table = table if metadata.num_targets > 1 else table.drop(columns="variable")
    return with_node_parts(table, metadata)


def output_table(
    metadata: SeriesMetadata, times: pd.Index, columns: Mapping[str, Tensor], order: Sequence[int] = ()
) -> pd.DataFrame:
    """A row for each time, node and target, from ``columns`` that are each ``[times, nodes, targets]``.

    ``order`` has the places of the first nodes as they are to be listed. Any others follow in their own order.
    """
    places = [*order, *range(len(order), len(metadata.nodes))]
    nodes, targets = [metadata.nodes[place] for place in places], metadata.variables[: metadata.num_targets]
    table = pd.MultiIndex.from_product([times, nodes, targets], names=["time", "node", "variable"]).to_frame(False)
    table = table.assign(**{name: x[:, places].flatten().cpu().numpy() for name, x in columns.items()})
    return with_node_parts(table if len(targets) > 1 else table.drop(columns="variable"), metadata)


def with_node_parts(table: pd.DataFrame, metadata: SeriesMetadata) -> pd.DataFrame:
    """Adds the columns that named a node together, after ``node``."""
    if not metadata.node_columns:
        return table
    parts = node_parts(metadata.nodes, metadata.node_columns).take(pd.Index(metadata.nodes).get_indexer(table["node"]))
    for place, (name, cells) in enumerate(parts.items(), list(table.columns).index("node") + 1):
        table.insert(place, f"node_{name}" if name in (*table.columns, *LATER_COLUMNS) else name, cells.array)
    return table


def with_rows_as_written(table: pd.DataFrame, series: Series) -> pd.DataFrame:
    """A table of filled gaps that has the readings between steps at their own times, and no hours before they opened.

    ``table`` has the columns of ``long_table``, then ``value``, ``filled`` and any quantiles.
    """
    has_readings = (~series.values.isnan()).flatten(1).any(1).numpy()
    if (closed := not_yet_open(series.times, has_readings, series.period)).any():
        table = table[~table["time"].isin(series.times[closed])].reset_index(drop=True)
    if series.strays is None or series.strays.empty:
        return table
    targets = series.strays.iloc[:, : series.num_targets].rename_axis(columns="variable")
    written = targets.reset_index().melt(list(ROW_INDEX), value_name="reading ").dropna()
    keys = [key for key in ("time", "node", "variable") if key in table.columns]
    written = written.rename(columns={"time": "written ", "step": "time"})[[*keys, "written ", "reading "]]
    table = table.merge(written, "left", on=keys)
    time, reading = table.pop("written "), table.pop("reading ")
    for name in table.columns[list(table.columns).index("value") :].drop("filled"):
        table[name] = reading.fillna(table[name])
    table["time"] = time.fillna(table["time"]).astype(table["time"].dtype if isinstance(series.period, str) else float)
    return table.sort_values("time", kind="stable", ignore_index=True)


def with_covariates(
    series: Series, metadata: SeriesMetadata, known: Sources | None, format: TableFormat, sentinels: Sequence[float]
) -> Series:
    """``series`` with the known values that the model reads."""
    if not metadata.known:
        if known is not None:
            raise DataError("This model was trained without known values. Leave known out.")
        return series
    if known is None:
        names = listed([column.name for column in metadata.known])
        reach = " through the horizon," * bool(metadata.horizon)
        raise DataError(f"This model reads known values: {names}. Give them{reach} with known=<file>.")
    return with_known(series, known, metadata.horizon, format, sentinels, metadata.known)
