"""How both tasks on links are served: each node's likeliest partners, or the scores of given pairs."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, and_more, did_you_mean, quote
from data_pipelines.events.user_files import Pairs, read_pairs
from data_pipelines.tables.names import clean_name
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.events.stream import EventStream, log_options
from graphmamba.tasks.serving.partners import RECALL_SOURCES, check_top, recall_note, spread_over
from graphmamba.tasks.serving.predictor import Predictor, Request

HINTED = 10_000  # nodes, up to which a message looks for a similar name


class PartnerStream(EventStream):
    """The stream of a task on links, over either engine."""

    _FEW_SOURCES = 0  # for up to so many, retrieval would be no faster
    _READS_TIMES = False  # of the pairs to score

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
        if pairs is not None:
            source, target, _, format = log_options(self._predictor, reading)
            given = read_pairs(pairs, source, target, format, self._axis if self._READS_TIMES else None)
            times = {} if given.time is None else {"time": self._axis.column(given.time, given.written)}
            scores = self._scores(given, self._index.find_pairs(given.ends))
            return pd.DataFrame({"source": given.ends[0], "target": given.ends[1], **times, "score": scores})
        chosen, names = self._sources(sources), pd.Index(self._nodes().names)
        check_top(top, len(chosen), len(names))
        with self._ranker(new_only) as ranker:
            found = (ranker.exact if exact or len(chosen) <= self._FEW_SOURCES else ranker.retrieved)(chosen, top)
        found = found.assign(source=names[found["source"]], target=names[found["target"]])
        return found.sort_values(["source", "rank"], ignore_index=True)

    def recall(self, *, top: int = 10, new_only: bool = False, sample: int = RECALL_SOURCES) -> float:
        """The share of the exact ranking's ``top`` that retrieval finds, for ``sample`` of the sources."""
        sources = np.sort(spread_over(self._sources(None), sample))
        check_top(top, len(sources), len(self._index))
        with self._ranker(new_only) as ranker:
            exact, found = ranker.exact(sources, top), ranker.retrieved(sources, top)
        return len(exact.merge(found, on=["source", "target"])) / len(exact) if len(exact) else 1.0

    def _present(self, as_target: bool) -> np.ndarray:
        """``[nodes]``, whether each can now be a target, or else a source."""
        return self._nodes().can_be(as_target).numpy()

    def _sources(self, given: Sequence[object] | None) -> np.ndarray:
        present = self._present(as_target=False)
        if given is None:
            return np.flatnonzero(present)
        if isinstance(given, str) or not len(given):
            raise SettingError("sources must be a list of one name or more.")
        names = list(map(clean_name, given))
        if ((found := self._index.find(names)) < 0).any():
            raise DataError(f"The source {self._without_events([names[found.argmin()]])}")
        return np.unique(found)

    def _unknown(self, pairs: Pairs, nodes: np.ndarray) -> Iterator[DataError]:
        """Names the first source, and the first target, whose entry in ``nodes`` is -1."""
        for end, names, unknown in zip(("source", "target"), pairs.ends, nodes < 0, strict=True):
            if unknown.any():
                yield pairs.table.error(unknown.argmax(), f"the {end} {self._without_events(list(names[unknown]))}")

    def _without_events(self, names: list[str]) -> str:
        known = set(self._index.nodes().names if len(self._index) <= HINTED else ()) - {names[0]}
        return f"{quote(names[0])}{and_more(len(set(names)))} has no events so far.{did_you_mean(names[0], known)}"

    @property
    @abstractmethod
    def retrieves(self) -> bool:
        """Whether ``predict`` ranks only candidates, as it does in a large log."""

    @abstractmethod
    def take_history(self, events: Any, reading: Mapping[str, Any], for_pairs: bool) -> None:
        """Takes the whole log that a predictor's ``predict`` was given."""

    @abstractmethod
    def _ranker(self, new_only: bool) -> AbstractContextManager[Any]:
        """Its ``exact`` and ``retrieved`` take sorted sources and ``top``, and give ``source, target, rank, score``."""

    @abstractmethod
    def _scores(self, pairs: Pairs, nodes: np.ndarray) -> np.ndarray:
        """``nodes`` are those of the pairs' names, or -1."""


class PartnerPredictor(Predictor):
    """The predictor of a task on links. Its ``stream`` is a ``PartnerStream``."""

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
        """``source, target, rank, score``: each node's likeliest targets, in the next period or of its next event.

        Args:
            events: The log so far: a file, a DataFrame or a ``TemporalData``.
            top: Targets for each source.
            new_only: Whether to leave out those that it has met, either way round.
            exact: Whether to rank all targets even in a large log, and not only retrieved candidates.
            sources: The names of the nodes to rank for; None is all.
            pairs: A table of ``source,target``. The result is then that table with a ``score``. For
                ``task=next_event`` a row may have a ``time``, and its score then reads the events before that.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        stream = self.stream()
        stream.take_history(events, reading, pairs is not None)
        return stream.predict(top=top, new_only=new_only, exact=exact, sources=sources, pairs=pairs, **reading)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.events is None:
            raise SettingError("predict needs events=<the log so far>.")
        stream = self.stream()
        stream.take_history(request.events, request.dataset, request.pairs is not None)
        table = stream.predict(exact=request.exact, **request.link_options, **request.dataset)
        period = f", for the period from {stream.next_period}" if hasattr(stream, "next_period") else ""
        is_exact = request.pairs or request.exact or not stream.retrieves
        note = "" if is_exact else recall_note(stream.recall(**request.link_options))
        return table, f"{len(table):,} rows{period}{note}"
