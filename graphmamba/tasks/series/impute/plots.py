"""A picture of filled gaps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphmamba.tasks.series.impute.batches import Query
from graphmamba.tasks.series.plots import Panel, plot_nodes, shown_nodes

STEPS = 300


def plot_filled(nodes: Sequence[str], times: pd.Index, query: Query, columns: Tensor, title: str, path: Path) -> None:
    """Shows the first variable's stretch with the most fills. ``columns`` is ``[wanted cells, 1 + quantiles]``."""
    filled = columns.new_full((*query.wanted.shape, columns.shape[1]), torch.nan).index_put((query.wanted,), columns)
    hidden, panels = query.actual.where(query.wanted, torch.nan), []
    for node in shown_nodes(query.wanted[:, 0].sum(1)):
        counts = np.convolve(query.wanted[node, 0].numpy(), np.hanning(2 + min(STEPS, len(times)))[1:-1], "valid")
        span = slice(start := int(counts.argmax()), start + STEPS)
        seen, fills, true = ((times[span], x[node, 0, span]) for x in (query.readings.values, filled, hidden))
        panels.append(Panel(nodes[node], seen, fills, None if hidden.isnan().all() else true))
    plot_nodes(panels, "filled", title, path)
