"""Builds the task that a config describes."""

from pathlib import Path
from typing import Any

from data_pipelines.events.labels import Labelled
from data_pipelines.events.log import EventLog
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.errors import SettingError
from graphmamba.models.classifier import NodeSettings
from graphmamba.models.events.future_links import FutureLinkSettings
from graphmamba.models.events.labeller import TemporalNodeSettings
from graphmamba.models.forecast.facts import ForecastSettings
from graphmamba.models.graph_classifier import GraphSettings
from graphmamba.models.linker import LinkSettings
from graphmamba.ops.backends import GPU_BACKENDS
from graphmamba.runs.datasets import PROTOCOL_KEYS, Data, load_data
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.saved import open_model
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.forecast import ForecastTask
from graphmamba.tasks.forecast_setup import Protocol
from graphmamba.tasks.future_link import FutureLinkTask
from graphmamba.tasks.graph import GraphTask
from graphmamba.tasks.link import LinkTask
from graphmamba.tasks.node import NodeTask
from graphmamba.tasks.task import Task
from graphmamba.tasks.temporal_node import TemporalNodeTask
from graphmamba.validation import parse

SETTINGS = {
    "node": NodeSettings,
    "link": LinkSettings,
    "graph": GraphSettings,
    "forecast": ForecastSettings,
    "future_link": FutureLinkSettings,
    "temporal_node": TemporalNodeSettings,
}


def build_task(
    settings: RunSettings, data: Data | None = None, handed: object = None, refit: bool = False
) -> tuple[Task, Data]:
    """Loads the config's data set unless ``data`` is given. Draws the model's weights from torch's generator."""
    kind = settings.task["name"]
    if (backend := settings.model.get("backend")) in GPU_BACKENDS and settings.trainer.accelerator != "gpu":
        raise SettingError(
            f"model.backend={backend} runs on a GPU. Add trainer.accelerator=gpu, or use model.backend=auto."
        )
    if kind != "forecast" and settings.trainer.processes > 1:
        advice = " For a large graph, set task.batch_size." * (kind == "node")
        raise SettingError(f"task={kind} runs in one process.{advice}")
    if kind != "forecast" and (settings.refit or settings.init_from is not None):
        raise SettingError("refit and init_from are for task=forecast.")
    if settings.refit and settings.trainer.processes > 1:
        raise SettingError("refit=true runs in one process. Set trainer.devices=1.")
    own = parse(SETTINGS[kind], settings.task, "task")
    data = data or load_data(settings.dataset, kind, settings.seed, handed)

    common = own, settings.model, settings.optimizer
    if isinstance(data, LabelledGraph):
        return NodeTask(data, *common) if kind == "node" else LinkTask(data, *common, settings.seed), data
    if isinstance(data, LabelledGraphs):
        return GraphTask(data, *common), data
    if isinstance(data, EventLog):
        return FutureLinkTask(data, *common), data
    if isinstance(data, Labelled):
        return TemporalNodeTask(data, *common), data
    protocol = parse(Protocol, {key: x for key, x in settings.dataset.items() if key in PROTOCOL_KEYS}, "dataset")
    start: Any = None
    if settings.init_from is not None:
        start = open_model(Path(str(settings.init_from)).expanduser(), bool(settings.trust_code))[0]
    return ForecastTask(data, protocol, *common, start, refit), data


def reopen_task(folder: Path) -> Task:
    """A finished run's task with its trained weights, in evaluation mode. It imports what the run imported."""
    model = open_model(folder, trust_code=True)[0]
    task = build_task(parse(RunSettings, RunFolder(folder).read_config(), ""))[0]
    task.model = model
    return task.eval()
