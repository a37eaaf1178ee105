"""Feeds a saved model a log of events, a period at a time."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import EventRows, NodeIndex, Nodes, build_log, long_pause
from data_pipelines.events.stray_times import last_certain
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.events.node_states import NodeStates
from graphmamba.tasks.events.snapshots.counts import Counts
from graphmamba.tasks.events.snapshots.decayed_sums import LONG_AGO
from graphmamba.tasks.events.snapshots.encoder import NodeOutputs
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from graphmamba.tasks.events.stream import EventStream
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.serving.stream_state import with_prefix

PAUSE = 2  # snapshots from one event to the next, beyond which its time may be mistyped


@dataclass(frozen=True)
class _Past:
    """What the model knows of all snapshots before ``step``."""

    nodes: Nodes
    step: int
    states: NodeStates
    counts: dict[str, Tensor]


class SnapshotStream(EventStream):
    """Keeps each node's state and each pair's counts, so an update reads its own events alone.

    Its model has a ``tracker``, and gives the ``counts`` that it reads.
    """

    def __init__(self, predictor: Predictor, metadata: EventMetadata, saved: str | Path | None) -> None:
        states = predictor.model.tracker.start(0)
        self._settled = self._past = _Past(Nodes.none(metadata.bipartite), LONG_AGO, states, {})
        self._held, self._step = EventRows.none(metadata.columns, metadata.cut), LONG_AGO
        super().__init__(predictor, metadata, saved)

    @property
    def next_period(self) -> str:
        """The start of the snapshot that ``predict`` is about."""
        axis = self._axis
        return f"snapshot {self._step + 1}" if axis.period is None else str(axis.shown(axis.start_of(self._step)))

    def update(self, events: Any, **reading: Any) -> None:
        """Takes the events of one or more whole periods after the last. A table without rows is one empty period.

        Names may be new. Events that are refused change nothing.
        """
        rows = self._read(events, reading)
        if not len(rows) and not len(self._index):
            return
        if self._axis.period is None:
            settled = self._after(self._settled, rows, max(self._step, 0))
            self._warn_of(rows, None, None)
            self._move_to(settled, self._held, max(settled.step, self._step + 1))
            return
        step, pause, passed = self._step + 1, None, None
        if len(rows):
            reached = self._axis.start_of(self._step) if len(self._index) else None
            step, pause = int(self._steps_of(rows).max()) + 1, long_pause(rows, self._axis, reached)
            passed = self._passed_by(rows)
        steps = self._steps_of(unsettled := self._held + rows)
        certain = last_certain(np.append(self._settled.step - 1, np.sort(steps[steps < step])), PAUSE)
        settled = self._after(self._settled, unsettled[steps <= certain])
        self._warn_of(rows, pause, passed)
        self._move_to(settled, unsettled[steps > certain], step)

    def _passed_by(self, rows: EventRows) -> str | None:
        """The held event that ``rows`` go on before, if any. Those of a period that is settled are refused."""
        first, held = self._steps_of(rows).min(), self._steps_of(self._held)
        if first >= self._step:
            return None
        if first < self._settled.step or not first < held.min(initial=np.inf) < self._step:
            raise DataError(
                f"{rows.name} has an event at {self._axis.shown(float(rows.time.min()))}, but the stream has all "
                f"before {self.next_period}. Give whole periods, each once."
            )
        return f"the {self._held.describe(int(held.argmin()))}"

    def _move_to(self, settled: _Past, held: EventRows, step: int) -> None:
        """Predictions read the ``held`` events before ``step`` too."""
        self._past = self._after(settled, held[self._steps_of(held) < step])
        self._settled, self._held, self._step, self._index = settled, held, step, NodeIndex(self._past.nodes)

    def _steps_of(self, rows: EventRows) -> np.ndarray:
        return np.floor(self._axis.places(rows.time))

    def _timeline(self, known: Nodes, rows: EventRows, first_step: int = 0) -> EventTimeline:
        log = build_log(rows, self._axis, known, first_step)
        return EventTimeline(log, self._metadata.standardised(log.features))

    def _after(self, past: _Past, rows: EventRows, first_step: int = 0) -> _Past:
        """Leaves ``past`` as it is."""
        if not len(rows):
            return past
        timeline = self._timeline(past.nodes, rows, first_step)
        states = self._model.tracker.after(timeline, past.states.saved())
        counts = self._model.counts(timeline, past.counts)
        return _Past(timeline.log.nodes, timeline.steps[-1] + 1, states, counts.saved())

    def _current(self) -> tuple[NodeOutputs, Counts]:
        """What the model knows after the last event."""
        timeline = self._timeline(self._nodes(), EventRows.none(self._metadata.columns, self._axis))
        return NodeOutputs(self._past.states), self._model.counts(timeline, self._past.counts)

    def _identity(self) -> list[Any]:
        axis, decay = self._axis, getattr(self._model.head, "decay", None)
        return [axis.origin, axis.period, axis.count, decay, *(self._metadata.blend or ())]

    def _saved(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        past, held, each = self._settled, self._held, np.arange(len(self._held))
        columns = {"source": each, "target": each, "time": held.time, "features": held.features}
        tensors = past.states.saved() | past.counts | {f"held.{key}": torch.tensor(x) for key, x in columns.items()}
        tensors |= {} if past.nodes.is_target is None else {"is_target": past.nodes.is_target}
        names = {"source_names": held.ends[0].tolist(), "target_names": held.ends[1].tolist()}
        notes = {"names": past.nodes.names, "step": self._step, "settled": past.step, "held": names}
        return tensors, {key: json.dumps(x) for key, x in notes.items()}

    def _restore(self, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
        nodes = Nodes(tuple(json.loads(notes["names"])), tensors.get("is_target"))
        states = {name: x for name, x in tensors.items() if name.startswith(("last", "output", "state."))}
        counts = {name: x for name, x in tensors.items() if name.partition(".")[0].endswith(("nodes", "pairs"))}
        held, ends = with_prefix(tensors, "held."), json.loads(notes["held"])
        names, time = np.array([*ends["source_names"], *ends["target_names"]], object), held["time"].numpy()
        codes = np.arange(len(names)).reshape(2, -1)
        rows = replace(self._held, codes=codes, names=names, time=time, features=held["features"].numpy())
        settled = _Past(nodes, int(notes["settled"]), self._model.tracker.start(len(nodes), states), counts)
        self._move_to(settled, rows, int(notes["step"]))
