"""What is fitted on validation data once the weights are chosen: the blend with a simple rule, and the quantiles."""

from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor

from graphmamba.tasks.series.forecast.metadata import Blend
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.rules import Rule
from graphmamba.tasks.series.forecast.serving import bounded, by_rules, outputs
from graphmamba.tasks.series.forecast.windows import Windows
from graphmamba.tasks.series.quantiles import Quantiles

SHARES = torch.linspace(0, 1, 11, dtype=torch.float64).round(decimals=1).tolist()
GAIN = 0.01  # of the error, which a blend must save where the network wins
Example = tuple[Tensor, Mapping[str, Tensor], Tensor]
"""The network's forecasts, each rule's, and the actual values: ``[batch, nodes, outputs, horizon, targets]``."""


def examples(
    model: Forecaster, windows: Windows, origins: Tensor, actual: Windows, rules: dict[str, Rule]
) -> Iterator[Example]:
    for found in outputs(model, windows, origins, actual=actual):
        simple = by_rules(model, windows.series, found.batch, found.origins, rules)
        yield model.point(bounded(model, windows, found)), simple, found.batch.targets


def choose_blends(model: Forecaster, examples: Iterable[Example], rules: Mapping[str, Rule]) -> tuple[Blend, ...]:
    """The best blend of the network and one rule, where a rule alone beats the network or the blend clearly does.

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
    for intermittent in (False, True):
        members = model.intermittent == intermittent
        totals = torch.stack([(x * members).sum((1, 2)) for x in losses.values()])  # [rules, shares]
        if totals[:, -1].min() < totals[0, 0] or totals.min() < (1 - GAIN) * totals[0, 0]:
            place, share = divmod(int(totals.argmin()), len(SHARES))
            name = list(losses)[place]
            limits = (reach[name] * members).tolist()
            new_nodes = name != "seasonal" and 2 * int(members.sum()) > members.numel()  # they count among the majority
            blends.append(
                Blend(name=name, rule=rules.get(name), share=SHARES[share], reach=limits, new_nodes=new_nodes)
            )
    return tuple(blends)


def scaled_errors(
    model: Forecaster,
    windows: Windows,
    origins: Tensor,
    actual: Windows,
    rule: tuple[str, dict[str, Rule]] | None = None,
) -> list[Tensor]:
    """``[origins, nodes, horizon, targets]`` in the model's scales: its own, or those of one of some rules."""
    errors = []
    for found in outputs(model, windows, origins, actual=actual):
        output = bounded(model, windows, found)
        if rule is not None:
            model.point(output).copy_(by_rules(model, windows.series, found.batch, found.origins, rule[1])[rule[0]])
        scaled = Quantiles.scaled_errors(output, found.batch.targets).view(found.batch.targets.shape)
        errors.append(scaled.transpose(1, 2).flatten(0, 1))
    return errors


def set_quantiles(quantiles: Quantiles, errors: Tensor, horizons: float) -> None:
    """From ``scaled_errors`` that span so many ``horizons``.

    Where all nodes and steps err alike, as with the weather, each horizon is hardly more than one observation. The
    interval is widened as Student's t widens a normal one for so few.
    """
    from scipy.stats import norm, t

    quantiles.calibrate(errors.flatten(0, 1))
    centred = errors - errors.flatten(0, 1).nanmedian(0).values
    sides = centred.sign().where(centred.isfinite(), torch.nan)
    alike = float(sides.flatten(1).nanmean(1).square().nanmean().nan_to_num(0))
    count = max(horizons / max(2 * alike, 1e-6), 2)
    quantiles.widen(t.ppf(0.9, count) / norm.ppf(0.9) * (1 + 1 / count) ** 0.5)
