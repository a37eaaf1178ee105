"""Takes a scorer through a log, and asks it queries on the way."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphmamba.tasks.events.continuous.events import NO_QUERIES, DistinctEvents, Events, Queries
from graphmamba.tasks.events.continuous.state import LogState

CHUNK, QUERIES = 4096, 8192  # at once, so that the work stays in the processor's cache


class Replay:
    """Goes on from ``state`` if one is given. The length of a ``chunk`` of events changes no score but TGN's.

    A ``scorer`` has ``start()``, which gives an empty state. Called with what that state's ``read`` has just returned,
    it gives ``[queries, ·]`` scores.
    """

    def __init__(self, scorer: Any, events: DistinctEvents, state: LogState | None = None, chunk: int = CHUNK) -> None:
        self.scorer, self.events, self.chunk, self._taken = scorer, events, chunk, 0
        self.state: LogState = scorer.start() if state is None else state

    def ask(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """``[queries, ·]`` scores on the CPU, and whether each pair had met. A later call must not go back in time.

        If the queries are ``Events``, the scorer is given their features too.
        """
        time, asked, found = self.events.time, 0, []
        while asked < len(queries):
            end, stop = self.events.end_of_time(self._taken + self.chunk), min(asked + QUERIES, len(queries))
            if end < len(time):
                stop = min(stop, int(np.searchsorted(queries.time, time[end], "right")))
            # Events wait until all queries of their time are answered, those of a later call too.
            end = min(end, int(np.searchsorted(time, queries.time[min(stop, len(queries) - 1)])))
            found.append(self._step(end, queries[asked:stop]))
            asked = stop
        return torch.cat([scores for scores, _ in found]), torch.cat([met for _, met in found])

    def advance(self, time: float = np.inf) -> None:
        """Takes in the events before ``time``."""
        end = int(np.searchsorted(self.events.time, time))
        while self._taken < end:
            self._step(min(self.events.end_of_time(self._taken + self.chunk), end), NO_QUERIES)

    @torch.no_grad()
    def _step(self, end: int, queries: Queries) -> tuple[Tensor, Tensor]:
        chunk, features = self.state.read(self.events[self._taken : end], queries)
        self._taken = end
        own = [torch.from_numpy(queries.features)] if isinstance(queries, Events) else []
        return self.scorer(chunk, features, *own).cpu(), features.met
