"""Builds the task that a config describes."""

from pathlib import Path

from data_pipelines.events.labels import Labelled
from data_pipelines.events.log import EventLog
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.errors import SettingError
from graphmamba.models.classifier import NodeSettings
from graphmamba.models.events.future_links import FutureLinkSettings
from graphmamba.models.events.labeller import TemporalNodeSettings
from graphmamba.models.forecaster import ForecastSettings
from graphmamba.models.graph_classifier import GraphSettings
from graphmamba.models.linker import LinkSettings
from graphmamba.ops.backends import GPU_BACKENDS
from graphmamba.runs.datasets import PROTOCOL_KEYS, Data, load_data
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.saved import open_model
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.forecast import ForecastTask, Protocol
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


def build_task(settings: RunSettings, data: Data | None = None, handed: object = None) -> tuple[Task, Data]:
    """Loads the config's data set unless ``data`` is given. Draws the model's weights from torch's generator."""
    kind = settings.task["name"]
    if (backend := settings.model.get("backend")) in GPU_BACKENDS and settings.trainer.accelerator != "gpu":
        raise SettingError(
            f"model.backend={backend} runs on a GPU. Add trainer.accelerator=gpu, or use model.backend=auto."
        )
    if kind != "forecast" and settings.trainer.processes > 1:
        advice = " For a large graph, set task.batch_size." * (kind == "node")
        raise SettingError(f"task={kind} runs in one process.{advice}")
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
    protocol = parse(Protocol, {key: settings.dataset[key] for key in PROTOCOL_KEYS}, "dataset")
    return ForecastTask(data, protocol, *common), data


def reopen_task(folder: Path) -> Task:
    """A finished run's task with its trained weights, in evaluation mode. It imports what the run imported."""
    model = open_model(folder, trust_code=True)[0]
    task = build_task(parse(RunSettings, RunFolder(folder).read_config(), ""))[0]
    task.model = model
    return task.eval()
