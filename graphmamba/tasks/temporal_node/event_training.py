"""Classification of single events."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.devices import sent
from data_pipelines.errors import DataError
from data_pipelines.events.event_labels import LabelledEvents
from data_pipelines.events.split_log import PARTS
from graphmamba.errors import SettingError
from graphmamba.tasks.class_counts import ClassCounts, ReportsClasses
from graphmamba.tasks.classification import rare_class_scores
from graphmamba.tasks.continuous.metadata import LogMetadata, events_of, records_of
from graphmamba.tasks.continuous.replay import CHUNK, Replay
from graphmamba.tasks.continuous.training import chunks_of, measure
from graphmamba.tasks.temporal_node.event_model import EventLabeller
from graphmamba.tasks.temporal_node.model import LabellerMetadata
from graphmamba.tasks.training import Scores, Setup, Task


class EventLabelTask(ReportsClasses, Task):
    """A step of training is a chunk of the log that has labels. Those without are read on the way."""

    model: EventLabeller
    data: LabelledEvents

    def __init__(self, data: LabelledEvents, setup: Setup) -> None:
        super().__init__(data, setup)
        history, event = data.history.by_structure()
        rows, order = event[data.rows].sort()
        self.ordered = data = replace(data, history=history, rows=rows, y=data.y[order])
        log = history.log
        self.rows = {name: log.step[data.rows] == number for number, name in enumerate(PARTS)}
        if uniform := [name for name in PARTS if len(data.y[self.rows[name]].unique()) < 2]:
            raise DataError(f"The labels of the {uniform[0]} period have fewer than two classes. Add rows.")
        if not setup.task.activity_features:
            raise SettingError("task.activity_features=false needs snapshots. Set dataset.period, or leave it out.")
        of_log, self.training_events = LogMetadata.of(data.history)
        metadata = LabellerMetadata(
            classes=data.classes, events=None, series=None, log=of_log, own_features=data.own_features
        )
        self.model = EventLabeller(metadata, setup.task, setup.model)
        self.events, self.labelled = events_of(log, of_log.table), records_of(log, of_log.table, data.rows.numpy())
        self.class_counts = ClassCounts.of(data.y, self.rows, data.classes, data.unlabelled)
        self.rare = torch.arange(len(data.classes)) != data.y[self.rows["train"]].bincount().argmax()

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
        asked, y = self.labelled[labels][part.rows], sent(self.ordered.y[labels][part.rows], self.device)
        passage, answers = ledger.read(self.training_events[chunk], asked)
        logits = self.model.scorer(ledger, passage, answers, torch.from_numpy(asked.features))
        return part.weighted(F.cross_entropy(logits, y, reduction="sum") / self._labels_per_step * (part.size / len(y)))

    def probe(self) -> None:
        Replay(self.model.scorer, self.training_events[-CHUNK:]).advance()

    def scored_on(self) -> list[Any]:
        log = self.data.history.log
        return [log.ends, log.time, log.step, self.data.rows, self.data.y]

    def scores(self, part: str, quick: bool = False) -> Scores:
        logits = Replay(self.model.scorer, self.events).ask(self.labelled[self.rows[part].numpy()])[0]
        return rare_class_scores(logits.log_softmax(1), self.ordered.y[self.rows[part]], self.rare)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """Each class's share of the earlier labels of the source, and of the target. The model is given no labels."""
        y, rows, found = F.one_hot(self.ordered.y, len(self.rare)), self.rows[part], {}
        moment = torch.from_numpy(self.labelled.time).unique(return_inverse=True)[1]
        for name, nodes in (("source_share", self.labelled.source), ("target_share", self.labelled.target)):
            owner = torch.from_numpy(nodes) << 32
            stamps, order = (owner + moment).sort()
            sums = F.pad(y[order].cumsum(0), (0, 0, 1, 0))
            earlier = sums[torch.searchsorted(stamps, owner + moment)] - sums[torch.searchsorted(stamps, owner)]
            shares = F.normalize(earlier[rows] + y[self.rows["train"]].float().mean(0), 1)
            found[name] = rare_class_scores(shares.clamp(min=1e-6).log(), self.ordered.y[rows], self.rare)
        return found
