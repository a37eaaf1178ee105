"""What a model keeps of its training log, and how it reads any log with that."""

from typing import Self

import torch
from pydantic import PositiveInt
from torch import Tensor

from data_pipelines.errors import and_more
from data_pipelines.events.log import Cut, EventLog
from data_pipelines.series.faults import is_far, ordinary_range, tempered
from data_pipelines.tables.table import quote
from graphmamba.tasks.events.snapshots.blends import Blend
from graphmamba.tasks.events.snapshots.counts import Counts, Kept
from graphmamba.tasks.events.snapshots.seen import Seen
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from graphmamba.tasks.series.statistics import CLIP, mean_and_deviation, standardised
from graphmamba.validation import Settings

RATES = (0.001, 0.2, 0.7, 0.95, 1.0)  # per snapshot: from its last seventh to all time
FLOOR = 1e-3  # of a count, under its logarithm


class ChunkSettings(Settings):
    steps: PositiveInt
    embedding: PositiveInt
    activity_features: bool
    robust: bool
    calibrate: bool | None


class EventMetadata(Settings):
    """``mean`` and ``deviation`` are those of the ``columns`` in training. No node is named.

    ``ordinary`` holds each column's lowest and highest usual value, which only a warning goes by.
    ``blend`` is the rule that a model of links is served with, if any.
    """

    cut: Cut
    bipartite: bool
    columns: tuple[str, ...]
    mean: list[float]
    deviation: list[float]
    ordinary: list[tuple[float, float] | None] | None = None
    blend: Blend | None = None
    seen: Seen | None = None

    @classmethod
    def of(cls, log: EventLog, train_end: int, robust: bool | None = None) -> Self:
        """With ``robust``, a few far values cannot move the scale. They are read like all others."""
        seen = torch.cat([log.features[log.step < train_end], torch.full((1, len(log.columns)), torch.nan)])
        seen, ordinary = seen[:, None].double().sort(0).values, None  # sorted, so that ties in time change no digit
        if robust and log.columns:
            ends = ordinary_range(seen)
            seen = tempered(seen, ends)
            ordinary = [tuple(pair.tolist()) if pair.isfinite().all() else None for pair in ends[:, 0].T]
        mean, deviation = (x[0].tolist() for x in mean_and_deviation(seen, per_node=False))
        bipartite = log.nodes.is_target is not None
        return cls(
            cut=log.cut, bipartite=bipartite, columns=log.columns, mean=mean, deviation=deviation, ordinary=ordinary
        )

    def tested_from(self, log: EventLog, step: int, earlier: Self | None) -> Self:
        """Records where the test period starts. That must be after all that the ``earlier`` model of the log saw."""
        if earlier is not None and earlier.seen is not None:
            earlier.seen.refuse_test(log, step)
        return self.model_copy(update={"seen": Seen.of(log, step)})

    def standardised(self, features: Tensor) -> Tensor:
        return standardised(features.double(), *torch.tensor([self.mean, self.deviation], dtype=torch.float64))

    def timeline(self, log: EventLog) -> EventTimeline:
        return EventTimeline(log, self.standardised(log.features))

    def far_features(self, log: EventLog) -> list[str]:
        """A warning that names the latest feature of ``log`` that lies far outside those of training, if one does."""
        mean, deviation = torch.tensor([self.mean, self.deviation], dtype=torch.float64)
        ends = torch.stack([mean - CLIP * deviation, mean + CLIP * deviation])
        for column, pair in enumerate(self.ordinary or ()):
            ends[:, column] = ends.new_tensor(pair or (-torch.inf, torch.inf))
        if not len(places := is_far(log.features, ends).nonzero()):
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
