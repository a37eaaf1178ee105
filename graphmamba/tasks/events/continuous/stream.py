"""Feeds a saved model a log as it arrives, event by event."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import EventRows, NodeIndex, Nodes, long_pause
from data_pipelines.events.stray_times import few_of, last_certain
from graphmamba.tasks.events.continuous.events import NO_QUERIES, Events
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.replay import Replay
from graphmamba.tasks.events.continuous.state import LogState
from graphmamba.tasks.events.stream import EventStream
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.serving.stream_state import with_prefix

LONG_PAUSE = 100  # usual gaps, after which a time may be mistyped


class ContinuousStream(EventStream):
    """The events of the latest time are held back too: more of that time may come, and a query at it must see none."""

    def __init__(self, predictor: Predictor, scorer: Any, log: ContinuousMetadata, saved: str | Path | None) -> None:
        self._scorer, self._log, self._pause = scorer, log, min(LONG_PAUSE * log.gap, log.span)
        self._state: LogState = scorer.start()
        self._held = Events(**vars(NO_QUERIES), features=np.zeros((0, len(log.table.columns)), np.float32))
        self._latest = -np.inf
        super().__init__(predictor, log.table, saved)

    def _hold(self, rows: EventRows, after_pause: bool | None) -> Events:
        """Adds events to those that are held back, and returns them in the order of their times.

        Events that are refused change nothing. ``after_pause`` says whether a gap longer than the whole history is
        believed, and with None it is believed and named.
        """
        if not len(rows := rows[rows.time.argsort(kind="stable")]):
            return self._held[:0]
        passed = self._passed_by(rows) if rows.time[0] < self._latest else None
        pause = None if after_pause else long_pause(rows, self._axis, self._latest if len(self._held) else None)
        is_few = last_certain(np.append(self._latest, rows.time), self._log.span) < rows.time[-1]
        if pause and is_few and after_pause is False:
            raise DataError(f"{pause} Correct its time, or if it is right, give it with after_pause=True.")
        self._warn_of(rows, pause, passed)
        features = self._metadata.standardised(torch.from_numpy(rows.features))
        source, target = self._index.enter(rows)
        held = self._held + (events := Events(source, target, rows.time, features.numpy()))
        self._held, self._latest = held[held.time.argsort(kind="stable")], float(rows.time[-1])
        return events

    def _passed_by(self, rows: EventRows) -> str:
        """What sorted ``rows`` go on before. Only a few events after a long pause can be passed."""
        latest, held, time = f"the stream's latest, at {self._axis.shown(self._latest)}", self._held.time, rows.time[0]
        ahead = held[(held > time) & (held <= self._latest)]
        if (self._state.tick and time < held[0]) or ahead[0] - time <= self._pause or len(ahead) > few_of(len(held)):
            event = f"{rows.name}: the {rows.describe(0)}"
            raise DataError(f"{event} is earlier than {latest}. Give events in the order of their times.")
        return latest

    def _settle(self, asked: Events | None = None) -> list[Tensor]:
        """Takes what need not be held back into the state, and on the way scores some of the held events."""
        if not len(held := self._held):
            return []
        certain = last_certain(held.time[held.time <= self._latest], self._pause)
        asked, scores = held[:0] if asked is None else asked, []
        if (early := asked.time <= certain).any() or held.time[0] < certain:
            replay = Replay(self._scorer, held.distinct(), self._state)
            scores += [replay.ask(asked[early])[0]] if early.any() else []
            replay.advance(certain)
            self._held = held[held.time >= certain]
        if not early.all():
            with self._looking_ahead() as replay:
                scores.append(replay.ask(asked[~early])[0])
        return scores

    @contextmanager
    def _looking_ahead(self) -> Iterator[Replay]:
        """Goes on through the events that are held back, and leaves no trace."""
        with self._state.undoing(events := self._held.distinct()):
            yield Replay(self._scorer, events, self._state)

    def _identity(self) -> list[Any]:
        return [self._axis.origin, *self._state.clock.tolist(), *(self._metadata.blend or ())]

    def _saved(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        nodes = self._index.nodes()
        tensors = {f"held.{key}": torch.from_numpy(x) for key, x in vars(self._held).items()}
        for name, table in self._state.tables().items():
            tensors |= {f"{name}.{key}": x for key, x in table.saved().items()}
        notes = {"names": json.dumps(nodes.names), "tick": str(self._state.tick), "latest": repr(self._latest)}
        return tensors | {"is_target": ~nodes.can_be(target=False)}, notes

    def _restore(self, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
        is_target = tensors["is_target"] if self._metadata.bipartite else None
        self._index = NodeIndex(Nodes(tuple(json.loads(notes["names"])), is_target))
        self._held = Events(**{key: x.numpy().copy() for key, x in with_prefix(tensors, "held.").items()})
        self._latest = float(notes["latest"])
        for state in filter(None, (self._state, self._state.of_rules)):
            state.tick = int(notes["tick"])
        for name, table in self._state.tables().items():
            table.load(with_prefix(tensors, f"{name}."), self._predictor.device)
