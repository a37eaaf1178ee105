"""The backward pass of the CPU scan. It recomputes one chunk of one pair of states at a time, from a checkpoint."""

from graphmamba.ops.jit.hints import column_at
from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import LOG2_E, sigmoid, silu_slope, softplus_and_slope
from graphmamba.ops.jit.vectors import (
    LANES,
    Matrix,
    add_dot,
    add_to,
    at,
    in_pairs,
    load,
    store,
    take_dots,
    vectors_at,
    zeros,
)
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
from graphmamba.ops.scan.cpu_walks import WORK_VECTORS, Walk, prefetch_spare, walk_back, work_at
from graphmamba.ops.scan.inputs import CONVEX


def scratch_vectors(channels: int, states: int, width: int) -> int:
    return WORK_VECTORS + 3 * CHUNK + states + (3 * states + 1) * tile_count(channels) + CHUNK // 2 * width


@Kernel
def scan_backward(
    block: int, blocks: int,
    u: Matrix, delta: Matrix, A: Matrix, B: Matrix, C: Matrix, D: Matrix, initial: Matrix,
    elapsed: Matrix, gate: Matrix, weight: Matrix, bias: Matrix,
    offsets: Indices, cuts: Indices, shares: int, rule: int,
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
    span, drive, out, d_out, d_span, d_drive, _, _ = work_at(scratch, block)
    # Three more vectors per step, and one per state:
    step_size, slope = vectors_at(scratch, block, WORK_VECTORS), vectors_at(scratch, block, WORK_VECTORS + CHUNK)
    d_silu = vectors_at(scratch, block, WORK_VECTORS + 2 * CHUNK)
    restored = vectors_at(scratch, block, WORK_VECTORS + 3 * CHUNK)
    input_weight = slope if rule == CONVEX else step_size
    # Where the vectors of each tile and state start, and then one vector per tile:
    rates, size = WORK_VECTORS + 3 * CHUNK + states, tiles * states
    d_rates, d_hidden, largest = rates + size, rates + 2 * size, vectors_at(scratch, block, rates + 3 * size)
    sums = vectors_at(scratch, block, rates + 3 * size + tiles)  # the chunk's part of d_rows
    d_A = vectors_at(scratch, block, d_rates)
    for i in range(CHUNK // 2 * width):
        sums[i] = zero
    for i in range(size):
        d_A[i] = zero
    load_rates(vectors_at(scratch, block, rates), largest, A, states, tiles)
    wide, d_wide = (delta, d_delta) if not rank else (gate, d_gate) if gate.columns else (u, d_u)

    begin, end = own_cuts(shares, block, blocks)
    for sequence in own_sequences(cuts, begin, end):
        start, stop = offsets[sequence], offsets[sequence + 1]
        low, high = own_tiles(cuts, begin, end, sequence, tiles)
        if low == high:
            continue
        for tile in range(low, high):
            load_states(vectors_at(scratch, block, d_hidden + tile * states), d_final, sequence, states, tile * LANES)
        for chunk in range((stop - start + CHUNK - 1) // CHUNK - 1, -1, -1):
            first = start + chunk * CHUNK
            steps = min(CHUNK, stop - first)
            before, index = (checkpoints, first // CHUNK) if chunk else (initial, sequence)
            for tile in range(low, high):
                column, base = tile * LANES, tile * states
                ahead, across = next_tile(first, first - CHUNK if chunk else stop, tile, low, high)
                soon = (
                    column_at(u, ahead, across), column_at(d_y, ahead, across), column_at(wide, ahead, across),
                    column_at(d_u, ahead, across), column_at(d_wide, ahead, across),
                    column_at(B, ahead, 0), column_at(C, ahead, 0), column_at(d_rows, first, column % width),
                )  # fmt: skip
                if before.columns:
                    load_states(restored, before, index, states, column)
                raw_steps(step_size, delta, weight, bias, first, steps, column)
                prefetch_spare(soon, 2, A, steps)
                for i in range((steps + 1) // 2 if rule else 0):
                    in_pairs(step_size)[i], in_pairs(slope)[i] = softplus_and_slope(in_pairs(step_size)[i])
                skip, longest = load(D, 0, column) if D.columns else zero, zero
                for t in range(steps):
                    u_t, dt = load(u, first + t, column), step_size[t]
                    span_t = span[t] = dt * at(elapsed, 0, first + t) if elapsed.columns else dt
                    longest = max(longest, max(span_t, 0 - span_t))
                    drive[t], d_out[t] = input_weight[t] * u_t, load(d_y, first + t, column)
                    d_span[t], d_drive[t] = zero, zero
                    if gate.columns:
                        out[t], d_silu[t] = skip * u_t, load(gate, first + t, column)
                prefetch_spare(soon, 3, A, steps)
                for i in range((steps + 1) // 2 if gate.columns else 0):
                    z, d_gated = in_pairs(d_silu)[i], in_pairs(d_out)[i]
                    opening = sigmoid(z)
                    in_pairs(d_silu)[i], in_pairs(d_out)[i] = d_gated * silu_slope(z, opening), d_gated * (z * opening)

                walk = Walk(first, steps, not before.columns, is_in_range(longest, largest[tile]), shared)
                rate = vectors_at(scratch, block, rates + base)
                kept = column_at(checkpoints, ahead // CHUNK * states, across) if chunk else column_at(C, first, 0)
                prefetch_spare(soon, 1, A, steps)
                walk_back(
                    scratch, block, walk, B, C, rate, restored, soon, kept,
                    gate.columns > 0, vectors_at(scratch, block, d_rates + base),
                    vectors_at(scratch, block, d_hidden + base), sums, width,
                )  # fmt: skip
                prefetch_spare(soon, 4, A, steps)

                if shared:
                    d_rate = d_A[base]
                    for t in range(steps):
                        d_rate += d_span[t] * span[t]
                        d_span[t] *= rate[0]
                    d_A[base] = d_rate
                d_D, d_bias = zero, zero
                for t in range(steps):
                    u_t, d_dt = load(u, first + t, column), d_span[t] * (1 / LOG2_E)
                    store(d_u, first + t, column, d_drive[t] * input_weight[t] + d_out[t] * skip)
                    d_D += d_out[t] * u_t
                    if gate.columns:
                        store(d_gate, first + t, column, d_silu[t] * out[t])
                    if elapsed.columns:
                        add_dot(sums, (t + 1) * width - 1, d_dt, step_size[t])
                        d_dt *= at(elapsed, 0, first + t)
                    d_dt += d_drive[t] * (u_t - u_t * slope[t] if rule == CONVEX else u_t)
                    if rule:
                        d_dt *= slope[t]
                    d_bias += d_dt
                    d_span[t] = d_dt
                    if not rank:
                        store(d_delta, first + t, column, d_dt)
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
            store_states(
                vectors_at(scratch, block, d_hidden + tile * states), d_initial, sequence, states, tile * LANES
            )
    for tile in range(tiles):
        for n in range(A.rows):
            store(d_parameters, own - A.rows + n, tile * LANES, d_A[tile * states + n])
