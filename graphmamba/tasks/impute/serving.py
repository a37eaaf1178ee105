"""The one way in which a model runs over a series: for scores, ``predict`` and suspects alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from graphmamba.tasks.impute.cues import LONG, cues_of
from graphmamba.tasks.impute.model import ERROR_UNIT, UNSENSED, Batch, Imputer
from graphmamba.tasks.impute.readings import CYCLES, Brackets, Readings
from graphmamba.tasks.impute.rules import by_rule
from graphmamba.tasks.impute.sensors import Sensors, restored

CHUNK_CELLS, BATCH_CELLS = 1 << 20, 1 << 14
GAP_STEPS = (4, 24)  # from which a gap is of medium length, and long


@dataclass(frozen=True)
class Estimates:
    """Of the wanted cells, in the order of ``[nodes, targets, steps]``.

    Attributes:
        output: ``[cells, 3]`` in the file's units: the estimate, and the scales of its error downwards and upwards.
        kind: ``[cells]``, the kind of gap that each lies in.
        target: ``[cells]``, its variable.
        floor: ``[cells]``, the lowest possible value.
    """

    output: Tensor
    kind: Tensor
    target: Tensor
    floor: Tensor

    @classmethod
    def of(cls, z: Tensor, model: Imputer, readings: Readings, sensors: Sensors, wanted: Tensor) -> Self:
        """From what the model gives for those cells."""
        metadata, values = model.metadata, readings.values[:, : sensors.targets]
        node, target, _ = wanted.nonzero().T
        value, slope = restored(z[:, 0].double(), sensors.scale[node, target])
        # That a variable is never negative is only an inference from training, which later readings can overturn.
        positive = (torch.tensor(metadata.counts) | torch.tensor(metadata.multiplicative))[: sensors.targets]
        floor = torch.where(positive & ~(values < 0).any(2).any(0), 0, -torch.inf)[target]
        output = torch.cat([value.maximum(floor)[:, None], slope[:, None] * z[:, 1:]], 1)

        kinds = []
        for rows in torch.arange(len(values)).split(max(CHUNK_CELLS // values[0].numel(), 1)):
            brackets = Brackets.of(~values[rows].isnan(), readings.position)
            # A gap at an end of the series has one side only, and counts as if it were mirrored.
            steps = (brackets.since + brackets.until).nan_to_num(posinf=0).maximum(2 * brackets.nearest) - 1
            kind = torch.bucketize(steps, torch.tensor(GAP_STEPS), right=True)
            kinds.append(kind.masked_fill(steps.isinf() & ~sensors.familiar[rows, None, None], UNSENSED)[wanted[rows]])
        return cls(output, torch.cat(kinds), target, floor)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(torch.cat(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def value(self) -> Tensor:
        return self.output[:, 0]

    def scaled_errors(self, actual: Tensor) -> Tensor:
        value, down, up = self.output.T
        return (actual - value) / torch.where(actual < value, down, up)

    def quantiles(self, model: Imputer) -> Tensor:
        """``[cells, levels]``."""
        if model.quantiles is None:
            return self.output[:, :0]
        value, down, up = self.output.split(1, 1)
        z = model.quantiles.z.cpu()[self.kind, self.target]
        return (value + z * torch.where(z < 0, down, up)).maximum(self.floor[:, None])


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


def queries(model: Imputer, readings: Readings, sensors: Sensors, wanted: Tensor) -> Iterator[Query]:
    """Windows overlap, and each answers only for its middle, where the stack has steps on both sides."""
    nodes, targets, total = wanted.shape
    for span, own in chunks(readings, wanted):
        part = readings.at(span)
        cues, length = cues_of(part, sensors, model.settings), min(model.settings.steps, len(part))
        edge = length // 8
        stride = length - 2 * edge
        middles = (own.any(0).any(0).nonzero()[:, 0] // stride).unique()
        for some in middles.split(max(BATCH_CELLS // (nodes * length), 1)):
            steps = (some * stride - edge).clamp(0, len(part) - length)[:, None] + torch.arange(length)
            asked = own[:, :, steps].permute(2, 0, 3, 1) & (steps // stride == some[:, None])[:, None, :, None]
            window, node, step, target = asked.nonzero().T
            places = (node * targets + target) * total + span.start + steps[window, step]
            batch = Batch.of(cues, part, sensors, steps, torch.arange(nodes), model.metadata.clock.even)
            yield Query(batch, asked.flatten(0, 1), places)


@torch.no_grad()
def estimate(
    model: Imputer, readings: Readings, sensors: Sensors, wanted: Tensor, rule: str | None = None
) -> Estimates:
    """Estimates the missing readings that ``wanted`` ``[nodes, targets, steps]`` marks; with ``rule``, by that."""
    z = torch.full((*wanted.shape, 3), ERROR_UNIT)
    if (rule := rule or model.rule) is not None:
        for span, own in chunks(readings, wanted):
            z[:, :, span, 0][own] = by_rule(rule, readings.at(span), sensors, model.settings.peers)[own]
    else:
        for query in queries(model, readings, sensors, wanted):
            z.view(-1, 3)[query.places] = model(query.batch, query.wanted).cpu()
    return Estimates.of(z[wanted], model, readings, sensors, wanted)
