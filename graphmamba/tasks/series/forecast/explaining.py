"""Which past readings moved a forecast, and what the model's blocks did with the latest steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.series import Series
from graphmamba.errors import SettingError, require_at_least
from graphmamba.models.explanation import step_sizes_and_attention
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.serving import RollingForecasts
from graphmamba.tasks.serving.explanations import (
    ExplanationTables,
    attention_table,
    largest,
    places_of,
    step_size_table,
    write_explanation,
)
from graphmamba.tasks.serving.predictor import Request


@dataclass(frozen=True)
class ForecastExplanation(ExplanationTables):
    """What a forecaster's ``explain`` returns.

    Attributes:
        influence: ``node, source, time, influence``: the readings that moved each node's forecast most, and how far.
            If the model reads several variables, ``variable`` and ``source_variable`` tell them apart.
        delta: ``layer, node, time, delta``: the Mamba blocks' step size, as a mean over the channels. It is empty for
            a model without such a block.
        attention: ``layer, node, source, time, weight``, as a mean over the heads. It is empty without attention.
    """


def explained(model: Forecaster, series: Series, nodes: Sequence[object] | None, top: int) -> ForecastExplanation:
    """``series`` is in the model's order."""
    require_at_least(1, top=top)
    if (name := model.options["name"]) in ("lightgbm", "seasonal"):
        raise SettingError(f"An explanation follows the gradient to the readings, and model={name} has none.")
    chosen = places_of(series.nodes, nodes)
    if not model.carries_state:
        series = series.since(max(len(series.times) - model.forecast_steps - 1, 0))
    readings = series.values.double().clone().requires_grad_()
    rolling, last = RollingForecasts(model, replace(series, values=readings)), torch.tensor([len(readings) - 1])
    network = model.network or torch.nn.Identity()
    with torch.enable_grad(), step_sizes_and_attention(network, len(series.nodes)) as (delta, attention):
        (output,) = rolling.outputs(last)
        means = rolling.blended(output)[0].mean(0)  # [nodes, targets]
    layers, times = getattr(network, "num_layers", 0), series.times.rename("time")
    # A carried state reads the series in chunks, so each layer is there once for each chunk.
    sizes = [torch.cat([x[chosen].mean(2) for x in delta[layer::layers]], 1) for layer in range(layers * bool(delta))]
    return ForecastExplanation(
        _influences(means, readings, series, chosen, top),
        step_size_table(sizes, [series.nodes[node] for node in chosen], times),
        attention_table(attention[-layers:], np.array(series.nodes), times, chosen),
    )


def _influences(means: Tensor, readings: Tensor, series: Series, chosen: list[int], top: int) -> pd.DataFrame:
    _pass_no_nan_back(means)
    away = (readings - readings.nanmean(0)).detach().nan_to_num(0)
    found = []
    for node in chosen:
        for target, mean in enumerate(means[node]):
            gradient = torch.zeros_like(away)
            if mean.requires_grad:
                (gradient,) = torch.autograd.grad(mean, readings, retain_graph=True, materialize_grads=True)
            (step, source, variable), influence = largest(gradient * away, top)
            columns = {
                "node": series.nodes[node],
                "variable": series.variables[target],
                "source": np.array(series.nodes)[source],
                "source_variable": np.array(series.variables)[variable],
                "time": series.times[step],
                "influence": influence,
            }
            found.append(pd.DataFrame(columns))
    table = pd.concat(found, ignore_index=True)
    return table if len(series.variables) > 1 else table.drop(columns=["variable", "source_variable"])


def _pass_no_nan_back(output: Tensor) -> None:
    """A missing reading is NaN until it is masked. Its gradient of 0 times NaN would spread to all others."""
    waiting: list[Any] = [output.grad_fn]
    seen = {None}
    while waiting:
        if (operation := waiting.pop()) not in seen:
            seen.add(operation)
            operation.register_hook(lambda given, _: tuple(x if x is None else x.nan_to_num(0, 0, 0) for x in given))
            waiting += [earlier for earlier, _ in operation.next_functions]


def write(found: ForecastExplanation, request: Request, times: pd.Index) -> None:
    """``times`` are those of the series."""
    bars = found.influence
    if "variable" in bars:
        bars = bars[bars["variable"].isin(bars["variable"][:1])]
        bars = bars.assign(source=bars["source"] + " " + bars["source_variable"])
    ago = len(times) - times.get_indexer(pd.Index(bars["time"]))
    bars = bars.assign(label=[f"{source}, t-{steps}" for source, steps in zip(bars["source"], ago, strict=True)])
    unit = "Influence on the mean forecast, in its units. The horizon starts at step t."
    write_explanation(found, request, bars, "The readings that moved each forecast most", unit)
