"""Each source's likeliest targets in a large log, from among a few candidates."""

from math import log, sqrt

import numba
import numpy as np
import torch
from torch import Tensor

from graphmamba.ops.jit.cache import keep_on_disk
from graphmamba.tasks.events.future_link.model import StepScorer
from graphmamba.tasks.events.future_link.walks import CHANNELS, SMALL
from graphmamba.tasks.serving.partners import check_top, spread_over

FEW_TARGETS = 2000  # up to so many are all ranked, which is then no slower
BLOCK = 2048  # sources whose partners are scored at once
ASKED, FAVOURITES = 64, 30
APPEAL, REACH = CHANNELS, CHANNELS + 1  # a target's notes are its sums of walks, and these
SLACK = 1e-3  # of a bound, for rounding
Array = np.ndarray


def retrieved_partners(
    scorer: StepScorer, sources: Tensor, targets: Tensor, top: int, new_only: bool, only: Tensor | None = None
) -> dict[str, Tensor]:
    """What ``best_partners`` gives, at a cost for each source that grows only with the number of its partners.

    A source's candidates are its partners, all that its walks reach, and the targets that some sources from all over
    the log favour, walks and partners aside. ``targets`` says which nodes can be one. ``only`` are the sources to rank
    for, if not all.
    """
    check_top(top, len(sources), len(targets))
    assert scorer.walks is not None
    liked = scorer.product(torch.from_numpy(spread_over(sources.numpy(), ASKED))).masked_fill(~targets, -torch.inf)
    favourites = liked.topk(min(FAVOURITES + 2 * top, len(targets))).indices.unique().numpy()
    keys, steps, nodes, found = scorer.keys.cpu().contiguous().numpy(), scorer.walks.steps(), len(targets), []
    # With the mean query q̄ and the mean key k̄, q·k ≤ q̄·k + (q − q̄)·k̄ + |q − q̄|·|k − k̄|. A target's share of that
    # bound is two numbers, which stay in the processor's cache when the keys of a large log do not.
    queries, notes = scorer.queries.cpu().contiguous().numpy(), np.zeros((nodes, CHANNELS + 2), np.float32)
    query, key = queries[sources.numpy()].mean(0), keys.mean(0)
    notes[:, APPEAL], notes[:, REACH] = keys @ query, np.linalg.norm((keys - key)[:, :-1], axis=1)
    bounds = np.stack([(queries - query) @ key + SLACK, np.linalg.norm(queries - query, axis=1)], 1)
    space = notes, np.full(nodes, -1), np.zeros(nodes + 1, np.int32)
    for some in (sources if only is None else only).split(BLOCK):
        row, partner, bonus = scorer.of_partners(some)
        bonus = torch.full_like(bonus, -torch.inf) if new_only else bonus
        met = torch.searchsorted(row, torch.arange(len(some) + 1)).numpy(), partner.numpy(), bonus.numpy()
        own = some.numpy(), queries, bounds, scorer.trust(some).numpy()
        scores = torch.full((len(some), min(top, nodes)), -torch.inf)
        best = torch.zeros_like(scores, dtype=torch.long)
        _rank(own, keys, steps, met, favourites, targets.numpy(), space, best.numpy(), scores.numpy())
        row, rank = scores.isfinite().nonzero().T
        found.append((some[row], best[row, rank], rank + 1, scores[row, rank]))
    return dict(zip(("source", "target", "rank", "score"), map(torch.cat, zip(*found, strict=True)), strict=True))


_compiled = numba.njit(error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False)
_inlined = numba.njit(error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False, forceinline=True)


@_inlined
def _offer(query: Array, keys: Array, target: int, score: np.float32, best: Array, scores: Array) -> None:
    """Adds the product to ``score``, and lists the target if it is then among the best."""
    for channel in range(len(query)):
        score += query[channel] * keys[target, channel]
    place = len(best)
    while place and (score > scores[place - 1] or (score == scores[place - 1] and target < best[place - 1])):
        place -= 1
        if place + 1 < len(best):
            best[place + 1], scores[place + 1] = best[place], scores[place]
    if place < len(best):
        best[place], scores[place] = target, score


@_inlined
def _walk(source: int, steps: tuple[Array, ...], sums: Array, reached: Array) -> int:
    """Sums the source's walks for each node that they reach, and lists those. Returns how many they are."""
    (starts, ends, weights), count = steps, 0
    for first in range(starts[source], starts[source + 1]):
        for second in range(starts[ends[first]], starts[ends[first] + 1]):
            near = reached[count] = ends[second]
            count += sums[near, 0] + sums[near, 2] == 0
            share, recent = weights[first, 0] * weights[second, 0], weights[first, 1] * weights[second, 1]
            sums[near, 0] += share
            sums[near, 1] += recent
            for third in range(starts[near], starts[near + 1]):
                far = reached[count] = ends[third]
                count += sums[far, 0] + sums[far, 2] == 0
                sums[far, 2] += share * weights[third, 0]
                sums[far, 3] += recent * weights[third, 1]
    return count


@_inlined
def _lift(trust: Array, notes: Array, target: int) -> np.float32:
    lift = np.float32(0)
    for channel in range(CHANNELS):
        if notes[target, channel]:
            lift += trust[channel] * log(np.float32(1 + notes[target, channel] / SMALL))
    return lift


@_compiled
def _rank(
    own: tuple[Array, ...], keys: Array, steps: tuple[Array, ...], met: tuple[Array, ...], favourites: Array,
    allowed: Array, space: tuple[Array, ...], best: Array, scores: Array,
) -> None:  # fmt: skip
    """Fills ``best`` and ``scores``. A source touches only its own candidates, and all nodes if it has too few."""
    (sources, queries, bounds, trust), (starts, partners, bonus), (notes, offered, reached) = own, met, space
    for row, source in enumerate(sources):
        query, listed, values, offered[source] = queries[source], best[row], scores[row], source
        for at in range(starts[row], starts[row + 1]):
            if offered[partners[at]] != source and allowed[partners[at]]:
                _offer(query, keys, partners[at], bonus[at], listed, values)
            offered[partners[at]] = source
        count = _walk(source, steps, notes, reached)
        for at in range(len(favourites) + len(allowed)):
            if at >= len(favourites) and values[-1] > -np.inf:
                break
            target = favourites[at] if at < len(favourites) else at - len(favourites)
            if offered[target] != source and allowed[target]:
                _offer(query, keys, target, _lift(trust[row], notes, target), listed, values)
            offered[target] = source
        for target in reached[:count]:
            most = notes[target, APPEAL] + bounds[source, 0] + bounds[source, 1] * notes[target, REACH]
            for channel in range(CHANNELS):  # log(1 + x) ≤ √x
                most += max(trust[row, channel], np.float32(0)) * sqrt(notes[target, channel] * np.float32(1 / SMALL))
            if most >= values[-1] and offered[target] != source and allowed[target]:
                _offer(query, keys, target, _lift(trust[row], notes, target), listed, values)
            for channel in range(CHANNELS):
                notes[target, channel] = 0


keep_on_disk(_rank)
