"""Trains on a timeline: an epoch replays the training period from its start."""

from collections.abc import Sequence

from torch import Tensor

from graphmamba.tasks.events.snapshots.encoder import NodeOutputs
from graphmamba.tasks.events.snapshots.timeline import Timeline
from graphmamba.tasks.training.task import Task

PROBED = 32  # snapshots


class SnapshotTask(Task):
    """A step of training reads one chunk, and is scored on the snapshots that follow those of the chunk."""

    def follow(self, timeline: Timeline, wanted: dict[str, list[int]]) -> None:
        """``wanted`` holds, for each part, the sorted steps that have something to predict."""
        self.timeline, self.wanted = timeline, wanted
        self.steps_per_epoch = sum(bool(steps) for _, steps in timeline.plan(self.settings.steps, wanted["train"]))

    def loss(self, step: int) -> Tensor:
        if step == 0:
            self._epoch = self.model.tracker.replay(self.timeline, self.wanted["train"])
        return self.loss_of(*next(self._epoch))

    def loss_of(self, outputs: NodeOutputs, steps: Sequence[int]) -> Tensor:
        raise NotImplementedError

    def probe(self) -> None:
        """One long chunk of the training period, from no state."""
        span = max(self.timeline.spans(PROBED, self.wanted["val"][0])[-2:], key=len)
        self.model.tracker(self.timeline.chunk(span), self.model.tracker.start(self.timeline.nodes))
