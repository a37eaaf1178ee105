"""Training from Python: in one call, or in a loop of your own."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack, overload

import pandas as pd
import torch

from graphmamba import tasks
from graphmamba.errors import RunError, SettingError
from graphmamba.runs.building import seed_torch, seeded_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.default_model import with_default_model
from graphmamba.runs.inheritance import with_inherited
from graphmamba.runs.keywords import Keywords, split_keywords
from graphmamba.runs.run import execute
from graphmamba.runs.saved import load, save_model
from graphmamba.runs.settings import RunSettings
from graphmamba.runs.typed_keys import refuse_unused
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.sources.objects import recognise
from graphmamba.validation import parse

# The keys of a run that still count where the user does the training.
OF_THE_TASK = ("dataset", "task", "model", "preset", "seed", "init_from", "trust_code", "match_parameters")


@overload
def fit(data: pd.DataFrame | pd.Series | str | Path, **keywords: Unpack[Keywords]) -> tasks.ForecastPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["forecast"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.ForecastPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["impute"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.ImputePredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["node"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.NodePredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["link"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.LinkPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["graph"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.GraphPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["recording"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.RecordingPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["future_link"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.FutureLinkPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["next_event"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.NextEventPredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: Literal["temporal_node"], dataset: str = ..., **keywords: Unpack[Keywords]
) -> tasks.TemporalNodePredictor: ...
@overload
def fit(
    data: Any, *settings: str, task: str | None = ..., dataset: str | None = ..., **keywords: Unpack[Keywords]
) -> Predictor: ...
def fit(
    data: Any, *settings: str, task: str | None = None, dataset: str | None = None, **keywords: Unpack[Keywords]
) -> Predictor:
    """Trains as the command does, and returns the task's predictor, as ``load`` would for its run folder.

    Args:
        data: To forecast: a DataFrame of readings, a PyG Temporal signal, or what ``graphmamba.data.from_signal``
            returns. To classify nodes or predict links: a PyG ``Data`` or ``HeteroData``, or with
            ``dataset="graph_csv"`` a DataFrame of nodes. To classify graphs: a list or a ``Dataset`` of those. For
            recordings: such a list whose ``x`` has steps, or with ``task="recording"`` a DataFrame of readings. For
            molecules: a DataFrame with a column ``smiles``, or any with ``dataset="smiles"``. For
            events: a ``TemporalData``, or with ``dataset="events"`` a DataFrame. The path of a file serves in
            place of any DataFrame.
        settings: Any config keys, as on the command line, such as ``"optimizer.name=adamw"``.
        task: By default, the data decide it. Naming it tells an editor which predictor is returned.
        dataset: What a table holds, if not a series: ``graph_csv``, ``smiles`` or ``events``.
        **keywords: The common config keys by their last word, such as ``horizon=24``, ``seed=1`` or ``run_dir``.
            ``edges``, ``known``, ``past``, ``nodes`` and ``labels`` take DataFrames as well as files. ``splits`` is
            your own split of PyG's nodes or graphs: a dict of ``train``, ``val`` and ``test``, each positions or a
            mask, or a tuple of them. Without ``val``, a tenth of ``train`` validates. Of a list of splits,
            ``dataset.split`` picks one.
    """
    config, typed, given = _composed(data, settings, {"task": task, "dataset": dataset, **keywords})
    return load(execute(config, given=given, grid=typed), trust_code=True)


def build(
    data: Any, *settings: str, task: str | None = None, dataset: str | None = None, **keywords: Unpack[Keywords]
) -> tasks.Task:
    """The task that ``fit`` would train, for a training loop of your own. It takes the same arguments.

    Its ``model`` is the torch module as training starts, with its closed forms, such as the scalers, fitted.
    ``loss(step)`` is the loss of a batch, for each step in ``range(steps_per_epoch)``, and ``scores("val")`` validates.
    """
    config, typed, given = _composed(data, settings, {"task": task, "dataset": dataset, **keywords})
    if unused := [item for item in typed if not item.lstrip("+~").startswith(OF_THE_TASK)]:
        raise SettingError(f"{unused[0]} has no effect on build, which leaves the training to you. Leave it out.")
    built = seeded_task(parse(RunSettings, config, ""), given=given)[0]
    refuse_unused(config, typed, given)
    for warning in built.warnings(False):
        warnings.warn(warning, stacklevel=2)
    built.fit_closed_forms()
    return built


def save(task: tasks.Task, path: str | Path, *, overwrite: bool = False) -> None:
    """Writes the model of a task from ``build`` into a folder that ``load`` and the ``predict`` command open.

    As after ``fit``, its intervals and blends are fitted on the validation part. ``task`` itself does not change.
    """
    folder = Path(path).expanduser()
    if any((place / "run.json").exists() for place in (folder, folder.resolve().parent)):
        raise RunError(f"{folder} belongs to a run. Choose another folder.")
    if not overwrite and (folder.is_file() or any(folder.glob("*"))):
        raise RunError(f"{folder} is not empty. Choose another folder, or pass overwrite=True.")
    with torch.random.fork_rng():
        seed_torch(task.run_setup.seed)
        copy = tasks.task_spec(task.settings.name).build(task.data, task.run_setup)
        if copy.fit_closed_forms() or task.run_setup.model["name"] == "pretrained":
            copy.load_state_dict(task.state_dict())
        seed_torch(task.run_setup.seed)
        with torch.no_grad():
            copy.to(task.device).eval().calibrate()
    save_model(folder, copy)


def _composed(
    data: Any, settings: Sequence[str], keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str], dict[str, Any]]:
    """The config, the overrides that the user gave, and the objects that take the place of its files."""
    typed, given = split_keywords(settings, keywords)
    overrides, key, data = recognise(data, typed)
    if key in given:
        raise SettingError(f"The data are the {key} already. Leave {key}= out.")
    chosen = with_inherited([*overrides, *typed], reads_tables=key == "series")
    config = compose_training(with_default_model(chosen) if key == "series" else chosen)
    if f"dataset={config['dataset']['name']}" != overrides[0] or config["trainer"]["devices"] != 1:
        raise SettingError(
            "fit trains on the data that it is given, in this process. Leave out dataset= and trainer.devices=."
        )
    given |= {key: data}
    if twice := [name for name in given if config["dataset"].get(name)]:
        raise SettingError(f"fit has an argument in place of dataset.{twice[0]}. Leave that setting out.")
    return config, typed, given
