"""Which targets go together: how often one source has taken both, close to each other in its history."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from graphmamba.tasks.events.continuous import kernels


class Cooccurrences:
    """Counts for pairs of targets, in a hash table that ``kernels.read`` fills and reads.

    When a source meets a new target, that is counted with the ``window`` other latest partners of the source. So the
    table grows by about that many entries an event, at most.
    """

    def __init__(self, window: int) -> None:
        self.window, self._table, self._size = window, np.zeros((1, 2), np.int64), 0
        self._journal: list[np.ndarray] | None = None

    @contextmanager
    def counting(self, events: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The table with room for so many events, and ``[events, ·]`` zeros for the keys that each of them counts."""
        keys = np.zeros((events, self.window + 1 if self.window else 0), np.int64)
        self._make_room(keys.size)
        yield self._table, keys
        self._size += int(np.count_nonzero(keys))
        if self._journal is not None:
            self._journal.append(keys[keys > 0])

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """What is counted within this block is forgotten after it."""
        outer, self._journal = self._journal, []
        try:
            yield
        finally:
            for keys in self._journal:
                kernels.add(self._table, keys, np.full(len(keys), -1))
            self._journal = outer

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys, each with the lower target in its upper 32 bits and the other below, and their counts."""
        keys, values = self._table[self._table[:, 1] > 1].T
        return keys.copy(), values - 1

    def saved(self) -> dict[str, Tensor]:
        keys, counts = map(torch.from_numpy, self.entries())
        return {"key": keys, "count": counts} if self.window else {}

    def load(self, saved: Mapping[str, Tensor], device: torch.device) -> None:
        if self.window:
            self._fill(saved["key"].numpy().copy(), saved["count"].numpy().copy(), 0)

    def _make_room(self, spare: int) -> None:
        """``_size`` is never less than the slots in use, and stays under three quarters of all."""
        if 4 * (self._size + spare) > 3 * len(self._table):
            self._fill(*self.entries(), spare)

    def _fill(self, keys: np.ndarray, counts: np.ndarray, spare: int) -> None:
        self._table, self._size = np.zeros((1 << (2 * (len(keys) + spare)).bit_length(), 2), np.int64), len(keys)
        kernels.add(self._table, keys, counts)
