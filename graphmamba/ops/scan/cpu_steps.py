"""What both passes of the CPU scan do to one tile of channels over one chunk of steps, around its walk.

Channels lie in vector lanes. All that a step needs is prepared in scratch space, one vector a step.
States are rows ``sequence·states + n`` of a matrix, and ``A`` and ``weight`` come transposed. An ``A`` of one row
is shared by all states.
"""

from typing import Any

from numba.extending import register_jitable

from graphmamba.ops.jit.maths import LOG2_E, MAX_POWER
from graphmamba.ops.jit.vectors import LANES, Matrix, at, load, store, total, zeros

CHUNK = 32


def tile_count(channels: int) -> int:
    return (channels + LANES - 1) // LANES


@register_jitable
def load_rates(rates: Any, largest: Any, A: Matrix, states: int, tiles: int) -> None:
    """``A`` for ``exp2``, ``states`` vectors a tile, and the largest size among each tile's."""
    for tile in range(tiles):
        largest[tile] = zeros(A)
        for n in range(states):
            rate = rates[tile * states + n] = load(A, min(n, A.rows - 1), tile * LANES) * LOG2_E
            largest[tile] = max(largest[tile], max(rate, 0 - rate))


@register_jitable(forceinline=True)
def load_states(vectors: Any, source: Matrix, index: int, states: int, column: int) -> None:
    for n in range(states):
        vectors[n] = load(source, index * states + n, column) if source.columns else zeros(source)


@register_jitable(forceinline=True)
def store_states(vectors: Any, target: Matrix, index: int, states: int, column: int) -> None:
    for n in range(states if target.columns else 0):
        store(target, index * states + n, column, vectors[n])


@register_jitable(forceinline=True)
def raw_steps(raw: Any, delta: Matrix, weight: Matrix, bias: Matrix, first: int, steps: int, column: int) -> None:
    """The step sizes before their softplus."""
    shift = load(bias, 0, column) if bias.columns else zeros(delta)
    for t in range(steps):
        raw[t] = shift if weight.columns else shift + load(delta, first + t, column)
    for r in range(weight.rows):
        weight_r = load(weight, r, column)
        for t in range(steps):
            raw[t] += at(delta, first + t, r) * weight_r


@register_jitable(forceinline=True)
def is_in_range(longest: Any, largest: Any) -> bool:
    """Whether no span times a rate can leave the range of ``exp2_in_range``."""
    return total(longest * largest > MAX_POWER) == 0


@register_jitable(forceinline=True)
def next_tile(row: int, next_row: int, tile: int, low: int, high: int) -> tuple[int, int]:
    """The first row and column of the tile that follows: the next in this chunk, or the first in the next chunk."""
    return (row, (tile + 1) * LANES) if tile + 1 < high else (next_row, low * LANES)
