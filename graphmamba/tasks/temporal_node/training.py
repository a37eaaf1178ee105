"""Classification and regression of nodes whose labels change."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.event_labels import LabelledEvents
from data_pipelines.events.labels import Labelled
from data_pipelines.events.log import EventLog, split_by_time
from data_pipelines.tables.table import quote
from graphmamba.tasks.events.snapshots.metadata import EventMetadata, activity, head_counts
from graphmamba.tasks.events.snapshots.replay import Due, ReplayTask
from graphmamba.tasks.events.snapshots.timeline import SeriesTimeline, Timeline
from graphmamba.tasks.events.snapshots.tracker import Reading
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.inheritance import seen_test_period
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.temporal_node.earlier_labels import earlier_shares
from graphmamba.tasks.temporal_node.event_training import EventLabelTask
from graphmamba.tasks.temporal_node.labels import LabelsOverTime
from graphmamba.tasks.temporal_node.model import Labeller, LabellerMetadata
from graphmamba.tasks.training.task import Scores, Setup, Task


class TemporalNodeTask(LabelsOverTime, ReplayTask):
    model: Labeller

    def __init__(self, data: Labelled, setup: Setup) -> None:
        settings, model = setup.task, setup.model
        given, parts = data, split_by_time(data.step, "labels")
        if settings.node_order == "readings" or isinstance(data.history, EventLog):
            data = data.by_structure(parts["val"].stop)
        self.ordered, history = data, data.history
        rows = {name: (data.step >= part.start) & (data.step < part.stop) for name, part in parts.items()}
        names = history.nodes.names if isinstance(history, EventLog) else history.nodes
        objective = self.objective_for(data, rows, setup, lambda row: f"Node {quote(names[data.node[row]])}")
        earlier = setup.init_from and setup.init_from.metadata
        timeline: Timeline
        described = partial(LabellerMetadata, classes=data.classes, targets=objective.targets)
        if isinstance(history, EventLog):
            events = EventMetadata.of(history, parts["train"].stop - 1, settings.robust)
            events = events.tested_from(history, parts["test"].start, earlier and earlier.events)
            labeller = Labeller(described(events=events, series=None), settings, model)
            timeline = of_events = events.timeline(history)
            counts = head_counts(of_events)
        else:
            train_end = max(parts["train"].stop - 1, 1)
            series = SeriesMetadata.of(history, train_end, parts["val"].stop, 1, 1, True, settings.robust)
            self._seen = seen_test_period(
                history.times, min(parts["test"].start, len(history.times) - 1), earlier and earlier.series
            )
            labeller = Labeller(described(events=None, series=series), settings, model)
            if series.num_edges is not None:
                labeller.edge_index.copy_(history.edges.index)
                labeller.edge_weight.copy_(history.edges.weight)
            timeline, counts = labeller.over_series(history), None
        if not timeline.steps or timeline.steps[0] >= parts["train"].stop - 1:
            raise DataError("The data start after the training labels end. Leave out the labels that come before them.")
        super().__init__(given, setup, timeline, {x: data.step[rows[x]].unique().tolist() for x in parts})
        self.model, self.counts, self.objective, self.monitor = labeller, counts, objective, objective.monitor

    def warnings(self, refit: bool) -> list[str]:
        metadata, history = self.model.metadata, self.ordered.history
        if isinstance(history, EventLog):
            assert metadata.events is not None
            return super().warnings(refit) + metadata.events.far_features(history)
        assert metadata.series is not None
        return super().warnings(refit) + doubts(history, metadata.series) + self._seen

    def _labels_of(self, due: Due) -> Tensor:
        return torch.arange(*torch.searchsorted(self.ordered.step, torch.tensor([due[0], due[-1] + 1])).tolist())

    def _logits(self, reading: Reading, rows: Tensor) -> Tensor:
        return self.model(reading, self.counts, self.ordered.node[rows], self.ordered.step[rows])

    def loss_of(self, reading: Reading, due: Due) -> Tensor:
        labels = self._labels_of(due)
        part = self.part(len(labels))
        rows = labels[part.rows]
        return self.label_loss(self._logits(reading, rows), rows, part)

    def scored_on(self) -> list[Any]:
        return [self.data.node, self.data.step, self.data.y]

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        found = [self._logits(reading, self._labels_of(due)) for reading, due in self.replay(self.wanted[part])]
        return torch.cat(found).float().cpu()

    def ridge_features(self) -> Tensor:
        """The node's activity, or its latest readings."""
        node, step = self.ordered.node, self.ordered.step
        if self.counts is not None:
            return activity(self.counts, node, step)
        assert isinstance(self.timeline, SeriesTimeline)
        return self.timeline.latest(node, step, self.length)

    def label_rules(self, prior: Tensor) -> dict[str, Tensor]:
        data = self.ordered
        moments = data.node.numpy(), data.step.numpy()
        return {"label_share": earlier_shares(moments, data.y, moments, prior)}

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """A benchmark may have a rule of its own."""
        found, rule = super().reference_scores(part), self.ordered.rule
        return found if rule is None else found | {rule[0]: self.scores_of_rule(rule[1], part)}


def build(data: Labelled | LabelledEvents, setup: Setup) -> Task:
    if isinstance(data, LabelledEvents):
        return EventLabelTask(data, setup)
    return TemporalNodeTask(data, setup)
