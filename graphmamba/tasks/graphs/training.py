"""What the tasks on static graphs share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.errors import SettingError
from graphmamba.nn.cells import Inputs
from graphmamba.tasks.graphs.batching import GraphBatcher
from graphmamba.tasks.objective.quantities import Quantities
from graphmamba.tasks.objective.task import LabelTask, reads_users_data
from graphmamba.tasks.training.task import Setup, Task


class StaticTask(Task):
    """Says which features its ``StaticModel`` reads, and which it does not."""

    def warnings(self, refit: bool) -> list[str]:
        metadata = self.model.metadata
        what = "the types of the edges" if metadata.types else "edge_attr"
        unread = f"This model does not read {what}. GraphMamba does, unless model.aggr=none."
        return super().warnings(refit) + [unread] * bool(metadata.edge_channels and not self.model.network.edge_dim)

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        names = dict.fromkeys(attribute.name for attribute in self.model.metadata.attributes)
        return [f"The features include {', '.join(names)}."] * bool(names) + super().remarks(metrics)


class OneGraphTask(StaticTask):
    """A subclass sets ``graph``, which has the edges along which the model sends messages."""

    graph: LabelledGraph
    _batcher: GraphBatcher | None = None

    @property
    def batcher(self) -> GraphBatcher:
        if self._batcher is None or self._batcher.device != self.device:
            self._batcher = self.model.batcher(self.graph, self.device)
        return self._batcher

    def inputs(self) -> Inputs:
        """The whole graph, on the task's device. For it, ``model`` gives a row for each node of ``data``."""
        return self.batcher.whole

    def own_split(self) -> list[Any]:
        data = self.data
        names = repr((data.names, data.classes, data.encoding.columns))
        return [*data.parts.values(), names] if reads_users_data(self.run_setup) else []


class StaticLabelTask(StaticTask, LabelTask):
    def __init__(self, data: Any, setup: Setup, describe: Callable[[int], str]) -> None:
        """``describe`` names a labelled row."""
        super().__init__(data, setup)
        self.objective = self.objective_for(data, data.parts, setup, describe)
        self.monitor, settings = self.objective.monitor, setup.task
        if settings.objective is None and settings.select_by not in (None, self.monitor):
            raise SettingError(
                f"task.select_by={settings.select_by} is for classes, and the labels look like quantities. Leave "
                "it out, or set task.objective=classification."
            )

    @torch.no_grad()
    def start_at_the_prior(self, head: nn.Module | None) -> None:
        if isinstance(head, nn.Linear) and (bias := self.objective.initial_bias()) is not None:
            head.bias.copy_(bias)


class CollectionTask(StaticLabelTask):
    """Many graphs with a label each. A subclass sets ``graphs`` and ``model``, and implements ``inputs``."""

    graphs: Any

    def __init__(self, data: LabelledGraphs, setup: Setup) -> None:
        super().__init__(data, setup, data.graphs.name)
        settings = setup.task
        if isinstance(self.objective, Quantities):
            self.objective.absolute = settings.loss == "mae"
        self.steps_per_epoch = max(round(len(data.parts["train"]) / settings.batch_size), 1)

    def inputs(self, members: Tensor) -> Any:
        raise NotImplementedError

    def loss(self, step: int) -> Tensor:
        if step == 0:
            members = self.data.parts["train"]
            self._shuffled = members[torch.randperm(len(members))].tensor_split(self.steps_per_epoch)
        part = self.part(len(self._shuffled[step]))
        members = self._shuffled[step][part.rows]
        return self.label_loss(self.model(self.inputs(members)), members, part)

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        return self.model.logits(self.graphs, self.data.parts[part], quick).cpu()
