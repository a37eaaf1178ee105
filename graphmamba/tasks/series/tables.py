"""The table of a task's results on a series."""

from collections.abc import Mapping, Sequence

import pandas as pd
from torch import Tensor

from data_pipelines.tables.node_columns import node_parts
from graphmamba.tasks.series.metadata import SeriesMetadata

LATER_COLUMNS = ("origin", "step", "filled")  # Backtests and filled gaps add these.


def output_table(
    metadata: SeriesMetadata, times: pd.Index, columns: Mapping[str, Tensor], order: Sequence[int] = ()
) -> pd.DataFrame:
    """A row for each time, node and target, from ``columns`` that are each ``[times, nodes, targets]``.

    ``order`` has the places of the first nodes as they are to be listed. Any others follow in their own order.
    """
    places = [*order, *range(len(order), len(metadata.nodes))]
    nodes, targets = [metadata.nodes[place] for place in places], metadata.variables[: metadata.num_targets]
    table = pd.MultiIndex.from_product([times, nodes, targets], names=["time", "node", "variable"]).to_frame(False)
    table = table.assign(**{name: x[:, places].flatten().cpu().numpy() for name, x in columns.items()})
    return with_node_parts(table if len(targets) > 1 else table.drop(columns="variable"), metadata)


def with_node_parts(table: pd.DataFrame, metadata: SeriesMetadata) -> pd.DataFrame:
    """Adds the columns that named a node together, after ``node``."""
    if not metadata.node_columns:
        return table
    parts = node_parts(metadata.nodes, metadata.node_columns).take(pd.Index(metadata.nodes).get_indexer(table["node"]))
    for place, (name, cells) in enumerate(parts.items(), list(table.columns).index("node") + 1):
        table.insert(place, f"node_{name}" if name in (*table.columns, *LATER_COLUMNS) else name, cells.array)
    return table
