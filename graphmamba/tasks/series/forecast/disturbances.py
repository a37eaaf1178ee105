"""Generated changes to the histories that a model trains on, so that it has met what its series may yet do."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from graphmamba.tasks.series.metadata import SeriesMetadata

SHORT_HISTORIES = 1 / 32  # of the forecasts, so that a model also serves a short table and a new node
LOG_CHANGE, CHANGE = 0.7, 1.5  # the deviation of a change: of a factor's logarithm, and in a node's deviations
SOME_NODES = 0.25
SUDDEN = 0.3  # of the changes: a leap, which has mostly just happened, as at the start of a flood
LEAPS = (4, 40)  # the least and the most: in a node's deviations, or as a factor
LEAP_WEIGHT = 0.5  # of a forecast after a leap, times the leap's size


@dataclass(frozen=True)
class Disturbances:
    """For each forecast of a batch, the rows from ``start`` to before ``stop`` become ``x·factor + offset``.

    Attributes:
        first: ``[batch]``. The rows before it are hidden.
        start: ``[batch]``, negative for all earlier rows.
        stop: ``[batch]``, before the two latest rows. It is not above ``start`` where nothing changes.
        factor: ``[batch, nodes, targets]``, NaN for an outage.
        offset: Like ``factor``.
        weight: ``[batch]``, of the forecast's errors. Those after a leap are large, and must not crowd out the rest.
    """

    first: Tensor
    start: Tensor
    stop: Tensor
    factor: Tensor
    offset: Tensor
    weight: Tensor

    @classmethod
    def draw(cls, origins: Tensor, metadata: SeriesMetadata, history: int, share: float, places: Tensor) -> Self:
        """Disturbs ``share`` of the histories: half by a change of level, and a quarter each by an unusual spell,
        such as a holiday, and by an outage. Half of each strike all nodes alike, and the rest some nodes apart.
        Some of the changes of level are leaps, which alone may fall within the look-back.

        A multiplicative target changes by a factor. Each node gets the random numbers at its ``places``.
        """
        size, lookback, multiplicative = len(origins), metadata.lookback, torch.tensor(metadata.multiplicative)
        deviation = metadata.scaler()[1][:, : metadata.num_targets]
        short, chosen, kind, together, leap, lately, *spans = torch.rand(9, size)
        kept, ago, length = ((lookback * (history / lookback) ** x).long() for x in spans)
        sudden, leap = (kind < SUDDEN) & (chosen < share), LEAPS[0] * (LEAPS[1] / LEAPS[0]) ** leap
        stop = origins + 1 - (2 * max(history / 2, 1) ** lately.square()).long().where(sudden, ago)
        start = (stop - length // 4 - 1).clamp(min=0).where(kind >= 0.5, -1)

        alike = (together < 0.5)[:, None, None]
        struck = alike | (torch.rand(size, len(deviation), 1)[:, places] < SOME_NODES)
        apart = torch.randn(size, *deviation.shape)[:, places]
        change = (torch.randn(size, 1, deviation.shape[1]) + 0.2 * apart).where(alike, apart) * struck
        far = (leap.log()[:, None] / LOG_CHANGE).where(multiplicative, leap[:, None] / CHANGE)[:, None]
        change = (change.sign() * far * (1 + 0.1 * apart)).where(sudden[:, None, None], change)
        is_out = struck & (kind >= 0.75)[:, None, None]
        factor = (LOG_CHANGE * change * multiplicative).exp().masked_fill(is_out, torch.nan)
        first = (origins + 1 - kept).clamp(min=0) * (short < SHORT_HISTORIES)
        offset, weight = CHANGE * change * deviation * ~multiplicative, (LEAP_WEIGHT / leap).where(sudden, 1)
        return cls(first, start, stop.where(chosen < share, start), factor, offset, weight)

    def __getitem__(self, forecasts: slice) -> Self:
        return type(self)(*(x[forecasts] for x in vars(self).values()))

    def apply(self, rows: Tensor, index: Tensor, origins: Tensor) -> None:
        """Changes ``rows`` ``[batch, ..., nodes, targets]``, whose places in the series are ``index``.

        A row after the origin stands in for one before the series' start.
        """
        for each in (self.stop > self.start).nonzero()[:, 0].tolist():
            places = index[each].masked_fill(index[each] > origins[each], -1)
            struck = (places >= self.start[each]) & (places < self.stop[each])
            rows[each][struck] = (rows[each][struck] * self.factor[each] + self.offset[each]).to(rows.dtype)
