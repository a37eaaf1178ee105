"""Pictures of forecasts."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from graphmamba.drawing import drawing

PANELS = 4
Line = tuple[pd.Index, Tensor]


def plot_against_truth(series: Series, steps: Tensor, forecast: Tensor, title: str, path: Path) -> None:
    """Draws ``forecast`` ``[steps, nodes]`` of the first variable over the readings at ``steps``."""
    times = series.times[steps.numpy()]
    _plot(series.nodes, (times, series.values[steps, :, 0]), (times, forecast), title, path)


def plot_ahead(series: Series, times: pd.Index, forecast: Tensor, path: Path) -> None:
    """Draws ``forecast`` ``[times, nodes]`` of the first variable after the latest readings."""
    shown = max(48, 4 * len(times))
    readings = series.times[-shown:], series.values[-shown:, :, 0]
    _plot(series.nodes, readings, (times, forecast), f"{series.variables[0]}: forecast", path)


def _plot(nodes: Sequence[str], readings: Line, forecast: Line, title: str, path: Path) -> None:
    """Shows nodes from the most to the least variable, so the choice does not depend on the error."""
    from matplotlib.figure import Figure

    spread = (readings[1] - readings[1].nanmean(0)).square().nanmean(0).nan_to_num(-1)
    ranked = spread.argsort(descending=True, stable=True)[: max(int((spread > 0).sum()), 1)]
    chosen = ranked[torch.linspace(0, len(ranked) - 1, min(PANELS, len(ranked))).long()].tolist()
    with drawing({"date.converter": "concise"}):
        figure = Figure(figsize=(9, 1 + 1.8 * len(chosen)), layout="constrained")
        panels = figure.subplots(len(chosen), sharex=True, squeeze=False)[:, 0]
        for panel, node in zip(panels, chosen, strict=True):
            for (times, values), label, colour in (
                (readings, "actual", "0.35"),
                (forecast, "forecast", "tab:orange"),
            ):
                local = times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times
                marker = "." if len(times) < 60 else ""
                panel.plot(local.to_numpy(), values[:, node].numpy(), label=label, color=colour, marker=marker)
            panel.set_title(nodes[node], loc="left", fontsize="medium")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
        figure.suptitle(title)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, dpi=110)
        except (OSError, ValueError) as error:
            raise DataError(f"{path} cannot be written: {error}") from error
