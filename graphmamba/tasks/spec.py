"""All that the commands know of a task."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any

from graphmamba.errors import SettingError
from graphmamba.models.building import build_network
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.tasks.sources.loading import Loader, load_with
from graphmamba.validation import Settings

if TYPE_CHECKING:
    from torch import nn

    from graphmamba.tasks.metrics import Metric
    from graphmamba.tasks.serving.predictor import Predictor
    from graphmamba.tasks.training.task import Setup, Task

# With the names of the layers below that a task of your own needs, for graphmamba.tasks to hand on.
__all__ = ["Edges", "Inputs", "Settings", "TaskSpec", "build_network"]


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """Declares a task. ``task=my_module.SPEC`` chooses one from outside the package.

    Attributes:
        settings: The ``task`` section of the config. It has a ``name``, and a ``select_by`` or a ``loss`` that names
            the validation score which picks the epoch.
        datasets: A loader for each choice of ``dataset=``. It is called with that section's keys, and with ``seed``
            and ``format`` (how to read tables) if it has such arguments. It returns a data class, whose tensors a
            run hashes so that it is not resumed on other data.
        dataset_keys: The keys of that section which the task reads itself.
        metadata: What a saved model keeps of its training data, as JSON.
        model: Builds the module that is saved, as ``model(metadata, settings, model_section)``. The module keeps the
            first two as its attributes ``metadata`` and ``settings``.
        training: The subclass of ``Task``, or its import path, which spares prediction the import of Lightning.
        predictor: What ``load`` returns.
        metrics: The scores that it reports.
        several_devices: Whether it trains with ``trainer.devices`` above 1, or a function that tells from its settings.
        refit: Whether it can train again on all rows.
        inherited: For a task that takes up the model of ``init_from`` itself: gives the ``dataset`` keys that a new run
            takes from that model's description, and from whether the new run reads tables. Without it, the weights
            are copied into the new model.
        pictures: The files that ``Task.draw`` may write.
    """

    settings: type[Settings]
    datasets: Mapping[str, Loader]
    dataset_keys: Sequence[str] = ()
    metadata: type[Settings]
    model: Callable[[Any, Any, Mapping[str, Any]], nn.Module]
    training: str | type[Task]
    predictor: type[Predictor]
    metrics: Sequence[Metric]
    several_devices: bool | Callable[[Any], bool] = False
    refit: bool = False
    inherited: Callable[[Mapping[str, Any], bool], dict[str, Any]] | None = None
    pictures: Sequence[str] = ()

    def load_data(self, config: Mapping[str, Any], given: Mapping[str, Any] | None = None, start: Any = None) -> Any:
        """Loads a training config's data. ``given`` holds objects in place of the files that its keys would name.

        ``start`` is the metadata of the model that training starts from.
        """
        name = config["dataset"]["name"]
        if name not in self.datasets:
            choices = ", ".join(self.datasets)
            raise SettingError(f"dataset={name} cannot serve task={config['task']['name']}. Choose from: {choices}.")
        data = load_with(self.datasets[name], config, given or {}, self.dataset_keys, start)
        if not is_dataclass(data):
            raise SettingError(
                f"The loader of dataset={name} returns a {type(data).__name__}, in which a run cannot notice changed "
                "data. Return a data class of tensors."
            )
        return data

    def build(self, data: Any, setup: Setup) -> Task:
        """The task, with its model's weights drawn from torch's generator."""
        from graphmamba.models.causality import require_causal
        from graphmamba.tasks.ablated_data import ablated_data
        from graphmamba.tasks.training.warm_start import warm_start

        training = pkgutil.resolve_name(self.training) if isinstance(self.training, str) else self.training
        task = training(ablated_data(data, setup.task.name, setup.ablation), setup)
        task.loaded = data
        if setup.init_from is not None and self.inherited is None:
            warm_start(task.model, setup.init_from)
        require_causal(task, getattr(setup.task, "batch_size", 1))
        return task
