"""A saved predictor of the next event, as users call it."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, and_more, did_you_mean
from data_pipelines.events.candidates import Candidates, read_candidates
from data_pipelines.events.sequence import Queries
from data_pipelines.tables.reading import Source
from data_pipelines.tables.table import clean_name, quote
from graphmamba.errors import SettingError
from graphmamba.tasks.events.continuous.follower import Follower
from graphmamba.tasks.events.next_event.model import TGN, NextEventModel
from graphmamba.tasks.events.next_event.retrieval import ASKED, FEW_TARGETS, Ranker
from graphmamba.tasks.serving.partners import RECALL_SOURCES, check_top, recall_note, spread_over
from graphmamba.tasks.serving.predictor import Predictor, Request

HINTED = 10_000  # nodes, up to which a warning looks for a similar name


class NextEventStream:
    """Takes events as they happen. Neither an event nor a scored pair costs more as the log grows."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def update(self, events: Any, *, after_pause: bool = False, **reading: Any) -> None:
        """Takes a table of events, or one as a dict. None may be earlier than the latest so far; names may be new.

        Events that are refused change nothing. ``after_pause`` accepts a gap longer than the whole history before it,
        which is otherwise taken for a mistyped time. After a shorter one, the stream can still go on before a few
        events, which then wait for their time.
        """
        self._follower.hold(self._follower.read(events, reading), after_pause)
        self._follower.settle()

    def predict(
        self,
        *,
        top: int = 10,
        new_only: bool = False,
        exact: bool = False,
        sources: Sequence[object] | None = None,
        pairs: Source | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """What the model's own ``predict`` returns. The times of ``pairs`` may not lie before the latest event."""
        follower = self._follower
        if pairs is not None:
            return self._scores(read_candidates(pairs, *follower.options(reading), follower.metadata.table.cut.style))
        chosen, names = self._sources(sources), pd.Index(follower.names)
        check_top(top, len(chosen), len(names))
        exact = exact or len(chosen) <= ASKED  # retrieval itself ranks all targets for so many
        with self._ranker(new_only) as ranker:
            source, target, rank, score = (ranker.exact if exact else ranker.retrieved)(chosen, top)
        table = pd.DataFrame({"source": names[source], "target": names[target], "rank": rank, "score": score})
        return table.sort_values(["source", "rank"], ignore_index=True)

    def recall(self, *, top: int = 10, new_only: bool = False, sample: int = RECALL_SOURCES) -> float:
        """The share of the exact ranking's ``top`` that retrieval finds, for ``sample`` of the sources."""
        sources = np.sort(spread_over(self._sources(None), sample))
        check_top(top, len(sources), len(self._follower.names))
        with self._ranker(new_only) as ranker:
            exact, found = ((x[0] << 32) + x[1] for x in (ranker.exact(sources, top), ranker.retrieved(sources, top)))
        return float(np.isin(exact, found).mean()) if len(exact) else 1.0

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        self._follower.save(path)

    @property
    def _now(self) -> float:
        """When the next event is due."""
        latest = self._follower.latest
        return max(latest + self._follower.metadata.gap, np.nextafter(latest, np.inf))

    @contextmanager
    def _ranker(self, new_only: bool) -> Iterator[Ranker]:
        follower = self._follower
        targets = (np.array(follower.is_target) == follower.metadata.table.bipartite) & follower.present
        with follower.looking_ahead() as replay:
            replay.advance(self._now)
            yield Ranker(replay, self._now, self._sources(None), targets, follower.metadata.loops, new_only)

    def _sources(self, given: Sequence[object] | None) -> np.ndarray:
        follower = self._follower
        if not follower.names:
            raise DataError("There are no events to predict from.")
        if given is None:
            return np.flatnonzero(~np.array(follower.is_target) & follower.present)
        if isinstance(given, str) or not len(given):
            raise SettingError("sources must be a list of one name or more.")
        names = list(map(clean_name, given))
        if ((found := follower.find(names, False)) < 0).any():
            raise DataError(f"The source {self._unknown(names[found.argmin()])}")
        return np.unique(found)

    def _unknown(self, name: str, more: str = "") -> str:
        names = self._follower.names
        hint = did_you_mean(name, set(names) - {name}) if len(names) <= HINTED else ""
        return f"{quote(name)}{more} has no events so far.{hint}"

    def _scores(self, pairs: Candidates) -> pd.DataFrame:
        follower, table = self._follower, pairs.table
        time = np.full(len(table), self._now) if pairs.time is None else pairs.time
        if follower.ledger.tick and (early := time < follower.latest).any():
            latest = follower.metadata.table.cut.shown(follower.latest)
            raise table.error(early.argmax(), f"the stream is at {latest} already. Use the model's predict.")
        names, ends = {}, []
        for end, (codes, distinct) in (("source", pairs.source), ("target", pairs.target)):
            found = follower.find(distinct, end == "target")
            names[end], unknown = pd.Index(distinct)[codes], found[codes] < 0
            if unknown.any():
                cause = self._unknown(names[end][unknown.argmax()], and_more(int((found < 0).sum())))
                message = table.error(unknown.argmax(), f"the {end} {cause} It is scored as a new node.")
                warnings.warn(str(message), stacklevel=3)
            ends.append(found[codes])
        # Rows past the last node have no history. Two of them stand for all new nodes.
        differ = follower.metadata.table.bipartite | (names["source"] != names["target"])
        source = np.where(ends[0] < 0, len(follower.names), ends[0])
        target = np.where(ends[1] < 0, len(follower.names) + differ, ends[1])
        order, score = np.lexsort((source, time)), np.zeros(len(time), np.float32)
        with follower.looking_ahead() as replay:
            score[order] = replay.ask(Queries(source, target, time)[order])[0][:, 0].numpy()
        return pd.DataFrame(
            names | ({} if pairs.time is None else {"time": follower.shown(time, pairs.written)}) | {"score": score}
        )


class NextEventPredictor(Predictor):
    """``task=next_event``."""

    model: NextEventModel
    options = "events", "pairs", "top", "new_only", "exact"

    def predict(
        self,
        events: Any,
        *,
        top: int = 10,
        new_only: bool = False,
        exact: bool = False,
        sources: Sequence[object] | None = None,
        pairs: Source | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """``source, target, rank, score``: the likeliest targets of each node's next event.

        Args:
            events: The log so far: a file, a DataFrame or a ``TemporalData``.
            top: Targets for each source.
            new_only: Whether to leave out those that it has met, either way round.
            exact: Whether to rank all targets even in a large log, and not only retrieved candidates.
            sources: The names of the nodes to rank for; None is all.
            pairs: A table of ``source,target`` and perhaps ``time``. The result is then that table with a ``score``,
                which reads the events before the row's time, or without one all of them.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        stream = NextEventStream(self._following(events, reading, settled=pairs is None))
        return stream.predict(top=top, new_only=new_only, exact=exact, sources=sources, pairs=pairs, **reading)

    def stream(self, saved: str | Path | None = None) -> NextEventStream:
        """Starts feeding events as they happen, or goes on from a file that the stream's ``save`` wrote."""
        return NextEventStream(self._follower(saved))

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.events is None:
            raise SettingError("predict needs events=<the log so far>.")
        follower = self._following(request.events, request.dataset, settled=request.pairs is None)
        stream, options = NextEventStream(follower), request.link_options
        table = stream.predict(exact=request.exact, **options, **request.dataset)
        is_exact = request.pairs or request.exact or len(follower.names) <= FEW_TARGETS
        return table, f"{len(table):,} rows" + ("" if is_exact else recall_note(stream.recall(**options)))

    def _follower(self, saved: str | Path | None) -> Follower:
        if self.model.name == TGN:
            raise SettingError("model=tgn is a baseline to be scored, and does not predict. Train another model.")
        return Follower(self, self.model.served, saved)

    def _following(self, events: Any, reading: Mapping[str, Any], settled: bool) -> Follower:
        """Unless it is ``settled``, it holds all events back, so that a pair can be scored at any time among them."""
        follower = self._follower(None)
        rows = follower.read(events, reading)
        if not len(rows.time):
            raise DataError(f"{rows.name} has no events to predict from.")
        follower.hold(rows, after_pause=None)
        if settled:
            follower.settle()
        return follower
