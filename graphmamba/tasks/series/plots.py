"""A picture of some nodes' readings and estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from graphmamba.tasks.serving.figures import saved_figure

PANELS = 4
Line = tuple[pd.Index, Tensor]


@dataclass(frozen=True)
class Panel:
    """Of one node. Each line is its times and its values, which for ``estimates`` are ``[steps, 1 + quantiles]``."""

    node: str
    readings: Line
    estimates: Line
    hidden: Line | None = None


def shown_nodes(interest: Tensor) -> list[int]:
    """A few nodes, evenly from the highest ``interest`` ``[nodes]`` to the lowest that is above 0."""
    ranked = interest.argsort(descending=True, stable=True)[: max(int((interest > 0).sum()), 1)]
    return ranked[np.linspace(0, len(ranked) - 1, min(PANELS, len(ranked))).astype(int)].tolist()


def plot_nodes(panels: Sequence[Panel], label: str, title: str, path: Path) -> None:
    """``label`` names the estimates."""
    with saved_figure(path, 1 + 1.9 * len(panels)) as figure:
        rows = figure.subplots(len(panels), squeeze=False)[:, 0]
        for axes, panel in zip(rows, panels, strict=True):
            axes.plot(*_arrays(panel.readings), ".-", color="0.35", label="readings", lw=1, ms=2)
            if panel.hidden is not None:
                axes.plot(*_arrays(panel.hidden), ".", color="tab:blue", label="hidden", ms=3)
            times, columns = _arrays(panel.estimates)
            estimate, *quantiles = columns.T
            axes.plot(times, estimate, ".-", color="tab:orange", label=label, lw=1, ms=3)
            if quantiles:
                low = quantiles[0] if len(quantiles) > 1 else estimate
                axes.fill_between(times, low, quantiles[-1], color="tab:orange", alpha=0.25, lw=0.5, label="interval")
            axes.set_title(panel.node, loc="left", fontsize="medium")
        figure.legend(*rows[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.suptitle(title)


def _arrays(line: Line) -> tuple[np.ndarray, np.ndarray]:
    return as_shown(line[0]), line[1].numpy()


def as_shown(times: pd.Index) -> np.ndarray:
    """Times are drawn as the local clock shows them."""
    return (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()
