"""The causal convolution in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor, state: Tensor | None) -> Tensor:
    memory = weight.shape[1] - 1
    owner = torch.repeat_interleave(offsets.diff(), output_size=len(x))
    step = torch.arange(len(x), device=x.device) - offsets[owner]
    total = bias + x * weight[:, memory]
    for lag in range(1, memory + 1):
        before = 0.0 if state is None else state[owner, (memory + step - lag).clamp(max=memory - 1)]
        total = total + torch.where((step >= lag)[:, None], x.roll(lag, 0), before) * weight[:, memory - lag]
    return F.silu(total)


def next_state(x: Tensor, offsets: Tensor, state: Tensor | None, width: int) -> Tensor:
    """The last ``width − 1`` steps of each sequence, taken from ``state`` where it is shorter than that."""
    memory, lengths = width - 1, offsets.diff()[:, None]
    if state is None:
        state = x.new_zeros(len(lengths), memory, x.shape[1])
    if len(x) == 0:
        return state
    slot = lengths + torch.arange(memory, device=x.device)  # counted from the start of the old state
    old = state.take_along_dim(slot.clamp(max=memory - 1)[:, :, None], 1)
    new = x[(offsets[:-1, None] + slot - memory).clamp(0, len(x) - 1)]
    return torch.where((slot >= memory)[:, :, None], new, old)


def lagged(x: Tensor, offsets: Tensor, state: Tensor | None) -> Tensor:
    """Each step's predecessor. That of a sequence's first is ``state`` ``[sequences, 1, channels]``, or zero."""
    owner = torch.repeat_interleave(offsets.diff(), output_size=len(x))
    is_first = torch.arange(len(x), device=x.device) == offsets[owner]
    return torch.where(is_first[:, None], 0.0 if state is None else state[owner, 0], x.roll(1, 0))
