"""Trains on labels that change, beside rules on the earlier labels, with which a network may be blended."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError, quote
from data_pipelines.events.labels import EventLabels, NodeLabels
from data_pipelines.events.splits import PARTS, split_steps
from data_pipelines.events.ties import by_structure
from graphmamba.errors import SettingError
from graphmamba.tasks.events.blends import Blend, choose_blend
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata, events_of
from graphmamba.tasks.events.continuous.replay import CHUNK, Replay
from graphmamba.tasks.events.labels.earlier_labels import earlier_shares
from graphmamba.tasks.events.labels.model import EventLabeller, LabelMetadata, NodeLabeller, WithLabels, own_features
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.events.snapshots.counts import Counts
from graphmamba.tasks.events.snapshots.encoder import NodeOutputs
from graphmamba.tasks.events.snapshots.timeline import EventTimeline, Timeline
from graphmamba.tasks.events.snapshots.training import SnapshotTask
from graphmamba.tasks.objective.classes import Classes, RankedClasses
from graphmamba.tasks.objective.outputs import Calibration
from graphmamba.tasks.objective.task import LabelTask, calibrates
from graphmamba.tasks.training.breakdown import stretches
from graphmamba.tasks.training.task import Scores, Setup


class LabelsOverTime(LabelTask):
    """A subclass also implements ``label_rules``."""

    classes_objective = RankedClasses

    def label_rules(self, prior: Tensor) -> dict[str, Tensor]:
        """``[labels, classes]`` probabilities from earlier labels, which the network is not given."""
        raise NotImplementedError

    @cached_property
    def _prior(self) -> Tensor:
        return self.objective.prior if isinstance(self.objective, Classes) else torch.zeros(0)

    @cached_property
    def _rules(self) -> dict[str, Tensor]:
        return self.label_rules(self._prior) if len(self._prior) else {}

    def calibrate(self) -> None:
        super().calibrate()
        if not (self._rules and calibrates(self.run_setup)):
            return
        outputs = self.outputs("val")

        def served_with(blend: Blend) -> WithLabels:
            calibration = self.objective.calibration(self._blended(outputs, "val", blend))
            return WithLabels(blend=blend, serving=calibration, prior=tuple(self._prior.tolist()))

        blend = choose_blend(
            self.objective.scores(outputs, "val", self.calibration),
            self._rule_scores("val"),
            {self.monitor: -1 if self.monitor == "loss" else 1},
            lambda blends: [self._scores_with(outputs, "val", served_with(x)) for x in blends],
        )
        self.model.metadata = self.model.metadata.model_copy(update={"with_labels": blend and served_with(blend)})

    def scores(self, part: str, quick: bool = False) -> Scores:
        if (chosen := self.model.metadata.with_labels) is None:
            return super().scores(part)
        return self._scores_with(self.outputs(part), part, chosen)

    def served(self, part: str) -> tuple[Tensor, Calibration]:
        if (chosen := self.model.metadata.with_labels) is None:
            return super().served(part)
        return self._blended(self.outputs(part), part, chosen.blend), chosen.serving

    def reference_scores(self, part: str) -> dict[str, Scores]:
        if self.model.metadata.with_labels is not None:
            return self._rule_scores(part) | {"without labels": super().scores(part)}
        others = {name: x for name, x in super().reference_scores(part).items() if name != "majority"}
        return self._rule_scores(part) | others

    def _rule_scores(self, part: str) -> dict[str, Scores]:
        return {name: self.scores_of_rule(x, part) for name, x in self._rules.items()}

    def scores_of_rule(self, probabilities: Tensor, part: str) -> Scores:
        return self.objective.scores(probabilities[self.objective.parts[part]].clamp(min=1e-6).log(), part)

    def _blended(self, outputs: Tensor, part: str, blend: Blend) -> Tensor:
        return blend.of(outputs.log_softmax(1), self._rules[blend.rule][self.objective.parts[part]])

    def _scores_with(self, outputs: Tensor, part: str, chosen: WithLabels) -> Scores:
        return self.objective.scores(self._blended(outputs, part, chosen.blend), part, chosen.serving)

    def serving_remarks(self) -> list[str]:
        if (chosen := self.model.metadata.with_labels) is None:
            return super().serving_remarks()
        return [
            f"The network lost to {chosen.blend.rule} on validation, so this run scores {chosen.blend.described}. "
            "Give predict the labels so far, as labels=.",
            *chosen.serving.remarks(self.objective.names),
        ]


class NodeLabelTask(LabelsOverTime, SnapshotTask):
    """Labels of nodes. A subclass orders its nodes, takes the labels so ordered, and then follows its timeline."""

    counts: Counts | None = None

    def __init__(self, data: NodeLabels, setup: Setup) -> None:
        super().__init__(data, setup)
        self.parts = split_steps(data.step, "labels")

    def take_labels(self, labels: NodeLabels, names: Sequence[str]) -> None:
        rows = {name: (labels.step >= part.start) & (labels.step < part.stop) for name, part in self.parts.items()}
        self.labels, node = labels, labels.node.numpy()
        self.objective = self.objective_for(labels, rows, self.run_setup, lambda row: f"Node {quote(names[node[row]])}")
        self.monitor = self.objective.monitor

    def follow_labels(self, timeline: Timeline) -> None:
        if not timeline.steps or timeline.steps[0] >= self.parts["train"].stop - 1:
            raise DataError("The data start after the training labels end. Leave out the labels that come before them.")
        self.follow(timeline, {x: self.labels.step[rows].unique().tolist() for x, rows in self.objective.parts.items()})

    def label_groups(self) -> Tensor:
        groups = torch.zeros_like(self.labels.step)
        for rows in self.objective.parts.values():
            steps, place = self.labels.step[rows].unique(return_inverse=True)
            groups[rows] = stretches(len(steps))[place]
        return groups

    def _rows_of(self, steps: Sequence[int]) -> Tensor:
        return torch.arange(*torch.searchsorted(self.labels.step, torch.tensor([steps[0], steps[-1] + 1])).tolist())

    def _logits(self, outputs: NodeOutputs, rows: Tensor) -> Tensor:
        return self.model(outputs, self.counts, self.labels.node[rows], self.labels.step[rows])

    def loss_of(self, outputs: NodeOutputs, steps: Sequence[int]) -> Tensor:
        part = self.part(len(rows := self._rows_of(steps)))
        return self.label_loss(self._logits(outputs, rows[part.rows]), rows[part.rows], part)

    def scored_on(self) -> list[Any]:
        return [self.data.node, self.data.step, self.data.y]

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        replay = self.model.tracker.replay(self.timeline, self.wanted[part])
        return torch.cat([self._logits(outputs, self._rows_of(steps)) for outputs, steps in replay]).float().cpu()

    def label_rules(self, prior: Tensor) -> dict[str, Tensor]:
        node, step = self.labels.node, self.labels.step
        return {"label_share": earlier_shares((node, step, self.labels.y), node, step, prior)}


class SnapshotLabelTask(NodeLabelTask):
    counts: Counts

    def __init__(self, data: NodeLabels, setup: Setup) -> None:
        super().__init__(data, setup)
        train_end, test_start = self.parts["train"].stop - 1, self.parts["test"].start
        log, _, number = by_structure(data.history, int((data.history.step < test_start).sum()))
        self.take_labels(data.renumbered(log, number), log.nodes.names)
        earlier = setup.init_from and setup.init_from.metadata.events
        self._log = events = EventMetadata.of(log, train_end, test_start, setup.task.robust, earlier)
        metadata = LabelMetadata.of(data.classes, self.objective.targets, events=events)
        self.model = NodeLabeller(metadata, setup.task, setup.model)
        self.follow_labels(timeline := EventTimeline(log, events.standardised(log.features), cached=True))
        self.counts = self.model.counts(timeline)

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) + self._log.far_features(self.labels.history)

    def ridge_features(self) -> Tensor:
        return self.counts.activity(self.labels.node, self.labels.step)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """Bitcoin-OTC has a rule of its own: the share of the user's ratings so far that were negative."""
        found, log = super().reference_scores(part), self.labels.history
        if self.run_setup.dataset["name"] == "bitcoin_otc":
            ratings = log.ends[1], log.step, log.features[:, log.columns.index("negative")].long()
            share = earlier_shares(ratings, self.labels.node, self.labels.step, torch.zeros(2))[:, 1]
            found["negative_share"] = self.scores_of_rule(torch.stack([1 - share, share], 1), part)
        return found


class EventLabelTask(LabelsOverTime):
    """A step of training is a chunk of the log that has labels. Those without are read on the way."""

    model: EventLabeller

    def __init__(self, data: EventLabels, setup: Setup) -> None:
        super().__init__(data, setup)
        if not setup.task.activity_features:
            raise SettingError("task.activity_features=false needs snapshots. Set dataset.period, or leave it out.")
        history, event = data.history.by_structure()
        (rows, order), log = event[data.rows].sort(), history.log
        parts = {name: log.step[rows] == number for number, name in enumerate(PARTS)}
        labels = replace(data, history=history, rows=rows, y=data.y[order])
        self.objective = self.objective_for(labels, parts, setup, lambda row: f"The {log.describe(int(rows[row]))}")
        self.monitor = self.objective.monitor
        of_log, self.training_events = ContinuousMetadata.of(history, setup.init_from and setup.init_from.metadata.log)
        metadata = LabelMetadata.of(data.classes, self.objective.targets, log=of_log, own_features=data.own_features)
        self.model, events = EventLabeller(metadata, setup.task, setup.model), events_of(log, of_log.table)
        self.events, self.labelled = events.distinct(), events[rows.numpy()]

        chunks, time = self.training_events.chunks(setup.task.chunk), self.training_events.time
        ends = np.searchsorted(self.labelled.time, [time[chunk.stop - 1] for chunk in chunks], "right").tolist()
        self.chunks = [(x, torch.arange(a, b)) for x, a, b in zip(chunks, [0, *ends], ends, strict=False) if a < b]
        self.steps_per_epoch, self._labels_per_step = len(self.chunks), ends[-1] / len(self.chunks)

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) + self.model.scorer.metadata.table.far_features(self.data.history.log)

    def fit_closed_forms(self) -> bool:
        self.model.scorer.measure(self.training_events)
        return True

    def loss(self, step: int) -> Tensor:
        if not step:
            self._state = self.model.start()
        (chunk, rows), state = self.chunks[step], self._state
        Replay(self.model.scorer, self.training_events[state.tick : chunk.start], state).advance()
        part = self.part(len(rows))
        rows = rows[part.rows]
        outputs = self.model(state, self.training_events[chunk], self.labelled[rows.numpy()])
        return part.weighted(self.objective.loss(outputs, rows) * (part.size / self._labels_per_step))

    def probe(self) -> None:
        Replay(self.model.scorer, self.training_events[-CHUNK:]).advance()

    def scored_on(self) -> list[Any]:
        log = self.data.history.log
        return [log.ends, log.time, log.step, self.data.rows, self.data.y]

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        return Replay(self.model.scorer, self.events).ask(self.labelled[self.objective.parts[part].numpy()])[0]

    def ridge_features(self) -> Tensor:
        return own_features(self.labelled)

    def label_rules(self, prior: Tensor) -> dict[str, Tensor]:
        """Each class's share of the earlier labels of the source, and of the target."""
        time, ends = self.labelled.time, {"source_share": self.labelled.source, "target_share": self.labelled.target}
        return {name: earlier_shares((x, time, self.objective.y), x, time, prior) for name, x in ends.items()}
