"""Pictures of forecasts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from data_pipelines.series.series import Series
from graphmamba.tasks.series.plots import Panel, plot_nodes, shown_nodes
from graphmamba.tasks.serving.figures import saved_figure


def plot_forecasts(series: Series, steps: Tensor, times: pd.Index, columns: Tensor, title: str, path: Path) -> None:
    """Draws the first target's readings at ``steps``, and its forecasts ``[times, nodes, targets, 1 + quantiles]``.

    It shows nodes from the most to the least variable, so the choice does not depend on the error.
    """
    past, readings = series.times[steps.numpy()], series.values[steps, :, 0]
    spread = (readings - readings.nanmean(0)).square().nanmean(0).nan_to_num(-1)
    panels = [Panel(series.nodes[x], (past, readings[:, x]), (times, columns[:, x, 0])) for x in shown_nodes(spread)]
    plot_nodes(panels, "forecast", f"{series.variables[0]}: {title}", path)


def plot_coverage(scores: Mapping[str, Mapping[str, float]], horizon: int, nominal: float, path: Path) -> None:
    """The share of values inside the interval at each step of the horizon, from the ``scores`` of each part."""
    with saved_figure(path, 3.2) as figure:
        axes, steps = figure.subplots(), range(1, horizon + 1)
        for part, found in scores.items():
            axes.plot(steps, [found.get(f"coverage_step_{step}", np.nan) for step in steps], "o-", label=part)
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
