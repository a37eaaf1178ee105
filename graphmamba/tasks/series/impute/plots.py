"""A picture of filled gaps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from graphmamba.tasks.serving.figures import saved_figure

PANELS, STEPS = 4, 300


def plot_filled(
    nodes: Sequence[str], times: pd.Index, seen: Tensor, filled: Tensor, actual: Tensor | None, title: str, path: Path
) -> None:
    """Shows the stretch with the most filled readings, for nodes from the most to the least filled.

    ``seen`` and ``actual`` are ``[nodes, steps]``, and ``filled`` is ``[nodes, steps, 1 + quantiles]``.
    """
    gaps = filled[..., 0].isfinite().numpy()
    ranked = np.argsort(-gaps.sum(1), kind="stable")[: max(gaps.any(1).sum(), 1)]
    chosen = ranked[np.linspace(0, len(ranked) - 1, min(PANELS, len(ranked))).astype(int)]
    axis = (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()
    with saved_figure(path, 1 + 1.9 * len(chosen)) as figure:
        panels = figure.subplots(len(chosen), squeeze=False)[:, 0]
        for panel, node in zip(panels, chosen, strict=True):
            counts = np.convolve(gaps[node], np.hanning(2 + min(STEPS, len(axis)))[1:-1], "valid")
            span = slice(start := int(counts.argmax()), start + STEPS)
            value, *quantiles = filled[node, span].numpy().T
            panel.plot(axis[span], seen[node, span].numpy(), ".-", color="0.35", label="readings", lw=1, ms=2)
            if actual is not None:
                panel.plot(axis[span], actual[node, span].numpy(), ".", color="tab:blue", label="hidden", ms=3)
            panel.plot(axis[span], value, ".-", color="tab:orange", label="filled", lw=1, ms=3)
            if quantiles:
                band = quantiles[0] if len(quantiles) > 1 else value, quantiles[-1]
                panel.fill_between(axis[span], *band, color="tab:orange", alpha=0.25, lw=0.5, label="interval")
            panel.set_title(nodes[node], loc="left", fontsize="medium")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.suptitle(title)
