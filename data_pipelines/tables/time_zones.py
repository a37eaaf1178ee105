"""Places local times in their zone, across clock changes."""

import numpy as np
import pandas as pd

from data_pipelines.tables.table import Table


def localize(table: Table, local: pd.DatetimeIndex, zone: str, groups: np.ndarray | None) -> pd.DatetimeIndex:
    """Gives the ``local`` time of each row in ``zone``.

    The two passes through an hour that the clocks repeat are told apart by the order of each group's rows. pandas'
    own inference would refuse a lone pass, rows that run backwards, and nodes that take turns.
    """
    early, late = (local.tz_localize(zone, np.full(len(local), summer), "NaT") for summer in (True, False))
    for row in np.flatnonzero(early.isna()):
        cause = f"{local[row]} does not exist in {zone}: the clocks skipped it."
        raise table.error(row, f"{cause} Correct it, or dataset.timezone.")
    rows = pd.DataFrame({"early": early, "late": late, "group": 0 if groups is None else groups})
    days, second = local.normalize(), np.zeros(len(local), dtype=bool)
    for _, day in rows[(changing := days.isin(days[early != late]))].groupby(days[changing]):
        if (passes := _second_pass(day)) is not None or (passes := _second_pass(day[::-1])) is not None:
            second[passes] = True
        elif (twice := day.duplicated() & (day.early != day.late)).any():
            raise table.error(
                int(twice.idxmax()),
                f"{local[twice.idxmax()]} comes twice in {zone}, and the rows are not in an order that tells "
                "which is which. Put that day's rows in the order of recording, or write times with offsets.",
            )
    return early.where(~second, late)


def _second_pass(day: pd.DataFrame) -> pd.Index | None:
    """The rows from where each group's clock steps back; None if time does not then rise throughout."""
    ambiguous, zero = day[day.early != day.late], pd.Timedelta(0)
    rows = ambiguous.index[(ambiguous.groupby("group").early.diff() <= zero).groupby(ambiguous.group).cummax()]
    times = day.early.mask(day.index.isin(rows), day.late)
    return None if (times.groupby(day.group).diff() < zero).any() else rows
