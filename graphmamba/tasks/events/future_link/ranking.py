"""The events protocol: where each true link ranks among all that its source could have made."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from data_pipelines.events.log import EventLog
from data_pipelines.graphs.splits import shuffled
from graphmamba.tasks.training.task import Scores

BLOCK = 1 << 22  # scores at once


@dataclass(frozen=True)
class Queries:
    """The distinct (step, source, target) of a log in that order, without a node's links to itself.

    Attributes:
        repeated: Whether the two had met in an earlier step, either way round.
        seen: ``[nodes]``, the step in which each node first appears.
    """

    step: Tensor
    ends: Tensor
    repeated: Tensor
    seen: Tensor
    is_target: Tensor | None

    @classmethod
    def of(cls, log: EventLog) -> "Queries":
        nodes, proper = len(log.nodes), log.ends[0] != log.ends[1]
        pairs, pair = (log.ends[0] * nodes + log.ends[1])[proper].unique(return_inverse=True)
        keys = (log.step[proper] * len(pairs) + pair).unique()
        step, pair = keys // len(pairs), pairs[keys % len(pairs)]
        ends = torch.stack([pair // nodes, pair % nodes])
        couple = (ends.amin(0) * nodes + ends.amax(0)).unique(return_inverse=True)[1]
        met = torch.zeros_like(step).scatter_reduce(0, couple, step, "amin", include_self=False)
        seen = step.new_zeros(nodes).scatter_reduce(
            0, log.ends.flatten(), log.step.repeat(2), "amin", include_self=False
        )
        return cls(step, ends, met[couple] < step, seen, log.nodes.is_target)

    def within(self, steps: range) -> slice:
        return slice(*torch.searchsorted(self.step, torch.tensor([steps.start, steps.stop])).tolist())

    def sample(self, steps: range, most: int | None) -> Tensor:
        """The queries of ``steps``, or ``most`` of them at random: the same ones for every model and seed."""
        rows = self.within(steps)
        return rows.start + shuffled(rows.stop - rows.start, 0)[:most].sort().values

    def before(self, step: int) -> "Queries":
        """Without the nodes that first appear from ``step`` on, which are no rivals of earlier links."""
        nodes = self.seen_before(step)
        return replace(
            self, seen=self.seen[:nodes], is_target=None if self.is_target is None else self.is_target[:nodes]
        )

    def seen_before(self, step: int) -> int:
        return int(torch.searchsorted(self.seen, step))

    def ranks(
        self,
        chosen: Tensor,
        score: Callable[[Tensor], Tensor],
        unseen: float,
        barred: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None,
    ) -> Tensor:
        """For some queries of one step. ``score`` covers the nodes seen before it; the others share ``unseen``.

        ``barred`` gives further targets to leave out for some sources, each with the place of its source.
        """
        step, nodes = int(self.step[chosen[0]]), len(self.seen)
        true, ranks = self.ends[:, self.within(range(step, step + 1))], []
        for block in chosen.split(max(BLOCK // nodes, 1)):
            source, target = self.ends[:, block]
            sources, row = source.unique(return_inverse=True)
            scores = score(sources)
            if scores.isnan().any():
                return torch.full((len(chosen),), torch.nan)
            scores = torch.nn.functional.pad(scores, (0, nodes - scores.shape[1]), value=unseen)
            own = scores[row, target, None]
            # NaN is neither above nor level with anything, so it takes a node out of the ranking.
            theirs = true[:, torch.isin(true[0], sources)]
            scores[torch.searchsorted(sources, theirs[0]), theirs[1]] = torch.nan
            scores[torch.arange(len(sources)), sources] = torch.nan
            if barred is not None:
                scores[barred(sources)] = torch.nan
            if self.is_target is not None:
                scores.masked_fill_(~self.is_target, torch.nan)
            scores = scores[row]
            ranks.append(1 + ((scores > own).count_nonzero(1) + (scores >= own).count_nonzero(1)) / 2)
        return torch.cat(ranks)


def rank_scores(ranks: Tensor, repeated: Tensor, among_new: Tensor) -> Scores:
    scores: Scores = {}
    groups = {"": ranks, "_new": ranks[~repeated], "_repeated": ranks[repeated], "_new_only": among_new}
    for ending, some in groups.items():
        if len(some):
            scores[f"mrr{ending}"] = float(some.double().reciprocal().mean())
            scores[f"hits_at_10{ending}"] = float((some <= 10).double().mean())
    return scores
