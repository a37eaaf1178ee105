"""The forward pass of the CPU scan.

It keeps a checkpoint before each later chunk of a sequence. Such chunks start at least ``CHUNK`` rows apart, so
``row // CHUNK`` numbers them.
"""

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import sigmoid, softplus_and_slope
from graphmamba.ops.jit.vectors import (
    LANES,
    Matrix,
    at,
    halves,
    in_pairs,
    load,
    pair,
    prefetch,
    store,
    vectors_at,
    zeros,
)
from graphmamba.ops.scan.cpu_shares import own_cuts, own_sequences, own_tiles
from graphmamba.ops.scan.cpu_steps import (
    CHUNK,
    decays,
    is_in_range,
    load_rates,
    load_states,
    of_states,
    raw_steps,
    store_states,
    tile_count,
)


def scratch_vectors(channels: int, states: int) -> int:
    return 6 * CHUNK + (2 * states + 1) * tile_count(channels)


@Kernel
def scan_forward(
    block: int, blocks: int,
    u: Matrix, delta: Matrix, A: Matrix, B: Matrix, C: Matrix, D: Matrix, initial: Matrix,
    elapsed: Matrix, gate: Matrix, weight: Matrix, bias: Matrix,
    offsets: Indices, cuts: Indices, shares: int, softplus: int,
    y: Matrix, final: Matrix, checkpoints: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    states, tiles, zero = B.columns, (u.columns + LANES - 1) // LANES, zeros(u)
    # One vector per step of the chunk, and one pair for the decay:
    span, drive = vectors_at(scratch, block, 0), vectors_at(scratch, block, CHUNK)
    out, opening = vectors_at(scratch, block, 2 * CHUNK), vectors_at(scratch, block, 3 * CHUNK)
    decay = in_pairs(vectors_at(scratch, block, 4 * CHUNK))
    # One per tile and state, and one per tile:
    used, size = 6 * CHUNK, tiles * states
    rates, hidden = vectors_at(scratch, block, used), vectors_at(scratch, block, used + size)
    largest = vectors_at(scratch, block, used + 2 * size)
    load_rates(rates, largest, A, states, tiles)

    begin, end = own_cuts(shares, block, blocks)
    for sequence in own_sequences(cuts, begin, end):
        start, stop = offsets[sequence], offsets[sequence + 1]
        low, high = own_tiles(cuts, begin, end, sequence, tiles)
        for tile in range(low, high):
            load_states(hidden, tile * states, initial, sequence, states, tile * LANES)
        for first in range(start, stop, CHUNK):
            steps = min(CHUNK, stop - first)
            skipped = 0 if first > start or initial.columns else 1  # there is nothing to decay yet
            decay[0] = pair(zero, zero)
            for tile in range(low, high):
                column, base = tile * LANES, tile * states
                if first > start:
                    store_states(hidden, base, checkpoints, first // CHUNK, states, column)
                raw_steps(span, delta, weight, bias, first, steps, column)
                for i in range((steps + 1) // 2 if softplus else 0):
                    in_pairs(span)[i] = softplus_and_slope(in_pairs(span)[i])[0]
                skip, longest = load(D, 0, column) if D.columns else zero, zero
                for t in range(steps):
                    u_t, span_t = load(u, first + t, column), span[t]
                    drive[t], out[t] = span_t * u_t, skip * u_t
                    if elapsed.columns:
                        span_t = span[t] = span_t * at(elapsed, 0, first + t)
                    longest = max(longest, max(span_t, 0 - span_t))
                    if gate.columns:
                        opening[t] = load(gate, first + t, column)
                in_range = is_in_range(longest, largest[tile])

                for n in range(0, states, 2):
                    place = (base + n) // 2
                    if n == 0 or A.rows > 1:
                        decays(decay, span, in_pairs(rates)[place], skipped, steps, in_range)
                    h = in_pairs(hidden)[place]
                    for t in range(steps):
                        h = decay[t] * h + pair(drive[t], drive[t]) * of_states(B, first + t, n)
                        even, odd = halves(h)
                        out[t] = out[t] + even * at(C, first + t, n) + odd * at(C, first + t, n + 1)
                    in_pairs(hidden)[place] = h

                for i in range((steps + 1) // 2 if gate.columns else 0):
                    z = in_pairs(opening)[i]
                    in_pairs(out)[i] *= z * sigmoid(z)
                for t in range(steps):
                    store(y, first + t, column, out[t])
                    prefetch(u, first + t + steps, column)
                    prefetch(gate if weight.columns else delta, first + t + steps, column)
                    prefetch(y, first + t + steps, column)
        for tile in range(low, high):
            store_states(hidden, tile * states, final, sequence, states, tile * LANES)
