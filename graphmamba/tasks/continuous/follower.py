"""Follows a log as it arrives: what the streams of both tasks keep."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import DataError, and_more
from data_pipelines.events.log import NO_ZONE, Nodes, Rows, build_log, times_of
from data_pipelines.events.sequence import Events, Records
from data_pipelines.events.stray_times import after_long_gaps, few_of
from data_pipelines.tables.format import TableFormat
from graphmamba.tasks.continuous.ledger import Ledger
from graphmamba.tasks.continuous.metadata import LogMetadata
from graphmamba.tasks.continuous.replay import Replay
from graphmamba.tasks.predictor import Predictor
from graphmamba.tasks.snapshots.reading import read_later, table_options
from graphmamba.tasks.stream_state import read_state, with_prefix, write_state


class Follower:
    """The names so far, the ledger, and the events that are held back from it.

    Those of the latest time are held back, because more of that time may come, and a query at it must see none.

    Args:
        predictor: Whose model is followed, and whose options say how tables are read.
        scorer: As in ``Replay``, with the ``metadata`` of its training log.
        saved: What ``save`` wrote.
    """

    def __init__(self, predictor: Predictor, scorer: Any, saved: str | Path | None) -> None:
        self._predictor, self._scorer = predictor, scorer
        self.metadata: LogMetadata = scorer.metadata
        self.ledger: Ledger = scorer.start()
        self.names: list[str] = []
        self.is_target: list[bool] = []  # all False unless the log is bipartite
        none = np.zeros(0, np.int64)
        self.held = Records(none, none, np.zeros(0), np.zeros((0, len(self.metadata.table.columns)), np.float32))
        if saved is not None:
            self._restore(Path(saved).expanduser())
        self._rows = {key: row for row, key in enumerate(zip(self.names, self.is_target, strict=True))}

    @property
    def latest(self) -> float:
        if not len(self.held):
            raise DataError("There are no events to predict from.")
        return float(self.held.time[-1])

    def find(self, names: Sequence[str], as_target: bool) -> np.ndarray:
        """Each name's node, or -1."""
        side = as_target and self.metadata.table.bipartite
        return np.array([self._rows.get((name, side), -1) for name in names], np.int64)

    def options(self, reading: Mapping[str, Any]) -> tuple[Any, Any, TableFormat]:
        return table_options(self._predictor, reading)

    def read(self, events: Any, reading: Mapping[str, Any]) -> Rows:
        return read_later(self._predictor, self.metadata.table, events, reading)

    def hold(self, rows: Rows, after_pause: bool) -> tuple[Records, np.ndarray]:
        """Adds events to those that are held back. Returns them in the order of their times, and the row of each.

        Events that are refused change nothing.
        """
        table = self.metadata.table
        time = times_of(rows.time, rows.dated, table.cut.dated, rows.name)
        order = time.argsort(kind="stable")
        if not len(order):
            return self.held[:0], order
        if len(self.held) and time[order[0]] < self.latest:
            raise DataError(
                f"{rows.name}: {rows.describe(order[0], table.cut)} is earlier than the stream's latest, at "
                f"{table.cut.shown(self.latest)}. Give events in the order of their times."
            )
        if not after_pause:
            self._refuse_strays(rows, time[order], order)
        if table.columns:
            for message in table.far_features(build_log(rows, table.cut, Nodes.none(table.bipartite))):
                warnings.warn(message, stacklevel=3)
        source = self._enter(rows.source_names, rows.source, False)
        target = self._enter(rows.target_names, rows.target, table.bipartite)
        features = table.standardised(torch.from_numpy(rows.features)).numpy()
        records = Records(source, target, time, features)[order]
        self.held += records
        return records, order

    def _refuse_strays(self, rows: Rows, time: np.ndarray, order: np.ndarray) -> None:
        """A time such as 2205 for 2025 would age everything, and make a stream refuse all that follows."""
        cut = self.metadata.table.cut
        assert cut.span is not None
        jumps = after_long_gaps(time, cut.span, self.latest if len(self.held) else None)
        if len(jumps := jumps[jumps >= len(time) - few_of(len(time))]):
            raise DataError(
                f"{rows.name}: {rows.describe(order[jumps[0]], cut)}{and_more(len(time) - jumps[0])} follows a gap "
                "that is longer than the whole history before it. Correct its time, or if it is right, give it to a "
                "stream's update with after_pause=True."
            )

    def _enter(self, names: Sequence[str], codes: np.ndarray, side: bool) -> np.ndarray:
        for name in names:
            if self._rows.setdefault((name, side), len(self.names)) == len(self.names):
                self.names.append(name)
                self.is_target.append(side)
        return self.find(names, side)[codes]

    def settle(self, replay: Replay | None = None) -> None:
        """Takes all but the events of the latest time into the ledger. ``replay`` may have begun on them."""
        if len(self.held) and self.held.time[0] < self.latest:
            (replay or self.replay()).advance(self.latest)
            self.held = self.held[self.held.time == self.latest]

    def replay(self) -> Replay:
        """Goes on from the ledger through the events that are held back."""
        return Replay(self._scorer, Events.of(self.held, self.names), self.ledger)

    @contextmanager
    def looking_ahead(self) -> Iterator[Replay]:
        """A replay that leaves no trace."""
        replay = self.replay()
        with self.ledger.undoing(replay.events):
            yield replay

    def shown(self, time: np.ndarray) -> Any:
        """Times as the training log wrote them."""
        cut = self.metadata.table.cut
        if not cut.dated:
            return time
        dates = pd.to_datetime(np.round(time * 1e6).astype(np.int64), unit="us")
        return dates if cut.timezone in (None, NO_ZONE) else dates.tz_localize("UTC").tz_convert(cut.timezone)

    def save(self, path: str | Path) -> None:
        ledger = self.ledger
        tensors = {f"held.{key}": torch.from_numpy(x) for key, x in vars(self.held).items()}
        for name, store in (("nodes", ledger.nodes), ("pairs", ledger.pairs)):
            tensors |= {f"{name}.{key}": x for key, x in store.used().items()}
        tensors["is_target"] = torch.tensor(self.is_target, dtype=torch.bool)
        notes = {"names": json.dumps(self.names), "tick": str(ledger.tick)}
        write_state(Path(path).expanduser(), self._predictor.model, self._described(), tensors, notes)

    def _restore(self, path: Path) -> None:
        tensors, notes = read_state(path, self._predictor.model, self._described())
        self.names, self.is_target = json.loads(notes["names"]), tensors["is_target"].tolist()
        self.held = Records(**{key: x.numpy().copy() for key, x in with_prefix(tensors, "held.").items()})
        self.ledger.tick = int(notes["tick"])
        self.ledger.nodes.load(with_prefix(tensors, "nodes."), self._predictor.device)
        self.ledger.pairs.load(with_prefix(tensors, "pairs."), self._predictor.device)

    def _described(self) -> object:
        """What tells two models apart beside their weights, of which a rule has none."""
        return [self.metadata.table.cut.origin, *self.ledger.clock.tolist()]
