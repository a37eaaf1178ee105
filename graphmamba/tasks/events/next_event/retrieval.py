"""Each source's likeliest targets, from among a few candidates or from among all."""

from copy import copy

import numpy as np
import torch
from torch import Tensor

from data_pipelines.events.sequence import Queries
from graphmamba.tasks.events.continuous.replay import Replay
from graphmamba.tasks.serving.partners import spread_over

FEW_TARGETS = 500  # up to so many are all ranked, which is then no slower
BLOCK = 1 << 19  # candidates at once
TWO_STEPS, THREE_STEPS = (10, 10), (5, 5, 5)  # latest partners that each step of a walk follows
ACTIVE = 10  # the most active targets at each time scale
ASKED, FAVOURITES = 16, 20  # sources that rank all targets, and the new partners of each that every source is offered
Ranking = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Sources, targets, ranks from 1, and scores."""


class Ranker:
    """Ranks targets at one ``time``, when ``replay`` has taken in all its events.

    A source's candidates are all its partners, the nodes two and three steps away along the latest partners, the most
    active targets, and the favourites of a few sources from all over the log. Their number does not grow with the log,
    but for the partners. Of targets with equal scores, the one that appeared first ranks first.

    Args:
        sources: All nodes that can be one.
        targets: ``[nodes]``, whether each can be one.
        loops: Whether a node can be its own target.
        new_only: Whether to leave out those that a source has met.
    """

    def __init__(
        self, replay: Replay, time: float, sources: np.ndarray, targets: np.ndarray, loops: bool, new_only: bool
    ) -> None:
        self.sources = sources
        self.replay, self.time, self.loops, self.new_only = replay, time, loops, new_only
        self.is_target, self.targets = targets, np.flatnonzero(targets)

    def exact(self, sources: np.ndarray, top: int) -> Ranking:
        size, targets = max(BLOCK // len(self.targets), 1), self.targets
        blocks = np.split(sources, range(size, len(sources), size))
        return _joined([self._best(some.repeat(len(targets)), np.tile(targets, len(some)), top) for some in blocks])

    def retrieved(self, sources: np.ndarray, top: int) -> Ranking:
        """``sources`` are sorted. One that has too few candidates is ranked exactly."""
        if len(self.targets) <= max(FEW_TARGETS, 4 * top):
            return self.exact(sources, top)
        ledger, nodes = self.replay.ledger, len(self.is_target)
        targets = torch.from_numpy(self.targets)
        by_activity = ledger.activity(targets).argsort(dim=0, descending=True, stable=True)
        active = torch.cat([targets[by_activity[: ACTIVE + top].flatten()], self._favourites(top)]).unique()
        met = ledger.pairs_met()[:, : 0 if self.new_only else None]
        partners = np.sort(torch.cat([met[0] * nodes + met[1], met[1] * nodes + met[0]]).numpy())
        size, found = max(BLOCK // (2 * len(active)), 1), []
        for some in np.split(sources, range(size, len(sources), size)):
            own = torch.from_numpy(some)
            near = [own[:, None], active.expand(len(own), -1), self._walk(own, TWO_STEPS), self._walk(own, THREE_STEPS)]
            reached = torch.cat(near, 1).numpy()
            theirs = partners[slice(*np.searchsorted(partners, [some[0] * nodes, (some[-1] + 1) * nodes]))]
            keys = np.append((some[:, None] * nodes + reached)[reached >= 0], theirs[np.isin(theirs // nodes, some)])
            source, target = np.divmod(torch.from_numpy(keys).unique().numpy(), nodes)
            best = self._best(source[self.is_target[target]], target[self.is_target[target]], top)
            full = best[0][best[2] == top]
            found.append(_only(best, np.isin(best[0], full)))
            if len(full) < len(some):
                found.append(self.exact(np.setdiff1d(some, full), top))
        return _joined(found)

    def _favourites(self, top: int) -> Tensor:
        """The model judges strangers by more than their activity, but most sources agree on the best of them."""
        asked = np.sort(spread_over(self.sources, ASKED))
        of_strangers = copy(self)
        of_strangers.new_only = True
        return torch.from_numpy(of_strangers.exact(asked, FAVOURITES + top)[1])

    def _walk(self, sources: Tensor, widths: tuple[int, ...]) -> Tensor:
        for width in widths:
            sources = self.replay.ledger.latest_partners(sources, width)
        return sources.flatten(1)

    def _best(self, source: np.ndarray, target: np.ndarray, top: int) -> Ranking:
        scores, met = (x.numpy() for x in self.replay.ask(Queries(source, target, np.full(len(source), self.time))))
        allowed = (self.loops | (source != target)) & ~(met & self.new_only)
        source, target, score = source[allowed], target[allowed], scores[allowed, 0]
        order = np.lexsort((target, -score, source))
        source, target, score = source[order], target[order], score[order]
        rank = 1 + np.arange(len(source)) - np.searchsorted(source, source)
        return _only((source, target, rank, score), rank <= top)


def _only(ranking: Ranking, kept: np.ndarray) -> Ranking:
    source, target, rank, score = (column[kept] for column in ranking)
    return source, target, rank, score


def _joined(rankings: list[Ranking]) -> Ranking:
    source, target, rank, score = map(np.concatenate, zip(*rankings, strict=True))
    return source, target, rank, score
