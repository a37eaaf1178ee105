"""The tables beside a series: its known values, and its predictions."""

from collections.abc import Sequence

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import Sources, with_known
from data_pipelines.series.series import Series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import listed
from graphmamba.tasks.series.metadata import SeriesMetadata


def long_table(metadata: SeriesMetadata, times: pd.Index, values: Tensor, names: Sequence[str]) -> pd.DataFrame:
    """``values`` ``[times, nodes, targets, names]`` as a row for each time, node and variable."""
    levels = {"time": times, "node": metadata.nodes, "variable": metadata.variables[: metadata.num_targets]}
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    table[list(names)] = values.flatten(0, 2).cpu().numpy()
    return table if metadata.num_targets > 1 else table.drop(columns="variable")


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
