"""What a filled value can be: within ``task.bounds``, not negative for a count, and in order for a running total."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.readings import Brackets

MIN_RISES, RISES_PER_RESET = 16, 50  # of a running total


@dataclass(frozen=True)
class Limits:
    """Each is ``[cells]``, for the wanted cells in the order of ``[nodes, targets, steps]``.

    Attributes:
        low: The lowest possible value, like ``high``.
        direction: 1 in a gap that cannot fall, -1 in one that cannot rise, and else 0.
        opens: Whether the cell is the first of its gap.
    """

    low: Tensor
    high: Tensor
    direction: Tensor
    opens: Tensor

    @classmethod
    def of(
        cls, model: Imputer, values: Tensor, rows: Tensor, brackets: Brackets, wanted: Tensor, negative: Tensor
    ) -> Self:
        """Of the nodes ``rows``. ``negative`` ``[targets, steps]`` marks where any node has a negative reading."""
        metadata, settings, targets = model.metadata, model.settings, model.metadata.num_targets
        sides = zip(brackets.ends(values), (brackets.since, brackets.until), strict=True)
        before, after = (end.masked_fill(away.isinf(), torch.nan) for end, away in sides)
        low, high = (torch.full_like(values, x) for x in (-torch.inf, torch.inf))
        if settings.bounds == "auto":
            # Training can only suggest that a variable is never negative. One reading overturns that around itself.
            positive = (torch.tensor(metadata.counts) | torch.tensor(metadata.multiplicative))[:targets, None]
            overturned = ((values < 0).sum(2, keepdim=True) > 1) | negative | (before < 0) | (after < 0)
            low.masked_fill_(positive & ~overturned, 0)

        direction = torch.zeros_like(values)
        if settings.bounds is not None:
            own = directions(values, brackets)
            if known := len(metadata.directions):  # then a few readings need only not contradict it
                place = rows.clamp(max=known - 1)
                trained = torch.tensor([metadata.directions[x] for x in place.tolist()])
                judged = ((rows < known) & model.familiar.cpu()[place])[:, None]
                own = directions(values, brackets, 0, trained).where(judged, own)
            # A gap whose ends are out of order holds a reset.
            direction = own[..., None] * ~(own[..., None] * (after - before) < 0)
            rising, falling = direction > 0, direction < 0
            low = low.fmax(before.where(rising, after.where(falling, torch.nan)))
            high = high.fmin(after.where(rising, before.where(falling, torch.nan)))
        if isinstance(settings.bounds, list) and settings.bounds != [None, None]:
            low, high = low.clamp(*settings.bounds), high.clamp(*settings.bounds)

        series, gap = wanted.flatten(0, 1).nonzero()[:, 0], (~values.isnan()).cumsum(2)[wanted]
        opens = (series.diff(prepend=series[:1] - 1) != 0) | (gap.diff(prepend=gap[:1]) != 0)
        return cls(low[wanted], high[wanted], direction[wanted], opens)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(torch.cat(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))

    def __call__(self, x: Tensor) -> Tensor:
        """``x`` ``[cells, columns]`` within the limits. What is within them already stays as it is."""
        x = x.clamp(self.low[:, None], self.high[:, None])
        if (ordered := self.direction != 0).any() and x.shape[1]:
            sign, gap = self.direction[ordered, None], self.opens.cumsum(0)[ordered].numpy()
            rising = pd.DataFrame((sign * x[ordered]).numpy())
            middle = (rising.groupby(gap).cummax() + rising[::-1].groupby(gap[::-1]).cummin()[::-1]) / 2
            x[ordered] = sign * torch.tensor(middle.to_numpy())
        return x


def directions(values: Tensor, brackets: Brackets, least: int = MIN_RISES, only: Tensor | None = None) -> Tensor:
    """For each series, 1 if it rises ``least`` times and falls at rare resets alone, and -1 for the reverse.

    With ``only``, no other direction than that is found.
    """
    change = (values - brackets.ends(values)[0]).masked_fill(brackets.since.isinf(), 0)
    rises, falls = (change > 0).sum(-1), (change < 0).sum(-1)
    up, down = ((x >= least) & (x >= RISES_PER_RESET * y) for x, y in ((rises, falls), (falls, rises)))
    return up.long() - down.long() if only is None else only * up.where(only > 0, down)
