"""Triton kernels of the selective scan.

A program holds a ``[BLOCK_D, BLOCK_N]`` tile of a state in registers and walks the steps of one piece in
order. ``d`` indexes channels and ``n`` states. Rows and sequences are int64, since their products with a
stride can pass 2³¹. Lanes beyond the last channel or state load zeros, so they add nothing to any sum.
A tensor that is left out is passed as None, and its branch is compiled away.

A piece is a whole sequence, or with ``owners`` at most ``PIECE`` steps of one. ``summarise`` then runs the pieces
from a zero state, and ``join`` turns those results into the true state at each cut. Cuts lie at least ``PIECE`` rows
apart, so ``row // PIECE`` is a slot of their own, and ``owners`` says which sequence holds each slot's first row.

The backward pass recomputes states from checkpoints, and adds partial sums in a fixed order, with no atomics.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from graphmamba.ops.scan import inputs

# Not `int`, even for sizes and strides: Triton reads that annotation as a cast to 32 bits.
Value: TypeAlias = tl.tensor
CONVEX = tl.constexpr(inputs.CONVEX)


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
def _input_weight(delta: Value, dt: Value, RULE: tl.constexpr) -> Value:
    return tl.sigmoid(delta) if RULE == CONVEX else dt


@triton.jit
def _advance(
    h: Value, A: Value, u: Value, delta: Value, B: Value, elapsed_ptr: Value, row: Value,
    RULE: tl.constexpr,
) -> Value:  # fmt: skip
    dt = _softplus(delta) if RULE else delta
    span = dt
    if elapsed_ptr is not None:
        span *= tl.load(elapsed_ptr + row)
    return tl.exp(span[:, None] * A) * h + (_input_weight(delta, dt, RULE) * u)[:, None] * B[None, :]


@triton.jit
def _piece(index: Value, sequences: Value, offsets_ptr: Value, owners_ptr: Value, PIECE: tl.constexpr) -> Value:
    """The sequence, its rows and the piece's rows. Each sequence's first piece comes first, then one for each slot.

    The last result is false for a slot without a cut, whose piece is empty.
    """
    is_cut = index >= sequences
    sequence = index
    if owners_ptr is not None:
        sequence = tl.where(is_cut, tl.load(owners_ptr + index - sequences, is_cut, other=0), index)
    opening, closing = tl.load(offsets_ptr + sequence), tl.load(offsets_ptr + sequence + 1)
    start, end, exists = opening, closing, index >= 0
    if owners_ptr is not None:
        start = tl.where(is_cut, (index - sequences) * PIECE + opening % PIECE, opening)
        exists = (index < sequences) | ((start > opening) & (start < closing))
        end = tl.where(exists, tl.minimum(start + PIECE, closing), start)
    return sequence, opening, closing, start, end, exists


@triton.jit
def _at_edge(
    own_ptr: Value, own: Value, carried_ptr: Value, slot: Value, is_own: Value, tile: Value, mask: Value,
    SIZE: tl.constexpr, dtype: tl.constexpr,
) -> Value:  # fmt: skip
    """What enters a piece: the sequence's ``own`` tile at its edge, and elsewhere the one that a cut carries."""
    value = _load_or_zero(own_ptr, own * SIZE + tile, mask & is_own, dtype)
    if carried_ptr is not None:
        value += tl.load(carried_ptr + slot * SIZE + tile, mask & (is_own == 0), other=0.0)
    return value


@triton.jit(do_not_specialize=["sequences"])
def summarise(
    u_ptr: Value, delta_ptr: Value, A_ptr: Value, B_ptr: Value, C_ptr: Value, D_ptr: Value,
    initial_ptr: Value, elapsed_ptr: Value, gate_ptr: Value, bias_ptr: Value, offsets_ptr: Value,
    owners_ptr: Value, carried_ptr: Value, spans_ptr: Value, dy_ptr: Value, dfinal_ptr: Value,
    sequences: Value, PIECE: tl.constexpr,
    u_stride: Value, delta_stride: Value, B_stride: Value, C_stride: Value, gate_stride: Value,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
    RULE: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: ``(slots, blocks of channels)``. What one piece alone sends across a cut, and its summed spans.

    That is the state from the piece before the cut or, given ``dy``, the gradient from the piece after it.
    """
    slot = tl.program_id(0).to(tl.int64)
    d, n = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D), tl.arange(0, BLOCK_N)
    in_d, in_n = d < CHANNELS, n < STATES
    tile, in_tile = d[:, None] * STATES + n[None, :], in_d[:, None] & in_n[None, :]
    SIZE: tl.constexpr = CHANNELS * STATES
    sequence, opening, closing, cut, end, exists = _piece(sequences + slot, sequences, offsets_ptr, owners_ptr, PIECE)

    A = tl.load(A_ptr + tile, in_tile, other=0.0)
    bias = _load_or_zero(bias_ptr, d, in_d, A.dtype)
    spans = tl.zeros_like(bias)
    if dy_ptr is None:
        h = _load_or_zero(initial_ptr, sequence * SIZE + tile, in_tile & (cut - PIECE == opening), A.dtype)
        steps = tl.where(exists, PIECE, 0).to(tl.int64)
    else:
        h = _load_or_zero(dfinal_ptr, sequence * SIZE + tile, in_tile & (end == closing), A.dtype)
        steps = end - cut
    for step in range(steps):
        row = cut - PIECE + step if dy_ptr is None else end - 1 - step
        delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
        dt = _softplus(delta) if RULE else delta
        span = dt if elapsed_ptr is None else dt * tl.load(elapsed_ptr + row)
        spans += span
        if dy_ptr is None:
            u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
            B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
            h = tl.exp(span[:, None] * A) * h + (_input_weight(delta, dt, RULE) * u)[:, None] * B[None, :]
        else:
            dy = tl.load(dy_ptr + row * CHANNELS + d, in_d, other=0.0)
            if gate_ptr is not None:
                gate = tl.load(gate_ptr + row * gate_stride + d, in_d, other=0.0)
                dy *= gate * tl.sigmoid(gate)
            C = tl.load(C_ptr + row * C_stride + n, in_n, other=0.0)
            h = tl.exp(span[:, None] * A) * (h + dy[:, None] * C[None, :])
    tl.store(carried_ptr + slot * SIZE + tile, h, in_tile)
    tl.store(spans_ptr + slot * CHANNELS + d, spans, in_d)


@triton.jit
def join(
    A_ptr: Value, offsets_ptr: Value, owners_ptr: Value, local_ptr: Value, spans_ptr: Value, carried_ptr: Value,
    PIECE: tl.constexpr, REVERSE: tl.constexpr,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: ``(slots, blocks of channels)``. The program of a sequence's first cut scans the summaries of all."""
    first = tl.program_id(0).to(tl.int64)
    d, n = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D), tl.arange(0, BLOCK_N)
    in_d = d < CHANNELS
    tile, in_tile = d[:, None] * STATES + n[None, :], in_d[:, None] & (n < STATES)[None, :]
    sequence = tl.load(owners_ptr + first)
    opening, closing = tl.load(offsets_ptr + sequence), tl.load(offsets_ptr + sequence + 1)
    cuts = tl.where(first == opening // PIECE + 1, (closing - opening - 1) // PIECE, 0)

    A = tl.load(A_ptr + tile, in_tile, other=0.0)
    h = tl.zeros_like(A)
    for done in range(cuts):
        slot = first + cuts - 1 - done if REVERSE else first + done
        spans = tl.load(spans_ptr + slot * CHANNELS + d, in_d, other=0.0)
        h = tl.exp(spans[:, None] * A) * h + tl.load(local_ptr + slot * CHANNELS * STATES + tile, in_tile, other=0.0)
        tl.store(carried_ptr + slot * CHANNELS * STATES + tile, h, in_tile)


@triton.jit(do_not_specialize=["sequences"])
def forward(
    u_ptr: Value, delta_ptr: Value, A_ptr: Value, B_ptr: Value, C_ptr: Value, D_ptr: Value,
    initial_ptr: Value, elapsed_ptr: Value, gate_ptr: Value, bias_ptr: Value, offsets_ptr: Value,
    owners_ptr: Value, carried_ptr: Value, y_ptr: Value, final_ptr: Value, sequences: Value, PIECE: tl.constexpr,
    u_stride: Value, delta_stride: Value, B_stride: Value, C_stride: Value, gate_stride: Value,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
    RULE: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: ``(pieces, blocks of channels)``, because only a grid's first axis may pass 65,535."""
    index = tl.program_id(0).to(tl.int64)
    d, n = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D), tl.arange(0, BLOCK_N)
    in_d, in_n = d < CHANNELS, n < STATES
    tile, in_tile = d[:, None] * STATES + n[None, :], in_d[:, None] & in_n[None, :]
    SIZE: tl.constexpr = CHANNELS * STATES
    sequence, opening, closing, start, end, exists = _piece(index, sequences, offsets_ptr, owners_ptr, PIECE)

    A = tl.load(A_ptr + tile, in_tile, other=0.0)
    D = _load_or_zero(D_ptr, d, in_d, A.dtype)
    bias = _load_or_zero(bias_ptr, d, in_d, A.dtype)
    mask = in_tile & exists
    h = _at_edge(initial_ptr, sequence, carried_ptr, start // PIECE, start == opening, tile, mask, SIZE, A.dtype)
    for row in range(start, end):
        u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
        delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
        B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
        C = tl.load(C_ptr + row * C_stride + n, in_n, other=0.0)
        h = _advance(h, A, u, delta, B, elapsed_ptr, row, RULE)
        y = tl.sum(h * C[None, :], 1) + D * u
        if gate_ptr is not None:
            gate = tl.load(gate_ptr + row * gate_stride + d, in_d, other=0.0)
            y *= gate * tl.sigmoid(gate)
        tl.store(y_ptr + row * CHANNELS + d, y, in_d)
    if final_ptr is not None:
        tl.store(final_ptr + sequence * SIZE + tile, h, mask & (end == closing))


@triton.jit(do_not_specialize=["sequences", "pieces", "cells"])
def backward(
    u_ptr: Value, delta_ptr: Value, A_ptr: Value, B_ptr: Value, C_ptr: Value, D_ptr: Value,
    initial_ptr: Value, elapsed_ptr: Value, gate_ptr: Value, bias_ptr: Value, offsets_ptr: Value,
    owners_ptr: Value, carried_ptr: Value, dcarried_ptr: Value,
    du_ptr: Value, ddelta_ptr: Value, dA_ptr: Value, dB_ptr: Value, dC_ptr: Value, dD_ptr: Value,
    dinitial_ptr: Value, delapsed_ptr: Value, dgate_ptr: Value, dbias_ptr: Value,
    dy_ptr: Value, dfinal_ptr: Value, checkpoints_ptr: Value, scratch_ptr: Value,
    sequences: Value, pieces: Value, cells: Value, PIECE: tl.constexpr, CHUNK: tl.constexpr,
    u_stride: Value, delta_stride: Value, B_stride: Value, C_stride: Value, gate_stride: Value,
    CHANNELS: tl.constexpr, STATES: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_N: tl.constexpr,
    RULE: tl.constexpr,
) -> None:  # fmt: skip
    """Grid: ``(workers, blocks of channels)``. Each worker takes every ``workers``-th piece.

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
    for index in range(worker, pieces, tl.num_programs(0)):
        sequence, opening, closing, start, end, exists = _piece(index, sequences, offsets_ptr, owners_ptr, PIECE)
        is_first, mask = start == opening, in_tile & exists

        # Keep the state before each chunk but the first. These rows are at least CHUNK apart, across
        # pieces too, so `row // CHUNK` is a slot of their own.
        h = _at_edge(initial_ptr, sequence, carried_ptr, start // PIECE, is_first, tile, mask, SIZE, A.dtype)
        for kept in range(start + CHUNK, end, CHUNK):
            for row in range(kept - CHUNK, kept):
                u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
                delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
                B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
                h = _advance(h, A, u, delta, B, elapsed_ptr, row, RULE)
            tl.store(checkpoints_ptr + kept // CHUNK * SIZE + tile, h, in_tile)

        dh = _at_edge(dfinal_ptr, sequence, dcarried_ptr, end // PIECE, end == closing, tile, mask, SIZE, A.dtype)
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
                h = _at_edge(initial_ptr, sequence, carried_ptr, start // PIECE, is_first, tile, mask, SIZE, A.dtype)
            for row in range(first, stop):
                tl.store(scratch_ptr + (row - first) * SIZE + tile, h, in_tile)
                u = tl.load(u_ptr + row * u_stride + d, in_d, other=0.0)
                delta = tl.load(delta_ptr + row * delta_stride + d, in_d, other=0.0) + bias
                B = tl.load(B_ptr + row * B_stride + n, in_n, other=0.0)
                h = _advance(h, A, u, delta, B, elapsed_ptr, row, RULE)
            tl.debug_barrier()

            for back in range(stop - first):
                at = stop - 1 - back
                before = tl.load(scratch_ptr + (at - first) * SIZE + tile, in_tile, other=0.0)
                u = tl.load(u_ptr + at * u_stride + d, in_d, other=0.0)
                delta = tl.load(delta_ptr + at * delta_stride + d, in_d, other=0.0) + bias
                B = tl.load(B_ptr + at * B_stride + n, in_n, other=0.0)
                C = tl.load(C_ptr + at * C_stride + n, in_n, other=0.0)
                dy = tl.load(dy_ptr + at * CHANNELS + d, in_d, other=0.0)
                dt = _softplus(delta) if RULE else delta
                elapsed = 1.0 if elapsed_ptr is None else tl.load(elapsed_ptr + at)
                span = dt * elapsed

                # y = (C·h + D·u)·SiLU(gate)
                if gate_ptr is not None:
                    gate = tl.load(gate_ptr + at * gate_stride + d, in_d, other=0.0)
                    opened = tl.sigmoid(gate)
                    dsilu = dy * (tl.sum(h * C[None, :], 1) + D * u)
                    tl.store(dgate_ptr + at * CHANNELS + d, dsilu * opened * (1 + gate * (1 - opened)), in_d)
                    dy *= gate * opened
                tl.store(dC_ptr + (block_row + at) * STATES + n, tl.sum(dy[:, None] * h, 0), in_n)
                dD += dy * u
                dh += dy[:, None] * C[None, :]

                # h = exp(span·A)·before + dt·u·B
                tl.store(
                    dB_ptr + (block_row + at) * STATES + n,
                    tl.sum(dh * (_input_weight(delta, dt, RULE) * u)[:, None], 0),
                    in_n,
                )
                ddrive = tl.sum(dh * B[None, :], 1)
                tl.store(du_ptr + at * CHANNELS + d, ddrive * _input_weight(delta, dt, RULE) + dy * D, in_d)
                dh *= tl.exp(span[:, None] * A)
                dexponent = dh * before
                dA += dexponent * span[:, None]
                dspan = tl.sum(dexponent * A, 1)
                if elapsed_ptr is not None:
                    tl.store(delapsed_ptr + block_row + at, tl.sum(dspan * dt, 0))
                if RULE == CONVEX:
                    ddrive *= tl.sigmoid(-delta)
                ddelta = ddrive * u + dspan * elapsed
                if RULE:
                    ddelta *= tl.sigmoid(delta)
                tl.store(ddelta_ptr + at * CHANNELS + d, ddelta, in_d)
                dbias += ddelta
                h = before
        if initial_ptr is not None:
            tl.store(dinitial_ptr + sequence * SIZE + tile, dh, mask & is_first)

    tl.store(dA_ptr + worker * SIZE + tile, dA, in_tile)
    if D_ptr is not None:
        tl.store(dD_ptr + worker * CHANNELS + d, dD, in_d)
    if bias_ptr is not None:
        tl.store(dbias_ptr + worker * CHANNELS + d, dbias, in_d)
