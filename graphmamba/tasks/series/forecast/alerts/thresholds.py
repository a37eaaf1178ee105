"""From a rate of false alarms to the log-odds that raise an alert."""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from data_pipelines.series.period import period_length
from graphmamba.errors import SettingError
from graphmamba.tasks.series.clock import DAY, Clock
from graphmamba.validation import parse

QUIET = 12  # steps without a high score, after which the next one is a new alert
MONTH, UNDATED_MONTH = 30, 1000  # in days; in steps
SHARES = 1, 0.25  # of the rate, for each kind of alert
HIGHEST_RATE, HIGHEST_DEFAULT = 1 / 25, 1 / 200  # a step
MARGIN, MIN_PEAKS = 3, 10
SLACK = 10  # Log-odds so far below those against the rate raise no alert, however calm the history was.


def rate_of(false_alarms: float | None, clock: Clock) -> float:
    """For a sensor and a step, from those for a sensor and a month."""
    steps = float(UNDATED_MONTH)
    if isinstance(clock.period, str):
        week = clock.steps_per_week
        steps = MONTH * week / 7 if week else MONTH * DAY / period_length(clock.period)
    if false_alarms is None:
        return min(1 / steps, HIGHEST_DEFAULT)
    if (rate := parse(PositiveFloat, false_alarms, "false_alarms") / steps) > HIGHEST_RATE:
        raise SettingError(
            f"false_alarms={false_alarms} a month is more than one in {1 / HIGHEST_RATE:.0f} steps, since a month has "
            f"{steps:,.4g}. Choose less than {steps * HIGHEST_RATE:.3g}."
        )
    return rate


def thresholds_for(odds: Tensor, rate: float) -> Tensor:
    """``[KINDS]``, at which the log-odds ``[steps, rows, KINDS]`` of a history raise ``rate`` alerts a reading.

    The highest peaks are the history's own faults, and too few to count on. So a lower one is found, and the rest of
    the way is taken from what log-odds mean: among sound readings, each unit more makes them e times rarer.
    """
    found, readings = [], int(odds[..., 0].isfinite().sum())
    for x, share in zip(odds.nan_to_num(-torch.inf).permute(2, 1, 0), SHARES, strict=True):
        is_peak = (x == F.max_pool1d(x, 2 * QUIET + 1, 1, QUIET)) & x.isfinite()
        peaks, allowed = x[is_peak].sort(descending=True).values, share * rate * readings
        rank = min(max(math.ceil(MARGIN * allowed), MIN_PEAKS), len(peaks))
        found.append(max(float(peaks[rank - 1]) + math.log(rank / allowed), -math.log(share * rate) - SLACK))
    return torch.tensor(found)
