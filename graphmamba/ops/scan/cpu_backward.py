"""The backward pass of the CPU scan. It recomputes one chunk of one pair of states at a time, from a checkpoint."""

from typing import Any

from numba.extending import register_jitable

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import LOG2_E, sigmoid, silu_slope, softplus_and_slope
from graphmamba.ops.jit.vectors import (
    LANES,
    Matrix,
    add_dot,
    add_to,
    at,
    halves,
    in_pairs,
    load,
    pair,
    prefetch,
    store,
    take_dots,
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


def scratch_vectors(channels: int, states: int, width: int) -> int:
    return 13 * CHUNK + states + (3 * states + 1) * tile_count(channels) + CHUNK // 2 * width


@register_jitable(forceinline=True)
def _step_back(
    d_h: Any, d_out: Any, drive: Any, d_drive: Any, B: Matrix, C: Matrix, row: int, n: int, sums: Any, slot: int
) -> Any:
    """Adds one output's gradient to that of a pair of states, and passes the sum on to ``B`` and the drive."""
    d_h += pair(d_out, d_out) * of_states(C, row, n)
    even, odd = halves(d_h)
    add_dot(sums, slot, even, drive)
    add_dot(sums, slot + 1, odd, drive)
    return d_h, d_drive + even * at(B, row, n) + odd * at(B, row, n + 1)


@Kernel
def scan_backward(
    block: int, blocks: int,
    u: Matrix, delta: Matrix, A: Matrix, B: Matrix, C: Matrix, D: Matrix, initial: Matrix,
    elapsed: Matrix, gate: Matrix, weight: Matrix, bias: Matrix,
    offsets: Indices, cuts: Indices, shares: int, softplus: int,
    checkpoints: Matrix, d_y: Matrix, d_final: Matrix,
    d_u: Matrix, d_delta: Matrix, d_initial: Matrix, d_gate: Matrix, d_rows: Matrix, d_joined: Matrix,
    d_parameters: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    """``d_rows`` has the gradients that are sums over channels: of ``B``, ``C``, a low-rank delta and ``elapsed``.

    ``d_parameters`` has, per block, the rows of ``A``, then of ``weight``, then ``D`` and ``bias``.
    """
    states, tiles, zero = B.columns, (u.columns + LANES - 1) // LANES, zeros(u)
    rank, width, shared = weight.rows, d_rows.columns, A.rows == 1
    own = block * (A.rows + rank + 2) + A.rows
    # One vector per step of the chunk:
    step_size, slope = vectors_at(scratch, block, 0), vectors_at(scratch, block, CHUNK)
    span, drive = vectors_at(scratch, block, 2 * CHUNK), vectors_at(scratch, block, 3 * CHUNK)
    out, d_out = vectors_at(scratch, block, 4 * CHUNK), vectors_at(scratch, block, 5 * CHUNK)
    d_span, d_drive = vectors_at(scratch, block, 6 * CHUNK), vectors_at(scratch, block, 7 * CHUNK)
    d_silu = vectors_at(scratch, block, 8 * CHUNK)
    # One pair per step: the decay, and the states before the step.
    decay, hidden = in_pairs(vectors_at(scratch, block, 9 * CHUNK)), in_pairs(vectors_at(scratch, block, 11 * CHUNK))
    # One vector per state, three per tile and state, and one per tile:
    restored, used, size = vectors_at(scratch, block, 13 * CHUNK), 13 * CHUNK + states, tiles * states
    rates, d_hidden = vectors_at(scratch, block, used), vectors_at(scratch, block, used + size)
    d_A, largest = vectors_at(scratch, block, used + 2 * size), vectors_at(scratch, block, used + 3 * size)
    sums = vectors_at(scratch, block, used + 3 * size + tiles)  # the chunk's part of d_rows
    for i in range(CHUNK // 2 * width):
        sums[i] = zero
    for i in range(size):
        d_A[i] = zero
    load_rates(rates, largest, A, states, tiles)

    begin, end = own_cuts(shares, block, blocks)
    for sequence in own_sequences(cuts, begin, end):
        start, stop = offsets[sequence], offsets[sequence + 1]
        low, high = own_tiles(cuts, begin, end, sequence, tiles)
        if low == high:
            continue
        for tile in range(low, high):
            load_states(d_hidden, tile * states, d_final, sequence, states, tile * LANES)
        for chunk in range((stop - start + CHUNK - 1) // CHUNK - 1, -1, -1):
            first = start + chunk * CHUNK
            steps, ahead = min(CHUNK, stop - first), -CHUNK if chunk else stop - start
            before, index = (checkpoints, first // CHUNK) if chunk else (initial, sequence)
            skipped = 0 if before.columns else 1
            decay[0] = pair(zero, zero)
            for tile in range(low, high):
                column, base = tile * LANES, tile * states
                load_states(restored, 0, before, index, states, column)
                raw_steps(step_size, delta, weight, bias, first, steps, column)
                for i in range((steps + 1) // 2 if softplus else 0):
                    in_pairs(step_size)[i], in_pairs(slope)[i] = softplus_and_slope(in_pairs(step_size)[i])
                skip, longest = load(D, 0, column) if D.columns else zero, zero
                for t in range(steps):
                    u_t, dt = load(u, first + t, column), step_size[t]
                    span_t = span[t] = dt * at(elapsed, 0, first + t) if elapsed.columns else dt
                    longest = max(longest, max(span_t, 0 - span_t))
                    drive[t], d_out[t] = dt * u_t, load(d_y, first + t, column)
                    d_span[t], d_drive[t] = zero, zero
                    if gate.columns:
                        out[t], d_silu[t] = skip * u_t, load(gate, first + t, column)
                for i in range((steps + 1) // 2 if gate.columns else 0):
                    z, d_gated = in_pairs(d_silu)[i], in_pairs(d_out)[i]
                    opening = sigmoid(z)
                    in_pairs(d_silu)[i], in_pairs(d_out)[i] = d_gated * silu_slope(z, opening), d_gated * (z * opening)
                in_range = is_in_range(longest, largest[tile])

                for n in range(0, states, 2):
                    place = (base + n) // 2
                    if n == 0 or not shared:
                        decays(decay, span, in_pairs(rates)[place], skipped, steps, in_range)
                    h = in_pairs(restored)[n // 2]
                    for t in range(steps):
                        hidden[t], d_out_t = h, d_out[t]
                        h = decay[t] * h + pair(drive[t], drive[t]) * of_states(B, first + t, n)
                        even, odd = halves(h)
                        add_dot(sums, t * width + states + n, even, d_out_t)
                        add_dot(sums, t * width + states + n + 1, odd, d_out_t)
                        if gate.columns:
                            out[t] = out[t] + even * at(C, first + t, n) + odd * at(C, first + t, n + 1)

                    d_h = in_pairs(d_hidden)[place]
                    if shared:  # d_span holds the gradient of the exponent, until all states are in
                        for t in range(steps - 1, -1, -1):
                            d_h, d_drive[t] = _step_back(
                                d_h, d_out[t], drive[t], d_drive[t], B, C, first + t, n, sums, t * width + n
                            )
                            d_h *= decay[t]
                            (even, odd), (h_even, h_odd) = halves(d_h), halves(hidden[t])
                            d_span[t] = d_span[t] + even * h_even + odd * h_odd
                    else:
                        d_rates = in_pairs(d_A)[place]
                        for t in range(steps - 1, -1, -1):
                            d_h, d_drive[t] = _step_back(
                                d_h, d_out[t], drive[t], d_drive[t], B, C, first + t, n, sums, t * width + n
                            )
                            d_h *= decay[t]
                            d_exponent = d_h * hidden[t]
                            d_rates += d_exponent * pair(span[t], span[t])
                            even, odd = halves(d_exponent)
                            d_span[t] = d_span[t] + even * rates[base + n] + odd * rates[base + n + 1]
                        in_pairs(d_A)[place] = d_rates
                    in_pairs(d_hidden)[place] = d_h

                if shared:
                    d_rate = d_A[base]
                    for t in range(steps):
                        d_rate += d_span[t] * span[t]
                        d_span[t] *= rates[base]
                    d_A[base] = d_rate
                d_D, d_bias = zero, zero
                for t in range(steps):
                    u_t, d_dt = load(u, first + t, column), d_span[t] * (1 / LOG2_E)
                    store(d_u, first + t, column, d_drive[t] * step_size[t] + d_out[t] * skip)
                    d_D += d_out[t] * u_t
                    if gate.columns:
                        store(d_gate, first + t, column, d_silu[t] * out[t])
                    if elapsed.columns:
                        add_dot(sums, (t + 1) * width - 1, d_dt, step_size[t])
                        d_dt *= at(elapsed, 0, first + t)
                    d_dt += d_drive[t] * u_t
                    if softplus:
                        d_dt *= slope[t]
                    d_bias += d_dt
                    d_span[t] = d_dt
                    if not rank:
                        store(d_delta, first + t, column, d_dt)
                    prefetch(u, first + t + ahead, column)
                    prefetch(d_y, first + t + ahead, column)
                    prefetch(d_u, first + t + ahead, column)
                    prefetch(gate if rank else delta, first + t + ahead, column)
                    prefetch(d_gate if rank else d_delta, first + t + ahead, column)
                for r in range(rank):
                    weight_r, d_weight = load(weight, r, column), zero
                    for t in range(steps):
                        add_dot(sums, t * width + 2 * states + r, d_span[t], weight_r)
                        d_weight += d_span[t] * at(delta, first + t, r)
                    add_to(d_parameters, own + r, column, d_weight)
                add_to(d_parameters, own + rank, column, d_D)
                add_to(d_parameters, own + rank + 1, column, d_bias)

            target, row = (d_joined, cuts[begin + 2] + first - start) if low else (d_rows, first)
            flat = Matrix(target.data, 1, (row + steps) * width, 0)
            for i in range(0, steps * width, LANES):
                store(flat, 0, row * width + i, take_dots(sums, i))
        for tile in range(low, high):
            store_states(d_hidden, tile * states, d_initial, sequence, states, tile * LANES)
    for tile in range(tiles):
        for n in range(A.rows):
            store(d_parameters, own - A.rows + n, tile * LANES, d_A[tile * states + n])
