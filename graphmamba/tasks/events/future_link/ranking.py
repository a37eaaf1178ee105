"""Where each true link ranks among all that its source could have made."""

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.events.log import EventLog
from graphmamba.tasks.events.future_link.model import Scorer

BLOCK = 1 << 22  # scores at once


class TrueLinks:
    """The distinct ``step`` and ``ends`` of a log in that order, without a node's links to itself.

    Attributes:
        repeated: Whether the two had met in an earlier step, either way round.
        seen: ``[nodes]``, the step in which each node first appears.
    """

    def __init__(self, log: EventLog) -> None:
        nodes, proper = len(log.nodes), log.ends[0] != log.ends[1]
        pairs, pair = (log.ends[0] * nodes + log.ends[1])[proper].unique(return_inverse=True)
        keys = (log.step[proper] * len(pairs) + pair).unique()
        self.step, pair = keys // len(pairs), pairs[keys % len(pairs)]
        self.ends, self._is_target = torch.stack([pair // nodes, pair % nodes]), log.nodes.is_target
        couple = (self.ends.amin(0) * nodes + self.ends.amax(0)).unique(return_inverse=True)[1]
        self.repeated = _first(couple, self.step, len(couple))[couple] < self.step
        self.seen = _first(log.ends.flatten(), log.step.repeat(2), nodes)

    def within(self, start: int, stop: int) -> Tensor:
        return torch.arange(*torch.searchsorted(self.step, torch.tensor([start, stop])).tolist())

    def seen_before(self, step: int) -> int:
        return int(torch.searchsorted(self.seen, step))

    def ranks(self, chosen: Tensor, scorer: Scorer, nodes: int, new_only: bool = False) -> Tensor:
        """Of some links of the scorer's step, among the first ``nodes``, or among those that the source has not met."""
        true, ranks = self.ends[:, self.within(scorer.step, scorer.step + 1)], [torch.zeros(0)]
        for block in chosen.split(max(BLOCK // nodes, 1)) if len(chosen) else ():
            source, target = self.ends[:, block]
            sources, row = source.unique(return_inverse=True)
            if (scores := scorer(sources)).isnan().any():
                return torch.full((len(chosen),), torch.nan)
            scores = F.pad(scores, (0, nodes - scores.shape[1]), value=scorer.unseen)
            own = scores[row, target, None]
            # NaN is neither above nor level with anything, so it takes a node out of the ranking.
            theirs = true[:, torch.isin(true[0], sources)]
            scores[torch.searchsorted(sources, theirs[0]), theirs[1]] = torch.nan
            scores[torch.arange(len(sources)), sources] = torch.nan
            if new_only:
                scores[scorer.counts.partners(sources, scorer.step)] = torch.nan
            if self._is_target is not None:
                scores.masked_fill_(~self._is_target[:nodes], torch.nan)
            scores = scores[row]
            ranks.append(1 + ((scores > own).count_nonzero(1) + (scores >= own).count_nonzero(1)) / 2)
        return torch.cat(ranks)


def _first(owner: Tensor, step: Tensor, owners: int) -> Tensor:
    return step.new_zeros(owners).scatter_reduce(0, owner, step, "amin", include_self=False)
