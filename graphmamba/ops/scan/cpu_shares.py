"""Divides a scan among threads: by cells, and by channels where one sequence is too long for one thread."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Self

import torch
from numba.extending import register_jitable
from torch import Tensor
from torch._subclasses import FakeTensor

from graphmamba.ops.jit.kernel import Indices
from graphmamba.ops.jit.threads import thread_count
from graphmamba.ops.jit.vectors import LANES

WHOLE_BELOW = 1 / 32  # of a share: dividing a shorter sequence would gain less than it costs


@dataclass(frozen=True)
class Shares:
    """The work is a list of tiles of ``LANES`` channels, sequence after sequence. A share is a stretch of that list.

    Attributes:
        cuts: For each share and for the end: its first sequence, its first tile, and the rows of ``joined`` before it.
        joined: The rows of each sequence that a share enters past its first tile. The share keeps its sums over
            channels apart there, and they are added later.
    """

    cuts: Tensor | None
    count: int
    joined: list[range]

    @classmethod
    def of(cls, offsets: Tensor, channels: int) -> Self:
        if isinstance(offsets, FakeTensor):
            return cls(None, 0, [])
        starts, count, tiles = offsets.numpy(), thread_count(), -(-channels // LANES)
        sequences = len(starts) - 1
        share = (int(starts[-1]) + sequences) / count  # starting a sequence costs about as much as a cell
        cuts, joined = [0, 0, 0], list[range]()
        for goal in (share * index for index in range(1, count if sequences else 0)):
            sequence = bisect_right(range(sequences), goal, key=lambda i: starts[i] + i) - 1
            rows = range(starts[sequence], starts[sequence + 1])
            done = (goal - rows.start - sequence) / (len(rows) + 1)
            tile = round(done * tiles) if len(rows) >= WHOLE_BELOW * share else 0
            sequence, tile = (sequence + 1, 0) if tile == tiles else (sequence, tile)
            if [sequence, tile] != cuts[-3:-1]:
                cuts += sequence, tile, sum(map(len, joined))
                joined += [rows] if tile else []
        return cls(torch.tensor([*cuts, sequences, 0, 0], device="cpu"), len(cuts) // 3, joined)


@register_jitable(forceinline=True)
def own_cuts(count: int, block: int, blocks: int) -> tuple[int, int]:
    """Where a block's work starts and ends in ``cuts``. On little data, one block takes all shares."""
    return 3 * (count * block // blocks), 3 * (count * (block + 1) // blocks)


@register_jitable(forceinline=True)
def own_sequences(cuts: Indices, start: int, end: int) -> range:
    return range(cuts[start], cuts[end] + (cuts[end + 1] > 0))


@register_jitable(forceinline=True)
def own_tiles(cuts: Indices, start: int, end: int, sequence: int, tiles: int) -> tuple[int, int]:
    return cuts[start + 1] if sequence == cuts[start] else 0, cuts[end + 1] if sequence == cuts[end] else tiles
