"""Simple forecasts. Each is a baseline, and a start from which a network can learn the error."""

import torch
from torch import Tensor, nn

from graphmamba.tasks.series.forecast.windows import Batch


class SeasonalMean(nn.Module):
    """Each node's training mean by time of day and kind of day.

    A training step gets the means without its own fold of days, or a model would trust them more than it can
    on new data. Leaving out the one reading alone would give it away, as the difference between two means.
    """

    mean: Tensor
    without_fold: Tensor

    def __init__(self, seasons: int, nodes: int, targets: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(seasons, nodes, targets, dtype=torch.float64))
        self.register_buffer("without_fold", torch.zeros(0), persistent=False)

    def forward(self, batch: Batch, steps: int) -> Tensor:
        """``[batch, nodes, steps, 1 + horizon, targets]`` for the last ``steps`` of the batch's chunks."""
        season = batch.season[:, -steps:]
        means = self.mean[season] if batch.fold is None else self.without_fold[batch.fold[:, -steps:], season]
        return means.movedim(3, 1)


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
    values = values[:, :, -(lookback - 1 + outputs) :, : seasonal.shape[-1]]
    steps = torch.arange(values.shape[2], device=values.device)[:, None]
    read = (~values.isnan() * steps).cummax(2).values[:, :, -outputs:]
    latest, too_old = values.gather(2, read)[:, :, :, None], (steps[-outputs:] - read >= lookback)[:, :, :, None]
    return torch.where(latest.isnan() | too_old, seasonal, latest)
