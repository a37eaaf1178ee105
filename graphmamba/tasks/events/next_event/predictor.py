"""A saved predictor of the next event, as users call it."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.errors import DataError
from data_pipelines.events.user_files import Pairs
from graphmamba.errors import SettingError
from graphmamba.tasks.events.continuous.events import Queries
from graphmamba.tasks.events.continuous.stream import ContinuousStream
from graphmamba.tasks.events.link_predictor import PartnerPredictor, PartnerStream
from graphmamba.tasks.events.next_event.model import TGN, NextEventModel
from graphmamba.tasks.events.next_event.retrieval import ASKED, FEW_TARGETS, Ranker
from graphmamba.tasks.events.stream import NO_EVENTS


class NextEventStream(PartnerStream, ContinuousStream):
    """Takes events as they happen. Neither an event nor a scored pair costs more as the log grows."""

    _FEW_SOURCES, _READS_TIMES = ASKED, True

    def update(self, events: Any, *, after_pause: bool = False, **reading: Any) -> None:
        """Takes a table of events, or one as a dict. None may be earlier than the latest so far; names may be new.

        Events that are refused change nothing. ``after_pause`` accepts a gap longer than the whole history before it,
        which is otherwise taken for a mistyped time. After a shorter one, the stream can still go on before a few
        events, which then wait for their time.
        """
        self._hold(self._read(events, reading), bool(after_pause))
        self._settle()

    def take_history(self, events: Any, reading: Mapping[str, Any], for_pairs: bool) -> None:
        if not len(rows := self._read(events, reading)):
            raise DataError(f"{rows.name} has no events to predict from.")
        self._hold(rows, after_pause=None)
        if not for_pairs:  # with all events held back, a pair can be scored at any time among them
            self._settle()

    @property
    def retrieves(self) -> bool:
        return len(self._index) > FEW_TARGETS

    def _now(self) -> float:
        """When the next event is due."""
        if not len(self._held):
            raise DataError(NO_EVENTS)
        return self._log.next_after(self._latest)

    def _present(self, as_target: bool) -> np.ndarray:
        """A node that only a waiting event names is not there yet."""
        present, due = super()._present(as_target), self._held.time <= self._latest
        ends = np.stack([self._held.source, self._held.target])
        for node in np.setdiff1d(ends[:, ~due], ends[:, due]):
            present[node] &= self._state.has_seen(node)
        return present

    @contextmanager
    def _ranker(self, new_only: bool) -> Iterator[Ranker]:
        sources, targets = self._sources(None), self._present(as_target=True)
        with self._looking_ahead() as replay:
            replay.advance(self._now())
            yield Ranker(replay, self._now(), sources, targets, self._log.loops, new_only)

    def _scores(self, pairs: Pairs, nodes: np.ndarray) -> np.ndarray:
        time = np.full(len(pairs.table), self._now()) if pairs.time is None else pairs.time
        if self._state.tick and (early := time < self._latest).any():
            latest = self._axis.shown(self._latest)
            raise pairs.table.error(early.argmax(), f"the stream is at {latest} already. Use the model's predict.")
        for error in self._unknown(pairs, nodes):
            warnings.warn(f"{error} It is scored as a new node.", stacklevel=3)
        # Rows past the last node have no history. Two of them stand for all new nodes.
        differ = self._metadata.bipartite | (pairs.ends[0] != pairs.ends[1])
        source, target = np.where(nodes < 0, len(self._index) + np.outer([0, 1], differ), nodes)
        order = np.lexsort((source, time))
        with self._looking_ahead() as replay:
            return replay.ask(Queries(source, target, time)[order])[0][:, 0].numpy()[order.argsort()]


class NextEventPredictor(PartnerPredictor):
    """``task=next_event``."""

    model: NextEventModel

    def stream(self, saved: str | Path | None = None) -> NextEventStream:
        """Starts feeding events as they happen, or goes on from a file that the stream's ``save`` wrote."""
        if self.model.name == TGN:
            raise SettingError("model=tgn is a baseline to be scored, and does not predict. Train another model.")
        return NextEventStream(self, self.model.served, self.model.metadata, saved)
