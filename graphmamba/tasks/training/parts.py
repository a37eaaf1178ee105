"""Divides a batch among the processes of a run, so that together they take the step that one process would."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from graphmamba.devices import to_device


@dataclass(frozen=True)
class Part:
    """One process's part of a batch of ``size`` items. By default it is all of them.

    Attributes:
        strategy: Lightning's, if the batch is divided.
    """

    size: int
    strategy: Any = None

    @property
    def rows(self) -> slice:
        """Never empty, so that every process has a backward pass. One with no item of its own repeats the first."""
        start, stop = self._own
        return slice(start, stop) if start < stop else slice(0, 1)

    @property
    def _own(self) -> tuple[int, int]:
        rank, processes = (0, 1) if self.strategy is None else (self.strategy.global_rank, self.strategy.world_size)
        return self.size * rank // processes, self.size * (rank + 1) // processes

    def weighted(self, mean: Tensor, terms: Tensor | float | None = None) -> Tensor:
        """Scales a mean loss over ``rows``, so that DDP's mean over the processes is the mean over the batch.

        ``terms`` is what the mean was divided by, if that is not the number of rows.
        """
        if self.strategy is None:
            return mean
        start, stop = self._own
        own = torch.as_tensor(stop - start if terms is None else terms, dtype=mean.dtype) * (start < stop)
        own = to_device(own, mean.device)
        return mean * own / self.strategy.reduce(own.clone(), reduce_op="mean").clamp(min=1e-12)
