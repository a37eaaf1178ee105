"""Classification and regression of single events."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.events.event_labels import LabelledEvents
from data_pipelines.events.split_log import PARTS
from data_pipelines.tables.table import quote
from graphmamba.errors import SettingError
from graphmamba.tasks.events.continuous.metadata import LogMetadata, events_of, records_of
from graphmamba.tasks.events.continuous.replay import CHUNK, Replay
from graphmamba.tasks.events.continuous.training import chunks_of, measure
from graphmamba.tasks.temporal_node.earlier_labels import earlier_shares
from graphmamba.tasks.temporal_node.event_model import EventLabeller, own_features
from graphmamba.tasks.temporal_node.labels import LabelsOverTime
from graphmamba.tasks.temporal_node.model import LabellerMetadata
from graphmamba.tasks.training.task import Setup, Task


class EventLabelTask(LabelsOverTime, Task):
    """A step of training is a chunk of the log that has labels. Those without are read on the way."""

    model: EventLabeller
    data: LabelledEvents

    def __init__(self, data: LabelledEvents, setup: Setup) -> None:
        super().__init__(data, setup)
        history, event = data.history.by_structure()
        rows, order = event[data.rows].sort()
        data = replace(data, history=history, rows=rows, y=data.y[order])
        log = history.log
        parts = {name: log.step[rows] == number for number, name in enumerate(PARTS)}
        self.objective = self.objective_for(
            data, parts, setup, lambda row: f"An event from {quote(log.nodes.names[log.ends[0, rows[row]]])}"
        )
        self.monitor = self.objective.monitor
        if not setup.task.activity_features:
            raise SettingError("task.activity_features=false needs snapshots. Set dataset.period, or leave it out.")
        of_log, self.training_events = LogMetadata.of(history, setup.init_from and setup.init_from.metadata.log)
        targets = self.objective.targets
        metadata = LabellerMetadata(
            classes=data.classes, events=None, series=None, log=of_log, own_features=data.own_features, targets=targets
        )
        self.model = EventLabeller(metadata, setup.task, setup.model)
        self.events, self.labelled = events_of(log, of_log.table), records_of(log, of_log.table, data.rows.numpy())

        chunks, time = chunks_of(self.training_events, self.model.scorer.settings.chunk), self.training_events.time
        ends = np.searchsorted(self.labelled.time, [time[chunk.stop - 1] for chunk in chunks], "right").tolist()
        self.chunks = [(x, slice(a, b)) for x, a, b in zip(chunks, [0, *ends], ends, strict=False) if a < b]
        self.steps_per_epoch, self._labels_per_step = len(self.chunks), ends[-1] / len(self.chunks)

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) + self.model.scorer.metadata.table.far_features(self.data.history.log)

    def fit_closed_forms(self) -> bool:
        measure(self.model.scorer, self.training_events)
        return True

    def loss(self, step: int) -> Tensor:
        if not step:
            self._ledger = self.model.scorer.start()
        (chunk, labels), ledger = self.chunks[step], self._ledger
        Replay(self.model.scorer, self.training_events[ledger.tick : chunk.start], ledger).advance()
        part = self.part(labels.stop - labels.start)
        asked, rows = self.labelled[labels][part.rows], torch.arange(labels.start, labels.stop)[part.rows]
        passage, answers = ledger.read(self.training_events[chunk], asked)
        outputs = self.model.scorer(ledger, passage, answers, torch.from_numpy(asked.features))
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
        ends = {end: (getattr(self.labelled, end), self.labelled.time) for end in ("source", "target")}
        return {f"{end}_share": earlier_shares(x, self.objective.y, x, prior) for end, x in ends.items()}
