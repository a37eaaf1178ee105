"""The scan's CPU kernels: sequences in parallel, steps in order, channels in vector lanes.

States are rows ``sequence·states + n`` of a matrix, and ``A`` and ``weight`` come transposed. The forward pass
keeps a checkpoint before each later chunk of a sequence. Such chunks start at least ``CHUNK`` rows apart, so
``row // CHUNK`` numbers them. The backward pass recomputes one chunk of one group of states at a time.
"""

from typing import Any

from numba.extending import register_jitable

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import LOG2_E, exp2_of_products, sigmoid, silu_slope, softplus_and_slope
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_dot, add_to, at, load, put, store, take_dot, vectors_at, zeros

CHUNK = 32
GROUP = 8  # states; their recomputed steps stay in the first cache


@register_jitable(forceinline=True)
def _raw_delta(delta: Matrix, weight: Matrix, bias: Matrix, row: int, column: int) -> Any:
    raw = load(bias, 0, column) if bias.columns else zeros(delta)
    if not weight.columns:
        return raw + load(delta, row, column)
    for r in range(weight.rows):
        raw += at(delta, row, r) * load(weight, r, column)
    return raw


@register_jitable
def _load_states(vectors: Any, source: Matrix, index: int, states: int, tiles: int, scale: float) -> None:
    for n in range(states):
        for tile in range(tiles):
            given = load(source, index * states + n, tile * LANES) * scale if source.columns else zeros(source)
            vectors[tile * states + n] = given


@register_jitable
def _store_states(vectors: Any, target: Matrix, row: int, states: int, tiles: int) -> None:
    for n in range(states if target.columns else 0):
        for tile in range(tiles):
            store(target, row + n, tile * LANES, vectors[tile * states + n])


def forward_scratch(channels: int, states: int) -> int:
    return 2 * states * ((channels + LANES - 1) // LANES) + 3 * CHUNK + states + 1


@Kernel
def scan_forward(
    block: int, blocks: int,
    u: Matrix, delta: Matrix, A: Matrix, B: Matrix, C: Matrix, D: Matrix, initial: Matrix,
    elapsed: Matrix, gate: Matrix, weight: Matrix, bias: Matrix,
    offsets: Indices, sequences: int, softplus: int,
    y: Matrix, final: Matrix, checkpoints: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    states, zero = A.rows, zeros(u)
    tiles = (u.columns + LANES - 1) // LANES
    span, drive = vectors_at(scratch, block, 0), vectors_at(scratch, block, CHUNK)
    out = vectors_at(scratch, block, 2 * CHUNK)
    rates, hidden = (
        vectors_at(scratch, block, 3 * CHUNK),
        vectors_at(scratch, block, 3 * CHUNK + tiles * states),
    )
    decay = vectors_at(scratch, block, 3 * CHUNK + 2 * tiles * states)
    _load_states(rates, A, 0, states, tiles, LOG2_E)

    for sequence in share(offsets, sequences, block, blocks):
        start, stop = offsets[sequence], offsets[sequence + 1]
        _load_states(hidden, initial, sequence, states, tiles, 1.0)
        for first in range(start, stop, CHUNK):
            steps = min(CHUNK, stop - first)
            if first > start:
                _store_states(hidden, checkpoints, first // CHUNK * states, states, tiles)
            for tile in range(tiles):
                column, base = tile * LANES, tile * states
                skip = load(D, 0, column) if D.columns else zero
                for t in range(steps):
                    dt = _raw_delta(delta, weight, bias, first + t, column)
                    if softplus:
                        dt = softplus_and_slope(dt)[0]
                    u_t = load(u, first + t, column)
                    span[t] = dt * at(elapsed, 0, first + t) if elapsed.columns else dt
                    drive[t] = dt * u_t
                    out[t] = skip * u_t

                for t in range(steps):
                    if first + t > start or initial.columns:
                        exp2_of_products(decay, 0, rates, base, states, span[t])
                    else:  # there is nothing to decay yet
                        for n in range(states):
                            decay[n] = zero
                    drive_t, y_t = drive[t], out[t]
                    for n in range(states):
                        h = decay[n] * hidden[base + n] + drive_t * at(B, first + t, n)
                        hidden[base + n] = h
                        y_t += h * at(C, first + t, n)
                    out[t] = y_t

                for t in range(steps):
                    y_t = out[t]
                    if gate.columns:
                        z = load(gate, first + t, column)
                        y_t *= z * sigmoid(z)
                    store(y, first + t, column, y_t)
        _store_states(hidden, final, sequence * states, states, tiles)


def backward_scratch(channels: int, states: int, rank: int) -> int:
    tiles = (channels + LANES - 1) // LANES
    return 9 * CHUNK + 2 * (CHUNK + 1) * GROUP + 3 * tiles * states + CHUNK // 2 * (2 * states + rank + 1)


@Kernel
def scan_backward(
    block: int, blocks: int,
    u: Matrix, delta: Matrix, A: Matrix, B: Matrix, C: Matrix, D: Matrix, initial: Matrix,
    elapsed: Matrix, gate: Matrix, weight: Matrix, bias: Matrix,
    offsets: Indices, sequences: int, softplus: int,
    checkpoints: Matrix, d_y: Matrix, d_final: Matrix,
    d_u: Matrix, d_delta: Matrix, d_B: Matrix, d_C: Matrix, d_initial: Matrix, d_elapsed: Matrix, d_gate: Matrix,
    d_parameters: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    """``d_parameters`` has, per block, the rows of ``A``, then of ``weight``, then ``D`` and ``bias``."""
    states, rank, zero = A.rows, weight.rows, zeros(u)
    tiles = (u.columns + LANES - 1) // LANES
    own = block * (states + rank + 2)
    # One vector per step of the chunk:
    step_size, slope = vectors_at(scratch, block, 0), vectors_at(scratch, block, CHUNK)
    span, drive = vectors_at(scratch, block, 2 * CHUNK), vectors_at(scratch, block, 3 * CHUNK)
    out, d_out = vectors_at(scratch, block, 4 * CHUNK), vectors_at(scratch, block, 5 * CHUNK)
    d_span, d_drive = vectors_at(scratch, block, 6 * CHUNK), vectors_at(scratch, block, 7 * CHUNK)
    d_silu = vectors_at(scratch, block, 8 * CHUNK)
    # One per step and state of a group: the decay, and the state before the step.
    used, size = 9 * CHUNK, (CHUNK + 1) * GROUP
    decay, hidden = vectors_at(scratch, block, used), vectors_at(scratch, block, used + size)
    # One per tile and state:
    used, size = used + 2 * size, tiles * states
    rates, d_hidden = vectors_at(scratch, block, used), vectors_at(scratch, block, used + size)
    d_A = vectors_at(scratch, block, used + 2 * size)
    # Per step, the sums over channels: the gradients of B, C, the low-rank delta and elapsed.
    sums, width = vectors_at(scratch, block, used + 3 * size), 2 * states + rank + 1
    for i in range(CHUNK // 2 * width):
        sums[i] = zero
    _load_states(rates, A, 0, states, tiles, LOG2_E)
    for i in range(size):
        d_A[i] = zero

    for sequence in share(offsets, sequences, block, blocks):
        start, stop = offsets[sequence], offsets[sequence + 1]
        _load_states(d_hidden, d_final, sequence, states, tiles, 1.0)
        for chunk in range((stop - start + CHUNK - 1) // CHUNK - 1, -1, -1):
            first = start + chunk * CHUNK
            steps = min(CHUNK, stop - first)
            before, place = (checkpoints, first // CHUNK) if chunk else (initial, sequence)
            for tile in range(tiles):
                column = tile * LANES
                skip = load(D, 0, column) if D.columns else zero
                for t in range(steps):
                    dt = _raw_delta(delta, weight, bias, first + t, column)
                    if softplus:
                        dt, slope[t] = softplus_and_slope(dt)
                    u_t, d_y_t = load(u, first + t, column), load(d_y, first + t, column)
                    if gate.columns:
                        z = load(gate, first + t, column)
                        opening = sigmoid(z)
                        d_silu[t] = d_y_t * silu_slope(z, opening)
                        d_y_t *= z * opening
                    step_size[t] = dt
                    span[t] = dt * at(elapsed, 0, first + t) if elapsed.columns else dt
                    drive[t], out[t], d_out[t] = dt * u_t, skip * u_t, d_y_t
                    d_span[t], d_drive[t] = zero, zero

                for low in range(0, states, GROUP):
                    count, base = min(GROUP, states - low), tile * states + low
                    for n in range(count):
                        hidden[n] = load(before, place * states + low + n, column) if before.columns else zero
                        decay[n] = zero
                    for t in range(0 if before.columns else 1, steps):
                        exp2_of_products(decay, t * GROUP, rates, base, count, span[t])
                    for t in range(steps):
                        drive_t, d_out_t, out_t, here = drive[t], d_out[t], out[t], t * GROUP
                        for n in range(count):
                            h = decay[here + n] * hidden[here + n] + drive_t * at(B, first + t, low + n)
                            hidden[here + GROUP + n] = h
                            add_dot(sums, t * width + states + low + n, h, d_out_t)
                            if gate.columns:
                                out_t += h * at(C, first + t, low + n)
                        out[t] = out_t

                    for t in range(steps - 1, -1, -1):
                        span_t, drive_t, d_out_t, here = span[t], drive[t], d_out[t], t * GROUP
                        d_span_t, d_drive_t = d_span[t], d_drive[t]
                        for n in range(count):
                            d_h = d_hidden[base + n] + d_out_t * at(C, first + t, low + n)
                            add_dot(sums, t * width + low + n, d_h, drive_t)
                            d_drive_t += d_h * at(B, first + t, low + n)
                            d_h *= decay[here + n]
                            d_hidden[base + n] = d_h
                            d_exponent = d_h * hidden[here + n]
                            d_span_t += d_exponent * rates[base + n]
                            d_A[base + n] += d_exponent * span_t
                        d_span[t], d_drive[t] = d_span_t, d_drive_t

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
                for r in range(rank):
                    weight_r, d_weight = load(weight, r, column), zero
                    for t in range(steps):
                        add_dot(sums, t * width + 2 * states + r, d_span[t], weight_r)
                        d_weight += d_span[t] * at(delta, first + t, r)
                    add_to(d_parameters, own + states + r, column, d_weight)
                add_to(d_parameters, own + states + rank, column, d_D)
                add_to(d_parameters, own + states + rank + 1, column, d_bias)

            for t in range(steps):
                for n in range(states):
                    put(d_B, first + t, n, take_dot(sums, t * width + n))
                    put(d_C, first + t, n, take_dot(sums, t * width + states + n))
                for r in range(rank):
                    put(d_delta, first + t, r, take_dot(sums, t * width + 2 * states + r))
                if elapsed.columns:
                    put(d_elapsed, 0, first + t, take_dot(sums, (t + 1) * width - 1))
        _store_states(d_hidden, d_initial, sequence * states, states, tiles)
    _store_states(d_A, d_parameters, own, states, tiles)
