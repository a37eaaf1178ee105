"""Tells which data set an object that was given to ``fit`` stands for."""

import json
from collections.abc import Sequence
from typing import Any

from data_pipelines.graphs.pyg_labels import labels_nodes
from data_pipelines.series.layouts import as_frame, index_nodes
from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.tables.names import fold
from data_pipelines.tables.reading import is_table

TABLE_KEYS = {"csv": "series", "graph_csv": "nodes", "events": "events", "smiles": "molecules", "recordings": "series"}


def recognise(data: Any, overrides: Sequence[str]) -> tuple[list[str], str, Any]:
    """The overrides that choose the data set, the argument under which its loader takes the data, and the data."""
    data = [as_frame(part) for part in data] if isinstance(data, list) else as_frame(data)
    if is_table(data):
        name = next((name for name in TABLE_KEYS if f"dataset={name}" in overrides), None)
        name = name or ("recordings" if "task=recording" in overrides else None)
        name = name or ("smiles" if _holds_molecules(data, overrides) else "python")
        levels = index_nodes(data[0] if isinstance(data, list | tuple) else data) if name in ("csv", "python") else []
        named = [f"dataset.node_column={json.dumps(levels, ensure_ascii=False)}"] * bool(levels)
        return [f"dataset={name}", *named], TABLE_KEYS.get(name, "series"), data

    from torch_geometric.data import Data, Dataset, HeteroData, TemporalData

    if isinstance(data, TemporalData):
        return ["dataset=events"], "events", data
    if isinstance(data, Data | HeteroData | list | tuple | Dataset):
        graphs = [data] if isinstance(data, Data | HeteroData) else list(data)
        if _are_recordings(graphs, overrides):
            inherits = any(x.startswith("init_from=") for x in overrides)  # then that model's task counts
            return ["dataset=pyg", *["task=recording"] * (not inherits)], "graphs", graphs
        chosen = ["dataset=pyg", *_along_time(graphs, overrides)]
        if len(graphs) == 1:
            return chosen, "graph", graphs[0]
        return [*chosen, *(_for_nodes(overrides) if labels_nodes(graphs) else ["task=graph"])], "graphs", graphs
    return ["dataset=python"], "signal", data if isinstance(data, Series) else from_signal(data)


def _are_recordings(graphs: list[Any], overrides: Sequence[str]) -> bool:
    """Unless a task is named, they are if they have steps and one label each."""
    if tasks := [x for x in overrides if x.startswith("task=")]:
        return tasks[-1] == "task=recording"
    return len(graphs) > 1 and _is_timed(graphs) and not labels_nodes(graphs)


def _is_timed(graphs: list[Any]) -> bool:
    return bool(graphs) and getattr(getattr(graphs[0], "x", None), "ndim", 0) == 3


def _holds_molecules(table: Any, overrides: Sequence[str]) -> bool:
    """The only tables of whole graphs are those of molecules."""
    has_smiles = any(fold(heading).endswith("smiles") for heading in getattr(table, "columns", ()))
    return "task=graph" in overrides or has_smiles


def _for_nodes(overrides: Sequence[str]) -> list[str]:
    """The task's own recipe is for few labels. Its dropout would hide the one far node that paths are to find."""
    return ["preset=paths_graphmamba"] * ("model.history=paths" in overrides)


def _along_time(graphs: list[Any], overrides: Sequence[str]) -> list[str]:
    """Features with a time axis are the history, unless the user has chosen one, or another model."""
    chosen = (x for x in overrides if x != "model=graphmamba")
    is_chosen = any(x.lstrip("+").startswith(("model=", "model.history=", "init_from=")) for x in chosen)
    # A list of graphs has a batch norm by default, which pools the steps.
    along = ["model.history=time", *["model.aggr_norm=layer"] * (len(graphs) > 1)]
    return along * (_is_timed(graphs) and not is_chosen)
