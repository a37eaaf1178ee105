"""The loops of ``LogState``, which must take events one at a time.

A *tick* is the number of events so far, so the age of something in ticks is how many events came after it. A tick of
0 stands for never. Simultaneous events share a tick, and are taken in together: their order changes nothing.
"""

from collections.abc import Callable
from math import atanh, exp, floor, log1p, sqrt, tanh
from typing import Any

import numba
import numpy as np

from graphmamba.ops.jit.cache import keep_on_disk
from graphmamba.tasks.events.continuous.features import COLUMNS, NODE_COLUMNS, PLACES, SCALES
from graphmamba.tasks.events.tastes import AFFINITIES, PRIOR_DEGREE

Array = np.ndarray
HOUR, DAY = 3600.0, 86_400.0
COUPLING, SUREST, FIRST_GUESS = 0.4, 0.98, 0.01  # of the two sides; see _lean
GRAIN = 2.0**-44  # multiples of it add up exactly, and so in any order

# A node's counts, and after them its marks. A pair has counts and marks for each of its two directions.
SENT, RECEIVED, NEW_PARTNERS = range(3)
TIME, TICK = range(2)  # of the latest event; a node's marks have both for SENT, and then both for RECEIVED
CELL, FIRST_TICK, DEGREE, SIDE = range(4, 8)
NODE_MARKS, PAIR_MARKS = 8, 6

# What is noted of a node while the events of one time are taken in. It is all zeros in between.
LEANS, LEANING, DROPPED_TICK, DROPPED_COUNT = range(4)
NOTES = 4
WEIGHTINGS = len(AFFINITIES)

# The first columns of the groups that are written together.
SOURCE, TARGET, PAIR = (COLUMNS.index(f"{name}_sent_count_0") for name in ("source", "target", "pair"))
PAIR_AGES, LAGS, RANKS = map(COLUMNS.index, ("pair_sent_recency_time", "source_sent_lag", "target_rank"))
SAME_WAY, IS_LOOP, RHYTHMS = map(COLUMNS.index, ("same_way", "is_loop", "pair_daily_rhythm"))
WALKS, ACROSS, NODE_FEATURES = COLUMNS.index("two_step_walks"), COLUMNS.index("across_sides"), len(NODE_COLUMNS)
SOURCE_ROW, TARGET_ROW, PAIR_ROW, SOURCE_CELL, _, PAIR_CELL, NOW = range(len(PLACES))


def _kernel(function: Callable[..., Any]) -> Any:
    compiled = numba.njit(function, error_model="numpy", _nrt=False)
    keep_on_disk(compiled)
    return compiled


_part = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)


@_part
def _slot(table: Array, key: int) -> int:
    """Where a hash table ``[slots, key and row]`` has ``key``, or else the empty slot for it. Row 0 is no pair's."""
    mask = len(table) - 1
    slot = (key * -7046029254386353131 >> 31) & mask  # 2^64 over the golden ratio
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot


@_kernel
def enter(table: Array, keys: Array, size: int, rows: Array) -> int:
    """Finds each key's row. New keys get the rows from ``size`` on, and the size after them is returned."""
    for index, key in enumerate(keys):
        slot = _slot(table, key)
        if not table[slot, 1]:
            table[slot, 0], table[slot, 1] = key, size
            size += 1
        rows[index] = table[slot, 1]
    return size


@_part
def _add(table: Array, key: int, amount: int) -> None:
    """A table of counts holds each plus 1, so that one which has gone back to 0 still fills its slot."""
    slot = _slot(table, key)
    table[slot, 0], table[slot, 1] = key, max(table[slot, 1], 1) + amount


@_kernel
def add(table: Array, keys: Array, amounts: Array) -> None:
    for index, key in enumerate(keys):
        _add(table, key, amounts[index])


@_part
def _key(one: int, other: int) -> int:
    return (min(one, other) << 32) + max(one, other)


@_part
def _nearness(then: float, tick: float, now: float, unit: float, span: float) -> float:
    """Falls with the age, to 0 for never. Its logarithm tells ages apart from ``unit`` to ``span``."""
    return span / (now - then + unit) if tick else 0.0


@_part
def _rhythm(age: float, period: float) -> float:
    """2 after whole periods, and 0 half way between."""
    return 2 * (2 * (age / period - floor(age / period)) - 1) ** 2


@_part
def _latest(marks: Array, row: int, mark: int) -> float:
    """The time or the tick of a row's latest event, either way."""
    return marks[row, mark + 2 * (marks[row, 2 + TICK] > marks[row, TICK])]


@_part
def _describe(counts: Array, marks: Array, row: int, time: float, tick: int, clock: Array, out: Array, at: int) -> None:
    """What nodes and pairs both have: their counts as they are now, and four ages."""
    if not _latest(marks, row, TICK):
        return
    for scale in range(SCALES):
        decay = exp(max((_latest(marks, row, TICK) - tick) / clock[scale], -60.0))
        for kind in range(counts.shape[1]):
            out[at + kind * SCALES + scale] = counts[row, kind, scale] * decay
    at += counts.shape[1] * SCALES
    for way in range(2):
        then = marks[row, 2 * way + TICK]
        out[at + 2 * way] = _nearness(marks[row, 2 * way + TIME], then, time, clock[SCALES], clock[SCALES + 1])
        out[at + 2 * way + 1] = _nearness(then, then, tick, 1.0, clock[SCALES - 1])


@_part
def _count(counts: Array, marks: Array, row: int, way: int, time: float, tick: int, clock: Array) -> float:
    """Adds an event to a node or a pair. Returns the time elapsed since its previous one, on a log scale."""
    before = _latest(marks, row, TICK)
    elapsed = log1p((time - _latest(marks, row, TIME)) / clock[SCALES]) if before else 0.0
    for scale in range(SCALES):
        decay = exp(max((before - tick) / clock[scale], -60.0))
        for kind in range(counts.shape[1]):
            counts[row, kind, scale] *= decay
        counts[row, way, scale] += 1
    marks[row, 2 * way + TIME], marks[row, 2 * way + TICK] = time, tick
    return elapsed


@_part
def _listed(nodes: tuple[Array, ...], node: int) -> int:
    size = min(int(nodes[1][node, DEGREE]), nodes[2].shape[1])
    while size and not nodes[3][node, size - 1]:
        size -= 1
    return size


@_part
def _rank(nodes: tuple[Array, ...], node: int, partner: int) -> float:
    """The place of ``partner`` in the node's list, from 1, or else 0. Tied partners share their middle place."""
    partners, ticks, counts, size = nodes[2], nodes[3], nodes[4], _listed(nodes, node)
    for rank in range(size):
        if partners[node, rank] == partner:
            tick, count, first, last = ticks[node, rank], counts[node, rank], rank, rank
            while first and ticks[node, first - 1] == tick and counts[node, first - 1] == count:
                first -= 1
            while last + 1 < size and ticks[node, last + 1] == tick and counts[node, last + 1] == count:
                last += 1
            return (first + last) / 2 + 1
    return 0.0


@_part
def _spread(nodes: tuple[Array, ...], source: int, tick: int, scale: float, reach: Array) -> None:
    """Writes into ``reach`` how strongly one step and two steps lead from ``source`` to each node.

    A step has two weights: one over the square root of the number of partners, and how recent it is.
    """
    partners, ticks, size = nodes[2], nodes[3], _listed(nodes, source)
    for first in range(size):
        near = np.uint32(partners[source, first])  # unsigned, which spares the test for a negative index
        further, recent = _listed(nodes, near), scale / (scale + tick - ticks[source, first])
        reach[near, 0], reach[near, 1] = 1 / sqrt(size), recent
        share, weight = np.float32(1 / sqrt(size * further)), np.float32(recent * scale)
        for second in range(further):
            far = np.uint32(partners[near, second])
            reach[far, 2] += share
            reach[far, 3] += weight / np.float32(scale + tick - ticks[near, second])
    reach[source, 2] = reach[source, 3] = 0


@_part
def _erase(nodes: tuple[Array, ...], source: int, reach: Array) -> None:
    partners = nodes[2]
    for first in range(_listed(nodes, source) if source >= 0 else 0):
        near = np.uint32(partners[source, first])
        reach[near, 0] = reach[near, 1] = 0
        for second in range(_listed(nodes, near)):
            far = np.uint32(partners[near, second])
            reach[far, 2] = reach[far, 3] = 0


@_part
def _describe_node(
    counts: Array, marks: Array, node: int, time: float, tick: int, clock: Array, out: Array, at: int
) -> None:
    first, end = marks[node, FIRST_TICK], at + NODE_FEATURES
    if first:
        _describe(counts, marks, node, time, tick, clock, out, at)
        out[end - 3], out[end - 2] = _nearness(first, first, tick, 1.0, clock[SCALES - 1]), marks[node, DEGREE]
        if clock[SCALES + 2]:
            out[end - 1] = _rhythm(time - _latest(marks, node, TIME), DAY)


@_part
def _answer(
    nodes: tuple[Array, ...], pairs: tuple[Array, ...], clock: Array,
    source: int, target: int, time: float, tick: int, start: int, out: Array, places: Array,
) -> None:  # fmt: skip
    """One query's places, and its features but for its walks and those of its source."""
    counts, marks, partners, _, _ = nodes
    pair_counts, pair_marks, table = pairs
    pair = table[_slot(table, _key(source, target)), 1]
    longest, second = clock[SCALES - 1], clock[SCALES + 2]
    _describe_node(counts, marks, target, time, tick, clock, out, np.int64(TARGET))
    for side, node in enumerate((source, target)):
        places[SOURCE_ROW + side], places[SOURCE_CELL + side] = node, marks[node, CELL] - 1 - 2 * start
    places[PAIR_ROW], places[PAIR_CELL], places[NOW] = pair, pair_marks[pair, CELL] - 1 - start, tick
    out[IS_LOOP], out[ACROSS] = source == target, 1 - marks[source, SIDE] * marks[target, SIDE]

    met = _latest(pair_marks, pair, TICK)
    if met:
        _describe(pair_counts, pair_marks, pair, time, tick, clock, out, np.int64(PAIR))
        way = np.int64(source > target)
        if way:  # a pair is stored from its lower row to its higher one
            for at in range(PAIR, PAIR + SCALES):
                out[at], out[at + SCALES] = out[at + SCALES], out[at]
            for at in range(PAIR_AGES, PAIR_AGES + 2):
                out[at], out[at + 2] = out[at + 2], out[at]
        for side, node in enumerate((source, target)):
            sent = pair_marks[pair, 2 * (way ^ side) + TICK]
            out[LAGS + side] = _nearness(sent, sent, marks[node, TICK], 1.0, longest)
            out[LAGS + 2 + side] = _nearness(met, met, _latest(marks, node, TICK), 1.0, longest)
            place = _rank(nodes, node, source + target - node)
            out[RANKS + side] = partners.shape[1] / place if place else 0.0
        forth, back = pair_marks[pair, 2 * way + TICK], pair_marks[pair, 2 * (1 - way) + TICK]
        out[SAME_WAY] = 0.5 if forth == back else 1.0 * (forth > back)
        if second:
            age = time - _latest(pair_marks, pair, TIME)
            out[RHYTHMS], out[RHYTHMS + 1] = _rhythm(age, DAY), _rhythm(age, 7 * DAY)
            out[RHYTHMS + 2] = 60 / (1 + abs(age - HOUR * max(round(age / HOUR), 1)))


@_part
def _walks(
    nodes: tuple[Array, ...], reach: Array, scale: float, source: int, target: int, tick: int, out: Array
) -> None:
    """``reach`` is that of the source."""
    partners, ticks, size = nodes[2], nodes[3], _listed(nodes, target)
    shared = recently_shared = three = recently_three = np.float32(0)
    for rank in range(size):
        near = np.uint32(partners[target, rank])
        if near != source:
            recent = np.float32(scale) / np.float32(scale + tick - ticks[target, rank])
            shared, recently_shared = shared + reach[near, 0], recently_shared + recent * reach[near, 1]
            three, recently_three = three + reach[near, 2], recently_three + recent * reach[near, 3]
    norm = 1 / sqrt(max(size, 1))
    out[WALKS], out[WALKS + 1] = reach[target, 2], reach[target, 3]
    out[WALKS + 2], out[WALKS + 3] = shared * norm, recently_shared
    out[WALKS + 4], out[WALKS + 5] = three * norm, recently_three


@_part
def _weigh(nodes: tuple[Array, ...], source: int, weights: Array) -> None:
    """Writes the weight of each listed partner in each affinity. Those of one time share their middle place."""
    marks, partners, ticks, size = nodes[1], nodes[2], nodes[3], _listed(nodes, source)
    first = last = 0
    for rank in range(size):
        if ticks[source, rank] != ticks[source, first]:
            first = last = rank
        while last + 1 < size and ticks[source, last + 1] == ticks[source, rank]:
            last += 1
        share = 2 / (first + last + 2)
        weights[rank, 0], weights[rank, 1], weights[rank, 2] = share * share, share, 1
    for kind in range(WEIGHTINGS):
        total = 0.0
        for rank in range(size):
            total += weights[rank, kind]
        for rank in range(size):
            weights[rank, kind] /= total * sqrt(marks[partners[source, rank], DEGREE] + PRIOR_DEGREE)


@_part
def _affinities(nodes: tuple[Array, ...], table: Array, weights: Array, source: int, target: int, out: Array) -> None:
    norm = 1 / sqrt(nodes[1][target, DEGREE] + PRIOR_DEGREE)
    for rank in range(_listed(nodes, source)):
        count = table[_slot(table, _key(np.int64(nodes[2][source, rank]), target)), 1] - 1
        if count > 0:
            for kind in range(WEIGHTINGS):
                out[kind] += weights[rank, kind] * count * norm


@_part
def _cooccur(nodes: tuple[Array, ...], table: Array, source: int, target: int, keys: Array) -> None:
    """Counts ``target`` with the others among the source's ``len(keys)`` latest partners, and notes those ``keys``.

    Partners that nothing tells apart are counted together, or not at all.
    """
    partners, ticks, counts, listed = nodes[2], nodes[3], nodes[4], _listed(nodes, source)
    size = cut = min(len(keys), listed)
    while 0 < size <= cut < listed and (
        ticks[source, size - 1] == ticks[source, cut] and counts[source, size - 1] == counts[source, cut]
    ):
        size -= 1
    for rank in range(size):
        if partners[source, rank] != target:
            keys[rank] = _key(np.int64(partners[source, rank]), target)
            _add(table, keys[rank], 1)


@_part
def _meet(nodes: tuple[Array, ...], node: int, partner: int, tick: int, notes: Array) -> None:
    """Moves ``partner`` to the front of the node's list, behind the more active partners of the same time.

    A full list drops its last entry, and notes the best one that it dropped.
    """
    partners, ticks, counts = nodes[2], nodes[3], nodes[4]
    count = nodes[0][partner, SENT, SCALES - 1] + nodes[0][partner, RECEIVED, SCALES - 1]
    rank, size = 0, _listed(nodes, node)
    while rank < size and partners[node, rank] != partner:
        rank += 1
    if rank == partners.shape[1]:
        rank -= 1
        is_last = ticks[node, rank] == tick and counts[node, rank] >= count
        then, dropped = ticks[node, rank], count if is_last else counts[node, rank]
        if (then, dropped) > (notes[node, DROPPED_TICK], notes[node, DROPPED_COUNT]):
            notes[node, DROPPED_TICK], notes[node, DROPPED_COUNT] = then, dropped
        if is_last:
            return
    while rank and not (ticks[node, rank - 1] == tick and counts[node, rank - 1] >= count):
        partners[node, rank], ticks[node, rank] = partners[node, rank - 1], ticks[node, rank - 1]
        counts[node, rank] = counts[node, rank - 1]
        rank -= 1
    partners[node, rank], ticks[node, rank], counts[node, rank] = partner, tick, count


@_part
def _drop_ties(nodes: tuple[Array, ...], node: int, notes: Array) -> None:
    """Partners that nothing tells apart stay in a list together, or leave it together."""
    ticks, counts, last = nodes[3], nodes[4], nodes[2].shape[1] - 1
    then, dropped = notes[node, DROPPED_TICK], notes[node, DROPPED_COUNT]
    while then and last >= 0 and ticks[node, last] == then and counts[node, last] == dropped:
        ticks[node, last] = 0
        last -= 1
    notes[node, DROPPED_TICK] = notes[node, DROPPED_COUNT] = 0


@_part
def _lean(marks: Array, source: int, target: int, notes: Array) -> None:
    """A step of belief propagation, for a log in which new pairs mostly join two sides, such as buyers and sellers.

    A node's side runs from -1 to 1, and 0 is unknown. Beliefs add under ``atanh``.
    """
    own, other = marks[source, SIDE], marks[target, SIDE]
    guess = 0.0 if own or other else FIRST_GUESS
    if source != target:
        notes[source, LEANING] += GRAIN * floor(atanh(guess - COUPLING * other) / GRAIN + 0.5)
    notes[target, LEANING] += GRAIN * floor(atanh(-COUPLING * (own + guess)) / GRAIN + 0.5)
    notes[source, LEANS] = notes[target, LEANS] = 1


@_part
def _take_in(
    nodes: tuple[Array, ...], pairs: tuple[Array, ...], notes: Array, clock: Array, start: int,
    source: Array, target: Array, time: float, first: int, end: int, pair_rows: Array, elapsed: Array,
) -> None:  # fmt: skip
    """The events from ``first`` to ``end``, of one time. A node's sending comes before its receiving."""
    counts, marks, tick = nodes[0], nodes[1], start + end
    for row in range(first, end):
        if not pairs[1][pair_rows[row], CELL]:
            _lean(marks, source[row], target[row], notes)
    for side in range(2):
        for row in range(first, end):
            node = target[row] if side else source[row]
            elapsed[row, side] = _count(counts, marks, node, side, time, tick, clock)
            marks[node, CELL] = 2 * (start + row) + side + 1
            if not marks[node, FIRST_TICK]:
                marks[node, FIRST_TICK] = tick
            if notes[node, LEANS]:
                marks[node, SIDE] = SUREST * tanh(atanh(marks[node, SIDE]) + notes[node, LEANING])
                notes[node, LEANS] = notes[node, LEANING] = 0
    for row in range(first, end):
        ends, pair = (source[row], target[row]), pair_rows[row]
        elapsed[row, 2] = _count(pairs[0], pairs[1], pair, np.int64(ends[0] > ends[1]), time, tick, clock)
        for side in range(1 + (ends[0] != ends[1])):
            if not pairs[1][pair, CELL]:
                marks[ends[side], DEGREE] += 1
                for scale in range(SCALES):
                    counts[ends[side], NEW_PARTNERS, scale] += 1
            _meet(nodes, ends[side], ends[1 - side], tick, notes)
        pairs[1][pair, CELL] = start + row + 1
    for row in range(2 * first, 2 * end):
        _drop_ties(nodes, target[row // 2] if row % 2 else source[row // 2], notes)


@_kernel
def read(
    nodes: tuple[Array, ...], pairs: tuple[Array, ...], reach: Array, notes: Array, clock: Array, start: int,
    source: Array, target: Array, time: Array, events: int, pair_rows: Array,
    features: Array, places: Array, elapsed: Array, affinities: Array, cooccurrences: tuple[Array, ...],
) -> None:  # fmt: skip
    """Answers queries and takes in events, in the order of their times. At one time, all answers come first.

    The first ``events`` rows of ``source``, ``target`` and ``time`` are events, and are answered too. The others are
    queries. A query's target of ``-k`` stands for its source's k-th latest partner; without one, its row is -1.
    ``clock`` holds the scales in ticks, the shortest and the longest time, and whether times are seconds.
    ``cooccurrences`` has their table, each event's row for the keys that it counts, and space for ``_weigh``.
    If ``affinities`` has columns, they are filled in place of the walks.
    """
    (together, keys, weights), has_affinities = cooccurrences, affinities.shape[1] > 0
    event, query, rows = 0, events, len(time)
    while event < events or query < rows:
        end = event
        while end < events and time[end] == time[event]:
            end += 1
        tick, spread, described, own = start + event, -1, -1, event
        while True:
            if query < rows and (event == events or time[query] <= time[event]):
                row, query = query, query + 1
            elif own < end:
                row, own = own, own + 1
            else:
                break
            if source[row] != spread:
                if has_affinities:
                    _weigh(nodes, source[row], weights)
                else:
                    _erase(nodes, spread, reach)
                    _spread(nodes, source[row], tick, clock[1], reach)
                spread = source[row]
            other = target[row]
            if other < 0:
                if -other > _listed(nodes, spread):
                    places[row, TARGET_ROW] = -1
                    continue
                other = np.int64(nodes[2][spread, -other - 1])
            if described >= 0 and source[described] == spread and time[described] == time[row]:
                for column in range(NODE_FEATURES):
                    features[row, column] = features[described, column]
            else:
                _describe_node(nodes[0], nodes[1], spread, time[row], tick, clock, features[row], np.int64(SOURCE))
            described = row
            _answer(nodes, pairs, clock, spread, other, time[row], tick, start, features[row], places[row])
            if has_affinities:
                _affinities(nodes, together, weights, spread, other, affinities[row])
            else:
                _walks(nodes, reach, clock[1], spread, other, tick, features[row])
        _erase(nodes, -1 if has_affinities else spread, reach)
        if event < end:
            _take_in(nodes, pairs, notes, clock, start, source, target, time[event], event, end, pair_rows, elapsed)
        for row in range(event, end if has_affinities else event):
            if not features[row, PAIR_AGES + 1]:  # the source had sent this target nothing
                _cooccur(nodes, together, source[row], target[row], keys[row])
        event = end
