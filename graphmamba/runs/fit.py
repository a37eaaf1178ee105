"""Training from Python."""

from pathlib import Path
from typing import Any

from data_pipelines.series.covariates import Sources
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.inheritance import with_inherited
from graphmamba.runs.run import execute
from graphmamba.runs.saved import load
from graphmamba.tasks.objects import recognise
from graphmamba.tasks.serving.predictor import Predictor


def fit(
    data: Any,
    *settings: str,
    edges: Source | None = None,
    run_dir: str | Path | None = None,
    known: Sources | None = None,
    past: Sources | None = None,
    nodes: Source | None = None,
    labels: Source | None = None,
    splits: Any = None,
) -> Predictor:
    """Trains as the command does, and returns what ``load`` returns for its run folder.

    Args:
        data: To forecast: a DataFrame of readings, a PyG Temporal signal, or what ``graphmamba.data.from_signal``
            returns. To classify nodes or predict links: a PyG ``Data`` or ``HeteroData``, or with
            ``"dataset=graph_csv"`` a DataFrame of nodes. To classify graphs: a list or a ``Dataset`` of those. For
            events: a ``TemporalData``, or with ``"dataset=events"`` a DataFrame. The path of a file serves in
            place of any DataFrame.
        settings: Overrides as on the command line, such as ``"dataset.horizon=3"``.
        edges: The links that go with a DataFrame.
        run_dir: The run folder; None makes one under ``runs``.
        known: The tables that ``dataset.known`` would name, as DataFrames or files.
        past: The same for ``dataset.past``.
        nodes: The same for ``dataset.nodes`` of a series.
        labels: The same for ``dataset.labels``.
        splits: Your own split of PyG's nodes or graphs: a dict of ``train``, ``val`` and ``test``, each positions or a
            mask, or a tuple of them. Without ``val``, a tenth of ``train`` validates. Of a list of splits,
            ``dataset.split`` picks one.
    """
    overrides, key, data = recognise(data, settings)
    tables = {"edges": edges, "known": known, "past": past, "nodes": nodes, "labels": labels, "splits": splits}
    given = {name: table for name, table in tables.items() if table is not None}
    if key in given:
        raise SettingError(f"The data are the {key} already. Leave {key}= out.")
    config = compose_training(with_inherited([*overrides, *settings], reads_tables=key == "series"))
    if f"dataset={config['dataset']['name']}" != overrides[0] or config["trainer"]["devices"] != 1:
        raise SettingError(
            "fit trains on the data that it is given, in this process. Leave out dataset= and trainer.devices=."
        )
    given |= {key: data}
    twice = [f"dataset.{name}" for name in given if config["dataset"].get(name)]
    if twice := twice + ["run_dir"] * (run_dir is not None and config["run_dir"] is not None):
        raise SettingError(f"fit has an argument in place of {twice[0]}. Leave that setting out.")
    if run_dir is not None:
        config["run_dir"] = str(run_dir)
    return load(execute(config, given=given, grid=settings), trust_code=True)
