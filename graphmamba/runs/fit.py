"""Training from Python."""

from pathlib import Path
from typing import Any

import pandas as pd

from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute
from graphmamba.runs.trained import load


def fit(data: Any, *settings: str, edges: Source | None = None, run_dir: str | Path | None = None) -> Any:
    """Trains a forecaster as the command does, and returns what ``load`` returns for its run folder.

    Args:
        data: A PyG Temporal signal, the result of ``graphmamba.data.from_signal``, or a DataFrame of readings.
        settings: Words of the command line, such as ``"dataset.horizon=3"``.
        edges: The links that go with a DataFrame.
        run_dir: The run folder; None makes one under ``runs``.
    """
    config = compose_training(["dataset=python", *settings])
    if config["dataset"]["name"] != "python" or config["trainer"]["devices"] != 1:
        raise SettingError(
            "fit trains on the data that it is given, in this process. Leave out dataset= and trainer.devices=."
        )
    if run_dir is not None:
        config["run_dir"] = str(run_dir)
    if isinstance(data, pd.DataFrame):
        data = read_series(data, edges)
    elif edges is not None:
        raise SettingError("A signal has its own edges. Leave edges out.")
    folder = execute(config, handed=data if isinstance(data, Series) else from_signal(data))
    return load(folder, trust_code=True)
