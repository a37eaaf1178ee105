"""Feeds a saved model a log of events, a period at a time."""

import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import Nodes, Rows, build_log, long_pause, no_rows, times_of
from data_pipelines.events.stray_times import last_certain
from data_pipelines.events.tally import LONG_AGO
from graphmamba.tasks.events.snapshots.counts import Counts, Kept
from graphmamba.tasks.events.snapshots.metadata import EventMetadata, head_counts
from graphmamba.tasks.events.snapshots.reading import read_later
from graphmamba.tasks.events.snapshots.timeline import EventTimeline, Timeline
from graphmamba.tasks.events.snapshots.tracker import Memory, Reading
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.serving.stream_state import read_state, with_prefix, write_state

PAUSE = 2  # snapshots from one event to the next, beyond which its time may be mistyped


@torch.no_grad()
def take_in(model: Any, timeline: Timeline, memory: Memory) -> Memory:
    """The memory after ``timeline``. The one that is given stays as it is."""
    memory = memory.grown(timeline.nodes)
    for span in timeline.spans(model.settings.steps) if timeline.steps else ():
        model.tracker(timeline.chunk(span), memory).commit()
    return memory


@dataclass(frozen=True)
class _Past:
    """What the model knows of all snapshots before ``step``."""

    nodes: Nodes
    step: int
    memory: Memory
    kept: Kept


class EventStream:
    """Keeps each node's state and each pair's counts, so an update reads its own events alone.

    A few events after a long pause may have a mistyped time. They are read, and also held apart from what is settled,
    so that the log can go on before them. They then wait until it reaches their period.
    """

    def __init__(self, predictor: Predictor, metadata: EventMetadata, saved: str | Path | None) -> None:
        self._predictor, self._model, self._metadata = predictor, predictor.model, metadata
        memory = self._model.tracker.start(0, predictor.device)
        self._settled, self._step = _Past(Nodes.none(metadata.bipartite), LONG_AGO, memory, {}), LONG_AGO
        self._held = replace(no_rows(metadata.columns), dated=metadata.cut.dated)
        self._counts: Counts | None = None
        if saved is not None:
            self._restore(Path(saved).expanduser())
        self._past = self._after(self._settled, self._held.only(self._steps_of(self._held) < self._step))

    @property
    def next_period(self) -> str:
        """The start of the snapshot that ``predict`` is about."""
        return self._metadata.cut.start_of(self._step)

    @property
    def _nodes(self) -> Nodes:
        return self._past.nodes

    def update(self, events: Any, **reading: Any) -> None:
        """Takes the events of one or more whole periods after the last. A table without rows is one empty period.

        Names may be new. Events that are refused change nothing.
        """
        cut, rows = self._metadata.cut, read_later(self._predictor, self._metadata, events, reading)
        rows = replace(rows, time=times_of(rows.time, rows.dated, cut.dated, rows.name), dated=cut.dated)
        if not len(rows.time) and not len(self._nodes):
            return
        messages = self._doubts(rows) if len(rows.time) else []
        if cut.period is None:
            settled = past = self._after(self._settled, rows, max(self._step, 0))
            step, held = max(past.step, self._step + 1), self._held
        else:
            step = int(self._steps_of(rows).max()) + 1 if len(rows.time) else self._step + 1
            steps = self._steps_of(rows := self._held + rows)
            certain = last_certain(np.append(self._settled.step - 1, np.sort(steps[steps < step])), PAUSE)
            settled = self._after(self._settled, rows.only(steps <= certain))
            past = self._after(settled, rows.only((steps > certain) & (steps < step)))
            held = _with_own_names(rows.only(steps > certain))
        for message in messages:
            warnings.warn(message, stacklevel=2)
        self._settled, self._past, self._held, self._step, self._counts = settled, past, held, step, None

    def _doubts(self, rows: Rows) -> list[str]:
        """Warnings about new events. Those of a period that the stream has had are refused."""
        metadata, cut = self._metadata, self._metadata.cut
        messages = metadata.far_features(build_log(rows, cut, Nodes.none(metadata.bipartite)))
        if cut.period is None:
            return messages
        if pause := long_pause(rows, cut, cut.origin + self._step * cut.period if len(self._nodes) else None):
            messages.append(f"{pause} The prediction is for the time after it. If its time is a mistake, correct it.")
        if (first := self._steps_of(rows).min()) < self._step:
            event = f"{rows.name} has an event at {cut.shown(float(rows.time.min()))}"
            held = self._steps_of(self._held)
            if first < self._settled.step or not first < held.min(initial=np.inf) < self._step:
                raise DataError(
                    f"{event}, but the stream has all before {self.next_period}. Give whole periods, each once."
                )
            latest = self._held.describe(int(held.argmin()), cut)
            messages.append(f"{event}, long before {latest}, which now waits until the log reaches it.")
        return messages

    def _steps_of(self, rows: Rows) -> np.ndarray:
        return np.floor(self._metadata.cut.places(rows.time, 0))

    def _after(self, past: _Past, rows: Rows, first_step: int = 0) -> _Past:
        """Leaves ``past`` as it is."""
        if not len(rows.time):
            return past
        log = build_log(rows, self._metadata.cut, past.nodes, first_step)
        timeline = self._metadata.timeline(log)
        memory = take_in(self._model, timeline, past.memory)
        return _Past(log.nodes, int(log.step[-1]) + 1, memory, self.count(timeline, past.kept).kept())

    def current(self) -> tuple[Reading, Counts, Tensor]:
        """What the model knows after the last event, and the nodes that can be sources."""
        if not len(self._nodes):
            raise DataError("There are no events to predict from.")
        is_target = self._nodes.is_target
        sources = torch.arange(len(self._nodes)) if is_target is None else (~is_target).nonzero()[:, 0]
        return Reading.of(self._past.memory), self._current_counts(), sources

    def count(self, timeline: EventTimeline, earlier: Kept) -> Counts:
        return head_counts(timeline, earlier)

    def _current_counts(self) -> Counts:
        """The kept counts, with no further events."""
        if self._counts is None:
            metadata = self._metadata
            timeline = metadata.timeline(build_log(no_rows(metadata.columns), metadata.cut, self._nodes))
            self._counts = self.count(timeline, self._past.kept)
        return self._counts

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        past, held = self._settled, self._held
        memory, nodes = past.memory, past.nodes
        tensors = {"last": memory.last, "output": memory.output} | {f"state.{k}": x for k, x in memory.state.items()}
        tensors |= {f"{name}.{index}": x for name, parts in past.kept.items() for index, x in enumerate(parts)}
        tensors |= {} if nodes.is_target is None else {"is_target": nodes.is_target}
        tensors |= {f"held.{key}": torch.tensor(getattr(held, key)) for key in ("source", "target", "time", "features")}
        notes = {"names": json.dumps(nodes.names), "step": str(self._step), "settled": str(past.step)}
        notes["held"] = json.dumps({"source_names": held.source_names, "target_names": held.target_names})
        write_state(Path(path).expanduser(), self._model, self._described(), tensors, notes)

    def _restore(self, path: Path) -> None:
        tensors, notes = read_state(path, self._model, self._described())
        moved = {name: x.to(self._predictor.device) for name, x in tensors.items()}
        counted = [name.removesuffix(".0") for name in tensors if name.endswith(("nodes.0", "pairs.0"))]
        self._step = int(notes["step"])
        self._settled = _Past(
            Nodes(tuple(json.loads(notes["names"])), tensors.get("is_target")),
            int(notes.get("settled", self._step)),
            Memory(moved["last"], moved["output"], with_prefix(moved, "state.")),
            {name: tuple(tensors[f"{name}.{index}"] for index in range(4)) for name in counted},
        )
        held: dict[str, Any] = {key: x.numpy() for key, x in with_prefix(tensors, "held.").items()}
        self._held = replace(self._held, **held, **json.loads(notes.get("held", "{}")))

    def _described(self) -> object:
        """What tells two models apart beside their weights, of which a rule has none."""
        cut, head = self._metadata.cut, self._model.head
        return [cut.origin, cut.period, cut.count, getattr(head, "decay", None), *(self._metadata.blend or ())]


def _with_own_names(rows: Rows) -> Rows:
    """Without the names that none of the rows has."""
    sources, targets = [rows.source_names[x] for x in rows.source], [rows.target_names[x] for x in rows.target]
    each = np.arange(len(rows.time))
    return replace(rows, source=each, source_names=sources, target=each, target_names=targets)
