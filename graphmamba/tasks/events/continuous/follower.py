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
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import NO_ZONE, Nodes, Rows, build_log, long_pause, times_of
from data_pipelines.events.sequence import Events, Records
from data_pipelines.events.stray_times import few_of, last_certain
from data_pipelines.tables.format import TableFormat
from graphmamba.tasks.events.continuous.ledger import Ledger
from graphmamba.tasks.events.continuous.metadata import LogMetadata
from graphmamba.tasks.events.continuous.replay import Replay
from graphmamba.tasks.events.snapshots.reading import read_later, table_options
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.serving.stream_state import read_state, with_prefix, write_state


class Follower:
    """The names so far, the ledger, and the events that are held back from it.

    Those of the latest time are held back, because more of that time may come, and a query at it must see none.
    So are a few that follow a long pause: if the log goes on before them, they wait until it reaches their time.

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
        self._latest = -np.inf
        if saved is not None:
            self._restore(Path(saved).expanduser())
        self._rows = {key: row for row, key in enumerate(zip(self.names, self.is_target, strict=True))}

    @property
    def latest(self) -> float:
        if not len(self.held):
            raise DataError("There are no events to predict from.")
        return self._latest

    @property
    def present(self) -> np.ndarray:
        """Whether each node has an event so far. One that only a waiting event names has none."""
        present, due = np.ones(len(self.names), bool), self.held.time <= self._latest
        ends = np.stack([self.held.source, self.held.target])
        for node in np.setdiff1d(ends[:, ~due], ends[:, due]):
            present[node] = self.ledger.has_seen(node)
        return present

    def find(self, names: Sequence[str], as_target: bool) -> np.ndarray:
        """Each name's node, or -1."""
        side = as_target and self.metadata.table.bipartite
        return np.array([self._rows.get((name, side), -1) for name in names], np.int64)

    def options(self, reading: Mapping[str, Any]) -> tuple[Any, Any, TableFormat]:
        return table_options(self._predictor, reading)

    def read(self, events: Any, reading: Mapping[str, Any]) -> Rows:
        return read_later(self._predictor, self.metadata.table, events, reading)

    def hold(self, rows: Rows, after_pause: bool | None) -> tuple[Records, np.ndarray]:
        """Adds events to those that are held back. Returns them in the order of their times, and the row of each.

        Events that are refused change nothing. ``after_pause`` says whether a gap longer than the whole history is
        believed, and with None it is believed and named.
        """
        table = self.metadata.table
        time = times_of(rows.time, rows.dated, table.cut.dated, rows.name)
        order = time.argsort(kind="stable")
        if not len(order):
            return self.held[:0], order
        messages = []
        if time[order[0]] < self._latest:
            messages.append(self._going_back(f"{rows.name}: {rows.describe(order[0], table.cut)}", time[order[0]]))
        if not after_pause and (pause := long_pause(rows, table.cut, self._latest if len(self.held) else None)):
            is_few = last_certain(np.append(self._latest, time[order]), self.metadata.span) < time.max()
            if after_pause is not None and is_few:
                raise DataError(f"{pause} Correct its time, or if it is right, give it with after_pause=True.")
            messages.append(f"{pause} It is used as it is. If its time is a mistake, correct it.")
        if table.columns:
            messages += table.far_features(build_log(rows, table.cut, Nodes.none(table.bipartite)))
        features = table.standardised(torch.from_numpy(rows.features)).numpy()
        for message in messages:
            warnings.warn(message, stacklevel=3)
        source, target = self._enter(rows, order)
        records = Records(source, target, time[order], features[order])
        held = self.held + records
        self.held, self._latest = held[held.time.argsort(kind="stable")], float(time.max())
        return records, order

    def _going_back(self, event: str, time: float) -> str:
        """The warning for an event that is earlier than the latest. Only a few after a long pause can be passed."""
        latest, held = self.metadata.table.cut.shown(self._latest), self.held.time
        ahead = held[(held > time) & (held <= self._latest)]
        is_settled = self.ledger.tick and time < held[0]
        if is_settled or ahead[0] - time <= self.metadata.pause or len(ahead) > few_of(len(held)):
            raise DataError(
                f"{event} is earlier than the stream's latest, at {latest}. Give events in the order of their times."
            )
        return f"{event} is long before the stream's latest, at {latest}, which now waits until the log reaches it."

    def _enter(self, rows: Rows, order: np.ndarray) -> np.ndarray:
        """``[2, events]`` nodes. New ones are numbered as they appear, so that their names decide nothing."""
        keys = [(name, False) for name in rows.source_names]
        keys += [(name, self.metadata.table.bipartite) for name in rows.target_names]
        ends = np.stack([rows.source, len(rows.source_names) + rows.target])[:, order]
        nodes = np.zeros(len(keys), np.int64)
        for code in pd.unique(ends.T.flatten()):
            nodes[code] = self._rows.setdefault(keys[code], len(self.names))
            if nodes[code] == len(self.names):
                self.names.append(keys[code][0])
                self.is_target.append(keys[code][1])
        return nodes[ends]

    def settle(self, asked: Records | None = None) -> list[Tensor]:
        """Takes what need not be held back into the ledger, and on the way scores some of the held events."""
        if not len(self.held):
            return []
        certain = last_certain(self.held.time[self.held.time <= self._latest], self.metadata.pause)
        asked, scores = self.held[:0] if asked is None else asked, []
        if (early := asked.time <= certain).any() or self.held.time[0] < certain:
            replay = self.replay()
            scores += [replay.ask(asked[early])[0]] if early.any() else []
            replay.advance(certain)
            self.held = self.held[self.held.time >= certain]
        if not early.all():
            with self.looking_ahead() as replay:
                scores.append(replay.ask(asked[~early])[0])
        return scores

    def replay(self) -> Replay:
        """Goes on from the ledger through the events that are held back."""
        return Replay(self._scorer, Events.of(self.held), self.ledger)

    @contextmanager
    def looking_ahead(self) -> Iterator[Replay]:
        """A replay that leaves no trace."""
        replay = self.replay()
        with self.ledger.undoing(replay.events):
            yield replay

    def shown(self, time: np.ndarray, written: pd.Index | None) -> Any:
        """Times as their table had them. Dates are in the zone of the training log."""
        cut = self.metadata.table.cut
        if written is not None and isinstance(written, pd.DatetimeIndex) == cut.dated:
            return written
        if not cut.dated:
            return time
        dates = pd.to_datetime(np.round(time * 1e6).astype(np.int64), unit="us")
        return dates if cut.timezone in (None, NO_ZONE) else dates.tz_localize("UTC").tz_convert(cut.timezone)

    def save(self, path: str | Path) -> None:
        ledger = self.ledger
        tensors = {f"held.{key}": torch.from_numpy(x) for key, x in vars(self.held).items()}
        for name, store in ledger.stores().items():
            tensors |= {f"{name}.{key}": x for key, x in store.used().items()}
        tensors["is_target"] = torch.tensor(self.is_target, dtype=torch.bool)
        notes = {"names": json.dumps(self.names), "tick": str(ledger.tick), "latest": repr(self._latest)}
        write_state(Path(path).expanduser(), self._predictor.model, self._described(), tensors, notes)

    def _restore(self, path: Path) -> None:
        tensors, notes = read_state(path, self._predictor.model, self._described())
        self.names, self.is_target = json.loads(notes["names"]), tensors["is_target"].tolist()
        self.held = Records(**{key: x.numpy().copy() for key, x in with_prefix(tensors, "held.").items()})
        self._latest = float(notes.get("latest", self.held.time.max(initial=-np.inf)))
        for ledger in filter(None, (self.ledger, self.ledger.beside)):
            ledger.tick = int(notes["tick"])
        for name, store in self.ledger.stores().items():
            store.load(with_prefix(tensors, f"{name}."), self._predictor.device)

    def _described(self) -> object:
        """What tells two models apart beside their weights, of which a rule has none."""
        table = self.metadata.table
        return [table.cut.origin, *self.ledger.clock.tolist(), *(table.blend or ())]
