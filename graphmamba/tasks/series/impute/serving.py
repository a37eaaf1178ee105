"""The one way in which a model runs over a series: for scores, ``predict`` and suspects alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.cues import LONG, Cues, cues_of
from graphmamba.tasks.series.impute.departures import Departures
from graphmamba.tasks.series.impute.estimates import CHUNK_CELLS, Estimates
from graphmamba.tasks.series.impute.model import ERROR_UNIT, Batch, Imputer
from graphmamba.tasks.series.impute.nearby import Nearby
from graphmamba.tasks.series.impute.readings import CYCLES, Readings
from graphmamba.tasks.series.impute.rules import SIMPLE, autoregression, by_rule
from graphmamba.tasks.series.impute.sensors import Sensors

BATCH_CELLS = 1 << 14


@dataclass(frozen=True)
class Query:
    """A batch, which of its cells are asked for, and their places in the flattened ``[nodes, targets, steps]``."""

    batch: Batch
    wanted: Tensor
    places: Tensor


def margin_of(readings: Readings) -> int:
    """The steps on either side of a cell beyond which a reading has next to no weight in its cues."""
    return max(4 * LONG, 3 * CYCLES * max(readings.lengths, default=0))


def chunks(readings: Readings, wanted: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Stretches of the series with their margins, and the cells that each is to answer for."""
    margin, needed = margin_of(readings), wanted.any(0).any(0).nonzero()[:, 0]
    length = max(CHUNK_CELLS // readings.values[:, :, 0].numel(), 2 * margin)
    while len(needed):
        inside = needed[: int(torch.searchsorted(needed, needed[0] + length))]
        start, stop = int(inside[0]), int(inside[-1]) + 1
        span = slice(max(start - margin, 0), stop + margin)
        step = torch.arange(span.start, min(span.stop, len(readings)))
        yield span, wanted[:, :, span] & (step >= start) & (step < stop)
        needed = needed[len(inside) :]


def queries(model: Imputer, cues: Cues, readings: Readings, sensors: Sensors, wanted: Tensor) -> Iterator[Query]:
    """Windows overlap, and each answers only for its middle, where the stack has steps on both sides."""
    (nodes, targets, total), length = wanted.shape, min(model.settings.steps, len(readings))
    edge = length // 8
    stride = length - 2 * edge
    middles = (wanted.any(0).any(0).nonzero()[:, 0] // stride).unique()
    for some in middles.split(max(BATCH_CELLS // (nodes * length), 1)):
        steps = (some * stride - edge).clamp(0, total - length)[:, None] + torch.arange(length)
        asked = wanted[:, :, steps].permute(2, 0, 3, 1) & (steps // stride == some[:, None])[:, None, :, None]
        window, node, step, target = asked.nonzero().T
        places = (node * targets + target) * total + steps[window, step]
        batch = Batch.of(cues, readings, sensors, steps, torch.arange(nodes), model.metadata.clock.even)
        yield Query(batch, asked.flatten(0, 1), places)


@torch.no_grad()
def estimate(
    model: Imputer, readings: Readings, sensors: Sensors, wanted: Tensor, rule: str | None = None
) -> Estimates:
    """Estimates the missing readings that ``wanted`` ``[nodes, targets, steps]`` marks; with ``rule``, by that."""

    def by(rule: str | None) -> Estimates:
        z = torch.empty(int(wanted.sum()), 4, dtype=torch.float64)
        row = wanted.flatten().cumsum(0).view(wanted.shape) - 1
        for span, own in chunks(readings, wanted):
            z[row[:, :, span][own]] = _of_chunk(model, readings.at(span), sensors, own, rule)
        return Estimates.of(z, model, readings, sensors, wanted)

    blend = [] if rule else model.metadata.blend
    return by(rule or model.rule).blended(blend, {name: by(name) for name in {name for name, x in blend if x}})


def _of_chunk(model: Imputer, readings: Readings, sensors: Sensors, wanted: Tensor, rule: str | None) -> Tensor:
    """``[cells, 4]``: ``z``, the scales of its error downwards and upwards, and the size of the errors nearby."""
    used, output = model.settings.peers, torch.full((*wanted.shape, 4), ERROR_UNIT, dtype=torch.float64)
    departures = Departures.of(readings, sensors, used)
    nearby, ordinary = Nearby(departures, sensors.noise), departures.ordinary
    if rule in SIMPLE:
        output[..., 0] = by_rule(rule, readings, departures, sensors, used)
        output[..., 3] = nearby.error(output[..., 0], torch.tensor(rule == "interpolation"))
        return output[wanted]

    cues = None if rule else cues_of(ordinary, sensors, model.settings)
    linear = autoregression(ordinary, sensors, used) if cues is None else cues.linear
    output[..., 0] = 0 if linear is None else linear.first  # it stands for the network where there is a reading
    for query in () if cues is None else queries(model, cues, ordinary, sensors, wanted):
        output.view(-1, 4)[query.places, :3] = model(query.batch, query.wanted).cpu().double()
    output[..., 0] += departures.carried
    output[..., 3] = torch.nan
    if linear is not None:
        share, local = nearby.correction(linear)
        output[..., 0].lerp_(local, share.double())
        # An unfamiliar node has no equation, so its estimate at a reading is that reading.
        output[..., 3] = nearby.error(output[..., 0], ~sensors.familiar[:, None, None], share)
    return output[wanted]
