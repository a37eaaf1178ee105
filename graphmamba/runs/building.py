"""Builds the task that a config describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphmamba.errors import SettingError
from graphmamba.ops.backends import GPU_BACKENDS
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.matching import matched
from graphmamba.runs.saved import open_model
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.registry import task_spec
from graphmamba.tasks.training.ablation import Ablation
from graphmamba.tasks.training.task import Setup, Task
from graphmamba.validation import parse


def seed_torch(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def seeded_task(
    settings: RunSettings, data: Any = None, given: Mapping[str, Any] | None = None
) -> tuple[Task, RunSettings]:
    """The task as a run starts it, and the settings with the width that ``match_parameters`` chose."""
    seed_torch(settings.seed)
    task = build_task(settings, data, given)
    if settings.match_parameters is None:
        return task, settings
    settings = matched(settings, lambda trial: build_task(trial, task.loaded).parameter_count())
    seed_torch(settings.seed)
    return build_task(settings, task.loaded), settings


def build_task(
    settings: RunSettings, data: Any = None, given: Mapping[str, Any] | None = None, refit: bool = False
) -> Task:
    """Loads the config's data set unless ``data`` is given. Draws the model's weights from torch's generator."""
    name = settings.task["name"]
    spec = task_spec(name)
    if (backend := settings.model.get("backend")) in GPU_BACKENDS and settings.trainer.accelerator == "cpu":
        raise SettingError(
            f"model.backend={backend} runs on a GPU. Add trainer.accelerator=gpu, or use model.backend=auto."
        )
    own = parse(spec.settings, settings.task, "task")
    several = spec.several_devices(own) if callable(spec.several_devices) else spec.several_devices
    if settings.trainer.processes > 1 and not several:
        unless = " unless task.batch_size is set" * (settings.task.get("batch_size", 1) is None)
        raise SettingError(f"task={name} runs in one process{unless}.")
    if settings.refit and not spec.refit:
        raise SettingError(f"task={name} does not support refit.")
    if settings.refit and settings.trainer.processes > 1:
        raise SettingError("refit=true runs in one process. Set trainer.devices=1.")
    if settings.ablate_edges and settings.init_from is not None:
        raise SettingError(
            "The model of init_from has learned from the true edges, so ablate_edges would show nothing."
        )
    start = None
    if settings.init_from is not None:
        start = open_model(Path(str(settings.init_from)).expanduser(), settings.trust_code)[0]
        if start.settings.name != name:
            raise SettingError(f"init_from was trained for task={start.settings.name}, and not for task={name}.")
    if data is None:
        data = spec.load_data(vars(settings), given, None if start is None else start.metadata)
    ablation = Ablation(settings.ablate_edges, settings.seed)
    return spec.build(
        data, Setup(own, settings.dataset, settings.model, settings.optimizer, settings.seed, start, refit, ablation)
    )


def reopen_task(folder: Path) -> Task:
    """A finished run's task with its trained weights, in evaluation mode. It imports what the run imported."""
    model = open_model(folder, trust_code=True)[0]
    task = build_task(parse(RunSettings, RunFolder(folder).read_config(), ""))
    task.model = model
    return task.eval()
