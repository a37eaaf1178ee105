"""Tells the stated steps that their rows cover in part only, and what a row that is absent from a sum stands for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.series.period import period_length, stated_period
from data_pipelines.series.rows import Grid, Stamps
from data_pipelines.series.series import RowPattern
from data_pipelines.series.service_calendar import DAY, ServiceCalendar
from data_pipelines.series.snapping import ROUND_STEPS, to_step_start
from data_pipelines.series.steps import step_ends
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.times import as_numbers

REGULAR = 2 / 3  # The share of a meter's gaps that have its usual length.
WHOLE = 0.995  # The share of its rows with which a sum counts as whole.
JUDGED_STEPS, JUDGED_NODES, MAX_SLOTS = 50, 200, 5_000_000


def with_absent_rows(format: TableFormat, stamps: Stamps, amounts: np.ndarray, known: RowPattern | None) -> TableFormat:
    """Settles what a row that is absent from a sum stands for, unless the user has. A model's pattern is ``known``."""
    if format.absent_rows is not None or format.step is None or format.rule != "sum":
        return format
    period = stated_period(format.step, isinstance(stamps.times, pd.DatetimeIndex))
    is_zero = holds_transactions(stamps, amounts, period) if known is None else known.absent_is_zero
    return replace(format, absent_rows="zero" if is_zero else "missing")


def holds_transactions(stamps: Stamps, amounts: np.ndarray, period: str | float) -> bool:
    """Whether rows are written when something happens, and not at fixed times as a meter's are.

    ``amounts`` is ``[rows, targets]``, and ``period`` the step that they are summed over.
    """
    node = np.zeros(len(stamps.codes), int) if stamps.nodes is None else stamps.nodes
    times, amounts = as_numbers(stamps.times), amounts[~np.isnan(amounts)]
    rows = pd.DataFrame({"node": node, "code": stamps.codes})[node % (node.max() // JUDGED_NODES + 1) == 0]
    if rows.duplicated().mean() > 1 / 4:
        return True
    if len(times) < 3 or not len(amounts) or (_is_regular(np.diff(times)) and np.mean(amounts == 0) > 0.01):
        return False  # A table that writes its zeros leaves none out.
    steps, irregular, holes = to_step_start(stamps.times, period).factorize()[0], [], 0
    for _, own in rows.groupby("node")["code"]:
        if len(gaps := np.diff(times[codes := pd.unique(np.sort(own))])) >= 3:
            counts = np.unique(steps[codes], return_counts=True)[1]
            steady = len(counts) > 2 and np.median(counts) > 1 and np.mean(counts == np.median(counts)) >= REGULAR
            irregular.append(not (_is_regular(gaps) or steady))
            holes += int((gaps > 1.5 * np.median(gaps)).sum())
    if irregular and np.mean(irregular) >= 1 / 4:
        return True
    # Daily counts that are often 1 and never 0 have had their zeros left out.
    is_daily = isinstance(period, str) and stamps.usual_gap() > 0.9 * DAY
    return bool(is_daily and holes >= 3 and (amounts % 1 == 0).all() and 0.02 < np.mean(amounts == 1) < 0.9)


def row_pattern(stamps: Stamps, grid: Grid, format: TableFormat, known: RowPattern | None) -> RowPattern | None:
    """How rows come within a stated step: as ``known``, or else as these do. ``format.absent_rows`` is settled."""
    is_zero, margins = format.absent_rows == "zero", None
    if format.step is None:
        return None
    if known is not None:
        return replace(known, absent_is_zero=is_zero)
    if (found := _margins(stamps, grid, is_zero)) is not None:
        (before, after), gap = found
        margins = _longest_usual(before[1:], gap), _longest_usual(after[:-1], gap)
    if format.rule != "sum" or is_zero:
        return RowPattern(margins, is_zero)
    gaps = _gaps_by_node(stamps, *stamps.distinct(np.ones(len(stamps.codes), bool)), None)
    if np.isnan(gaps).all():
        return RowPattern(margins)
    hours = _hours(stamps.times, gap := float(np.nanmin(gaps)), grid.period)
    return RowPattern(margins, False, gap, None if hours is None else str(hours))


def partial_ends(stamps: Stamps, grid: Grid, pattern: RowPattern) -> tuple[bool, bool]:
    """Whether the rows start later in their first step, and stop earlier in their last, than the ``pattern`` has it."""
    if pattern.margins is None or not stamps.filled.any():
        return False, False
    before, after = _uncovered(stamps, grid, stamps.filled)
    if len(before) > 2 and not before.any() and (after > 0.9 * period_length(grid.period)).all():
        return False, False  # The rows have been combined already.
    return bool(before[0] > pattern.margins[0]), bool(after[-1] > pattern.margins[1])


def without_partial_ends(stamps: Stamps, grid: Grid, pattern: RowPattern) -> Grid:
    """A step that has begun before the first row, or is not over at the last, is no example to learn from.

    That is judged by the steps beside those two.
    """
    if (found := _margins(stamps, grid, pattern.absent_is_zero)) is None:
        return grid
    (before, after), gap = found
    starts_late = before[0] > _longest_usual(before[1:JUDGED_STEPS], gap)
    stops_early = after[-1] > _longest_usual(after[-JUDGED_STEPS:-1], gap)
    used = np.unique(grid.steps[grid.steps >= 0])
    kept = used[int(starts_late) : len(used) - int(stops_early)]
    if len(kept) in (0, len(used)):
        return grid
    steps = " and ".join(map(str, grid.times[np.setdiff1d(used, kept)]))
    stamps.table.warn(f"the rows cover the step at {steps} only in part, so it is not trained on.")
    inside = (grid.steps >= kept[0]) & (grid.steps <= kept[-1])
    return replace(grid, times=grid.times[kept[0] : kept[-1] + 1], steps=np.where(inside, grid.steps - kept[0], -1))


def lacks_rows(stamps: Stamps, grid: Grid, filled: np.ndarray, pattern: RowPattern) -> np.ndarray:
    """``[steps, nodes or 1]``: where a meter has some of its rows but not all. ``filled`` marks its readings."""
    node, code = stamps.distinct(filled & (grid.steps >= 0))
    gaps = _gaps_by_node(stamps, node, code, pattern.gap)
    step = np.zeros(len(stamps.times), np.int64)
    step[stamps.codes] = grid.steps
    counts = np.bincount(step[code] * len(gaps) + node, minlength=len(grid.times) * len(gaps)).reshape(-1, len(gaps))
    # Months differ in length, so a quotient that is nearly whole counts as that.
    due = np.floor(_open_lengths(grid, pattern)[:, None] / gaps + 1 / 4)
    # A node with shorter hours than the others has as many rows in most steps, and never more.
    most = counts.max(0)
    is_limit = (counts == most).sum(0) >= np.maximum((counts > 0).sum(0) / 2, 2)
    return (counts > 0) & (counts < WHOLE * np.where(is_limit, np.minimum(due, most), due))


def _is_regular(gaps: np.ndarray) -> bool:
    return bool(np.mean(np.abs(gaps / np.quantile(gaps, 0.5, method="lower") - 1) < 0.2) >= REGULAR)


def _uncovered(stamps: Stamps, grid: Grid, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step that has any of the marked ``rows``, the time before the first of them and after the last."""
    step = np.full(len(stamps.times), -1)
    step[stamps.codes[rows]] = grid.steps[rows]
    stamped = pd.Series(as_numbers(stamps.times)[step >= 0]).groupby(step[step >= 0]).agg(["min", "max"])
    starts = grid.times[stamped.index.to_numpy()]
    return stamped["min"].to_numpy() - as_numbers(starts), step_ends(starts, grid.period) - stamped["max"].to_numpy()


def _margins(stamps: Stamps, grid: Grid, is_zero: bool) -> tuple[tuple[np.ndarray, np.ndarray], float] | None:
    """What ``_uncovered`` gives, and the usual gap between rows; None unless steps have several."""
    gap = float(np.median(np.diff(as_numbers(stamps.times)))) if is_zero and len(stamps.times) > 1 else np.inf
    gap = gap if is_zero else stamps.usual_gap()
    if gap >= period_length(grid.period) / 1.5 or len(np.unique(grid.steps[grid.steps >= 0])) < 2:
        return None
    return _uncovered(stamps, grid, grid.steps >= 0), gap


def _longest_usual(uncovered: np.ndarray, gap: float) -> float:
    middle, high = np.quantile(uncovered, [0.5, 0.9])
    return float(high + 2 * (high - middle) + gap / 2)


def _gaps_by_node(stamps: Stamps, node: np.ndarray, code: np.ndarray, least: float | None) -> np.ndarray:
    """The usual gap between each node's distinct rows. Of a few gaps it is the shortest, and of one ``least``."""
    own = np.diff(node) == 0
    found = pd.Series(np.diff(as_numbers(stamps.times)[code])[own]).groupby(node[1:][own])
    size = found.size()
    gaps = found.quantile(0.5, interpolation="lower").where(size >= 20, found.min()).where(size > bool(least))
    usual = gaps.reindex(range(1 if stamps.nodes is None else stamps.nodes.max() + 1)).to_numpy(np.float64)
    if isinstance(stamps.times, pd.DatetimeIndex):
        steps = ROUND_STEPS.total_seconds().to_numpy()
        misfit = np.nan_to_num(np.abs(np.log(usual[:, None] / steps)), nan=1)
        usual = np.where(misfit.min(1) < 0.08, steps[misfit.argmin(1)], usual)
    return usual if least is None else np.fmax(usual, least)


def _slots(first: pd.Timestamp, last: pd.Timestamp, gap: float) -> pd.DatetimeIndex | None:
    if (last - first).total_seconds() / gap > MAX_SLOTS:
        return None
    return pd.date_range(first, last, freq=pd.Timedelta(gap, "s"))


def _hours(times: pd.Index, gap: float, period: str | float) -> ServiceCalendar | None:
    """The hours in which meters write, if they pause within a step."""
    if not isinstance(times, pd.DatetimeIndex) or gap < 60 or DAY % gap or gap > period_length(period) / 1.5:
        return None
    seen = (times.tz_localize(None) + pd.Timedelta(gap / 10, "s")).floor(pd.Timedelta(gap, "s"))
    slots = _slots(seen.min(), seen.max(), gap)
    return None if slots is None or (has_rows := slots.isin(seen)).all() else ServiceCalendar.learn(slots, has_rows)


def _open_lengths(grid: Grid, pattern: RowPattern) -> np.ndarray:
    """For how long meters write in each step."""
    starts, ends = as_numbers(grid.times), step_ends(grid.times, grid.period)
    if pattern.hours and pattern.gap:
        first, last = grid.times[0], grid.times[-1] + pd.Timedelta(ends[-1] - starts[-1], "s")
        # Days follow the local clock.
        slots = _slots(first, last, pattern.gap) if pattern.gap < DAY else pd.date_range(first, last, freq="D")
        if slots is not None:
            open_slots = as_numbers(slots[ServiceCalendar.parse(pattern.hours).is_open(slots)])
            return (open_slots.searchsorted(ends) - open_slots.searchsorted(starts)) * pattern.gap
    return ends - starts
