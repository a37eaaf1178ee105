"""Training from Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from data_pipelines.series.covariates import Sources
from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.inheritance import with_inherited
from graphmamba.runs.run import execute
from graphmamba.runs.trained import load


def fit(
    data: Any,
    *settings: str,
    edges: Source | None = None,
    run_dir: str | Path | None = None,
    known: Sources | None = None,
    past: Sources | None = None,
    nodes: Source | None = None,
) -> Any:
    """Trains as the command does, and returns what ``load`` returns for its run folder.

    Args:
        data: To forecast: a DataFrame of readings, a PyG Temporal signal, or what ``graphmamba.data.from_signal``
            returns. To classify nodes or predict links: a PyG ``Data``, or with ``"dataset=graph_csv"`` a DataFrame
            of nodes. To classify graphs: a list or a ``Dataset`` of ``Data``. For events: a ``TemporalData``, or
            with ``"dataset=events"`` a DataFrame.
        settings: Words of the command line, such as ``"dataset.horizon=3"``.
        edges: The links that go with a DataFrame.
        run_dir: The run folder; None makes one under ``runs``.
        known: For a forecast, the tables that ``dataset.known`` would name, like ``past`` and ``nodes``.
    """
    if edges is not None and not isinstance(data, pd.DataFrame):
        raise SettingError("A signal or a Data has its own edges. Leave edges out.")
    words, handed = _recognised(data, edges, settings)
    tables = {key: x for key, x in {"known": known, "past": past, "nodes": nodes}.items() if x is not None}
    if isinstance(handed, Series):
        handed = handed, tables
    elif tables:
        raise SettingError(f"{next(iter(tables))} goes with a series.")
    config = compose_training(with_inherited([*words, *settings]))
    if f"dataset={config['dataset']['name']}" != words[0] or config["trainer"]["devices"] != 1:
        raise SettingError(
            "fit trains on the data that it is given, in this process. Leave out dataset= and trainer.devices=."
        )
    if run_dir is not None:
        config["run_dir"] = str(run_dir)
    return load(execute(config, handed=handed), trust_code=True)


def _recognised(data: Any, edges: Source | None, settings: tuple[str, ...]) -> tuple[list[str], Any]:
    """The words that choose the data set for this kind of data, and the data as that data set takes it."""
    if isinstance(data, pd.DataFrame):
        if "dataset=graph_csv" in settings:
            return ["dataset=graph_csv"], (data, edges)
        if "dataset=events" in settings and edges is None:
            return ["dataset=events"], data
        return ["dataset=python"], read_series(data, edges)

    from torch_geometric.data import Data, Dataset, TemporalData

    if isinstance(data, TemporalData):
        return ["dataset=events"], data
    if isinstance(data, Data):
        return ["dataset=pyg"], data
    if isinstance(data, list | tuple | Dataset):
        return (["dataset=pyg"], data[0]) if len(data) == 1 else (["dataset=pyg", "task=graph"], list(data))
    return ["dataset=python"], data if isinstance(data, Series) else from_signal(data)
