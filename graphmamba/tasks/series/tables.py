"""The table in which a series' predictions are written."""

from collections.abc import Sequence

import pandas as pd
from torch import Tensor

from graphmamba.tasks.series.metadata import SeriesMetadata


def long_table(metadata: SeriesMetadata, times: pd.Index, values: Tensor, names: Sequence[str]) -> pd.DataFrame:
    """``values`` ``[times, nodes, targets, names]`` as a row for each time, node and variable."""
    levels = {"time": times, "node": metadata.nodes, "variable": metadata.variables[: metadata.num_targets]}
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    table[list(names)] = values.flatten(0, 2).cpu().numpy()
    return table if metadata.num_targets > 1 else table.drop(columns="variable")
