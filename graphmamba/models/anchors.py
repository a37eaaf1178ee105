"""Simple forecasts. Each is a baseline, and a start from which a network can learn the error."""

import torch
from torch import Tensor, nn

from data_pipelines.series.windows import Batch


class SeasonalMean(nn.Module):
    """Each node's training mean by time of day and kind of day.

    A season without readings takes the same time on the other kind of day, and failing that the node's mean.
    """

    total: Tensor
    count: Tensor
    spare: Tensor

    def __init__(self, seasons: int, nodes: int, targets: int) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(seasons, nodes, targets))
        self.register_buffer("count", torch.zeros(seasons, nodes, targets))
        self.register_buffer("spare", torch.zeros(seasons, nodes, targets))

    def fit(self, total: Tensor, count: Tensor, unseen: Tensor) -> None:
        """Takes ``seasonal_totals``, and the forecast for a node that has no readings."""
        overall = (total.sum(0) / count.sum(0)).where(count.sum(0) > 0, unseen)
        other = (total / count).roll(len(total) // 2, 0)
        self.total.copy_(total)
        self.count.copy_(count)
        self.spare.copy_(other.where(other.isfinite(), overall))

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """``[batch, nodes, steps, 1 + horizon, targets]`` for the last ``steps`` of the batch's chunks.

        In training, a reading is left out of its own mean. Otherwise a network would learn to trust the
        mean more than it can on new data.
        """
        season = batch.season[:, -steps:]
        total, count, spare = (x[season].movedim(3, 1) for x in (self.total, self.count, self.spare))
        if batch.counted is not None:
            truth = batch.truth[:, :, -steps:]
            own = batch.counted[:, None, -steps:, :, None] & ~truth.isnan()
            total, count = total - truth.where(own, 0), count - own.float()
        return torch.where(count > 0, total / count, spare)


def lags(values: Tensor, outputs: int, lookback: int) -> Tensor:
    """Each output's window, ``[batch, nodes, outputs, variables, lookback]``, with gaps filled from the past.

    What stays NaN has no earlier reading in its window.
    """
    windows = values[:, :, -(lookback - 1 + outputs) :].unfold(2, lookback, 1)
    if not values.isnan().any():
        return windows
    latest = (~windows.isnan() * torch.arange(lookback, device=values.device)).cummax(-1).values
    return windows.gather(-1, latest)


def last_value(values: Tensor, outputs: int, lookback: int, seasonal: Tensor) -> Tensor:
    """The latest reading in the window, or ``seasonal`` ``[batch, nodes, outputs, horizon, targets]`` if none."""
    latest = lags(values[..., : seasonal.shape[-1]], outputs, lookback)[..., None, :, -1]
    return torch.where(latest.isnan(), seasonal, latest)
