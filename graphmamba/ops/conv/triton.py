"""The causal convolution on a GPU, fused with its SiLU. A program takes a tile of rows, wherever sequences start."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphmamba.ops.backends import refuse_second_derivative
from graphmamba.ops.conv import reference
from graphmamba.ops.scan.triton_kernels import Value
from graphmamba.ops.uncompiled import uncompiled

ROWS, COLUMNS = 32, 32  # of a tile


@triton.jit
def _earlier(
    x_ptr: Value, state_ptr: Value, row: Value, step: Value, owner: Value, d: Value, mask: Value,
    LAG: tl.constexpr, CHANNELS: tl.constexpr, WIDTH: tl.constexpr,
) -> Value:  # fmt: skip
    """The input ``LAG`` steps before each row, from the state where that is before the sequence's start."""
    value = tl.load(x_ptr + (row - LAG) * CHANNELS + d, mask & (step >= LAG), other=0.0)
    if state_ptr is not None:
        slot = (owner + 1) * (WIDTH - 1) + step - LAG
        value += tl.load(state_ptr + slot * CHANNELS + d, mask & (step < LAG), other=0.0)
    return value


@triton.jit(do_not_specialize=["cells"])
def conv_forward(
    x_ptr: Value, weight_ptr: Value, bias_ptr: Value, state_ptr: Value, offsets_ptr: Value, owners_ptr: Value,
    out_ptr: Value, dy_ptr: Value, sums_ptr: Value, cells: Value,
    CHANNELS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Writes ``y``. Given ``dy``, it writes the gradient before the SiLU, and the tile's sums for weight and bias."""
    tile = tl.program_id(0).to(tl.int64)
    row, channel = tile * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    d = channel[None, :]
    mask = (row < cells) & (d < CHANNELS)
    owner = tl.load(owners_ptr + row, row < cells, other=0)
    step = row - tl.load(offsets_ptr + owner)

    total = tl.broadcast_to(tl.load(bias_ptr + d, d < CHANNELS, other=0.0), (ROWS, COLUMNS))
    for lag in tl.static_range(WIDTH):
        weight = tl.load(weight_ptr + d * WIDTH + WIDTH - 1 - lag, d < CHANNELS, other=0.0)
        total += weight * _earlier(x_ptr, state_ptr, row, step, owner, d, mask, lag, CHANNELS, WIDTH)
    opened = tl.sigmoid(total)
    if dy_ptr is None:
        tl.store(out_ptr + row * CHANNELS + d, total * opened, mask)
    else:
        dtotal = tl.load(dy_ptr + row * CHANNELS + d, mask, other=0.0) * opened * (1 + total * (1 - opened))
        tl.store(out_ptr + row * CHANNELS + d, dtotal, mask)
        sums_ptr += tile * (WIDTH + 1) * CHANNELS + channel
        tl.store(sums_ptr + WIDTH * CHANNELS, tl.sum(dtotal, 0), channel < CHANNELS)
        for lag in tl.static_range(WIDTH):
            read = _earlier(x_ptr, state_ptr, row, step, owner, d, mask, lag, CHANNELS, WIDTH)
            tl.store(sums_ptr + (WIDTH - 1 - lag) * CHANNELS, tl.sum(dtotal * read, 0), channel < CHANNELS)


@triton.jit(do_not_specialize=["count"])
def conv_backward(
    dtotal_ptr: Value, weight_ptr: Value, offsets_ptr: Value, owners_ptr: Value, out_ptr: Value, count: Value,
    CHANNELS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """The gradient of ``count`` rows of ``x`` or, without ``owners``, of the state."""
    index = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    d = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    mask = (index < count) & (d < CHANNELS)
    if owners_ptr is None:
        owner = tl.where(index < count, index // (WIDTH - 1), 0)
        row = tl.load(offsets_ptr + owner) + index % (WIDTH - 1) - (WIDTH - 1)
    else:
        owner, row = tl.load(owners_ptr + index, index < count, other=0), index
    start, stop = tl.load(offsets_ptr + owner), tl.load(offsets_ptr + owner + 1)

    total = tl.zeros((ROWS, COLUMNS), out_ptr.dtype.element_ty)
    for lag in tl.static_range(WIDTH):
        reads = mask & (row + lag >= start) & (row + lag < stop)
        weight = tl.load(weight_ptr + d * WIDTH + WIDTH - 1 - lag, d < CHANNELS, other=0.0)
        total += weight * tl.load(dtotal_ptr + (row + lag) * CHANNELS + d, reads, other=0.0)
    tl.store(out_ptr + index * CHANNELS + d, total, mask)


def _launch(kernel: Any, rows: int, weight: Tensor, *arguments: Tensor | None) -> None:
    with torch.cuda.device_of(weight):
        kernel[triton.cdiv(rows, ROWS), triton.cdiv(len(weight), COLUMNS)](
            *arguments, rows, *weight.shape, ROWS, COLUMNS
        )


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None, offsets: Tensor) -> Tensor:
        owners = torch.searchsorted(offsets, torch.arange(len(x), device=x.device), right=True) - 1
        ctx.save_for_backward(x, weight, bias, state, offsets, owners)
        y = torch.empty_like(x)
        _launch(conv_forward, len(x), weight, x, weight, bias, state, offsets, owners, y, None, None)
        return y

    @staticmethod
    def backward(ctx: Any, *dy: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            refuse_second_derivative()
        x, weight, _, state, offsets, owners = saved = ctx.saved_tensors
        dtotal, dx, dstate = torch.empty_like(x), torch.empty_like(x), None
        sums = x.new_empty(triton.cdiv(len(x), ROWS), weight.shape[1] + 1, len(weight))
        _launch(conv_forward, len(x), weight, *saved, dtotal, dy[0].contiguous(), sums)
        _launch(conv_backward, len(x), weight, dtotal, weight, offsets, owners, dx)
        if ctx.needs_input_grad[3]:
            dstate = torch.empty_like(state)
            _launch(conv_backward, dstate.numel() // len(weight), weight, dtotal, weight, offsets, None, dstate)
        sums = sums.sum(0)
        return dx, sums[:-1].T, sums[-1], dstate, None


@uncompiled
def causal_conv(x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor, state: Tensor | None) -> Tensor:
    if x.numel() == 0:  # CUDA cannot launch an empty grid
        return reference.causal_conv(x, weight, bias, offsets, state)
    state = None if state is None or state.numel() == 0 else state.contiguous()
    return _Convolution.apply(x.contiguous(), weight.contiguous(), bias.contiguous(), state, offsets.contiguous())
