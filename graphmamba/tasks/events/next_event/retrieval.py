"""Each source's likeliest targets, from among a few candidates or from among all."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array

from graphmamba.tasks.events.continuous.events import Queries
from graphmamba.tasks.events.continuous.replay import Replay
from graphmamba.tasks.events.continuous.state import LogState
from graphmamba.tasks.events.tastes import PRIOR_DEGREE, RELATED, strongest
from graphmamba.tasks.serving.partners import spread_over

FEW_TARGETS = 500  # up to so many are all ranked, which is then no slower
BLOCK = 1 << 19  # candidates at once
TWO_STEPS, THREE_STEPS = (10, 10), (5, 5, 5)  # latest partners that each step of a walk follows
ACTIVE = 10  # the most active targets at each time scale
SUITED = 100  # the targets that go best with a source's latest partners
ASKED, FAVOURITES = 16, 20  # sources that rank all targets, and the new partners of each that every source is offered


@dataclass(frozen=True)
class Ranker:
    """Ranks targets at one ``time``, when ``replay`` has taken in all its events.

    A source's candidates are all its partners, the nodes two and three steps away along the latest partners, the most
    active targets, the favourites of a few sources from all over the log, and the targets that are most similar to its
    latest partners. Their number does not grow with the log, but for the partners. Of targets with equal scores, the
    one that appeared first ranks first.

    Attributes:
        sources: All nodes that can be one.
        is_target: ``[nodes]``, whether each can be one.
        loops: Whether a node can be its own target.
        new_only: Whether to leave out those that a source has met.
    """

    replay: Replay
    time: float
    sources: np.ndarray
    is_target: np.ndarray
    loops: bool
    new_only: bool

    def exact(self, sources: np.ndarray, top: int) -> pd.DataFrame:
        targets = np.flatnonzero(self.is_target)
        blocks = _blocks(sources, len(targets))
        return pd.concat(self._best(some.repeat(len(targets)), np.tile(targets, len(some)), top) for some in blocks)

    def retrieved(self, sources: np.ndarray, top: int) -> pd.DataFrame:
        """One that has too few candidates is ranked exactly."""
        state, nodes, targets = self.replay.state, len(self.is_target), torch.from_numpy(np.flatnonzero(self.is_target))
        if len(targets) <= max(FEW_TARGETS, 4 * top):
            return self.exact(sources, top)
        by_activity = state.activity(targets).argsort(dim=0, descending=True, stable=True)
        # The model judges strangers by more than their activity, but most sources agree on the best of them.
        favourites = replace(self, new_only=True).exact(np.sort(spread_over(self.sources, ASKED)), FAVOURITES + top)
        active = torch.from_numpy(np.union1d(targets[by_activity[: ACTIVE + top]], favourites["target"]))
        met, similar, found = state.pairs_met(), _similar(state, sources, nodes), []
        partners = np.sort(torch.cat([met[0] * nodes + met[1], met[1] * nodes + met[0]]).numpy())
        for some in _blocks(sources, 2 * len(active) + SUITED + top):
            own = torch.from_numpy(some)
            walks = (reduce(state.latest_partners, widths, own).flatten(1) for widths in (TWO_STEPS, THREE_STEPS))
            reached = torch.cat([own[:, None], active.expand(len(own), -1), *walks], 1).numpy()
            theirs = partners[slice(*np.searchsorted(partners, [some[0] * nodes, (some[-1] + 1) * nodes]))]
            theirs = theirs[np.isin(theirs // nodes, some)]
            keys = [(some[:, None] * nodes + reached)[reached >= 0], theirs[: 0 if self.new_only else None]]
            keys.append(_suited(state, similar, some, theirs, SUITED + top))
            source, target = np.divmod(torch.from_numpy(np.concatenate(keys)).unique().numpy(), nodes)
            best = self._best(source[self.is_target[target]], target[self.is_target[target]], top)
            full = best["source"][best["rank"] == top]
            found.append(best[best["source"].isin(full)])
            if len(full) < len(some):
                found.append(self.exact(np.setdiff1d(some, full), top))
        return pd.concat(found)

    def _best(self, source: np.ndarray, target: np.ndarray, top: int) -> pd.DataFrame:
        scores, met = (x.numpy() for x in self.replay.ask(Queries(source, target, np.full(len(source), self.time))))
        order = np.flatnonzero((self.loops | (source != target)) & ~(met & self.new_only))
        order = order[np.lexsort((target[order], -scores[order, 0], source[order]))]
        rank = 1 + np.arange(len(order)) - np.searchsorted(source[order], source[order])
        order, rank = order[rank <= top], rank[rank <= top]
        return pd.DataFrame({"source": source[order], "target": target[order], "rank": rank, "score": scores[order, 0]})


def _similar(state: LogState, sources: np.ndarray, nodes: int) -> csr_array:
    """``[nodes, nodes]``, the highest similarities of the sources' latest partners, if the state counts any."""
    keys, counts = state.cooccurrences.entries()
    both = np.stack([keys >> 32, keys & 0xFFFFFFFF])
    side, entry = np.isin(both, state.latest_partners(torch.from_numpy(sources), None)).nonzero()
    ends = np.stack([both[side, entry], both[1 - side, entry]])
    values = counts[entry] / np.sqrt(state.degrees()[ends] + PRIOR_DEGREE).prod(0)
    return strongest(csr_array((values, ends), shape=(nodes, nodes)), RELATED)


def _suited(state: LogState, similar: csr_array, sources: np.ndarray, met: np.ndarray, most: int) -> np.ndarray:
    """The ``most`` new targets for each source by an estimate of ``recent_affinity``, as ``source·nodes + target``."""
    latest, nodes = state.latest_partners(torch.from_numpy(sources), None).numpy(), similar.shape[0]
    row, place = (latest >= 0).nonzero()
    affinity = (csr_array((1 / (1 + place), (row, latest[row, place])), shape=(len(sources), nodes)) @ similar).tocoo()
    affinity.data[np.isin(sources[affinity.row] * nodes + affinity.col, met)] = 0
    row, target = strongest(affinity.tocsr(), most).nonzero()
    return sources[row] * nodes + target


def _blocks(sources: np.ndarray, candidates: int) -> list[np.ndarray]:
    size = max(BLOCK // candidates, 1)
    return np.split(sources, range(size, len(sources), size))
