"""Pictures of forecasts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.series import Series
from graphmamba.tasks.serving.figures import saved_figure

PANELS = 4
Line = tuple[pd.Index, Tensor]


def plot_against_truth(series: Series, steps: Tensor, forecast: Tensor, title: str, path: Path) -> None:
    """Draws the first variable over the readings at ``steps``. ``forecast`` is ``[steps, nodes, 1 + quantiles]``."""
    times = series.times[steps.numpy()]
    _plot(series.nodes, (times, series.values[steps, :, 0]), (times, forecast), title, path)


def plot_ahead(series: Series, times: pd.Index, forecast: Tensor, path: Path) -> None:
    """Draws the first variable after the latest readings. ``forecast`` is ``[times, nodes, 1 + quantiles]``."""
    shown = max(48, 4 * len(times))
    readings = series.times[-shown:], series.values[-shown:, :, 0]
    _plot(series.nodes, readings, (times, forecast), f"{series.variables[0]}: forecast", path)


def _plot(nodes: Sequence[str], readings: Line, forecast: Line, title: str, path: Path) -> None:
    """Shows nodes from the most to the least variable, so the choice does not depend on the error."""
    spread = (readings[1] - readings[1].nanmean(0)).square().nanmean(0).nan_to_num(-1)
    ranked = spread.argsort(descending=True, stable=True)[: max(int((spread > 0).sum()), 1)]
    chosen = ranked[torch.linspace(0, len(ranked) - 1, min(PANELS, len(ranked))).long()].tolist()
    past, ahead = (
        (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()
        for times in (readings[0], forecast[0])
    )
    with saved_figure(path, 1 + 1.8 * len(chosen)) as figure:
        panels = figure.subplots(len(chosen), sharex=True, squeeze=False)[:, 0]
        for panel, node in zip(panels, chosen, strict=True):
            point, *quantiles = forecast[1][:, node].numpy().T
            panel.plot(past, readings[1][:, node].numpy(), label="actual", color="0.35", marker="." * (len(past) < 60))
            panel.plot(ahead, point, label="forecast", color="tab:orange", marker="." * (len(ahead) < 60))
            if quantiles:
                low = quantiles[0] if len(quantiles) > 1 else point
                panel.fill_between(ahead, low, quantiles[-1], color="tab:orange", alpha=0.25, lw=0.5, label="interval")
            panel.set_title(nodes[node], loc="left", fontsize="medium")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.suptitle(title)


def plot_coverage(covered: Mapping[str, Sequence[float | None]], nominal: float, path: Path) -> None:
    """``covered`` holds, by part, the share of values inside the interval at each step of the horizon."""
    with saved_figure(path, 3.2) as figure:
        axes = figure.subplots()
        for part, shares in covered.items():
            axes.plot(range(1, len(shares) + 1), np.array(shares, float), "o-", label=part)
        _finish_coverage(axes, nominal, "step of the horizon")


def _finish_coverage(axes: Any, nominal: float, across: str) -> None:
    axes.axhline(nominal, color="0.35", linestyle="--", label="promised")
    low, high = axes.get_ylim()
    axes.set(xlabel=across, ylabel="coverage", ylim=(min(low, nominal - 0.1), min(max(high, nominal + 0.1), 1.02)))
    axes.legend()


def plot_backtest(by_step: pd.DataFrame, by_node: pd.DataFrame, nominal: float | None, path: Path) -> None:
    """Of the first variable: errors beside those of ``seasonal`` and, with quantiles, coverage."""
    if "variable" in by_step:
        by_step, by_node = (x[x["variable"] == by_step["variable"].iloc[0]] for x in (by_step, by_node))
    rows = 1 if nominal is None else 2
    with saved_figure(path, 3.2 * rows) as figure:
        panels = figure.subplots(rows, 2, squeeze=False)
        steps, nodes = panels[0]
        steps.plot(by_step["step"], by_step["mae"], "o-", color="tab:orange", label="model")
        steps.plot(by_step["step"], by_step["seasonal_mae"], "o-", color="0.35", label="seasonal")
        steps.set(xlabel="step of the horizon", ylabel="MAE", ylim=(0, None))
        steps.legend()
        nodes.plot(by_node["seasonal_mae"], by_node["mae"], ".", color="tab:orange")
        nodes.axline((0, 0), slope=1, color="0.35", linestyle="--")
        nodes.set(xlabel="each node's MAE under seasonal", ylabel="and under the model")
        if nominal is not None:
            shares = by_node["coverage"].dropna().sort_values()
            panels[1, 0].plot(by_step["step"], by_step["coverage"], "o-", color="tab:orange")
            panels[1, 1].plot(range(1, len(shares) + 1), shares, ".", color="tab:orange")
            for axes, across in zip(panels[1], ("step of the horizon", "nodes, in order"), strict=True):
                _finish_coverage(axes, nominal, across)
