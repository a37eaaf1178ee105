"""What a model keeps of its training log, and how it reads any log with that."""

from typing import Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from data_pipelines.errors import and_more
from data_pipelines.events.counts import Counts, Kept
from data_pipelines.events.log import Cut, EventLog
from data_pipelines.events.scaling import LINEAR, is_far, standardised, usual_values
from data_pipelines.events.timeline import EventTimeline
from data_pipelines.tables.table import quote
from graphmamba.validation import Settings

RATES = (0.001, 0.2, 0.7, 0.95, 1.0)  # per snapshot: from its last seventh to all time
FLOOR = 1e-3  # of a count, under its logarithm


class ChunkSettings(Settings):
    steps: PositiveInt
    embedding: PositiveInt
    activity_features: bool
    robust: bool | None = None


class EventMetadata(Settings):
    """``mean`` and ``deviation`` are those of the ``columns`` in training. No node is named.

    ``ordinary`` holds each column's lowest and highest usual value, which only a warning goes by.
    """

    cut: Cut
    bipartite: bool
    columns: tuple[str, ...]
    mean: list[float]
    deviation: list[float]
    ordinary: list[tuple[float, float] | None] | None = None

    @classmethod
    def of(cls, log: EventLog, train_end: int, robust: bool | None = None) -> Self:
        """With ``robust``, a few far values have no part in the scale. They are read like all others."""
        seen = log.features[log.step < train_end].double().numpy().T
        usual = [usual_values(x) if robust else np.sort(x[~np.isnan(x)]) for x in seen]
        ordinary = [(float(x[0]), float(x[-1])) if len(x) and x[0] < x[-1] else None for x in usual]
        mean = [float(x.mean()) if len(x) else 0.0 for x in usual]
        deviation = [float(x.std()) if ends else 1.0 for x, ends in zip(usual, ordinary, strict=True)]
        bipartite = log.nodes.is_target is not None
        return cls(
            cut=log.cut, bipartite=bipartite, columns=log.columns, mean=mean, deviation=deviation, ordinary=ordinary
        )

    def standardised(self, features: Tensor) -> Tensor:
        return standardised(features, *torch.tensor([self.mean, self.deviation], dtype=torch.float64))

    def timeline(self, log: EventLog) -> EventTimeline:
        return EventTimeline(log, self.standardised(log.features))

    def far_features(self, log: EventLog) -> list[str]:
        """A warning that names the latest feature of ``log`` that lies far outside those of training, if one does."""
        far = np.zeros(log.features.shape, bool)
        assumed = [(x - LINEAR * y, x + LINEAR * y) for x, y in zip(self.mean, self.deviation, strict=True)]
        for column, ends in enumerate(self.ordinary or assumed):
            far[:, column] = ends is not None and is_far(log.features[:, column].numpy(), *ends)
        if not len(places := np.argwhere(far)):
            return []
        row, column = places[-1].tolist()
        source, target = (quote(log.nodes.names[end]) for end in log.ends[:, row])
        return [
            f"The event from {source} to {target} at {self.cut.shown(float(log.time[row]))} has "
            f"{float(log.features[row, column]):.10g} for {quote(self.columns[column])}, far outside the usual values "
            f"of training{and_more(len(places))}. It is used as it is. If it marks a gap, name it in "
            "dataset.missing_values."
        ]

    @property
    def activity_channels(self) -> int:
        return 2 * (1 + len(self.columns)) * len(RATES)


def head_counts(timeline: EventTimeline, earlier: Kept | None = None) -> Counts:
    return Counts(timeline.log, RATES, timeline.features, timed=True, earlier=earlier)


def scaled(counts: Tensor) -> Tensor:
    """0 for none, and about 1 for one."""
    return (counts / FLOOR).log1p() / 7


def activity(counts: Counts, nodes: Tensor, step: Tensor | int) -> Tensor:
    """How much each node has sent and received, and the mean features of that, over several spans of time."""
    count, sums = counts.of_nodes(nodes, step).tensor_split([1], 2)
    return torch.cat([scaled(count), sums / (1 + count)], 2).flatten(1)
