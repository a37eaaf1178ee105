"""How the rows of ``[cells, channels]`` divide into sequences."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Packing:
    """Rows ``offsets[i]:offsets[i + 1]`` are the steps of sequence ``i``, in order.

    Attributes:
        steps: The length of every sequence, if they are known to be equal.
        elapsed: ``[cells]``, the time since each step's predecessor; None stands for 1.
    """

    offsets: Tensor
    steps: int | None = None
    elapsed: Tensor | None = None

    @classmethod
    def equal(cls, sequences: int, steps: int, device: torch.device, elapsed: Tensor | None = None) -> Self:
        return cls(torch.arange(sequences + 1, device=device) * steps, steps, elapsed)

    @property
    def sequences(self) -> int:
        return self.offsets.shape[0] - 1

    def last(self, x: Tensor) -> Tensor:
        """The last step of each of equally long sequences."""
        assert self.steps is not None
        return x if self.steps == 1 else x.unflatten(0, (self.sequences, self.steps))[:, -1]
