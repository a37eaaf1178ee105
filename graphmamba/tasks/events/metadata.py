"""What a model keeps of its training log, and how it reads any log with that."""

import hashlib
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import and_more, quote
from data_pipelines.events.log import EventLog, EventRows
from data_pipelines.events.times import TimeAxis
from data_pipelines.series.faults import is_far, ordinary_range, tempered
from graphmamba.errors import SettingError
from graphmamba.scaling import CLIP, mean_and_deviation, standardised
from graphmamba.tasks.events.blends import Blend
from graphmamba.validation import Settings


class TrainedSpan(Settings):
    """The first and the last event of training and validation: each one's time, and a hash of its two names."""

    events: tuple[tuple[float, str], tuple[float, str]]

    @classmethod
    def of(cls, log: EventLog, test_start: int) -> Self:
        last = max(int((log.step < test_start).sum()) - 1, 0)
        return cls(events=((float(log.time[0]), _hashed(log, 0)), (float(log.time[last]), _hashed(log, last))))

    def refuse_test(self, log: EventLog, test_start: int) -> None:
        """Refuses a test period that begins within the span. A log with neither event is another one."""
        time, until = log.time.numpy(), self.events[1][0]
        is_same = any(_hashed(log, row) == names for then, names in self.events for row in np.flatnonzero(time == then))
        if is_same and (time[log.step.numpy() >= test_start] <= until).any():
            raise SettingError(
                f"The model of init_from has seen this log up to {log.axis.shown(until)}, and this run's test period "
                "begins before that. Add later events, set a later dataset.split, or leave init_from out."
            )


def _hashed(log: EventLog, row: Any) -> str:
    return hashlib.sha256(repr(log.names_of(row)).encode()).hexdigest()[:8]


class EventMetadata(Settings):
    """``mean`` and ``deviation`` are those of the ``columns`` in training. No node is named.

    ``ordinary`` holds each column's lowest and highest usual value, which only a warning goes by.
    ``blend`` is the rule that a model of links is served with, if any.
    """

    cut: TimeAxis
    bipartite: bool
    columns: tuple[str, ...]
    mean: list[float]
    deviation: list[float]
    ordinary: list[tuple[float, float] | None] | None
    blend: Blend | None
    seen: TrainedSpan | None

    @classmethod
    def of(cls, log: EventLog, train_end: int, test_start: int, robust: bool, earlier: Self | None) -> Self:
        """``earlier`` is that of the model which training starts from.

        With ``robust``, a few far values cannot move the scale. They are read like all others.
        """
        if earlier is not None and earlier.seen is not None:
            earlier.seen.refuse_test(log, test_start)
        values = torch.cat([log.features[log.step < train_end], torch.full((1, len(log.columns)), torch.nan)])
        values, ordinary = values[:, None].double().sort(0).values, None  # sorted, so that ties in time change no digit
        if robust and log.columns:
            ends = ordinary_range(values)
            values = tempered(values, ends)
            ordinary = [tuple(pair.tolist()) if pair.isfinite().all() else None for pair in ends[:, 0].T]
        mean, deviation = (x[0].tolist() for x in mean_and_deviation(values, per_node=False))
        return cls(
            cut=log.axis,
            bipartite=log.nodes.is_target is not None,
            columns=log.columns,
            mean=mean,
            deviation=deviation,
            ordinary=ordinary,
            blend=None,
            seen=TrainedSpan.of(log, test_start),
        )

    def with_blend(self, blend: Blend | None) -> Self:
        return self.model_copy(update={"blend": blend})

    def standardised(self, features: Tensor) -> Tensor:
        return standardised(features.double(), *torch.tensor([self.mean, self.deviation], dtype=torch.float64))

    def far_features(self, events: EventLog | EventRows) -> list[str]:
        """A warning that names the latest feature that lies far outside those of training, if one does."""
        mean, deviation = torch.tensor([self.mean, self.deviation], dtype=torch.float64)
        ends = torch.stack([mean - CLIP * deviation, mean + CLIP * deviation])
        for column, pair in enumerate(self.ordinary or ()):
            ends[:, column] = ends.new_tensor(pair or (-torch.inf, torch.inf))
        if not len(places := is_far(torch.as_tensor(events.features), ends).nonzero().numpy()):
            return []
        row, column = places[np.asarray(events.time)[places[:, 0]].argsort(kind="stable")[-1]]
        return [
            f"The {events.describe(row)} has {float(events.features[row, column]):.10g} for "
            f"{quote(self.columns[column])}, far outside the usual values of training{and_more(len(places))}. It is "
            "used as it is. If it marks a gap, name it in dataset.missing_values."
        ]
