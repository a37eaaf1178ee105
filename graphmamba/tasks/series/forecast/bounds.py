"""Keeps forecasts within what is possible."""

import torch
from torch import Tensor, nn

from graphmamba.tasks.series.forecast.settings import ForecastSettings
from graphmamba.tasks.series.metadata import SeriesMetadata


class Bounds(nn.Module):
    """The limits of ``task.bounds``, for each target.

    Under ``auto`` the limit of zero is only an inference from training: whole degrees in summer look like counts.
    It therefore gives way for a series with a negative reading among those that the forecast is made from.
    """

    low: Tensor
    high: Tensor

    def __init__(self, metadata: SeriesMetadata, settings: ForecastSettings) -> None:
        super().__init__()
        self.inferred, targets = settings.bounds == "auto", metadata.num_targets
        low, high = settings.bounds if isinstance(settings.bounds, list) else (None, None)
        limits = torch.tensor(
            [-torch.inf if low is None else low, torch.inf if high is None else high], dtype=torch.float64
        )
        limits = limits[:, None].repeat(1, targets)
        if self.inferred and metadata.counts:
            limits[0, metadata.counts[:targets]] = 0
        self.register_buffer("low", limits[0], persistent=False)
        self.register_buffer("high", limits[1], persistent=False)

    def forward(self, values: Tensor, signed: Tensor) -> Tensor:
        """Clamps ``[..., targets]``, except at an inferred limit where ``signed`` says that it does not hold."""
        low = self.low.where(~signed, -torch.inf) if self.inferred else self.low
        return values.maximum(low).minimum(self.high)
