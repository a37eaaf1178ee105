"""What a model keeps of its training log, and how it reads any log with that."""

from typing import Self

import torch
from pydantic import PositiveInt
from torch import Tensor

from data_pipelines.events.counts import Counts, Kept
from data_pipelines.events.log import Cut, EventLog
from data_pipelines.events.timeline import EventTimeline
from data_pipelines.series.statistics import mean_and_deviation, standardised
from graphmamba.validation import Settings

RATES = (0.001, 0.2, 0.7, 0.95, 1.0)  # per snapshot: from its last seventh to all time
FLOOR = 1e-3  # of a count, under its logarithm


class ChunkSettings(Settings):
    steps: PositiveInt
    embedding: PositiveInt
    activity_features: bool


class EventMetadata(Settings):
    """``mean`` and ``deviation`` are those of the ``columns`` in training. No node is named."""

    cut: Cut
    bipartite: bool
    columns: tuple[str, ...]
    mean: list[float]
    deviation: list[float]

    @classmethod
    def of(cls, log: EventLog, train_end: int) -> Self:
        seen = torch.cat([log.features[log.step < train_end], torch.full((1, len(log.columns)), torch.nan)])
        mean, deviation = (x[0].tolist() for x in mean_and_deviation(seen[:, None], per_node=False))
        bipartite = log.nodes.is_target is not None
        return cls(cut=log.cut, bipartite=bipartite, columns=log.columns, mean=mean, deviation=deviation)

    def timeline(self, log: EventLog) -> EventTimeline:
        return EventTimeline(log, standardised(log.features, torch.tensor(self.mean), torch.tensor(self.deviation)))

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
    count, sums = counts.of_nodes(nodes.cpu(), step.cpu() if isinstance(step, Tensor) else step).tensor_split([1], 2)
    return torch.cat([scaled(count), sums / (1 + count)], 2).flatten(1).to(nodes.device)
