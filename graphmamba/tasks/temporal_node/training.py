"""Classification and regression of nodes whose labels change."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.devices import sent
from data_pipelines.errors import DataError
from data_pipelines.events.event_labels import LabelledEvents
from data_pipelines.events.labels import Labelled
from data_pipelines.events.log import EventLog, split_by_time
from data_pipelines.events.tally import Tally
from data_pipelines.events.timeline import SeriesTimeline, Timeline
from data_pipelines.series.statistics import standardised
from data_pipelines.tables.table import quote
from graphmamba.errors import SettingError
from graphmamba.tasks.class_counts import ClassCounts
from graphmamba.tasks.classification import check_monitor, rare_class_scores
from graphmamba.tasks.metrics import REGRESSION
from graphmamba.tasks.regression import Regression, ReportsLabels
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.series.screening import doubts
from graphmamba.tasks.snapshots.metadata import EventMetadata, activity, head_counts
from graphmamba.tasks.snapshots.replay import Due, ReplayTask
from graphmamba.tasks.snapshots.tracker import Reading
from graphmamba.tasks.temporal_node.event_training import EventLabelTask
from graphmamba.tasks.temporal_node.model import Labeller, LabellerMetadata
from graphmamba.tasks.training import Scores, Setup, Task


class TemporalNodeTask(ReportsLabels, ReplayTask):
    model: Labeller

    def __init__(self, data: Labelled, setup: Setup) -> None:
        settings, model = setup.task, setup.model
        given, parts = data, split_by_time(data.step, "labels")
        self.ordered = data = data.by_structure(parts["val"].stop)
        history = data.history
        rows = {name: (data.step >= part.start) & (data.step < part.stop) for name, part in parts.items()}
        regression, names = None, history.nodes.names if isinstance(history, EventLog) else history.nodes
        if settings.objective == "regression":
            regression = Regression(data.y, rows, data.classes, lambda row: f"Node {quote(names[data.node[row]])}")
        elif any(settings.select_by == metric.name for metric in REGRESSION):
            check_monitor(settings.select_by, len(data.classes))
        elif uniform := [name for name in parts if len(data.y[rows[name]].unique()) < 2]:
            raise DataError(
                f"All labels of the {uniform[0]} period are of one class, so it can tell nothing. Add rows."
            )
        timeline: Timeline
        described = partial(LabellerMetadata, classes=data.classes, targets=regression.targets if regression else None)
        if isinstance(history, EventLog):
            events = EventMetadata.of(history, parts["train"].stop - 1, settings.robust)
            labeller = Labeller(described(events=events, series=None), settings, model)
            timeline = of_events = events.timeline(history)
            counts = head_counts(of_events)
        else:
            train_end = max(parts["train"].stop - 1, 1)
            series = SeriesMetadata.of(history, train_end, parts["val"].stop, 1, 1, True, bool(settings.robust))
            labeller = Labeller(described(events=None, series=series), settings, model)
            if series.num_edges is not None:
                labeller.edge_index.copy_(history.edges.index)
                labeller.edge_weight.copy_(history.edges.weight)
            timeline, counts = labeller.over_series(history), None
        if not timeline.steps or timeline.steps[0] >= parts["train"].stop - 1:
            raise DataError("The data start after the training labels end. Leave out the labels that come before them.")
        super().__init__(given, setup, timeline, {x: data.step[rows[x]].unique().tolist() for x in parts})
        self.model, self.counts, self.rows, self.regression = labeller, counts, rows, regression
        if regression is not None:
            regression.require_for(self.monitor)
            return
        self.class_counts = ClassCounts.of(data.y, rows, data.classes, data.unlabelled)
        # Average precision is of the classes that are not the commonest in training.
        self.rare = torch.arange(len(data.classes)) != data.y[rows["train"]].bincount().argmax()

    def warnings(self, refit: bool) -> list[str]:
        metadata, history = self.model.metadata, self.ordered.history
        if isinstance(history, EventLog):
            assert metadata.events is not None
            return super().warnings(refit) + metadata.events.far_features(history)
        assert metadata.series is not None
        return super().warnings(refit) + doubts(history, metadata.series)

    def _labels_of(self, due: Due) -> Tensor:
        return torch.arange(*torch.searchsorted(self.ordered.step, torch.tensor([due[0], due[-1] + 1])).tolist())

    def _logits(self, reading: Reading, rows: Tensor) -> Tensor:
        return self.model(reading, self.counts, self.ordered.node[rows], self.ordered.step[rows])

    def loss_of(self, reading: Reading, due: Due) -> Tensor:
        labels = self._labels_of(due)
        part = self.part(len(labels))
        rows = labels[part.rows]
        logits = self._logits(reading, rows)
        if self.regression is not None:
            return part.weighted(self.regression.loss(logits, rows), self.regression.terms(rows))
        return part.weighted(F.cross_entropy(logits, sent(self.ordered.y[rows], self.device)))

    def scored_on(self) -> list[Any]:
        return [self.data.node, self.data.step, self.data.y]

    def scores(self, part: str, quick: bool = False) -> Scores:
        logits = torch.cat([self._logits(x, self._labels_of(due)) for x, due in self.replay(self.wanted[part])])
        if self.regression is not None:
            return self.regression.scores(logits, part)
        return self._scores(logits.float().log_softmax(1).cpu(), part)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """``label_share`` is each class's share of the node's earlier labels, which the model is not given."""
        if self.regression is not None:
            return self.regression.references(self._latest_inputs(), part)
        data, rows, classes = self.ordered, self.rows[part], len(self.ordered.classes)
        earlier = Tally(data.node, data.step, F.one_hot(data.y, classes).float(), torch.ones(classes))
        prior = data.y[self.rows["train"]].bincount(minlength=classes) / self.rows["train"].sum()
        rules = {"label_share": earlier.before(data.node[rows], data.step[rows])[0] + prior}
        rules |= {} if data.rule is None else {data.rule[0]: data.rule[1][rows]}
        return {name: self._scores(F.normalize(x, 1).clamp(min=1e-6).log(), part) for name, x in rules.items()}

    def _latest_inputs(self) -> Tensor:
        """What a ridge regression reads for each label: the node's activity, or its latest readings."""
        node, step, timeline = self.ordered.node, self.ordered.step, self.timeline
        if self.counts is not None:
            return activity(self.counts, node, step)
        assert isinstance(timeline, SeriesTimeline)
        steps = step[:, None] - 1 - torch.arange(self.length)
        values = timeline.series.values[steps.clamp(min=0), node[:, None]].where(steps[:, :, None] >= 0, torch.nan)
        return standardised(values, timeline.mean[node, None], timeline.deviation[node, None]).flatten(1)

    def _scores(self, log_probabilities: Tensor, part: str) -> Scores:
        return rare_class_scores(log_probabilities, self.ordered.y[self.rows[part]], self.rare)


def build(data: Labelled | LabelledEvents, setup: Setup) -> Task:
    if isinstance(data, LabelledEvents):
        if setup.task.objective == "regression" or any(setup.task.select_by == x.name for x in REGRESSION):
            raise SettingError("Labels on single events are classes, and take no regression and none of its scores.")
        return EventLabelTask(data, setup)
    if setup.task.chunk is not None:
        raise SettingError("task.chunk counts events, and has no use with snapshots or a series. Use task.steps.")
    return TemporalNodeTask(data, setup)
