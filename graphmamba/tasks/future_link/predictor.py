"""A saved predictor of the next period's links, as users call it."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.events.counts import Counts, Kept
from data_pipelines.events.timeline import EventTimeline
from data_pipelines.events.user_files import read_named_pairs
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.future_link.model import FutureLinker
from graphmamba.tasks.partners import best_partners, partner_table, scores_of
from graphmamba.tasks.predictor import Predictor, Request
from graphmamba.tasks.snapshots.stream import END_COLUMNS, EventStream


class LinkStream(EventStream):
    def count(self, timeline: EventTimeline, earlier: Kept) -> Counts:
        return self._model.head.counts(timeline, earlier)

    @torch.no_grad()
    def predict(self, *, top: int = 10, new_only: bool = False, pairs: Source | None = None) -> pd.DataFrame:
        """For the next period, what the model's own ``predict`` returns."""
        (reading, counts, sources), nodes, step = self.current(), self._nodes, self._step
        names = pd.Index(nodes.names)
        score = self._model.head.scorer(reading, counts, len(nodes), step)
        if pairs is not None:
            first, second = (self._predictor.reading.get(key) for key in END_COLUMNS)
            ends = read_named_pairs(pairs, nodes, first, second, self._predictor.table_format())
            source, target = (names[end.numpy()] for end in ends)
            return pd.DataFrame({"source": source, "target": target, "score": scores_of(score, ends, len(nodes))})

        def eligible(some: Tensor) -> Tensor:
            return score(some) if nodes.is_target is None else score(some).masked_fill(~nodes.is_target, -torch.inf)

        row, partner = counts.partners(sources if new_only else sources[:0], step)
        table = partner_table(
            names, best_partners(eligible, sources, len(nodes), torch.stack([sources[row], partner]), top)
        )
        return table.sort_values(["source", "rank"], ignore_index=True)


class FutureLinkPredictor(Predictor):
    """``task=future_link``."""

    model: FutureLinker
    options = "events", "pairs", "top", "new_only"

    def predict(
        self, events: Any, *, top: int = 10, new_only: bool = False, pairs: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """``source, target, rank, score``: each node's likeliest partners in the period after the last event.

        Args:
            events: The log so far: a file, a DataFrame or a ``TemporalData``.
            top: Partners for each node.
            new_only: Whether to leave out those that it has met, either way round.
            pairs: A table of ``source,target``. The result is then ``source, target, score`` for those.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        return self._after(events, reading).predict(top=top, new_only=new_only, pairs=pairs)

    def stream(self, saved: str | Path | None = None) -> LinkStream:
        """Starts feeding a period at a time, or goes on from a file that the stream's ``save`` wrote."""
        return LinkStream(self, self.model.metadata, saved)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.events is None:
            raise SettingError("predict needs events=<the log so far>.")
        stream = self._after(request.events, request.dataset)
        table = stream.predict(**request.link_options)
        return table, f"{len(table):,} rows, for the period from {stream.next_period}"

    def _after(self, events: Any, reading: Mapping[str, Any]) -> LinkStream:
        """The options hold for the table of pairs too."""
        given, predictor = {key: x for key, x in reading.items() if x is not None}, copy(self)
        predictor.reading = self.reading | given
        stream = predictor.stream()
        stream.update(events, **given)
        return stream
