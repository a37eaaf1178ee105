"""A saved predictor of the next period's links, as users call it."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.events.user_files import read_named_pairs
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.events.future_link.model import FutureLinker, LinkHead
from graphmamba.tasks.events.future_link.retrieval import FEW_TARGETS, retrieved_partners
from graphmamba.tasks.events.snapshots.counts import Counts, Kept
from graphmamba.tasks.events.snapshots.reading import table_options
from graphmamba.tasks.events.snapshots.stream import EventStream
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from graphmamba.tasks.serving.partners import (
    RECALL_SOURCES,
    best_partners,
    partner_table,
    recall_note,
    scores_of,
    spread_over,
)
from graphmamba.tasks.serving.predictor import Predictor, Request


class LinkStream(EventStream):
    def count(self, timeline: EventTimeline, earlier: Kept) -> Counts:
        return self._model.served.counts(timeline, earlier)

    @torch.no_grad()
    def predict(
        self, *, top: int = 10, new_only: bool = False, exact: bool = False, pairs: Source | None = None
    ) -> pd.DataFrame:
        """For the next period, what the model's own ``predict`` returns."""
        (reading, counts, sources), nodes, step = self.current(), self._nodes, self._step
        names = pd.Index(nodes.names)
        score = self._model.served.scorer(reading, counts, len(nodes), step)
        if pairs is not None:
            ends = read_named_pairs(pairs, nodes, *table_options(self._predictor, {}))
            source, target = (names[end.numpy()] for end in ends)
            return pd.DataFrame({"source": source, "target": target, "score": scores_of(score, ends, len(nodes))})

        table = partner_table(names, self._best(score, counts, sources, top, new_only, exact or not self.retrieves))
        return table.sort_values(["source", "rank"], ignore_index=True)

    @property
    def retrieves(self) -> bool:
        """Whether ``predict`` ranks only candidates, as a head with walks does in a large log."""
        has_walks = isinstance(self._model.head, LinkHead) and self._model.head.trust is not None
        return has_walks and int(self._targets.sum()) > FEW_TARGETS

    @torch.no_grad()
    def recall(self, *, top: int = 10, new_only: bool = False, sample: int = RECALL_SOURCES) -> float:
        """The share of the exact ranking's ``top`` that ``predict`` finds, for ``sample`` of the sources."""
        reading, counts, sources = self.current()
        asked = torch.from_numpy(spread_over(sources.numpy(), sample)).sort().values
        score = self._model.served.scorer(reading, counts, len(self._nodes), self._step)
        exact = self._best(score, counts, asked, top, new_only, True)
        if not (self.retrieves and len(exact["source"])):
            return 1.0
        found = retrieved_partners(score, sources, self._targets, top, new_only, asked)
        return float(torch.isin(*((x["source"] << 32) + x["target"] for x in (exact, found))).double().mean())

    @property
    def _targets(self) -> Tensor:
        return (
            torch.ones(len(self._nodes), dtype=torch.bool) if self._nodes.is_target is None else self._nodes.is_target
        )

    def _best(
        self, score: Any, counts: Counts, sources: Tensor, top: int, new_only: bool, exact: bool
    ) -> dict[str, Tensor]:
        targets = self._targets
        if not exact:
            return retrieved_partners(score, sources, targets, top, new_only)

        def eligible(some: Tensor) -> Tensor:
            return score(some) if self._nodes.is_target is None else score(some).masked_fill(~targets, -torch.inf)

        row, partner = counts.partners(sources if new_only else sources[:0], self._step)
        return best_partners(eligible, sources, len(targets), torch.stack([sources[row], partner]), top)


class FutureLinkPredictor(Predictor):
    """``task=future_link``."""

    model: FutureLinker
    options = "events", "pairs", "top", "new_only", "exact"

    def predict(
        self,
        events: Any,
        *,
        top: int = 10,
        new_only: bool = False,
        exact: bool = False,
        pairs: Source | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """``source, target, rank, score``: each node's likeliest partners in the period after the last event.

        Args:
            events: The log so far: a file, a DataFrame or a ``TemporalData``.
            top: Partners for each node.
            new_only: Whether to leave out those that it has met, either way round.
            exact: Whether to rank all targets even in a large log, and not only retrieved candidates.
            pairs: A table of ``source,target``. The result is then ``source, target, score`` for those.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        return self._after(events, reading).predict(top=top, new_only=new_only, exact=exact, pairs=pairs)

    def stream(self, saved: str | Path | None = None) -> LinkStream:
        """Starts feeding a period at a time, or goes on from a file that the stream's ``save`` wrote."""
        return LinkStream(self, self.model.metadata, saved)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.events is None:
            raise SettingError("predict needs events=<the log so far>.")
        stream = self._after(request.events, request.dataset)
        table = stream.predict(exact=request.exact, **request.link_options)
        is_exact = request.pairs or request.exact or not stream.retrieves
        note = "" if is_exact else recall_note(stream.recall(**request.link_options))
        return table, f"{len(table):,} rows, for the period from {stream.next_period}{note}"

    def _after(self, events: Any, reading: Mapping[str, Any]) -> LinkStream:
        """The options hold for the table of pairs too."""
        given, predictor = {key: x for key, x in reading.items() if x is not None}, copy(self)
        predictor.reading = self.reading | given
        stream = predictor.stream()
        stream.update(events, **given)
        return stream
