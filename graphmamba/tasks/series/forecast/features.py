"""Compares the present with the earlier cycles of each season. Nothing here is learned, and nothing has a unit.

Shapes end in ``[nodes, targets]``, which the comments leave out. With the nodes last, every mean over steps or
cycles is a sum of long rows. A feature whose name has ``network`` in it is the mean of another over all nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from graphmamba.scaling import standardised
from graphmamba.tasks.series.columns import Columns
from graphmamba.tasks.series.forecast.cycles import MARGIN, Cycles
from graphmamba.tasks.series.forecast.local_scale import LocalScale, excess, present, present_mean
from graphmamba.tasks.series.forecast.windows import Batch

RECENT = 4  # steps
WITNESSES = 3  # cycles, from which one stray reading cannot be their median
UNLIKE_DAY = 0.05  # the weight of a weekend's cycle on a working day, and the reverse
Named = dict[str, Tensor]


class SeasonColumns:
    """The features of one season's cycles, of which a ``longer`` season has more.

    Attributes:
        gaps: How far the present lies above a cycle: at the latest step, over ``RECENT`` steps and over the look-back.
            A longer season adds the same at the forecast's time in the shorter season's last cycle, and in all of them.
        averaged: What a profile is a mean of. ``deviation`` is the cycle's reading less the median of all cycles.
            ``near`` and ``around`` are how far the means within 1 and ``MARGIN`` steps lie above that reading.
        cycle: What tells how much a cycle should count, whatever the step ahead.
        step: What tells how much its reading at one step ahead should.
        known: How far each known value will lie above the cycle's.
    """

    def __init__(self, longer: bool, known: int) -> None:
        gaps = Columns("gap_latest", "gap_recent", "gap_lookback")
        inner = Columns("gap_last_inner", "gap_all_inner") if longer else Columns()
        self.known, self.gaps = Columns.numbered("known", known), gaps + inner
        self.averaged = Columns("deviation", "near", "around") + self.gaps + self.known
        self.cycle = gaps + Columns("distance", "network_gap", "bias", "scatter", "network_bias", "coverage")
        self.cycle += Columns("alike_now", "alike_ahead")
        self.step = Columns("alike", "deviation", "abs_deviation", "network_deviation", "abs_network_deviation")
        self.step += Columns("abs_own_deviation", "abs_smooth_deviation", *(f"abs_{name}" for name in inner))
        self.step += self.known + Columns.numbered("abs_known", known)


@dataclass(frozen=True)
class SeasonFeatures:
    """One season's cycles, seen from each step ahead. Where there is no cycle at all, the latest reading stands in.

    Attributes:
        columns: Their names.
        named: Each ``[batch, ahead or 1, cycles]``, and 0 where it is not known.
        present: ``[batch, ahead, cycles]``, 1 where the cycle has a reading at that step.
        median: ``[batch, ahead]``, of those readings.
        usual: The same, but with a peak that recurs at its full height.
    """

    columns: SeasonColumns
    named: Named
    present: Tensor
    median: Tensor
    usual: Tensor


@dataclass(frozen=True)
class Features:
    """All that a forecast from histories reads of the targets.

    Attributes:
        scale: What freed the readings of their unit.
        steps: ``[batch, ahead]`` alone: the steps of the horizon that are forecast, counted from 0.
        last: ``[batch, 1]``, the latest reading that is present.
        lookback: Each ``[batch, steps]``.
        ahead: Each broadcasts to ``[batch, ahead]``.
        seasons: The shortest first.
    """

    scale: LocalScale
    steps: Tensor
    last: Tensor
    lookback: Named
    ahead: Named
    seasons: list[SeasonFeatures]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the forecast: ``[batch, ahead, nodes, targets]``."""
        return *self.steps.shape, *self.last.shape[2:]


class Featurizer:
    """States the columns for so many seasons, channels of the calendar and known values, and computes them.

    Attributes:
        lookback: Of the latest steps. ``change`` is a reading less the latest one, and a season's ``residual`` is how
            far it lies above the mean of that season's cycles.
        ahead: The calendar and the known values at the steps that are forecast.
        seasons: Of each season's cycles.
    """

    def __init__(self, seasons: int, calendar: int, known: int) -> None:
        self.lookback = Columns("reading", "change", "missing", "network_reading", "network_change", "size", "spread")
        for index in range(seasons):
            self.lookback += Columns(f"residual_{index}", f"network_residual_{index}")
        self.ahead = Columns.numbered("calendar", calendar) + Columns.numbered("known", known)
        self.seasons = [SeasonColumns(index > 0, known) for index in range(seasons)]

    def __call__(self, batch: Batch, scale: LocalScale, known_scaler: Tensor, pooled: Tensor) -> Features:
        """``pooled`` ``[nodes, 1]`` marks the nodes that count in the means over the network."""
        assert batch.history is not None
        steps, members = batch.history.ahead, torch.where(pooled, 0.0, torch.nan)

        def network(x: Tensor) -> Tensor:
            return present_mean(x + members, -2).nan_to_num(0).expand_as(x)

        now = scale.scaled(batch.values[:, -batch.steps :, :, : scale.unit.shape[-1]])
        last = _latest(now, now.isfinite(), 1)
        lookback = {"reading": now, "change": now - last, "missing": now.isnan().float()}
        lookback |= {f"network_{name}": network(lookback[name]) for name in ("reading", "change")}
        lookback["size"] = scale.relative_size[:, None].expand_as(now)
        lookback["spread"] = scale.relative_spread[:, None].expand_as(now)

        forecast = _rows_of(steps), batch.steps + steps
        known = standardised(batch.known[forecast], *known_scaler)
        ahead = _numbered("calendar", batch.calendar[forecast][:, :, None]) | _numbered("known", known)

        seasons = []
        for index, (columns, cycles) in enumerate(zip(self.seasons, batch.history.seasons, strict=True)):
            then, alike = scale.scaled(cycles.values), cycles.alike[..., None, None].float()
            residual, named = _of_whole_cycles(now, then, alike, network)
            lookback |= {f"residual_{index}": residual, f"network_residual_{index}": network(residual)}
            reading, median, at_steps = _at_steps_ahead(then, alike, steps, last, network)
            named |= at_steps | _gaps_elsewhere(cycles, scale, known, known_scaler)
            there = present(reading)
            seasons.append(SeasonFeatures(columns, named, there, median, _usual(reading, there, median)))
        return Features(scale, steps, last, _zeroed(lookback), ahead, seasons)


def _of_whole_cycles(
    now: Tensor, then: Tensor, alike: Tensor, network: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Named]:
    """The residual of the look-back ``now``, and what describes each cycle whatever the step ahead."""
    horizon = alike.shape[2] - 1
    start = then.shape[2] - horizon - MARGIN
    difference = now[:, None] - then[:, :, start - now.shape[1] : start]  # [batch, cycles, steps]
    compared, difference, weight = present(difference), difference.nan_to_num_(0), alike[:, :, :1] + UNLIKE_DAY
    residual = (difference * weight).sum(1) / (compared * weight).sum(1)
    spans = {
        "gap_latest": difference[:, :, -1:],
        "gap_recent": difference[:, :, -RECENT:],
        "gap_lookback": difference,
        "distance": difference.abs(),
    }
    named = {name: x.sum(2) / compared[:, :, -x.shape[2] :].sum(2) for name, x in spans.items()}

    # How unusual each cycle was over the whole horizon, so that no forecast depends on which others are asked for.
    whole = then[:, :, start : start + horizon]
    whole, counted = whole.nan_to_num(0), present(whole)
    unusual = (whole - whole.sum(1, keepdim=True) / counted.sum(1, keepdim=True).clamp(min=1)).mul_(counted)
    count = counted.sum(2)
    named |= {"bias": unusual.sum(2) / count, "scatter": unusual.abs_().sum(2) / count, "coverage": count / horizon}
    named |= {"network_gap": network(named["gap_lookback"]), "network_bias": network(named["bias"])}
    named |= {"alike_now": alike[:, :, 0], "alike_ahead": alike[:, :, 1:].mean(2)}
    return residual, {name: x[:, None] for name, x in _zeroed(named).items()}


def _at_steps_ahead(
    then: Tensor, alike: Tensor, steps: Tensor, last: Tensor, network: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor, Named]:
    """The cycles' readings ``[batch, ahead, cycles]`` at the ``steps``, their median, and what describes each."""
    places = then.shape[2] - MARGIN - (alike.shape[2] - 1) + steps
    reading = then.transpose(1, 2)[_rows_of(steps), places]
    median = reading.nanmedian(2).values
    median = median.where(median.isfinite(), last)

    away = (torch.arange(then.shape[2], device=steps.device) - places[:, :, None]).abs()
    bands = torch.cat([away <= 1, away <= MARGIN], 1).float()[:, None]
    with torch.autocast(then.device.type, enabled=False):
        means = (bands @ then.nan_to_num(0).flatten(3)) / (bands @ present(then).flatten(3))  # [batch, cycles, 2·ahead]
    near, around = (x.reshape(reading.shape) - reading for x in means.transpose(1, 2).chunk(2, 1))

    deviation = reading - median[:, :, None]
    named = _zeroed({"deviation": deviation, "near": near, "around": around})
    named |= {"alike": alike.transpose(1, 2)[_rows_of(steps), 1 + steps], "network_deviation": network(deviation)}
    named |= {f"abs_{name}": named[name].abs() for name in ("deviation", "network_deviation")}
    named["abs_own_deviation"] = (named["deviation"] - named["network_deviation"]).abs()
    named["abs_smooth_deviation"] = (deviation + around).nan_to_num(0).abs()
    return reading, median, named


def _gaps_elsewhere(cycles: Cycles, scale: LocalScale, known: Tensor, known_scaler: Tensor) -> Named:
    """How far the ``known`` values, and the readings in the shorter season's cycles, lie above those of each cycle."""
    above = (known[:, None] - standardised(cycles.known, *known_scaler)) * cycles.known.isfinite()
    named = _numbered("known", above.transpose(1, 2))
    if cycles.before is not None:
        before = scale.scaled(cycles.before)
        above = before[:, -1:] - before[:, :-1]  # [batch, cycles, inner, ahead]
        for name, x in (("gap_last_inner", above), ("gap_all_inner", present_mean(above, 2))):
            named[name] = x[:, :, 0].transpose(1, 2).nan_to_num(0)
    return named | {f"abs_{name}": x.abs() for name, x in named.items()}


def _usual(reading: Tensor, there: Tensor, median: Tensor) -> Tensor:
    """Gives back what the bound took from the median, if the latest cycle still shows it. An old level does not."""
    latest = excess(_latest(reading, there, 2)[:, :, 0])
    return median + excess(median).clamp(latest.clamp(max=0), latest.clamp(min=0)) * (there.sum(2) >= WITNESSES)


def _latest(x: Tensor, there: Tensor, dim: int) -> Tensor:
    """The last of ``x`` that is ``there`` along the axis before the nodes, which it keeps; 0 if none is."""
    order = torch.arange(x.shape[dim], device=x.device).view(-1, 1, 1)
    return x.gather(dim, (there * order).amax(dim, keepdim=True).long()).nan_to_num(0)


def _rows_of(steps: Tensor) -> Tensor:
    return torch.arange(len(steps), device=steps.device)[:, None]


def _numbered(prefix: str, x: Tensor) -> Named:
    """A feature for each channel of ``[..., nodes or 1, channels]``, which all targets share."""
    return {f"{prefix}_{index}": x[..., index, None] for index in range(x.shape[-1])}


def _zeroed(named: Named) -> Named:
    return {name: x.nan_to_num(0) for name, x in named.items()}
