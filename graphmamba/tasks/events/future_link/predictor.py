"""A saved predictor of the next period's links, as users call it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_pipelines.errors import DataError
from data_pipelines.events.user_files import Pairs
from graphmamba.tasks.events.future_link.model import FutureLinker, Scorer
from graphmamba.tasks.events.future_link.retrieval import Ranker
from graphmamba.tasks.events.link_predictor import PartnerPredictor, PartnerStream
from graphmamba.tasks.events.snapshots.stream import SnapshotStream
from graphmamba.tasks.serving.partners import scores_of

FEW_TARGETS = 2000  # up to so many are all ranked, which is then no slower


class LinkStream(PartnerStream, SnapshotStream):
    """Takes a log a period at a time, and predicts the links of the next."""

    @property
    def retrieves(self) -> bool:
        finds_strangers = any(getattr(self._model.head, name, None) is not None for name in ("trust", "taste"))
        return finds_strangers and int(self._present(as_target=True).sum()) > FEW_TARGETS

    def take_history(self, events: Any, reading: Mapping[str, Any], for_pairs: bool) -> None:
        self.update(events, **reading)

    def _scorer(self) -> Scorer:
        return self._model.scorer(*self._current(), self._step, len(self._index))

    @contextmanager
    def _ranker(self, new_only: bool) -> Iterator[Ranker]:
        with torch.no_grad():
            yield Ranker(self._scorer(), self._sources(None), self._present(as_target=True), new_only, self.retrieves)

    @torch.no_grad()
    def _scores(self, pairs: Pairs, nodes: np.ndarray) -> np.ndarray:
        scorer = self._scorer()
        for error in self._unknown(pairs, nodes):
            raise DataError(f"{error} Correct the row, or delete it.")
        return scores_of(scorer, torch.from_numpy(nodes), len(self._index))


class FutureLinkPredictor(PartnerPredictor):
    """``task=future_link``."""

    model: FutureLinker

    def stream(self, saved: str | Path | None = None) -> LinkStream:
        """Starts feeding a period at a time, or goes on from a file that the stream's ``save`` wrote."""
        return LinkStream(self, self.model.metadata, saved)
