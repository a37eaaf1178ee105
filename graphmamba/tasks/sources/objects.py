"""Tells which data set an object that was given to ``fit`` stands for."""

from collections.abc import Sequence
from typing import Any

from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.tables.reading import is_table

TABLE_KEYS = {"csv": "series", "graph_csv": "nodes", "events": "events"}


def recognise(data: Any, overrides: Sequence[str]) -> tuple[list[str], str, Any]:
    """The overrides that choose the data set, the argument under which its loader takes the data, and the data."""
    if is_table(data):
        name = next((name for name in TABLE_KEYS if f"dataset={name}" in overrides), "python")
        return [f"dataset={name}"], TABLE_KEYS.get(name, "series"), data

    from torch_geometric.data import Data, Dataset, TemporalData

    if isinstance(data, TemporalData):
        return ["dataset=events"], "events", data
    if isinstance(data, Data):
        return ["dataset=pyg"], "graph", data
    if isinstance(data, list | tuple | Dataset):
        if len(data) == 1:
            return ["dataset=pyg"], "graph", data[0]
        return ["dataset=pyg", "task=graph"], "graphs", list(data)
    return ["dataset=python"], "signal", data if isinstance(data, Series) else from_signal(data)
