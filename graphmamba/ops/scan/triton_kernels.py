"""Triton kernels of the selective scan.

A program holds a ``[BLOCK_D, BLOCK_N]`` tile of one sequence's state in registers and walks its steps in
order. ``d`` indexes channels and ``n`` states. Rows and sequences are int64, since their products with a
stride can pass 2³¹. Lanes beyond the last channel or state load zeros, so they add nothing to any sum.
A tensor that is left out is passed as None, and its branch is compiled away.

The backward pass recomputes states from checkpoints, and adds partial sums in a fixed order, with no atomics.
"""

from typing import TypeAlias

import triton
import triton.language as tl

# Not `int`, even for sizes and strides: Triton reads that annotation as a cast to 32 bits.
Value: TypeAlias = tl.tensor


@triton.jit
def _load_or_zero(pointer: Value, index: Value, mask: Value, dtype: tl.constexpr) -> Value:
    return tl.zeros(index.shape, dtype) if pointer is None else tl.load(pointer + index, mask, other=0.0)


@triton.jit
def _softplus(x: Value) -> Value:
    small = tl.exp(-tl.abs(x))
    rounded = 1 + small
    # The last term restores what `1 + small` rounded away, which is most of a very short time step.
    return tl.maximum(x, 0.0) + tl.log(rounded) + (small - (rounded - 1)) / rounded


@triton.jit
def _advance(
    h: Value, A: Value, u: Value, delta: Value, B: Value, elapsed_ptr: Value, row: Value,
    SOFTPLUS: tl.constexpr,
) -> Value:  # fmt: skip
    dt = _softplus(delta) if SOFTPLUS else delta
    span = dt
    if elapsed_ptr is not None:
        span *= tl.load(elapsed_ptr + row)
    return tl.exp(span[:, None] * A) * h + (dt * u)[:, None] * B[None, :]


@triton.jit
def forward(
    u_ptr: Value, delta_ptr: Value, A_ptr: Value, B_ptr: Value, C_ptr: Value, D_ptr: Value,
    initial_ptr: Value, elapsed_ptr: Value, gate_ptr: Value, bias_ptr: Value, offsets_ptr: Value,
    y_ptr: Value, final_ptr: Value,
    u_stride: Value, delta_stride: Value, B_stride: Value, C_stride: Value, gate_stride: Value,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
    SOFTPLUS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: ``(sequences, blocks of channels)``, because only a grid's first axis may pass 65,535."""
    sequence = tl.program_id(0).to(tl.int64)
    d, n = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D), tl.arange(0, BLOCK_N)
    in_d, in_n = d < CHANNELS, n < STATES
    tile, in_tile = d[:, None] * STATES + n[None, :], in_d[:, None] & in_n[None, :]
    own_tile = sequence * CHANNELS * STATES + tile

    A = tl.load(A_ptr + tile, in_tile, other=0.0)
    D = _load_or_zero(D_ptr, d, in_d, A.dtype)
    bias = _load_or_zero(bias_ptr, d, in_d, A.dtype)
    h = _load_or_zero(initial_ptr, own_tile, in_tile, A.dtype)
    for row in range(tl.load(offsets_ptr + sequence), tl.load(offsets_ptr + sequence + 1)):
        u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
        delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
        B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
        C = tl.load(C_ptr + row * C_stride + n, in_n, other=0.0)
        h = _advance(h, A, u, delta, B, elapsed_ptr, row, SOFTPLUS)
        y = tl.sum(h * C[None, :], 1) + D * u
        if gate_ptr is not None:
            gate = tl.load(gate_ptr + row * gate_stride + d, in_d, other=0.0)
            y *= gate * tl.sigmoid(gate)
        tl.store(y_ptr + row * CHANNELS + d, y, in_d)
    if final_ptr is not None:
        tl.store(final_ptr + own_tile, h, in_tile)


@triton.jit(do_not_specialize=["sequences", "cells"])
def backward(
    u_ptr: Value, delta_ptr: Value, A_ptr: Value, B_ptr: Value, C_ptr: Value, D_ptr: Value,
    initial_ptr: Value, elapsed_ptr: Value, gate_ptr: Value, bias_ptr: Value, offsets_ptr: Value,
    du_ptr: Value, ddelta_ptr: Value, dA_ptr: Value, dB_ptr: Value, dC_ptr: Value, dD_ptr: Value,
    dinitial_ptr: Value, delapsed_ptr: Value, dgate_ptr: Value, dbias_ptr: Value,
    dy_ptr: Value, dfinal_ptr: Value, checkpoints_ptr: Value, scratch_ptr: Value,
    sequences: Value, cells: Value, CHUNK: tl.constexpr,
    u_stride: Value, delta_stride: Value, B_stride: Value, C_stride: Value, gate_stride: Value,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
    SOFTPLUS: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: ``(workers, blocks of channels)``. Each worker takes every ``workers``-th sequence.

    No two programs write to one address. ``dA``, ``dD`` and ``dbias`` hold a partial sum per worker;
    ``dB``, ``dC`` and ``delapsed`` hold one per block of channels.
    """
    worker, block = tl.program_id(0).to(tl.int64), tl.program_id(1)
    d, n = block * BLOCK_D + tl.arange(0, BLOCK_D), tl.arange(0, BLOCK_N)
    in_d, in_n = d < CHANNELS, n < STATES
    tile, in_tile = d[:, None] * STATES + n[None, :], in_d[:, None] & in_n[None, :]
    SIZE: tl.constexpr = CHANNELS * STATES
    scratch_ptr += worker * CHUNK * SIZE
    block_row = block.to(tl.int64) * cells

    A = tl.load(A_ptr + tile, in_tile, other=0.0)
    D = _load_or_zero(D_ptr, d, in_d, A.dtype)
    bias = _load_or_zero(bias_ptr, d, in_d, A.dtype)
    dA, dD, dbias = tl.zeros_like(A), tl.zeros_like(D), tl.zeros_like(bias)
    for sequence in range(worker, sequences, tl.num_programs(0)):
        start, end = tl.load(offsets_ptr + sequence), tl.load(offsets_ptr + sequence + 1)

        # Keep the state before each chunk but the first. These rows are at least CHUNK apart, across
        # sequences too, so `row // CHUNK` is a slot of their own.
        h = _load_or_zero(initial_ptr, sequence * SIZE + tile, in_tile, A.dtype)
        for kept in range(start + CHUNK, end, CHUNK):
            for row in range(kept - CHUNK, kept):
                u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
                delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
                B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
                h = _advance(h, A, u, delta, B, elapsed_ptr, row, SOFTPLUS)
            tl.store(checkpoints_ptr + kept // CHUNK * SIZE + tile, h, in_tile)

        dh = _load_or_zero(dfinal_ptr, sequence * SIZE + tile, in_tile, A.dtype)
        chunks = tl.cdiv(end - start, CHUNK)
        for done in range(chunks):
            first = start + (chunks - 1 - done) * CHUNK
            stop = tl.minimum(first + CHUNK, end)
            # One thread may load what another stored. Wait for the checkpoints to be written, and for
            # the last chunk's scratch to be read.
            tl.debug_barrier()
            if first > start:
                h = tl.load(checkpoints_ptr + first // CHUNK * SIZE + tile, in_tile, other=0.0)
            else:
                h = _load_or_zero(initial_ptr, sequence * SIZE + tile, in_tile, A.dtype)
            for row in range(first, stop):
                tl.store(scratch_ptr + (row - first) * SIZE + tile, h, in_tile)
                u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
                delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
                B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
                h = _advance(h, A, u, delta, B, elapsed_ptr, row, SOFTPLUS)
            tl.debug_barrier()

            for back in range(stop - first):
                at = stop - 1 - back
                before = tl.load(scratch_ptr + (at - first) * SIZE + tile, in_tile, other=0.0)
                u = tl.load(u_ptr + at * u_stride + d, in_d, other=0.0)
                delta = tl.load(delta_ptr + at * delta_stride + d, in_d, other=0.0) + bias
                B = tl.load(B_ptr + at * B_stride + n, in_n, other=0.0)
                C = tl.load(C_ptr + at * C_stride + n, in_n, other=0.0)
                dy = tl.load(dy_ptr + at * CHANNELS + d, in_d, other=0.0)
                dt = _softplus(delta) if SOFTPLUS else delta
                elapsed = 1.0 if elapsed_ptr is None else tl.load(elapsed_ptr + at)
                span = dt * elapsed

                # y = (C·h + D·u)·SiLU(gate)
                if gate_ptr is not None:
                    gate = tl.load(gate_ptr + at * gate_stride + d, in_d, other=0.0)
                    opening = tl.sigmoid(gate)
                    dsilu = dy * (tl.sum(h * C[None, :], 1) + D * u)
                    tl.store(dgate_ptr + at * CHANNELS + d, dsilu * opening * (1 + gate * (1 - opening)), in_d)
                    dy *= gate * opening
                tl.store(dC_ptr + (block_row + at) * STATES + n, tl.sum(dy[:, None] * h, 0), in_n)
                dD += dy * u
                dh += dy[:, None] * C[None, :]

                # h = exp(span·A)·before + dt·u·B
                tl.store(dB_ptr + (block_row + at) * STATES + n, tl.sum(dh * (dt * u)[:, None], 0), in_n)
                ddrive = tl.sum(dh * B[None, :], 1)
                tl.store(du_ptr + at * CHANNELS + d, ddrive * dt + dy * D, in_d)
                dh *= tl.exp(span[:, None] * A)
                dexponent = dh * before
                dA += dexponent * span[:, None]
                dspan = tl.sum(dexponent * A, 1)
                if elapsed_ptr is not None:
                    tl.store(delapsed_ptr + block_row + at, tl.sum(dspan * dt, 0))
                ddelta = ddrive * u + dspan * elapsed
                if SOFTPLUS:
                    ddelta *= tl.sigmoid(delta)
                tl.store(ddelta_ptr + at * CHANNELS + d, ddelta, in_d)
                dbias += ddelta
                h = before
        if initial_ptr is not None:
            tl.store(dinitial_ptr + sequence * SIZE + tile, dh, in_tile)

    tl.store(dA_ptr + worker * SIZE + tile, dA, in_tile)
    if D_ptr is not None:
        tl.store(dD_ptr + worker * CHANNELS + d, dD, in_d)
    if bias_ptr is not None:
        tl.store(dbias_ptr + worker * CHANNELS + d, dbias, in_d)
