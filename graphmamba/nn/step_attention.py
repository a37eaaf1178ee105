"""Causal attention over a history, as a rival of the scan."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.nn.block import State
from graphmamba.ops.packing import Packing
from graphmamba.ops.rotate import rotated

HEAD_CHANNELS = 16
SLOWEST_TURN = 1e-3  # of the rotary embedding, in radians a step; the fastest is 1


class StepAttention(nn.Module):
    """Each step attends to itself and the steps before it, with rotary position embeddings (Su et al., 2021).

    Its state holds the key and the value of every step so far, so only sequences of at most ``span`` steps can go on
    in a later call. Positions count steps, and not the time between them.
    """

    turns: Tensor

    def __init__(self, channels: int, expand: int, span: int | None) -> None:
        super().__init__()
        self.heads, self.span = max(channels * expand // HEAD_CHANNELS, 1), span
        self.projection = nn.Linear(channels, 3 * self.heads * HEAD_CHANNELS)
        self.output = nn.Linear(self.heads * HEAD_CHANNELS, channels, bias=False)
        self.register_buffer("turns", SLOWEST_TURN ** torch.linspace(0, 1, HEAD_CHANNELS // 2), persistent=False)

    def forward(
        self, x: Tensor, packing: Packing, state: State, keep_state: bool, last_only: bool
    ) -> tuple[Tensor, State]:
        lengths = packing.offsets.diff()
        steps = torch.arange(packing.steps or int(F.pad(lengths, (0, 1), value=1).max()), device=x.device)
        real = steps < lengths[:, None]  # [sequences, steps]
        projected = self.projection(x).unflatten(1, (3, self.heads, HEAD_CHANNELS))
        if packing.steps is None:
            padded = projected.new_zeros(*real.shape, *projected.shape[1:]).index_put((real,), projected)
        else:
            padded = projected.unflatten(0, real.shape)
        before = state["count"].long() if state else torch.zeros_like(lengths[:1])
        positions = before[:, None] + steps
        query, key, value = padded.unbind(2)  # each [sequences, steps, heads, channels]
        query, key = (part.to(value.dtype) for part in rotated(positions[:, :, None, None] * self.turns, query, key))
        visible = None

        if state or keep_state:
            if self.span is None:
                raise SettingError("update=attention keeps all the steps that it carries on. Set history_length.")
            pairs = torch.stack([key, value], 2)
            kept = state["kept"].to(pairs) if state else pairs.new_zeros(len(pairs), self.span, *pairs.shape[2:])
            kept = kept.index_put((real.nonzero()[:, 0], positions.expand_as(real)[real]), pairs[real])
            if state:
                key, value = kept.unbind(2)
                visible = torch.arange(self.span, device=x.device) <= positions[:, None, :, None]
            state = {"kept": kept, "count": (before + lengths).float()}

        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        y = F.scaled_dot_product_attention(query, key, value, visible, is_causal=visible is None)
        y = y.transpose(1, 2).flatten(2)
        return self.output(y[:, -1] if last_only else y.flatten(0, 1) if packing.steps else y[real]), state
