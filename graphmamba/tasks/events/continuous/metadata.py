"""What a model in continuous time keeps of its training log."""

from typing import Self

import numpy as np

from data_pipelines.events.log import EventLog
from data_pipelines.events.splits import PARTS, SplitLog
from data_pipelines.events.stray_times import usual_span
from graphmamba.tasks.events.blends import Blend
from graphmamba.tasks.events.continuous.events import DistinctEvents, Events
from graphmamba.tasks.events.continuous.features import SCALES
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.validation import Settings

SHORTEST_SCALE = 32  # events
RESOLUTION = 8  # ages are told apart down to this part of the usual gap


class ContinuousMetadata(Settings):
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
    def of(cls, data: SplitLog, earlier: Self | None) -> tuple[Self, DistinctEvents]:
        """Also returns the training events. ``earlier`` is that of the model which training starts from."""
        start = None if earlier is None else earlier.table
        table = EventMetadata.of(data.log, PARTS.index("val"), PARTS.index("test"), True, start)
        events = events_of(data.log, table)[data.rows("train")].distinct()
        gap, loops = float(np.median(np.diff(np.unique(events.time)))), bool((events.source == events.target).any())
        span = max(float(events.time[-1]) - usual_span(events.time)[0], gap)
        return cls(table=table, gap=gap, span=span, events=len(events), in_seconds=data.in_seconds, loops=loops), events

    @property
    def scales(self) -> list[float]:
        return np.geomspace(SHORTEST_SCALE, max(self.events, 8 * SHORTEST_SCALE), SCALES).tolist()

    @property
    def times(self) -> tuple[float, float]:
        return self.gap / RESOLUTION, self.span

    def next_after(self, time: float) -> float:
        """When the event after one at ``time`` is due."""
        return max(time + self.gap, float(np.nextafter(time, np.inf)))

    @property
    def blend(self) -> Blend | None:
        return self.table.blend

    def with_blend(self, blend: Blend | None) -> Self:
        return self.model_copy(update={"table": self.table.with_blend(blend)})


def events_of(log: EventLog, table: EventMetadata) -> Events:
    source, target = log.ends.numpy()
    return Events(source, target, log.time.numpy(), table.standardised(log.features).numpy())
