"""Makes one row of those that share a step and a node."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from data_pipelines.series.stamps import Grid, Stamps
from data_pipelines.tables.table import quote


def one_row_each(
    stamps: Stamps,
    steps: np.ndarray,
    nodes: Sequence[str],
    numbers: np.ndarray,
    rule: str | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The step, the node and the ``numbers`` ``[rows, columns]`` of rows that no longer share a step and a node.

    Args:
        stamps: The rows' times and nodes.
        steps: Each row's step, or -1 to leave it out.
        nodes: The nodes' names.
        numbers: NaN is missing.
        rule: ``mean``, ``sum`` or ``last``, of all rows. With None, rows may repeat or complete each other, but
            not disagree.
    """
    width = 1 if stamps.nodes is None else len(nodes)
    cells = steps * np.int64(width) + (0 if stamps.nodes is None else stamps.nodes)
    if steps.min() >= 0 and np.bincount(cells).max() == 1:
        return cells // width, cells % width, numbers
    rows = pd.DataFrame(numbers, copy=False)[steps >= 0]
    if rule is None:
        differs = (rows != rows.groupby(cells[rows.index]).transform("first")) & rows.notna()
        for row in differs.index[differs.any(axis=1)]:
            other = np.argmax((cells == cells[row]) & ~np.isnan(numbers[:, differs.loc[row].argmax()]))
            raise stamps.table.error(row, _disagreement(stamps, nodes, row, int(other)))
    else:
        rows = rows.sort_index(key=lambda index: stamps.codes[index], kind="stable")
    groups = rows.groupby(cells[rows.index])
    rows = groups.sum(min_count=1) if rule == "sum" else groups.agg(rule or "first")
    return *np.divmod(rows.index.to_numpy(), width), rows.to_numpy()


def mean_of_each_step(
    stamps: Stamps, grid: Grid, nodes: Sequence[str], numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As ``one_row_each`` without a rule, where a row between two steps is another reading, and no disagreement."""
    assert grid.between is not None
    count, strays = len(grid.times), np.flatnonzero(grid.between)
    apart, steps = grid.steps.astype(np.int64), np.arange(count)
    _, first, own = np.unique(stamps.codes[strays], return_index=True, return_inverse=True)
    apart[strays], steps = count + own, np.append(steps, grid.steps[strays[first]])
    each, places, numbers = one_row_each(stamps, apart, nodes, numbers, None)
    rows = pd.DataFrame(numbers).groupby([steps[each], places]).mean()
    return rows.index.get_level_values(0).to_numpy(), rows.index.get_level_values(1).to_numpy(), rows.to_numpy()


def _disagreement(stamps: Stamps, nodes: Sequence[str], row: int, other: int) -> str:
    time = stamps.times[stamps.codes[row]]
    what = f"{time}" if stamps.nodes is None else f"node {quote(nodes[stamps.nodes[row]])} at {time}"
    cause = f"{what} already has a row, at {stamps.table.place(other)}, with other values. Keep one of them."
    if stamps.nodes is None and len(stamps.codes) >= 2 * len(stamps.times):
        return f"{cause} If a column holds the nodes' names, set dataset.node_column."
    if isinstance(time, pd.Timestamp) and time.tz is None and time.day_of_week >= 4 and (time.hour + 1) % 24 <= 4:
        cause += " If the clocks went back that night, name the zone, as in dataset.timezone=Europe/Berlin."
    return f"{cause} To combine such rows, set dataset.step and dataset.step_rule."
