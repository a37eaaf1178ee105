"""The scan's CPU kernels: sequences in parallel, steps in order, channels in vector lanes.

States are rows ``sequence·states + n`` of a matrix, and ``A`` and ``weight`` come transposed. The forward pass
keeps a checkpoint before each later chunk of a sequence. Such chunks start at least ``CHUNK`` rows apart, so
``row // CHUNK`` numbers them. The backward pass recomputes one chunk of one state at a time.
"""

from typing import Any

from numba.extending import register_jitable

from graphmamba.ops.jit import maths
from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import LOG2_E, exp2_of_products, sigmoid, silu_slope
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, at, load, put, store, total, vectors_at, zeros

CHUNK = 32


@register_jitable(forceinline=True)
def _raw_delta(delta: Matrix, weight: Matrix, bias: Matrix, row: int, column: int) -> Any:
    raw = load(bias, 0, column) if bias.columns else zeros(delta)
    if not weight.columns:
        return raw + load(delta, row, column)
    for r in range(weight.rows):
        raw += at(delta, row, r) * load(weight, r, column)
    return raw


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
    for tile in range(tiles):
        for n in range(states):
            rates[tile * states + n] = load(A, n, tile * LANES) * LOG2_E

    for sequence in share(offsets, sequences, block, blocks):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for tile in range(tiles):
            for n in range(states):
                given = load(initial, sequence * states + n, tile * LANES) if initial.columns else zero
                hidden[tile * states + n] = given

        for first in range(start, stop, CHUNK):
            steps = min(CHUNK, stop - first)
            for tile in range(tiles):
                column, base = tile * LANES, tile * states
                if checkpoints.columns and first > start:
                    for n in range(states):
                        store(checkpoints, first // CHUNK * states + n, column, hidden[base + n])

                skip = load(D, 0, column) if D.columns else zero
                for t in range(steps):
                    dt = _raw_delta(delta, weight, bias, first + t, column)
                    if softplus:
                        dt = maths.softplus(dt)
                    u_t = load(u, first + t, column)
                    span[t] = dt * at(elapsed, 0, first + t) if elapsed.columns else dt
                    drive[t] = dt * u_t
                    out[t] = skip * u_t

                for t in range(steps):
                    exp2_of_products(decay, rates, base, states, span[t])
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

        if final.columns:
            for tile in range(tiles):
                for n in range(states):
                    store(final, sequence * states + n, tile * LANES, hidden[tile * states + n])


def backward_scratch(channels: int, states: int, rank: int) -> int:
    return states * ((channels + LANES - 1) // LANES) + CHUNK * (11 + 2 * states + rank + 1)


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
    decay, decayed = vectors_at(scratch, block, 8 * CHUNK), vectors_at(scratch, block, 9 * CHUNK)
    d_silu = vectors_at(scratch, block, 10 * CHUNK)
    # Sums over channels stay vectors until the chunk ends: those of B, C, the low-rank delta and elapsed.
    width = 2 * states + rank + 1
    sums = vectors_at(scratch, block, 11 * CHUNK)
    d_hidden = vectors_at(scratch, block, (11 + width) * CHUNK)

    for sequence in share(offsets, sequences, block, blocks):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for tile in range(tiles):
            for n in range(states):
                given = load(d_final, sequence * states + n, tile * LANES) if d_final.columns else zero
                d_hidden[tile * states + n] = given

        for chunk in range((stop - start + CHUNK - 1) // CHUNK - 1, -1, -1):
            first = start + chunk * CHUNK
            steps = min(CHUNK, stop - first)
            for i in range(width * steps):
                sums[i] = zero

            for tile in range(tiles):
                column = tile * LANES
                skip = load(D, 0, column) if D.columns else zero
                for t in range(steps):
                    dt = _raw_delta(delta, weight, bias, first + t, column)
                    if softplus:
                        slope[t] = sigmoid(dt)
                        dt = maths.softplus(dt)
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

                for n in range(states):
                    A_n = load(A, n, column)
                    rate, of_B, of_C = A_n * LOG2_E, 2 * n * steps, (2 * n + 1) * steps
                    if chunk:
                        h = load(checkpoints, first // CHUNK * states + n, column)
                    else:
                        h = load(initial, sequence * states + n, column) if initial.columns else zero
                    exp2_of_products(decay, span, 0, steps, rate)
                    for t in range(steps):
                        h *= decay[t]
                        decayed[t] = h
                        h += drive[t] * at(B, first + t, n)
                        sums[of_C + t] += h * d_out[t]
                        out[t] += h * at(C, first + t, n)

                    d_h, d_A = d_hidden[tile * states + n], load(d_parameters, own + n, column)
                    for t in range(steps - 1, -1, -1):
                        d_h += d_out[t] * at(C, first + t, n)
                        sums[of_B + t] += d_h * drive[t]
                        d_drive[t] += d_h * at(B, first + t, n)
                        d_exponent = d_h * decayed[t]
                        d_span[t] += d_exponent * A_n
                        d_A += d_exponent * span[t]
                        d_h *= decay[t]
                    d_hidden[tile * states + n] = d_h
                    store(d_parameters, own + n, column, d_A)

                d_D, d_bias = zero, zero
                for t in range(steps):
                    u_t, d_dt = load(u, first + t, column), d_span[t]
                    store(d_u, first + t, column, d_drive[t] * step_size[t] + d_out[t] * skip)
                    d_D += d_out[t] * u_t
                    if gate.columns:
                        store(d_gate, first + t, column, d_silu[t] * out[t])
                    if elapsed.columns:
                        sums[(width - 1) * steps + t] += d_dt * step_size[t]
                        d_dt *= at(elapsed, 0, first + t)
                    d_dt += d_drive[t] * u_t
                    if softplus:
                        d_dt *= slope[t]
                    d_bias += d_dt
                    d_span[t] = d_dt
                    if not rank:
                        store(d_delta, first + t, column, d_dt)
                for r in range(rank):
                    weight_r, d_weight = load(weight, r, column), load(d_parameters, own + states + r, column)
                    for t in range(steps):
                        sums[(2 * states + r) * steps + t] += d_span[t] * weight_r
                        d_weight += d_span[t] * at(delta, first + t, r)
                    store(d_parameters, own + states + r, column, d_weight)
                row = own + states + rank
                add_to(d_parameters, row, column, d_D)
                add_to(d_parameters, row + 1, column, d_bias)

            for t in range(steps):
                for n in range(states):
                    put(d_B, first + t, n, total(sums[2 * n * steps + t]))
                    put(d_C, first + t, n, total(sums[(2 * n + 1) * steps + t]))
                for r in range(rank):
                    put(d_delta, first + t, r, total(sums[(2 * states + r) * steps + t]))
                if elapsed.columns:
                    put(d_elapsed, 0, first + t, total(sums[(width - 1) * steps + t]))

        if initial.columns:
            for tile in range(tiles):
                for n in range(states):
                    store(d_initial, sequence * states + n, tile * LANES, d_hidden[tile * states + n])
