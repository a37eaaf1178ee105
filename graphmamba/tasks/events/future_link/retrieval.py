"""Each source's likeliest targets, from among all or in a large log from among a few candidates."""

from math import log, sqrt

import numba
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphmamba.ops.jit.cache import keep_on_disk
from graphmamba.tasks.events.future_link.model import HeadScorer, Scorer
from graphmamba.tasks.events.future_link.walks import SMALL, WALK_COLUMNS
from graphmamba.tasks.serving.partners import best_partners, spread_over

BLOCK = 2048  # sources whose partners are scored at once
ASKED, FAVOURITES = 64, 30
CHANNELS = len(WALK_COLUMNS)
TASTE, APPEAL, REACH = range(CHANNELS, CHANNELS + 3)  # a target's notes are its sums of walks, and these
SLACK = 1e-3  # of a bound, for rounding
Array = np.ndarray


class Ranker:
    """``sources`` are all nodes that can be one, and ``targets`` says of each whether it can be one."""

    def __init__(self, scorer: Scorer, sources: Array, targets: Array, new_only: bool, retrieves: bool) -> None:
        self.scorer, self.sources, self.targets, self.new_only = scorer, sources, torch.from_numpy(targets), new_only
        self.retrieves = retrieves

    def exact(self, sources: Array, top: int) -> pd.DataFrame:
        scorer, own, others = self.scorer, torch.from_numpy(sources), (~self.targets).nonzero()[:, 0]
        row, partner = scorer.counts.partners(own if self.new_only else own[:0], scorer.step)

        def eligible(some: Tensor) -> Tensor:
            return scorer(some).index_fill_(1, others, -torch.inf)

        return pd.DataFrame(best_partners(eligible, own, len(self.targets), torch.stack([own[row], partner]), top))

    def retrieved(self, sources: Array, top: int) -> pd.DataFrame:
        """The same, at a cost for each source that grows only with the number of its partners.

        A source's candidates are its partners, all that its walks or its affinities reach, and the targets that some
        sources from all over the log favour, all those aside.
        """
        scorer, targets, nodes, found = self.scorer, self.targets, len(self.targets), []
        if not (self.retrieves and isinstance(scorer, HeadScorer)):
            return self.exact(sources, top)
        liked = scorer.product(torch.from_numpy(spread_over(self.sources, ASKED))).masked_fill(~targets, -torch.inf)
        favourites = liked.topk(min(FAVOURITES + 2 * top, nodes)).indices.unique().numpy()
        no_steps = np.zeros(nodes + 1, np.int64), np.zeros(0, np.int32), np.zeros((0, 2), np.float32)
        steps = no_steps if scorer.walks is None else scorer.walks.steps()
        # With the mean query q̄ and the mean key k̄, q·k ≤ q̄·k + (q − q̄)·k̄ + |q − q̄|·|k − k̄|. A target's share of
        # that bound is two numbers, which stay in the processor's cache when the keys of a large log do not.
        queries, keys = (x.cpu().contiguous().numpy() for x in (scorer.queries, scorer.keys))
        query, key, notes = queries[self.sources].mean(0), keys.mean(0), np.zeros((nodes, REACH + 1), np.float32)
        notes[:, APPEAL], notes[:, REACH] = keys @ query, np.linalg.norm((keys - key)[:, :-1], axis=1)
        bounds = np.stack([(queries - query) @ key + SLACK, np.linalg.norm(queries - query, axis=1)], 1)
        space = notes, np.full(nodes, -1), np.zeros(nodes + 1, np.int32)
        for some in torch.from_numpy(sources).split(BLOCK):
            row, partner, bonus = scorer.of_partners(some)
            bonus = torch.full_like(bonus, -torch.inf) if self.new_only else bonus
            met = torch.searchsorted(row, torch.arange(len(some) + 1)).numpy(), partner.numpy(), bonus.numpy()
            own, tastes = (some.numpy(), queries, bounds, scorer.trust(some).numpy()), scorer.of_tastes(some)
            suited = tastes.indptr.astype(np.int64), tastes.indices.astype(np.int32), tastes.data
            scores = np.full((len(some), min(top, nodes)), -np.inf, np.float32)
            best = np.zeros_like(scores, int)
            _rank(own, keys, steps, met, suited, favourites, targets.numpy(), space, best, scores)
            place, rank = listed = np.isfinite(scores).nonzero()
            found.append({"source": own[0][place], "target": best[listed], "rank": rank + 1, "score": scores[listed]})
        return pd.concat(map(pd.DataFrame, found))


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
    lift = notes[target, TASTE]
    for channel in range(CHANNELS):
        if notes[target, channel]:
            lift += trust[channel] * log(np.float32(1 + notes[target, channel] / SMALL))
    return lift


@_compiled
def _rank(
    own: tuple[Array, ...], keys: Array, steps: tuple[Array, ...], met: tuple[Array, ...], suited: tuple[Array, ...],
    favourites: Array, allowed: Array, space: tuple[Array, ...], best: Array, scores: Array,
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
        for at in range(suited[0][row], suited[0][row + 1]):
            target = reached[count] = suited[1][at]
            count += notes[target, 0] + notes[target, 2] == 0
            notes[target, TASTE] = suited[2][at]
        for at in range(len(favourites) + len(allowed)):
            if at >= len(favourites) and values[-1] > -np.inf:
                break
            target = favourites[at] if at < len(favourites) else at - len(favourites)
            if offered[target] != source and allowed[target]:
                _offer(query, keys, target, _lift(trust[row], notes, target), listed, values)
            offered[target] = source
        for target in reached[:count]:
            most = notes[target, APPEAL] + bounds[source, 0] + bounds[source, 1] * notes[target, REACH]
            most += notes[target, TASTE]
            for channel in range(CHANNELS):  # log(1 + x) ≤ √x
                most += max(trust[row, channel], np.float32(0)) * sqrt(notes[target, channel] * np.float32(1 / SMALL))
            if most >= values[-1] and offered[target] != source and allowed[target]:
                _offer(query, keys, target, _lift(trust[row], notes, target), listed, values)
            for channel in range(TASTE + 1):
                notes[target, channel] = 0


keep_on_disk(_rank)
