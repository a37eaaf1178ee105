"""Each source's likeliest targets in a large log, from among a few candidates."""

import torch
from torch import Tensor

from graphmamba.tasks.future_link.model import StepScorer
from graphmamba.tasks.partners import check_top, spread_over

FEW_TARGETS = 20_000  # up to so many are all ranked, which is then no slower
BLOCK = 128  # sources, which share their candidates
ASKED, FAVOURITES, REACHED = 64, 30, 20


def retrieved_partners(
    scorer: StepScorer, sources: Tensor, targets: Tensor, top: int, new_only: bool, only: Tensor | None = None
) -> dict[str, Tensor]:
    """What ``best_partners`` gives, at a cost for each source that grows only with the number of its partners.

    The candidates of a block of sources are their partners, the best of the targets that their walks reach, and those
    that some sources from all over the log favour, walks and partners aside. ``targets`` says which nodes can be one.
    With ``only``, the blocks that have none of those sources are left out.
    """
    check_top(top, len(sources), len(targets))
    asked = torch.from_numpy(spread_over(sources.numpy(), ASKED))
    liked = scorer.product(asked).masked_fill(~targets, -torch.inf)
    favourites, appeal, found = liked.topk(min(FAVOURITES + 2 * top, len(targets))).indices.unique(), liked.mean(0), []
    for some in sources.split(BLOCK):
        if only is not None and not torch.isin(some, only).any():
            continue
        row, target, lift = scorer.sparse(some)
        met = scorer.counts.partners(some, scorer.step)
        best = (lift + appeal[target]).topk(min((REACHED + top) * len(some), len(lift)), sorted=False).indices
        chosen = torch.cat([favourites, target[best], met[1]]).unique()
        column = torch.full((len(targets),), len(chosen)).index_put_((chosen,), torch.arange(len(chosen)))
        scores = torch.nn.functional.pad(scorer.product(some, chosen), (0, 1))  # a last column takes all the others
        scores.index_put_((row, column[target]), lift, accumulate=True)
        if new_only:
            scores[met[0], column[met[1]]] = -torch.inf
        scores = scores[:, :-1].masked_fill((some[:, None] == chosen) | ~targets[chosen], -torch.inf)
        values, places = scores.topk(min(top, len(chosen)))
        row, rank = values.isfinite().nonzero().T
        found.append((some[row], chosen[places[row, rank]], rank + 1, values[row, rank]))
    return dict(zip(("source", "target", "rank", "score"), map(torch.cat, zip(*found, strict=True)), strict=True))
