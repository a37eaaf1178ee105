"""Which past readings moved a forecast, and what the model's blocks did with the latest steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import did_you_mean
from data_pipelines.series.series import Series
from graphmamba.errors import SettingError, require_at_least
from graphmamba.models.explanation import AttentionWeights, watched
from graphmamba.tasks.forecast.model import Forecaster
from graphmamba.tasks.forecast.serving import forecasts, windows_of
from graphmamba.tasks.series.figures import saved_figure

MAX_NODES = 1000  # in one call, since each takes a backward pass through the whole graph
TOP, PANELS = 10, 4


@dataclass(frozen=True)
class ForecastExplanation:
    """What a forecaster's ``explain`` returns.

    Attributes:
        influence: ``node, source, time, influence``: the readings that moved each node's forecast most, and how far.
            If the model reads several variables, ``variable`` and ``source_variable`` tell them apart.
        delta: ``layer, node, time, delta``: the Mamba blocks' step size, as a mean over the channels. It is empty for
            a model without such a block.
        attention: ``layer, node, source, time, weight``, as a mean over the heads. It is empty without attention.
    """

    influence: pd.DataFrame
    delta: pd.DataFrame
    attention: pd.DataFrame


def explained(model: Forecaster, series: Series, nodes: Sequence[object] | None, top: int) -> ForecastExplanation:
    """``series`` is in the model's order."""
    require_at_least(1, top=top)
    if (name := model.options["name"]) in ("lightgbm", "seasonal"):
        raise SettingError(f"An explanation follows the gradient to the readings, and model={name} has none.")
    chosen = _places(series.nodes, nodes)
    if not model.carries_state:
        series = series.since(max(len(series.times) - model.history - 1, 0))
    readings = series.values.double().clone().requires_grad_()
    windows, last = windows_of(model, replace(series, values=readings)), torch.tensor([len(readings) - 1])
    network = model.network or torch.nn.Identity()
    with torch.enable_grad(), watched(network, len(series.nodes)) as (delta, attention):
        ((output, _),) = forecasts(model, windows, last)
        means = model.columns(output)[0, :, -1, :, :, 0].mean(1)  # [nodes, targets]
    return ForecastExplanation(
        _influences(means, readings, series, chosen, top),
        _step_sizes(delta, getattr(network, "num_layers", 0), series, chosen),
        _attention(attention[-getattr(network, "num_layers", 0) :], series, chosen),
    )


def _places(known: Sequence[str], nodes: Sequence[object] | None) -> list[int]:
    names = list(known if nodes is None else dict.fromkeys(map(str, [nodes] if isinstance(nodes, str) else nodes)))
    if not 0 < len(names) <= MAX_NODES:
        raise SettingError(
            f"From 1 to {MAX_NODES:,} nodes can be explained at once, not {len(names):,}. Name them with "
            '"explain_nodes=[a,b]", or in Python with nodes=.'
        )
    places = pd.Index(known).get_indexer(pd.Index(names)).tolist()
    if -1 in places:
        name = names[places.index(-1)]
        raise SettingError(f'There is no node "{name}" to explain.{did_you_mean(name, known)}')
    return places


def _influences(means: Tensor, readings: Tensor, series: Series, chosen: list[int], top: int) -> pd.DataFrame:
    _pass_no_nan_back(means)
    away = (readings - readings.nanmean(0)).detach().nan_to_num(0)
    found = []
    for node in chosen:
        for target, mean in enumerate(means[node]):
            gradient = torch.zeros_like(away)
            if mean.requires_grad:
                (gradient,) = torch.autograd.grad(mean, readings, retain_graph=True, materialize_grads=True)
            influence = (gradient * away).flatten()
            places = influence.abs().topk(min(top, int(influence.count_nonzero()))).indices
            step, source, variable = np.unravel_index(places.numpy(), away.shape)
            columns = {
                "node": series.nodes[node],
                "variable": series.variables[target],
                "source": np.array(series.nodes)[source],
                "source_variable": np.array(series.variables)[variable],
                "time": series.times[step],
                "influence": influence[places].numpy(),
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


def _step_sizes(delta: list[Tensor], layers: int, series: Series, chosen: list[int]) -> pd.DataFrame:
    """A carried state reads the series in chunks, so ``delta`` has each layer once for each chunk."""
    tables = []
    for layer in range(layers if delta else 0):
        sizes = torch.cat([x[chosen].mean(2) for x in delta[layer::layers]], 1).cpu()
        levels = [layer], [series.nodes[node] for node in chosen], series.times[-sizes.shape[1] :]
        index = pd.MultiIndex.from_product(levels, names=["layer", "node", "time"])
        tables.append(index.to_frame(index=False).assign(delta=sizes.flatten().numpy()))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["layer", "node", "time", "delta"])


def _attention(layers: list[AttentionWeights], series: Series, chosen: list[int]) -> pd.DataFrame:
    names, columns, tables = np.array(series.nodes), ["layer", "node", "source", "time", "weight"], []
    for layer, weights in enumerate(layers):
        (source, node), step, weight = (x.cpu().numpy() for x in weights)
        values = layer, names[node], names[source], series.times[step], weight.mean(1)
        tables.append(pd.DataFrame(dict(zip(columns, values, strict=True)))[np.isin(node, chosen)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def plot_influence(influence: pd.DataFrame, times: pd.Index, path: Path) -> None:
    """A panel for each of the first nodes, with a bar for each reading. ``times`` are those of the series."""
    if "variable" in influence:
        influence = influence[influence["variable"].isin(influence["variable"][:1])]
        influence = influence.assign(source=influence["source"] + " " + influence["source_variable"])
    nodes = influence["node"].unique()[:PANELS]
    with saved_figure(path, 1 + 2.4 * max(len(nodes), 1)) as figure:
        for axes, node in zip(figure.subplots(max(len(nodes), 1), squeeze=False)[:, 0], nodes, strict=False):
            rows = influence[influence["node"] == node].head(TOP)[::-1]
            ago = len(times) - times.get_indexer(pd.Index(rows["time"]))
            labels = [f"{source}, t-{steps}" for source, steps in zip(rows["source"], ago, strict=True)]
            colours = np.where(rows["influence"] > 0, "tab:orange", "tab:blue")
            axes.barh(range(len(rows)), rows["influence"], tick_label=labels, color=colours)
            axes.axvline(0, color="0.35", linewidth=0.8)
            axes.set_title(node, loc="left", fontsize="medium")
        figure.suptitle("The readings that moved each forecast most")
        figure.supxlabel("Influence on the mean forecast, in its units. The horizon starts at step t.", size="medium")
