"""Loads the data that a config names, and builds its task."""

import hashlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.graphs.generated import communities
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.planetoid import planetoid
from data_pipelines.series import benchmarks
from data_pipelines.series.generated import recall, ring
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import TableFormat, read_series
from graphmamba.errors import SettingError
from graphmamba.models.classifier import NodeSettings
from graphmamba.models.forecaster import ForecastSettings
from graphmamba.ops.backends import GPU_BACKENDS
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.forecast import ForecastTask, Protocol
from graphmamba.tasks.node import NodeTask
from graphmamba.tasks.task import Task
from graphmamba.validation import call_with, parse

Data = LabelledGraph | Series


def _files(format: TableFormat, series: str | None, edges: str | None, targets: list[str] | str | None) -> Series:
    if series is None:
        raise SettingError("dataset=csv needs a table of readings: dataset.series=<file>.")
    return read_series(series, edges, targets=targets, format=format)


def _handed_in() -> Series:
    raise SettingError("dataset=python is for graphmamba.fit. Use dataset=csv for files.")


DATASETS: dict[str, dict[str, Callable[..., Data]]] = {
    "node": {
        "generated": communities,
        **{name.lower(): partial(planetoid, name) for name in ("Cora", "CiteSeer", "PubMed")},
        "minesweeper": partial(heterophilous, "minesweeper"),
    },
    "forecast": {
        "csv": _files,
        "python": _handed_in,
        "generated_series": ring,
        "control_memory": partial(recall, remember=True),
        "control_no_memory": partial(recall, remember=False),
        "losloop": benchmarks.losloop,
        "chickenpox": benchmarks.chickenpox,
        "pedalme": benchmarks.pedalme,
        "montevideo_bus": benchmarks.montevideo_bus,
        "england_covid": benchmarks.england_covid,
        "twitter_tennis": benchmarks.twitter_tennis,
        "metr_la": benchmarks.metr_la,
        "pems_bay": benchmarks.pems_bay,
    },
}


def _take(options: dict[str, Any], keys: Any) -> dict[str, Any]:
    return {key: options.pop(key) for key in keys if key in options}


def build_task(settings: RunSettings, data: Data | None = None) -> tuple[Task, Data]:
    """Loads the config's data set unless ``data`` is given. Draws the model's weights from torch's generator."""
    options, kind = dict(settings.dataset), settings.task["name"]
    name = options.pop("name")
    if name not in DATASETS[kind]:
        raise SettingError(f"dataset={name} cannot serve task={kind}. Choose from: {', '.join(DATASETS[kind])}.")
    if (backend := settings.model.get("backend")) in GPU_BACKENDS and settings.trainer.accelerator != "gpu":
        raise SettingError(
            f"model.backend={backend} runs on a GPU. Add trainer.accelerator=gpu, or use model.backend=auto."
        )
    if kind == "node":
        node = parse(NodeSettings, settings.task, "task")
        if settings.trainer.processes > 1:
            raise SettingError("task=node runs in one process. For a large graph, set task.batch_size.")
        data = data or call_with(DATASETS[kind][name], options, "dataset", seed=settings.seed)
        assert isinstance(data, LabelledGraph)
        return NodeTask(data, node, settings.model, settings.optimizer), data

    forecast = parse(ForecastSettings, settings.task, "task")
    protocol = parse(Protocol, _take(options, Protocol.model_fields), "dataset")
    format = call_with(TableFormat, _take(options, [field.name for field in fields(TableFormat)]), "dataset")
    data = data or call_with(DATASETS[kind][name], options, "dataset", format=format)
    assert isinstance(data, Series)
    return ForecastTask(data, protocol, forecast, settings.model, settings.optimizer), data


def protocol_of(data: Data, settings: RunSettings) -> str:
    """A hash of what a run is scored on. Runs that differ in inputs alone, such as edges or look-back, share it."""
    if isinstance(data, LabelledGraph):
        return fingerprint(data.y, str(settings.dataset.get("split")))
    return fingerprint(data.values[..., : data.num_targets], data.times, str(settings.dataset["horizon"]))


def fingerprint(*parts: Any) -> str:
    """A hash of tensors, times and text, also within data classes, so that a run is not resumed on other data."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, Tensor):
            digest.update(part.contiguous().numpy().data)
        elif isinstance(part, pd.Index):
            digest.update(f"{part[0]} {part[-1]}".encode())
        elif is_dataclass(part):
            for field in fields(part):
                add(getattr(part, field.name))

    for part in parts:
        add(part)
        digest.update(part.encode() if isinstance(part, str) else b"")
    return digest.hexdigest()[:16]
