"""A history as an order of rows."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.nn.block import State
from graphmamba.ops.packing import Packing


@dataclass(frozen=True, eq=False)
class Ordering:
    """Says which of the rows ``[cells, channels]`` one scan reads, and in which order.

    The rows of one node are its history in time, those of one node and hour are its history by season, and those of
    one pair of nodes are that pair's events.

    Attributes:
        index: ``[cells]``, the rows, sequence after sequence.
        packing: Where the sequences start in ``index``, and the time elapsed before each row.
        keys: ``[sequences]``, what the rows of each sequence have in common, in rising order.
    """

    index: Tensor
    packing: Packing
    keys: Tensor

    @classmethod
    def by(cls, key: Tensor, time: Tensor | None = None, previous: Tensor | None = None) -> Self:
        """One sequence for each value of ``key`` ``[cells]``. Its rows keep the order in which they are given.

        Args:
            key: Whole numbers.
            time: ``[cells]``, which must not fall within a sequence. Without it, rows are one step apart.
            previous: ``[cells]``, the time of the last row that an earlier call had of this row's sequence. Without
                it, no time has passed before a sequence's first row.
        """
        ordered, index = key.sort(stable=True)
        keys, counts = ordered.unique_consecutive(return_counts=True)
        offsets, elapsed = F.pad(counts.cumsum(0), (1, 0)), None
        if time is not None:
            before = time[index].roll(1)
            before[offsets[:-1]] = (time if previous is None else previous)[index[offsets[:-1]]]
            elapsed = (time[index] - before).float()
        return cls(index, Packing(offsets, None, elapsed), keys)

    def reversed(self) -> Self:
        """The same sequences, each from its last row to its first."""
        offsets, elapsed = self.packing.offsets, self.packing.elapsed
        ends = (offsets[:-1] + offsets[1:] - 1).repeat_interleave(offsets.diff(), output_size=len(self.index))
        mirror = ends - torch.arange(len(ends), device=ends.device)
        if elapsed is not None:
            elapsed = elapsed.roll(-1)[mirror].index_fill(0, offsets[:-1], 0)
        return type(self)(self.index[mirror], Packing(offsets, self.packing.steps, elapsed), self.keys)

    def scan(self, update: nn.Module, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Runs any update along the sequences. The output has the order of ``x``.

        A state has a row for each of ``keys``. ``{}`` starts one, and with None no state is returned.
        """
        y, state = update(x.index_select(0, self.index), self.packing, state or {}, state is not None, False)
        return torch.empty_like(y).index_copy(0, self.index, y), state
