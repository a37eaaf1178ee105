"""A table's rows once their times, nodes and numbers are read, and the grid that gives them steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.series.snapping import STRAYS
from data_pipelines.tables.table import Table
from data_pipelines.tables.times import as_numbers

TAIL_STEPS = 3
ROW_INDEX = ("step", "time", "node")


@dataclass(frozen=True)
class Stamps:
    """The times and nodes of a table's rows, as they were written.

    Attributes:
        codes: Each row's position among ``times``, which are distinct and rising.
        nodes: Each row's position among the nodes' ``names``; None in a wide table.
        filled: Whether each row holds a reading.
    """

    table: Table
    codes: np.ndarray
    times: pd.Index
    nodes: np.ndarray | None
    names: Sequence[str]
    filled: np.ndarray

    def time_of(self, row: int | np.integer) -> Any:
        return self.times[self.codes[row]]

    def distinct(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes and the codes of the marked ``rows``, each pair once and in that order."""
        node = 0 if self.nodes is None else self.nodes[rows]
        keys = np.sort(node * np.int64(len(self.times)) + self.codes[rows])  # Far faster than np.unique.
        return np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(self.times))

    def gaps(self, stop: int | None = None) -> np.ndarray:
        """The gaps between a node's rows, among the first ``stop`` times."""
        times = as_numbers(self.times[:stop])
        if self.nodes is None:
            return np.diff(times)
        rows = (self.codes < len(times)) & (self.nodes % (self.nodes.max() // 50 + 1) == 0)  # 50 nodes tell enough.
        nodes, codes = self.distinct(rows)
        return np.diff(times[codes])[np.diff(nodes) == 0]

    def usual_gap(self, stop: int | None = None) -> float:
        """Their median; infinite if no node has two rows."""
        return float(np.median(gaps)) if len(gaps := self.gaps(stop)) else np.inf

    def have_readings(self) -> np.ndarray:
        """For each of ``times``."""
        return np.bincount(self.codes[self.filled], minlength=len(self.times)) > 0

    def before(self, stop: int) -> tuple["Stamps", np.ndarray]:
        """Those of the first ``stop`` times, and the rows that have them."""
        rows = np.flatnonzero(self.codes < stop)
        nodes = None if self.nodes is None else self.nodes[rows]
        return Stamps(self.table, self.codes[rows], self.times[:stop], nodes, self.names, self.filled[rows]), rows


@dataclass(frozen=True)
class Grid:
    """Where a table's rows belong.

    Attributes:
        times: Those of all steps, holes included.
        steps: Each row's step; -1 for an empty row in closed hours, and for one that training does not use.
        between: Marks the rows whose stamps lie between two steps, if any do.
    """

    period: str | float
    times: pd.Index
    steps: np.ndarray
    between: np.ndarray | None = None


@dataclass(frozen=True)
class Rows(Stamps):
    """``numbers`` has a column for each variable, the targets first; or in a wide table one for each node.

    ``coded`` marks those that are missing because the user declared their value so.
    """

    variables: Sequence[str]
    num_targets: int
    numbers: np.ndarray
    coded: np.ndarray | None = None

    @property
    def targets(self) -> np.ndarray:
        return self.numbers if self.nodes is None else self.numbers[:, : self.num_targets]

    @property
    def unknown(self) -> np.ndarray:
        """``[rows, 1 or nodes]``: the rows, or a wide table's cells, that say that an amount is not known."""
        empty = ~self.filled[:, None]
        if self.nodes is not None:
            return empty
        return np.broadcast_to(empty if self.coded is None else empty | self.coded, self.numbers.shape)

    def as_written(self, grid: Grid, marked: np.ndarray) -> pd.DataFrame:
        """The ``marked`` rows in the form of ``Series.tail``."""
        rows, numbers, names = np.flatnonzero(marked), self.numbers[marked], np.array(self.names, object)
        if self.nodes is None:
            row, node = np.nonzero(~np.isnan(numbers) | self.unknown[marked])
            rows, nodes, numbers = rows[row], names[node], numbers[row, node, None]
        else:
            nodes = names[self.nodes[rows]]
        levels = [grid.times[grid.steps[rows]], self.times[self.codes[rows]], nodes]
        return pd.DataFrame(numbers, pd.MultiIndex.from_arrays(levels, names=ROW_INDEX), list(self.variables))

    def tail(self, grid: Grid) -> pd.DataFrame:
        return self.as_written(grid, np.isin(grid.steps, np.unique(grid.steps[self.filled])[-TAIL_STEPS:]))

    def strays(self, grid: Grid) -> pd.DataFrame | None:
        """The readings of the cells that have several, one of them between two steps. Too many are refused."""
        if grid.between is None:
            return None
        written = self.as_written(grid, np.isin(grid.steps, grid.steps[grid.between])).dropna(how="all")
        written = written[~written.index.duplicated()]
        written = written[written.index.droplevel("time").duplicated(keep=False)]
        steps, per_row = written.index.unique("step"), len(self.names) if self.nodes is None else 1
        if len(written) > max(2 * STRAYS * self.filled.sum() * per_row, 6 * len(self.names)):
            row = np.argmax(grid.between & np.isin(grid.steps, grid.times.get_indexer(steps)))
            raise self.table.error(
                row,
                f"{self.time_of(row)} lies between two steps of the training period's grid, {grid.period}, and "
                f"{len(steps):,} steps have several rows. Say how to combine them, as in dataset.step=1h and "
                "dataset.step_rule=mean or sum.",
            )
        return written
