"""The forward pass of the CPU scan.

It keeps a checkpoint before each later chunk of a sequence. Such chunks start at least ``CHUNK`` rows apart, so
``row // CHUNK`` numbers them.
"""

from graphmamba.ops.jit.hints import column_at
from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import sigmoid, softplus_and_slope
from graphmamba.ops.jit.vectors import LANES, Matrix, at, in_pairs, load, store, vectors_at, zeros
from graphmamba.ops.scan.cpu_shares import own_cuts, own_sequences, own_tiles
from graphmamba.ops.scan.cpu_steps import (
    CHUNK,
    is_in_range,
    load_rates,
    load_states,
    next_tile,
    raw_steps,
    store_states,
    tile_count,
)
from graphmamba.ops.scan.cpu_walks import WORK_VECTORS, Walk, prefetch_spare, walk_forward, work_at
from graphmamba.ops.scan.inputs import CONVEX


def scratch_vectors(channels: int, states: int) -> int:
    return WORK_VECTORS + CHUNK + (2 * states + 1) * tile_count(channels)


@Kernel
def scan_forward(
    block: int, blocks: int,
    u: Matrix, delta: Matrix, A: Matrix, B: Matrix, C: Matrix, D: Matrix, initial: Matrix,
    elapsed: Matrix, gate: Matrix, weight: Matrix, bias: Matrix,
    offsets: Indices, cuts: Indices, shares: int, rule: int,
    y: Matrix, final: Matrix, checkpoints: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    states, tiles, zero = B.columns, (u.columns + LANES - 1) // LANES, zeros(u)
    work, opening = work_at(scratch, block), vectors_at(scratch, block, WORK_VECTORS)
    span, drive, out = work.span, work.drive, work.out
    input_weight = drive if rule == CONVEX else span
    # Where the vectors of each tile and state start, and then one vector per tile:
    rates, size = WORK_VECTORS + CHUNK, tiles * states
    hidden, largest = rates + size, vectors_at(scratch, block, rates + 2 * size)
    load_rates(vectors_at(scratch, block, rates), largest, A, states, tiles)
    wide = gate if weight.columns and gate.columns else delta

    begin, end = own_cuts(shares, block, blocks)
    for sequence in own_sequences(cuts, begin, end):
        start, stop = offsets[sequence], offsets[sequence + 1]
        low, high = own_tiles(cuts, begin, end, sequence, tiles)
        for tile in range(low, high if initial.columns or start == stop else low):
            load_states(vectors_at(scratch, block, hidden + tile * states), initial, sequence, states, tile * LANES)
        for first in range(start, stop, CHUNK):
            steps, fresh = min(CHUNK, stop - first), first == start and not initial.columns
            after, index = (checkpoints, first // CHUNK + 1) if first + steps < stop else (final, sequence)
            for tile in range(low, high):
                column, h = tile * LANES, vectors_at(scratch, block, hidden + tile * states)
                ahead, across = next_tile(first, first + steps, tile, low, high)
                soon = (
                    column_at(u, ahead, across), column_at(wide, ahead, across), column_at(y, ahead, across),
                    column_at(B, ahead, 0), column_at(C, ahead, 0),
                )  # fmt: skip
                if first > start:
                    store_states(h, checkpoints, first // CHUNK, states, column)
                raw_steps(span, delta, weight, bias, first, steps, column)
                prefetch_spare(soon, 1, A, steps)
                if rule == CONVEX:
                    for i in range((steps + 1) // 2):
                        in_pairs(span)[i], in_pairs(drive)[i] = softplus_and_slope(in_pairs(span)[i])
                elif rule:
                    for i in range((steps + 1) // 2):
                        in_pairs(span)[i] = softplus_and_slope(in_pairs(span)[i])[0]
                skip, longest = load(D, 0, column) if D.columns else zero, zero
                for t in range(steps):
                    u_t, span_t = load(u, first + t, column), span[t]
                    drive[t], out[t] = input_weight[t] * u_t, skip * u_t
                    if elapsed.columns:
                        span_t = span[t] = span_t * at(elapsed, 0, first + t)
                    longest = max(longest, max(span_t, 0 - span_t))
                    if gate.columns:
                        opening[t] = load(gate, first + t, column)

                walk = Walk(first, steps, fresh, is_in_range(longest, largest[tile]), A.rows == 1)
                kept = column_at(after, index * states, column) if after.columns else column_at(C, first, 0)
                walk_forward(
                    scratch, block, walk, B, C, vectors_at(scratch, block, rates + tile * states), h, soon, kept
                )

                prefetch_spare(soon, 2, A, steps)
                for i in range((steps + 1) // 2 if gate.columns else 0):
                    z = in_pairs(opening)[i]
                    in_pairs(out)[i] *= z * sigmoid(z)
                for t in range(steps):
                    store(y, first + t, column, out[t])
        for tile in range(low, high):
            store_states(vectors_at(scratch, block, hidden + tile * states), final, sequence, states, tile * LANES)
