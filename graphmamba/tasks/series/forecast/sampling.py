"""Draws the forecasts that a step of training learns from."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.tasks.series.forecast.indexing import changes

TRAINED_STEPS = 4  # of the horizon, drawn for each origin: more origins teach more than all steps of a few
EVEN_SHARE = 0.25  # of the draws, which ignore how much the readings move


class Sampler:
    """Draws a step more often the more the readings move there, and weighs its error less by the same factor.

    The expected loss stays that of all forecasts. But errors are largest where readings move, so a batch from a quiet
    night would teach little.
    """

    def __init__(self, seen: Tensor, origins: Tensor, horizon: int, unit: Tensor) -> None:
        """``seen`` holds the targets of the training steps."""
        moves = torch.cat([(block / unit).nansum((1, 2)) for block in changes(seen, 1)])
        moves = EVEN_SHARE + (1 - EVEN_SHARE) * (moves / moves.mean()).nan_to_num(1)
        moves = F.pad(moves, (0, horizon - 1))  # the last horizons of a short series reach beyond its training
        self._origins, self._moves = origins, moves.unfold(0, horizon, 1)  # [origin, step ahead]
        self._chances = self._moves.mean(1)[origins]

    def draw(self, size: int, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        """Origins ``[size]``, and their steps ahead and the weights of those, both ``[size, at most steps]``."""
        origins = self._origins[_spread(self._chances[None], size)[0]]
        moves, mean = self._moves[origins], self._chances.mean()
        if steps >= moves.shape[1]:
            return origins, torch.arange(moves.shape[1]).expand_as(moves), (mean / moves.mean(1))[:, None]
        ahead = _spread(moves, steps)
        return origins, ahead, mean / moves.gather(1, ahead).clamp(min=EVEN_SHARE)


def _spread(chances: Tensor, count: int) -> Tensor:
    """For each row, one draw from each of ``count`` stretches that are equally likely."""
    total = chances.cumsum(1)
    points = (torch.arange(count) + torch.rand(len(chances), count)) / count * total[:, -1:]
    return torch.searchsorted(total, points).clamp(max=chances.shape[1] - 1)
