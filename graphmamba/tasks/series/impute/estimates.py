"""Filled values in the file's units, with their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.limits import Limits
from graphmamba.tasks.series.impute.model import UNSENSED, Imputer
from graphmamba.tasks.series.impute.readings import Brackets, Readings
from graphmamba.tasks.series.impute.sensors import Sensors, restored

CHUNK_CELLS = 1 << 20
GAP_STEPS = (4, 24)  # from which a gap is of medium length, and long
TRUSTED = 2  # spreads from the usual ratio to the nearby errors, at which a scale keeps half of its distance from it


@dataclass(frozen=True)
class Estimates:
    """Of the wanted cells, in the order of ``[nodes, targets, steps]``.

    Attributes:
        output: ``[cells, 4]``: the estimate, the scales of its error downwards and upwards as the model gives them,
            and the size of the errors nearby, or NaN.
        kind: ``[cells]``, the kind of gap that each lies in.
        target: ``[cells]``, its variable.
        limits: What each can be.
    """

    output: Tensor
    kind: Tensor
    target: Tensor
    limits: Limits

    @classmethod
    def of(cls, z: Tensor, model: Imputer, readings: Readings, sensors: Sensors, wanted: Tensor) -> Self:
        """From the same in units of ``z``."""
        values, kinds, parts = readings.values[:, : sensors.targets], [], []
        negative = (values < 0).any(0)
        for rows in torch.arange(len(values)).split(max(CHUNK_CELLS // values[0].numel(), 1)):
            brackets = Brackets.of(~values[rows].isnan(), readings.position)
            # A gap at an end of the series has one side only, and counts as if it were mirrored.
            steps = (brackets.since + brackets.until).nan_to_num(posinf=0).maximum(2 * brackets.nearest) - 1
            kind = torch.bucketize(steps, torch.tensor(GAP_STEPS), right=True)
            kinds.append(kind.masked_fill(steps.isinf() & ~sensors.familiar[rows, None, None], UNSENSED)[wanted[rows]])
            parts.append(Limits.of(model, values[rows], rows, brackets, wanted[rows], negative))

        (node, target, _), limits = wanted.nonzero().T, Limits.joined(parts)
        value, slope = restored(z[:, :1], sensors.scale[node, target, None])
        return cls(torch.cat([limits(value), slope * z[:, 1:]], 1), torch.cat(kinds), target, limits)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        output, kind, target = (torch.cat([vars(x)[name] for x in parts]) for name in ("output", "kind", "target"))
        return cls(output, kind, target, Limits.joined([x.limits for x in parts]))

    def blended(self, blend: Sequence[tuple[str, float]], rules: Mapping[str, Self]) -> Self:
        """With each target's share of a rule's estimates. A node without readings keeps the network's."""
        output = self.output.clone()
        for target, (name, share) in enumerate(blend):
            if share:
                cells = (self.target == target) & ~rules[name].output[:, 3].isnan()
                output[cells] = output[cells].lerp(rules[name].output[cells], share)
        return replace(self, output=output)

    @property
    def value(self) -> Tensor:
        return self.output[:, 0]

    @property
    def ratio(self) -> Tensor:
        """The logarithm of the mean scale over the nearby errors."""
        return (self.output[:, 1:3].mean(1) / self.output[:, 3]).log()

    def scales(self, model: Imputer) -> Tensor:
        """``[cells, 2]``. They follow the nearby errors wherever the model's own stray from those more than usual."""
        if not model.metadata.ratios:
            return self.output[:, 1:3]
        usual, spread = torch.tensor(model.metadata.ratios, dtype=torch.float64)[self.kind, self.target].unbind(1)
        away = self.ratio - usual
        kept = 1 / (1 + (away / (TRUSTED * spread)) ** 4)
        return self.output[:, 1:3] * ((kept - 1) * away).nan_to_num(0).exp()[:, None]

    def scaled_errors(self, model: Imputer, actual: Tensor) -> Tensor:
        down, up = self.scales(model).T
        return (actual - self.value) / torch.where(actual < self.value, down, up)

    def quantiles(self, model: Imputer) -> Tensor:
        """``[cells, levels]``."""
        if model.quantiles is None:
            return self.output[:, :0]
        (down, up), z = self.scales(model).split(1, 1), model.quantiles.z.cpu()[self.kind, self.target]
        return self.limits(self.value[:, None] + z * torch.where(z < 0, down, up))
