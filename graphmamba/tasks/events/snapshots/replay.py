"""What the tasks on a timeline share: an epoch replays the training period from its start."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from graphmamba.tasks.events.snapshots.timeline import EventTimeline, Timeline
from graphmamba.tasks.events.snapshots.tracker import Reading
from graphmamba.tasks.training.task import Setup, Task

PROBED = 32  # snapshots
Due = Sequence[int]


class ReplayTask(Task):
    """A step of training reads one chunk, and is scored on the snapshots that follow those of the chunk.

    ``wanted`` holds, for each part, the sorted steps that have something to predict.
    """

    def __init__(self, data: Any, setup: Setup, timeline: Timeline, wanted: dict[str, list[int]]) -> None:
        super().__init__(data, setup)
        self.timeline, self.length, self.wanted = timeline, setup.task.steps, wanted
        # The cells of events take little room, and some time to make. Those of a series are the other way round.
        self._chunk = cache(timeline.chunk) if isinstance(timeline, EventTimeline) else timeline.chunk
        self.steps_per_epoch = sum(bool(due) for _, due in self._plan(wanted["train"]))

    def _plan(self, wanted: Due) -> list[tuple[range | None, Due]]:
        """Each chunk that ``wanted`` needs, with those of them that come after its start and by its end."""
        spans: Sequence[range | None] = self.timeline.spans(self.length, wanted[-1]) or [None]
        ends = [len(wanted) if span is None else bisect_right(wanted, span.stop) for span in spans]
        return [(span, wanted[start:end]) for span, start, end in zip(spans, [0, *ends], ends, strict=False)]

    def replay(self, wanted: Due) -> Iterator[tuple[Reading, Due]]:
        """Carries the state from the first snapshot on, and stops wherever something is wanted."""
        memory = self.model.tracker.start(self.timeline.nodes, self.device)
        for span, due in self._plan(wanted):
            with torch.set_grad_enabled(torch.is_grad_enabled() and bool(due)):
                reading = Reading.of(memory) if span is None else self.model.tracker(self._chunk(span), memory)
            if due:
                yield reading, due
            reading.commit()

    def loss(self, step: int) -> Tensor:
        if step == 0:
            self._training = self.replay(self.wanted["train"])
        return self.loss_of(*next(self._training))

    def loss_of(self, reading: Reading, due: Due) -> Tensor:
        raise NotImplementedError

    def probe(self) -> None:
        """One long chunk of the training period, from no state."""
        span = max(self.timeline.spans(PROBED, self.wanted["val"][0])[-2:], key=len)
        self.model.tracker(self.timeline.chunk(span), self.model.tracker.start(self.timeline.nodes, self.device))
