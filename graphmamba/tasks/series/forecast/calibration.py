"""What is fitted on validation data once the weights are chosen: the blend with a simple rule, and the quantiles."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from graphmamba.tasks.series.forecast.indexing import thinned
from graphmamba.tasks.series.forecast.metadata import Blend
from graphmamba.tasks.series.forecast.references import References
from graphmamba.tasks.series.forecast.rules import Rule
from graphmamba.tasks.series.forecast.serving import Output, RollingForecasts

SHARES = torch.linspace(0, 1, 11, dtype=torch.float64).round(decimals=1).tolist()
GAIN = 0.01  # of the error, which a blend must save where the network wins
MAX_ERRORS = 5_000_000
MIN_HORIZONS = 6  # that set the quantiles


def sampled_outputs(rolling: RollingForecasts, origins: Tensor) -> list[Output]:
    """From as many of the origins as calibration takes."""
    model = rolling.model
    most = MAX_ERRORS // (rolling.horizon * model.intermittent.numel())
    return list(rolling.outputs(origins if model.carries_state else thinned(origins, most)))


def choose_blends(
    rolling: RollingForecasts, outputs: Iterable[Output], actual: Tensor, rules: Mapping[str, Rule]
) -> tuple[Blend, ...]:
    """The best blend of the network and one rule, where a rule alone beats the network or the blend clearly does.

    Intermittent series get their own, since the rule that is best by the absolute error would forecast them as zero.
    """
    model = rolling.model
    losses: dict[str, Tensor] = {}  # [shares, nodes, targets]
    reach: dict[str, Tensor] = {}
    for output in outputs:
        own, targets = rolling.alone(output), rolling.after(output.origins, actual)
        for name, forecast in rolling.by_rules(output.origins, rules).items():
            difference = forecast - own
            each = [model.losses(own + share * difference, targets).sum((0, 1)) for share in SHARES]
            losses[name] = losses.get(name, 0) + torch.stack(each) * model.unit ** (1 + (model.settings.loss == "mse"))
            largest = difference.abs().amax((0, 1))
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


def quantile_errors(
    rolling: RollingForecasts,
    outputs: Sequence[Output],
    val: range,
    actual: Mapping[str, Tensor],
    references: References,
) -> tuple[Tensor, float]:
    """The scaled errors of what is served in the steps ``val``, and how many horizons they span.

    A day or two may be calm by chance, so errors from before make up ``MIN_HORIZONS``. Those of the model are too
    small in its training period, but those of the best rule are not.
    """
    errors = [x.scaled_errors(rolling.blended(x), rolling.after(x.origins, actual["val"])) for x in outputs]
    end = val.start - rolling.horizon
    earlier = range(max(end - (MIN_HORIZONS * rolling.horizon - len(val)), rolling.windows.lookback - 1), end)
    for output in sampled_outputs(rolling, torch.tensor(earlier)) if earlier else ():
        forecast = rolling.by_rules(output.origins, references.rules)[references.best]
        errors.append(output.scaled_errors(forecast, rolling.after(output.origins, actual["train"])))
    return torch.cat(errors), (len(val) + len(earlier)) / rolling.horizon
