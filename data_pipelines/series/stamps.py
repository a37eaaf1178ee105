"""The times of a table's rows, before and after they are given steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipelines.tables.table import Table
from data_pipelines.tables.times import as_numbers


@dataclass(frozen=True)
class Stamps:
    """The times of a table's rows, as they were written.

    Attributes:
        codes: Each row's position among ``times``, which are distinct and rising.
        nodes: A code for each row's node; None in a wide table.
        filled: Whether each row holds a reading.
    """

    table: Table
    codes: np.ndarray
    times: pd.Index
    nodes: np.ndarray | None
    filled: np.ndarray

    def gaps(self, stop: int | None = None) -> np.ndarray:
        """The gaps between a node's rows, among the first ``stop`` times."""
        times = as_numbers(self.times[:stop])
        if self.nodes is None:
            return np.diff(times)
        rows = (self.codes < len(times)) & (self.nodes % (self.nodes.max() // 50 + 1) == 0)  # 50 nodes tell enough.
        nodes, codes = np.divmod(np.unique(self.nodes[rows] * np.int64(len(times)) + self.codes[rows]), len(times))
        return np.diff(times[codes])[np.diff(nodes) == 0]

    def usual_gap(self, stop: int | None = None) -> float:
        """Their median; infinite if no node has two rows."""
        return float(np.median(gaps)) if len(gaps := self.gaps(stop)) else np.inf

    def have_readings(self) -> np.ndarray:
        """For each of ``times``."""
        return np.bincount(self.codes[self.filled], minlength=len(self.times)) > 0

    def first_row(self, marked: np.ndarray) -> int:
        """The first row with a reading at one of the ``marked`` times."""
        return int(np.argmax(marked[self.codes] & self.filled))

    def before(self, stop: int) -> tuple["Stamps", np.ndarray]:
        """Those of the first ``stop`` times, and the rows that have them."""
        rows = np.flatnonzero(self.codes < stop)
        nodes = None if self.nodes is None else self.nodes[rows]
        return Stamps(self.table, self.codes[rows], self.times[:stop], nodes, self.filled[rows]), rows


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
