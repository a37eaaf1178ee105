"""Chooses on validation data how much of a simple rule is served in the network's place."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from graphmamba.tasks.forecast.metadata import Blend
from graphmamba.tasks.forecast.model import Forecaster
from graphmamba.tasks.forecast.rules import Rule

SHARES = torch.linspace(0, 1, 11, dtype=torch.float64).round(decimals=1).tolist()
Example = tuple[Tensor, Mapping[str, Tensor], Tensor]
"""The network's forecasts, each rule's, and the actual values: ``[batch, nodes, outputs, horizon, targets]``."""


def choose_blends(model: Forecaster, examples: Iterable[Example], rules: Mapping[str, Rule]) -> tuple[Blend, ...]:
    """The best blend of the network and one rule, wherever any rule alone has a lower error than the network.

    Intermittent series get their own, since the rule that is best by the absolute error would forecast them as zero.
    """
    losses: dict[str, Tensor] = {}  # [shares, nodes, targets]
    reach: dict[str, Tensor] = {}
    for own, simple, targets in examples:
        for name, forecast in simple.items():
            difference = forecast - own
            each = [model.losses(own + share * difference, targets).sum((0, 2, 3)) for share in SHARES]
            losses[name] = losses.get(name, 0) + torch.stack(each) * model.unit ** (1 + (model.settings.loss == "mse"))
            largest = difference.abs().amax((0, 2, 3))
            reach[name] = largest.maximum(reach.get(name, largest))

    blends = []
    for members in (~model.intermittent, model.intermittent):
        totals = torch.stack([(x * members).sum((1, 2)) for x in losses.values()])  # [rules, shares]
        if totals[:, -1].min() < totals[0, 0]:
            place, share = divmod(int(totals.argmin()), len(SHARES))
            name = list(losses)[place]
            limits = (reach[name] * members).tolist()
            blends.append(Blend(name=name, rule=rules.get(name), share=SHARES[share], reach=limits))
    return tuple(blends)
