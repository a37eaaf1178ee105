"""Places local times in their zone, across clock changes."""

import numpy as np
import pandas as pd

from data_pipelines.tables.table import Table


def localize(
    table: Table, codes: np.ndarray, local: pd.DatetimeIndex, zone: str, groups: np.ndarray | None
) -> tuple[np.ndarray, pd.DatetimeIndex]:
    """Gives ``local[codes]``, the times of a table's rows, as codes and times in ``zone``.

    The two passes through an hour that the clocks repeat are told apart by the order of each group's rows.
    """
    early, late = (
        local.tz_localize(zone, ambiguous=np.full(len(local), summer), nonexistent="NaT") for summer in (True, False)
    )
    if early.hasnans:
        row = np.argmax(early.isna()[codes])
        cause = f"{local[codes[row]]} does not exist in {zone}: the clocks skipped it."
        raise table.error(row, f"{cause} Correct it, or dataset.timezone.")
    repeated = np.flatnonzero(early != late)
    days, codes = local.normalize(), codes.copy()
    second = np.zeros(len(codes), dtype=bool)
    for day in days[repeated].unique():
        rows = np.flatnonzero((days == day)[codes])
        both = pd.DataFrame({"early": early[codes[rows]], "late": late[codes[rows]]}, index=rows)
        both["group"] = 0 if groups is None else groups[rows]
        passes = _second_pass(both)
        if passes is None:
            passes = _second_pass(both[::-1])
        if passes is not None:
            second[passes] = True
        elif (twice := both.duplicated() & (both.early != both.late)).any():
            row = rows[twice.argmax()]
            raise table.error(
                row,
                f"{local[codes[row]]} comes twice in {zone}, and the rows are not in an order that tells "
                "which is which. Put that day's rows in the order of recording, or write times with offsets.",
            )
    codes[second] = len(local) + np.searchsorted(repeated, codes[second])
    return codes, pd.DatetimeIndex(early.append(late[repeated]))


def _second_pass(both: pd.DataFrame) -> pd.Index | None:
    """The rows from where each group's clock steps back; None if time does not then rise throughout."""
    zero = pd.Timedelta(0)
    ambiguous = both[both.early != both.late]
    back = ambiguous.groupby("group").early.diff() <= zero
    rows = ambiguous.index[back.groupby(ambiguous.group).cummax()]
    times = both.early.mask(both.index.isin(rows), both.late)
    return None if (times.groupby(both.group).diff() < zero).any() else rows
