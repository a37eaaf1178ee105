"""Limits how far back any update can remember."""

import torch
from torch import Tensor, nn

from graphmamba.nn.block import State
from graphmamba.ops.packing import Packing

POSITION = "position"


class Restarting(nn.Module):
    """Starts ``update`` anew after every ``length`` steps of a sequence, however the calls divide those steps.

    Every step still has an output, so models that differ in ``length`` can train on the very same batches.
    """

    def __init__(self, update: nn.Module, length: int) -> None:
        super().__init__()
        self.update, self.length = update, length

    def forward(
        self, x: Tensor, packing: Packing, state: State, keep_state: bool, last_only: bool
    ) -> tuple[Tensor, State]:
        if not (state or keep_state) and packing.steps and packing.steps % self.length == 0:
            pieces = Packing.equal(len(x) // self.length, self.length, x.device, packing.elapsed)
            y, state = self.update(x, pieces, {}, False, False)
        else:
            y, state = self._continued(x, packing, state, keep_state)
        return packing.last(y) if last_only else y, state

    def _continued(self, x: Tensor, packing: Packing, state: State, keep_state: bool) -> tuple[Tensor, State]:
        offsets = packing.offsets
        before = state[POSITION].long() if state else torch.zeros_like(offsets[1:])
        after = before + offsets.diff()
        counts = ((after + self.length - 1) // self.length).clamp(min=1)  # an empty piece hands its state on
        owner, ends = torch.repeat_interleave(counts), counts.cumsum(0)
        rank = torch.arange(len(owner), device=x.device) - (ends - counts)[owner]
        starts = offsets[owner] + (rank * self.length - before[owner]).clamp(min=0)

        anew = ((rank > 0) | (before[owner] == 0)).nonzero()[:, 0]
        inner = {key: value[owner].index_fill(0, anew, 0) for key, value in state.items() if key != POSITION}
        y, inner = self.update(
            x, Packing(torch.cat([starts, offsets[-1:]]), None, packing.elapsed), inner, keep_state, False
        )
        if not keep_state:
            return y, {}
        return y, {key: value[ends - 1] for key, value in inner.items()} | {POSITION: (after % self.length).float()}
