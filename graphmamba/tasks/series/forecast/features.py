"""Compares the present with the earlier cycles of each season. Nothing here is learned, and nothing has a unit.

Shapes end in ``[nodes, targets]``, which the comments leave out. With the nodes last, every mean over steps or
cycles is a sum of long rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from graphmamba.tasks.series.forecast.cycles import MARGIN, Cycles, History
from graphmamba.tasks.series.forecast.local_scale import LocalScale, Training, excess, present, present_mean

RECENT = 4  # steps
CYCLE_CUES = 11
WITNESSES = 3  # cycles, from which one stray reading cannot be their median
UNLIKE_DAY = 0.05  # the weight of a weekend's cycle on a working day, and the reverse


@dataclass(frozen=True)
class SeasonFeatures:
    """One season's cycles, seen from each step ahead. Where there is no cycle at all, the latest reading stands in.

    Attributes:
        median: ``[batch, ahead, 1]``, of the cycles' readings at that step.
        usual: ``[batch, ahead]``, the same, but with a peak that recurs at its full height.
        present: ``[batch, ahead, cycles]``, 1 where the cycle has that reading.
        values: ``[3, batch, ahead, cycles]``: that reading less the median, then the mean of the readings 1 step, and
            up to ``MARGIN`` steps, around it less the reading.
        gaps: Each ``[batch, ahead or 1, cycles]``: how far the present lies above that cycle at the latest step, over
            ``RECENT`` steps and over the look-back; for a longer season, also at that time of the shorter season's
            last cycle, and of all its last cycles.
        cycle_cues: Each ``[batch, cycles]``: what tells how much a cycle should count, whatever the step ahead.
        step_cues: Each ``[batch, ahead, cycles]``: what tells how much its reading at that step should.
        alike: ``[batch, ahead, cycles]``, 1 where that day and the step's own are both working days, or both not.
        residual: ``[batch, steps]``, how far the look-back lies above the cycles' mean.
    """

    median: Tensor
    usual: Tensor
    present: Tensor
    values: Tensor
    gaps: list[Tensor]
    cycle_cues: list[Tensor]
    step_cues: list[Tensor]
    alike: Tensor
    residual: Tensor


@dataclass(frozen=True)
class Features:
    """``recent`` is a list of ``[batch, steps]``, and ``last`` ``[batch, 1]`` the latest reading that is present."""

    scale: LocalScale
    last: Tensor
    recent: list[Tensor]
    seasons: list[SeasonFeatures]


def gap_count(season: int) -> int:
    """The length of ``gaps`` for the season at this place."""
    return 5 if season else 3


def recent_count(seasons: int) -> int:
    return 7 + 2 * seasons


def step_cue_count(season: int) -> int:
    return 4 + gap_count(season)


def features_of(readings: Tensor, history: History, training: Training, pooled: bool) -> Features:
    """``readings`` is the look-back, ``[batch, steps]``. Without ``pooled``, no node learns of another here."""
    scale = LocalScale.of(history.sample, training)
    # Nodes that training did not see are left out, so that a new node changes no other's forecast.
    members = torch.where(training.seen & pooled, 0.0, torch.nan)

    def network(x: Tensor) -> Tensor:
        return present_mean(x + members, -2).nan_to_num(0).expand_as(x)

    now = scale.scaled(readings)
    order = torch.arange(now.shape[1], device=now.device).view(-1, 1, 1)
    last = now.gather(1, (now.isfinite() * order).amax(1, keepdim=True)).nan_to_num(0)
    recent = [now, now - last, now.isnan().float(), network(now), network(now - last)]
    recent += [x[:, None].expand_as(now) for x in scale.summary]

    seasons = []
    for cycles in history.seasons:
        seasons.append(season := _compared(now, last, cycles, history.ahead, scale, network))
        recent += [season.residual, network(season.residual)]
    return Features(scale, last, [x.nan_to_num(0) for x in recent], seasons)


def _compared(
    now: Tensor, last: Tensor, cycles: Cycles, ahead: Tensor, scale: LocalScale, network: Callable[[Tensor], Tensor]
) -> SeasonFeatures:
    then, alike = scale.scaled(cycles.values), cycles.alike[..., None, None].float()
    horizon, rows = alike.shape[2] - 1, torch.arange(len(ahead), device=ahead.device)[:, None]
    start = then.shape[2] - horizon - MARGIN

    difference = now[:, None] - then[:, :, start - now.shape[1] : start]  # [batch, cycles, steps]
    compared, difference, weight = present(difference), difference.nan_to_num_(0), alike[:, :, :1] + UNLIKE_DAY
    residual = (difference * weight).sum(1) / (compared * weight).sum(1)
    spans = (difference[:, :, -1:], difference[:, :, -RECENT:], difference, difference.abs())
    *gaps, distance = ((x.sum(2) / compared[:, :, -x.shape[2] :].sum(2))[:, None] for x in spans)  # [batch, 1, cycles]

    filled, counted = then.nan_to_num(0), present(then)
    reading = then.transpose(1, 2)[rows, start + ahead]  # [batch, ahead, cycles]
    median = reading.nanmedian(2, keepdim=True).values
    median = median.where(median.isfinite(), last[:, None])
    away = (torch.arange(then.shape[2], device=ahead.device) - start - ahead[:, :, None]).abs()
    bands = torch.cat([away <= 1, away <= MARGIN], 1).float()[:, None]
    with torch.autocast(then.device.type, enabled=False):
        around = (bands @ filled.flatten(3)) / (bands @ counted.flatten(3))  # [batch, cycles, 2 · ahead, ·]
    values = [reading - median, *(x.reshape(reading.shape) - reading for x in around.transpose(1, 2).chunk(2, 1))]

    # How unusual each cycle was over the whole horizon, so that no forecast depends on which others are asked for.
    whole, counted = (x[:, :, start : start + horizon] for x in (filled, counted))
    unusual = (whole - whole.sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)).mul_(counted)
    count = counted.sum(2)
    bias, scatter = unusual.sum(2) / count, unusual.abs_().sum(2) / count
    cycle_cues = [x[:, 0] for x in (*gaps, distance, network(gaps[2]))]
    cycle_cues += [bias, scatter, network(bias), count / horizon]
    cycle_cues += [alike[:, :, 0], alike[:, :, 1:].mean(2)]

    like = alike.transpose(1, 2)[rows, 1 + ahead]
    deviation, shared = values[0].nan_to_num(0), network(values[0])
    step_cues = [like, deviation, deviation.abs(), shared, shared.abs(), (deviation - shared).abs()]
    step_cues.append((values[0] + values[2]).nan_to_num(0).abs())
    if cycles.before is not None:
        before = scale.scaled(cycles.before)
        change = before[:, -1:] - before[:, :-1]  # [batch, cycles, inner, ahead]
        gaps += [x[:, :, 0].transpose(1, 2).nan_to_num(0) for x in (change, present_mean(change, 2))]
        step_cues += [x.abs() for x in gaps[-2:]]
    gaps, cycle_cues = ([x.nan_to_num(0) for x in each] for each in (gaps, cycle_cues))
    there = present(reading)
    usual = median[:, :, 0] + _recurring_excess(reading, there, median[:, :, 0])
    return SeasonFeatures(
        median, usual, there, torch.stack(values).nan_to_num_(0), gaps, cycle_cues, step_cues, like, residual
    )


def _recurring_excess(reading: Tensor, there: Tensor, median: Tensor) -> Tensor:
    """What the bound took from the cycles' median, as far as the latest cycle still shows it: an old level does not."""
    order = torch.arange(reading.shape[2], device=reading.device).view(-1, 1, 1)
    latest = excess(reading.gather(2, (there * order).amax(2, keepdim=True).long())[:, :, 0].nan_to_num(0))
    return excess(median).clamp(latest.clamp(max=0), latest.clamp(min=0)) * (there.sum(2) >= WITNESSES)
