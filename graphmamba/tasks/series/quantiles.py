"""Quantiles around a forecast, calibrated on errors that training has not seen."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

LEARNED = (0.1, 0.9)  # the quantiles whose distances from the forecast a network learns


def pinball(error: Tensor, level: Tensor | float) -> Tensor:
    """``error`` is the actual value less the quantile."""
    return torch.maximum(level * error, (level - 1) * error)


def scale_loss(error: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """Teaches the scales of an ``error`` downwards and upwards: the distances to its ``LEARNED`` quantiles."""
    return pinball(error + down, LEARNED[0]) + pinball(error - up, LEARNED[1])


def scaled_error(error: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return error / torch.where(error < 0, down, up)


def quantile(estimate: Tensor, z: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """The value whose ``scaled_error`` is ``z``."""
    return estimate + z * torch.where(z < 0, down, up)


class Quantiles(nn.Module):
    """A forecast comes with two scales, of its errors downwards and upwards, and ``z`` is an error over its scale.

    ``q = forecast + z·scale``, where ``z`` is that quantile among the validation errors at this step of the horizon
    (split conformal prediction). ``z`` rises with the level and the scales are positive, so quantiles never cross.

    Shapes: an output is ``[..., horizon, 3·targets]``: the forecasts, and then the two scales of each.
    """

    z: Tensor

    def __init__(self, levels: Sequence[float], horizon: int, targets: int) -> None:
        super().__init__()
        self.levels = sorted(set(levels))
        self.names = [f"q{level}" for level in self.levels]
        self.coverage = self.levels[-1] - self.levels[0] * (len(self.levels) > 1)
        self.register_buffer("z", torch.zeros(horizon, targets, len(self.levels)))

    def forward(self, output: Tensor, stretch: Tensor | None = None) -> Tensor:
        """``[..., horizon, targets, levels]``. ``stretch`` ``[..., 2]`` widens the interval's lower and upper half."""
        forecast, down, up = output[..., None].chunk(3, -2)
        z = self.z
        if stretch is not None:
            outwards = self._outwards()
            z = z + (torch.where(outwards < 0, stretch[..., :1], stretch[..., 1:]) - 1) * outwards
        return forecast + z * torch.where(z < 0, down, up)

    @property
    def outside(self) -> tuple[float, float]:
        """The shares of values that should lie below the lowest quantile and above the highest."""
        return self.levels[0], 1 - self.levels[-1]

    def needed_stretch(self, errors: Tensor) -> Tensor:
        """``[..., 2]``: the least ``stretch`` that holds each of these ``scaled_errors``; NaN on an open side."""
        below, above = (1 + (errors - self.z[..., end]) / self._outwards()[..., end] for end in (0, -1))
        ends = (below, self.levels[0] < 0.5), (above, self.levels[-1] > 0.5)
        return torch.stack([x if is_end else x * torch.nan for x, is_end in ends], -1)

    def widen(self, factor: float) -> None:
        self.z += (factor - 1) * self._outwards()

    def _outwards(self) -> Tensor:
        """How ``z`` moves with the stretch: away from the interval's middle, or as one where it has one side."""
        low, high = self.z[..., :1], self.z[..., -1:]
        if self.levels[0] < 0.5 < self.levels[-1]:
            return self.z - (low + high) / 2
        return (high.abs() * (self.levels[-1] > 0.5) - low.abs() * (self.levels[0] < 0.5)).expand_as(self.z)

    def centred(self, forecast: Tensor, quantiles: Tensor) -> Tensor:
        """Moves a forecast into its interval. It lies outside where validation showed most errors on one side."""
        forecast = forecast.maximum(quantiles[..., 0]) if self.levels[0] < 0.5 else forecast
        return forecast.minimum(quantiles[..., -1]) if self.levels[-1] > 0.5 else forecast

    @staticmethod
    def loss(output: Tensor, targets: Tensor) -> Tensor:
        """For each target. It moves the scales, and not the forecast."""
        forecast, down, up = output.chunk(3, -1)
        error = targets - forecast.detach()
        return pinball(error + down, LEARNED[0]) + pinball(error - up, LEARNED[1])

    @staticmethod
    def scaled_errors(output: Tensor, targets: Tensor) -> Tensor:
        """``[rows, horizon, targets]``."""
        forecast, down, up = output.chunk(3, -1)
        return ((targets - forecast) / torch.where(targets < forecast, down, up)).flatten(0, -3)

    def calibrate(self, errors: Tensor) -> None:
        """From ``scaled_errors``, with NaN where the actual value is missing."""
        ordered, counts = errors.permute(1, 2, 0).sort().values, errors.isfinite().sum(0)[..., None]  # NaN sorts last
        places = (torch.tensor(self.levels, device=errors.device) * (counts - 1)).round().long().clamp(min=0)
        self.z.copy_(ordered.gather(2, places).nan_to_num(0))
