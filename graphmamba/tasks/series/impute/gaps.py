"""The gap around a missing reading: its kind, and the limits that it sets to a fill.

A fill lies within ``task.bounds``, is not negative for a count, and keeps the order of a running total.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import pandas as pd
import torch
from torch import Tensor

from graphmamba.tasks.series.impute.batches import CHUNK_CELLS, Query
from graphmamba.tasks.series.impute.model import UNSENSED, Imputer
from graphmamba.tasks.series.impute.readings import NearestReadings

T = TypeVar("T")
GAP_STEPS = (4, 24)  # from which a gap is of medium length, and long
MIN_RISES, RISES_PER_RESET = 16, 50  # of a running total


@dataclass(frozen=True)
class Gaps:
    """Each is ``[cells]``, for the wanted cells in the order of ``[nodes, targets, steps]``.

    Attributes:
        kind: One of ``KINDS``.
        low: The lowest possible value, like ``high``.
        direction: 1 in a gap that cannot fall, -1 in one that cannot rise, and else 0.
        opens: Whether the cell is the first of its gap.
    """

    kind: Tensor
    low: Tensor
    high: Tensor
    direction: Tensor
    opens: Tensor

    @classmethod
    def of(cls, model: Imputer, query: Query) -> Self:
        values = query.readings.values[:, : query.statistics.targets]
        negative, blocks = (
            (values < 0).any(0),
            torch.arange(len(values)).split(max(CHUNK_CELLS // values[0].numel(), 1)),
        )
        return joined([cls._of_nodes(model, query, nodes, negative) for nodes in blocks])

    @classmethod
    def _of_nodes(cls, model: Imputer, query: Query, nodes: Tensor, negative: Tensor) -> Self:
        """``negative`` ``[targets, steps]`` marks where any node has a negative reading."""
        metadata, bounds, targets = model.metadata, model.settings.bounds, model.metadata.num_targets
        values, wanted = query.readings.values[nodes, :targets], query.wanted[nodes]
        nearest = NearestReadings.of(values, query.readings.position)
        # A gap at an end of the series has one side only, and counts as if it were mirrored.
        steps = (nearest.since + nearest.until).nan_to_num(posinf=0).maximum(2 * nearest.distance) - 1
        kind = torch.bucketize(steps, torch.tensor(GAP_STEPS), right=True)
        kind[steps.isinf() & ~query.statistics.familiar[nodes, None, None]] = UNSENSED

        sides = zip(nearest.ends(values), (nearest.since, nearest.until), strict=True)
        before, after = (end.masked_fill(away.isinf(), torch.nan) for end, away in sides)
        low, high = (torch.full_like(values, x) for x in (-torch.inf, torch.inf))
        if bounds == "auto":
            # Training can only suggest that a variable is never negative. One reading overturns that around itself.
            positive = (torch.tensor(metadata.counts) | torch.tensor(metadata.multiplicative))[:targets, None]
            overturned = ((values < 0).sum(2, keepdim=True) > 1) | negative | (before < 0) | (after < 0)
            low.masked_fill_(positive & ~overturned, 0)

        own = directions(values, nearest)
        if known := len(metadata.directions):  # then a few readings need only not contradict it
            place = nodes.clamp(max=known - 1)
            trained = torch.tensor([metadata.directions[x] for x in place.tolist()])
            judged = ((nodes < known) & model.familiar.cpu()[place])[:, None]
            own = directions(values, nearest, 0, trained).where(judged, own)
        # A gap whose ends are out of order holds a reset.
        direction = own[..., None] * ~(own[..., None] * (after - before) < 0) * (bounds is not None)
        rising, falling = direction > 0, direction < 0
        low = low.fmax(before.where(rising, after.where(falling, torch.nan))).clamp(*model.settings.limits)
        high = high.fmin(after.where(rising, before.where(falling, torch.nan))).clamp(*model.settings.limits)

        series, gap = wanted.flatten(0, 1).nonzero()[:, 0], (~values.isnan()).cumsum(2)[wanted]
        opens = (series.diff(prepend=series[:1] - 1) != 0) | (gap.diff(prepend=gap[:1]) != 0)
        return cls(kind[wanted], low[wanted], high[wanted], direction[wanted], opens)

    def limited(self, x: Tensor) -> Tensor:
        """``x`` ``[cells, columns]`` within the limits. What is within them already stays as it is."""
        x = x.clamp(self.low[:, None], self.high[:, None])
        if (ordered := self.direction != 0).any() and x.shape[1]:
            sign, gap = self.direction[ordered, None], self.opens.cumsum(0)[ordered].numpy()
            rising = pd.DataFrame((sign * x[ordered]).numpy())
            middle = (rising.groupby(gap).cummax() + rising[::-1].groupby(gap[::-1]).cummin()[::-1]) / 2
            x[ordered] = sign * torch.tensor(middle.to_numpy())
        return x


def directions(values: Tensor, nearest: NearestReadings, least: int = MIN_RISES, only: Tensor | None = None) -> Tensor:
    """For each series, 1 if it rises ``least`` times and falls at rare resets alone, and -1 for the reverse.

    With ``only``, no other direction than that is found.
    """
    change = (values - nearest.ends(values)[0]).masked_fill(nearest.since.isinf(), 0)
    rises, falls = (change > 0).sum(-1), (change < 0).sum(-1)
    up, down = ((x >= least) & (x >= RISES_PER_RESET * y) for x, y in ((rises, falls), (falls, rises)))
    return up.long() - down.long() if only is None else only * up.where(only > 0, down)


def joined(parts: Sequence[T]) -> T:
    """The cells of several dataclasses, one after the other."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(torch.cat(x) if isinstance(x[0], Tensor) else joined(x) for x in columns))
