"""The inner loops of the CPU scan: they walk all states of one tile of channels through one chunk of steps.

A pair of states stays in registers during its walk. The exponentials keep the CPU busy and leave memory idle, so
each pair's loop over them prefetches one of ``soon``, the columns that the next tile reads and writes.
"""

from typing import Any, NamedTuple

from numba.extending import register_jitable

from graphmamba.ops.jit.hints import Column, never_inline, pick, prefetch
from graphmamba.ops.jit.maths import exp2, exp2_in_range
from graphmamba.ops.jit.vectors import Matrix, add_dot, at, halves, in_pairs, pair, vectors_at, zeros
from graphmamba.ops.scan.cpu_steps import CHUNK

WORK_VECTORS = 10 * CHUNK


class Work(NamedTuple):
    """The first ``WORK_VECTORS`` of a block's scratch space: one vector a step, or a pair in the last two."""

    span: Any
    drive: Any
    out: Any
    d_out: Any
    d_span: Any
    d_drive: Any
    decay: Any
    before: Any  # the states before the step


class Walk(NamedTuple):
    first: int  # row
    steps: int
    fresh: bool  # the states start at zero, so the first step needs no decay
    in_range: bool  # as ``is_in_range`` finds
    shared: bool  # all states have one decay


@register_jitable(forceinline=True)
def work_at(scratch: Matrix, block: int) -> Work:
    return Work(
        vectors_at(scratch, block, 0), vectors_at(scratch, block, CHUNK), vectors_at(scratch, block, 2 * CHUNK),
        vectors_at(scratch, block, 3 * CHUNK), vectors_at(scratch, block, 4 * CHUNK),
        vectors_at(scratch, block, 5 * CHUNK), vectors_at(scratch, block, 6 * CHUNK),
        vectors_at(scratch, block, 8 * CHUNK),
    )  # fmt: skip


@register_jitable(forceinline=True)
def prefetch_spare(soon: Any, index: int, A: Matrix, steps: int) -> None:
    """Prefetches one of ``soon`` if the rates are too few for a walk to reach it. Calls are best spread out."""
    for t in range(steps if 2 * index >= A.rows else 0):
        prefetch(soon[index], t)


@register_jitable(forceinline=True)
def _group(walk: Walk, pairs: int) -> tuple[int, int]:
    """How many pairs' decays are computed in one go, and how far apart they lie. Short loops overlap better so."""
    return (pairs, 0) if walk.shared else (CHUNK // walk.steps, walk.steps)


@register_jitable(forceinline=True)
def _decays(work: Work, walk: Walk, rates: Any, low: int, high: int, soon: Any, zero: Any) -> None:
    """The decays of the pairs from ``low`` to ``high``. Taken as pairs, they would not fit in AVX2's registers."""
    for p in range(low, low + 1 if walk.shared else high):
        even, odd, slot, column = rates[2 * p], rates[2 * p + 1], 2 * (p - low) * walk.steps, pick(soon, p)
        work.decay[slot] = work.decay[slot + 1] = zero
        prefetch(column, 0)
        if walk.in_range:
            for t in range(int(walk.fresh), walk.steps):
                prefetch(column, t)
                span = work.span[t]
                work.decay[slot + 2 * t] = exp2_in_range(even * span)
                work.decay[slot + 2 * t + 1] = exp2_in_range(odd * span)
        else:
            for t in range(int(walk.fresh), walk.steps):
                work.decay[slot + 2 * t] = exp2(even * work.span[t])
                work.decay[slot + 2 * t + 1] = exp2(odd * work.span[t])


@register_jitable(forceinline=True)
def _of_states(matrix: Matrix, row: int, n: int) -> Any:
    """``B`` or ``C`` for the states ``n`` and ``n + 1``."""
    return pair(at(matrix, row, n), at(matrix, row, n + 1))


@register_jitable
def walk_forward(
    scratch: Matrix, block: int, walk: Walk, B: Matrix, C: Matrix, rates: Any, hidden: Any, soon: Any, kept: Column
) -> None:
    """Advances ``hidden``, and adds what ``C`` reads to ``out``. The states will be stored at ``kept``."""
    never_inline()
    work, first, pairs = work_at(scratch, block), walk.first, B.columns // 2
    drive, out, decay = work.drive, work.out, in_pairs(work.decay)
    group, spacing = _group(walk, pairs)
    for low in range(0, pairs, group):
        high = min(low + group, pairs)
        _decays(work, walk, rates, low, high, soon, zeros(B))
        for p in range(low, high):
            n, slot = 2 * p, (p - low) * spacing
            prefetch(kept, n)
            prefetch(kept, n + 1)
            h = pair(zeros(B), zeros(B)) if walk.fresh else in_pairs(hidden)[p]
            for t in range(walk.steps):
                h = decay[slot + t] * h + pair(drive[t], drive[t]) * _of_states(B, first + t, n)
                even, odd = halves(h)
                out[t] = out[t] + even * at(C, first + t, n) + odd * at(C, first + t, n + 1)
            in_pairs(hidden)[p] = h


@register_jitable(forceinline=True)
def _step_back(work: Work, t: int, d_h: Any, B: Matrix, C: Matrix, row: int, n: int, sums: Any, slot: int) -> Any:
    """Adds one output's gradient to that of a pair of states, and passes the sum on to ``B`` and the drive."""
    d_out, drive, d_drive = work.d_out[t], work.drive[t], work.d_drive[t]
    d_h += pair(d_out, d_out) * _of_states(C, row, n)
    even, odd = halves(d_h)
    add_dot(sums, slot, even, drive)
    add_dot(sums, slot + 1, odd, drive)
    work.d_drive[t] = d_drive + even * at(B, row, n) + odd * at(B, row, n + 1)
    return d_h


@register_jitable
def walk_back(
    scratch: Matrix, block: int, walk: Walk, B: Matrix, C: Matrix, rates: Any, hidden: Any, soon: Any, kept: Column,
    gated: bool, d_rates: Any, d_hidden: Any, sums: Any, width: int,
) -> None:  # fmt: skip
    """Recomputes the states from ``hidden``, and takes ``d_hidden`` back to the start of the chunk.

    It adds to ``d_span``, ``d_drive``, ``d_rates``, the ``sums`` for ``B`` and ``C``, and to ``out`` if that is
    ``gated``. With a shared decay, ``d_span`` gets the gradient of the exponent, and ``d_rates`` none.
    """
    never_inline()
    work, first, states = work_at(scratch, block), walk.first, B.columns
    drive, out, d_span = work.drive, work.out, work.d_span
    decay, before = in_pairs(work.decay), in_pairs(work.before)
    group, spacing = _group(walk, states // 2)
    for low in range(0, states // 2, group):
        high = min(low + group, states // 2)
        _decays(work, walk, rates, low, high, soon, zeros(B))
        for p in range(low, high):
            n, slot = 2 * p, (p - low) * spacing
            prefetch(kept, n)
            prefetch(kept, n + 1)
            h = pair(zeros(B), zeros(B)) if walk.fresh else in_pairs(hidden)[p]
            for t in range(walk.steps):
                before[t], d_out = h, work.d_out[t]
                h = decay[slot + t] * h + pair(drive[t], drive[t]) * _of_states(B, first + t, n)
                even, odd = halves(h)
                add_dot(sums, t * width + states + n, even, d_out)
                add_dot(sums, t * width + states + n + 1, odd, d_out)
                if gated:
                    out[t] = out[t] + even * at(C, first + t, n) + odd * at(C, first + t, n + 1)

            d_h = in_pairs(d_hidden)[p]
            if walk.shared:
                for t in range(walk.steps - 1, -1, -1):
                    d_h = _step_back(work, t, d_h, B, C, first + t, n, sums, t * width + n) * decay[t]
                    (even, odd), (h_even, h_odd) = halves(d_h), halves(before[t])
                    d_span[t] = d_span[t] + even * h_even + odd * h_odd
            else:
                d_rate = in_pairs(d_rates)[p]
                for t in range(walk.steps - 1, -1, -1):
                    d_h = _step_back(work, t, d_h, B, C, first + t, n, sums, t * width + n) * decay[slot + t]
                    d_exponent = d_h * before[t]
                    d_rate += d_exponent * pair(work.span[t], work.span[t])
                    even, odd = halves(d_exponent)
                    d_span[t] = d_span[t] + even * rates[n] + odd * rates[n + 1]
                in_pairs(d_rates)[p] = d_rate
            in_pairs(d_hidden)[p] = d_h
