"""What a saved model keeps of its training log, and how it reads any log with that."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from data_pipelines.events.log import EventLog
from data_pipelines.events.sequence import Events, Records
from data_pipelines.events.split_log import PARTS, SplitLog
from data_pipelines.events.stray_times import usual_span
from graphmamba.tasks.events.continuous.ledger_kernels import SCALES
from graphmamba.tasks.events.snapshots.metadata import EventMetadata
from graphmamba.validation import Rate, Settings

SHORTEST_SCALE = 32  # events
RESOLUTION = 8  # ages are told apart down to this part of the usual gap
LONG_PAUSE = 100  # usual gaps


class NetworkSettings(Settings):
    chunk: PositiveInt
    embedding: PositiveInt
    pair_channels: PositiveInt
    partners: int = Field(ge=1, le=256)
    dropout: Rate
    output_limit: PositiveFloat | None
    latest_only: bool


class LogMetadata(Settings):
    """All of it is measured on the training events. No node is named.

    Attributes:
        table: How the log was written, and the scaling of its features.
        gap: The median time from one event to the next later one.
        span: The time that training covers, without stray events.
        events: The number of distinct events in it.
        in_seconds: Whether the times count seconds.
        loops: Whether a node had an event with itself. If not, it is never its own candidate.
    """

    table: EventMetadata
    gap: float
    span: float
    events: int
    in_seconds: bool
    loops: bool

    @classmethod
    def of(cls, data: SplitLog, earlier: Self | None = None) -> tuple[Self, Events]:
        """Also returns the training events. ``earlier`` is that of the model which training starts from."""
        log, table = data.log, EventMetadata.of(data.log, 1, robust=True)
        table = table.tested_from(log, PARTS.index("test"), None if earlier is None else earlier.table)
        events = events_of(log, table, data.rows("train"))
        gap = float(np.median(np.diff(np.unique(events.time))))
        span = max(events.time[-1] - usual_span(events.time)[0], gap)
        loops = bool((events.source == events.target).any())
        metadata = cls(
            table=table, gap=gap, span=float(span), events=len(events), in_seconds=data.in_seconds, loops=loops
        )
        return metadata, events

    @property
    def scales(self) -> list[float]:
        return np.geomspace(SHORTEST_SCALE, max(self.events, 8 * SHORTEST_SCALE), SCALES).tolist()

    @property
    def times(self) -> tuple[float, float]:
        return self.gap / RESOLUTION, self.span

    @property
    def pause(self) -> float:
        """A gap so long that the time after it may be mistyped."""
        return min(LONG_PAUSE * self.gap, self.span)


def records_of(log: EventLog, table: EventMetadata, rows: np.ndarray | slice = slice(None)) -> Records:
    source, target = log.ends.numpy()[:, rows]
    return Records(source, target, log.time.numpy()[rows], table.standardised(log.features[rows]).numpy())


def events_of(log: EventLog, table: EventMetadata, rows: np.ndarray | slice = slice(None)) -> Events:
    return Events.of(records_of(log, table, rows))
