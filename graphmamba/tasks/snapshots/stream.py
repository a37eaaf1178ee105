"""Feeds a saved model a log of events, a period at a time."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.counts import Counts, Kept
from data_pipelines.events.log import Nodes, build_log, no_rows, without_strays
from data_pipelines.events.tally import LONG_AGO
from data_pipelines.events.timeline import EventTimeline, Timeline
from graphmamba.tasks.predictor import Predictor
from graphmamba.tasks.snapshots.metadata import EventMetadata, head_counts
from graphmamba.tasks.snapshots.reading import read_later
from graphmamba.tasks.snapshots.tracker import Memory, Reading
from graphmamba.tasks.stream_state import read_state, with_prefix, write_state


@torch.no_grad()
def take_in(model: Any, timeline: Timeline, memory: Memory) -> None:
    memory.grow(timeline.nodes)
    for span in timeline.spans(model.settings.steps) if timeline.steps else ():
        model.tracker(timeline.chunk(span), memory).commit()


class EventStream:
    """Keeps each node's state and each pair's counts, so an update reads its own events alone."""

    def __init__(self, predictor: Predictor, metadata: EventMetadata, saved: str | Path | None) -> None:
        self._predictor, self._model, self._metadata = predictor, predictor.model, metadata
        self._nodes, self._step = Nodes.none(metadata.bipartite), LONG_AGO
        self._memory = self._model.tracker.start(0, predictor.device)
        self._kept: Kept = {}
        self._counts: Counts | None = None
        if saved is not None:
            self._restore(Path(saved))

    @property
    def next_period(self) -> str:
        """The start of the snapshot that ``predict`` is about."""
        return self._metadata.cut.start_of(self._step)

    def update(self, events: Any, **reading: Any) -> None:
        """Takes the events of one or more whole periods after the last. A table without rows is one empty period.

        Names may be new. Events that are refused change nothing.
        """
        metadata = self._metadata
        rows = read_later(self._predictor, metadata, events, reading)
        if not len(rows.time):
            self._step += len(self._nodes) > 0
            return
        rows = without_strays(rows, metadata.cut, self._step if len(self._nodes) else None)
        if not len(rows.time):
            return
        log = build_log(rows, metadata.cut, self._nodes, max(self._step, 0))
        if log.step[0] < self._step:
            raise DataError(
                f"{rows.name} has an event at {metadata.cut.shown(float(log.time[0]))}, but the stream has all before "
                f"{self.next_period}. Give whole periods, each once."
            )
        for message in metadata.far_features(log):
            warnings.warn(message, stacklevel=2)
        timeline = metadata.timeline(log)
        self._kept = self.count(timeline, self._kept).kept()
        take_in(self._model, timeline, self._memory)
        self._nodes, self._step, self._counts = log.nodes, int(log.step[-1]) + 1, None

    def current(self) -> tuple[Reading, Counts, Tensor]:
        """What the model knows after the last event, and the nodes that can be sources."""
        if not len(self._nodes):
            raise DataError("There are no events to predict from.")
        is_target = self._nodes.is_target
        sources = torch.arange(len(self._nodes)) if is_target is None else (~is_target).nonzero()[:, 0]
        return Reading.of(self._memory), self._current_counts(), sources

    def count(self, timeline: EventTimeline, earlier: Kept) -> Counts:
        return head_counts(timeline, earlier)

    def _current_counts(self) -> Counts:
        """The kept counts, with no further events."""
        if self._counts is None:
            metadata = self._metadata
            timeline = metadata.timeline(build_log(no_rows(metadata.columns), metadata.cut, self._nodes))
            self._counts = self.count(timeline, self._kept)
        return self._counts

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        memory, nodes = self._memory, self._nodes
        tensors = {"last": memory.last, "output": memory.output} | {f"state.{k}": x for k, x in memory.state.items()}
        tensors |= {f"{name}.{index}": x for name, parts in self._kept.items() for index, x in enumerate(parts)}
        tensors |= {} if nodes.is_target is None else {"is_target": nodes.is_target}
        notes = {"names": json.dumps(nodes.names), "step": str(self._step)}
        write_state(Path(path), self._model, self._described(), tensors, notes)

    def _restore(self, path: Path) -> None:
        tensors, notes = read_state(path, self._model, self._described())
        self._nodes = Nodes(tuple(json.loads(notes["names"])), tensors.get("is_target"))
        moved = {name: x.to(self._predictor.device) for name, x in tensors.items()}
        self._memory = Memory(moved["last"], moved["output"], with_prefix(moved, "state."))
        self._step = int(notes["step"])
        for name in ("nodes", "pairs") * bool(self._nodes.names):
            self._kept[name] = tuple(tensors[f"{name}.{index}"] for index in range(4))

    def _described(self) -> object:
        """What tells two models apart beside their weights, of which a rule has none."""
        cut, head = self._metadata.cut, self._model.head
        return [cut.origin, cut.period, cut.count, getattr(head, "decay", None)]
