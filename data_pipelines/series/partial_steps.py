"""Tells the stated steps that their rows cover in part only, and what a row that is absent from a sum stands for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.series.period import parse_period, stated_period
from data_pipelines.series.series import RowPattern
from data_pipelines.series.service_calendar import DAY, ServiceCalendar
from data_pipelines.series.snapping import ROUND_STEPS, to_step_start
from data_pipelines.series.stamps import Grid, Stamps
from data_pipelines.series.times import future_times, period_length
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


def learn_pattern(stamps: Stamps, grid: Grid, format: TableFormat) -> RowPattern:
    """From the rows of the training period. ``format.absent_rows`` is settled, if they are summed."""
    is_zero, margins = format.absent_rows == "zero", None
    if (found := _margins(stamps, grid, is_zero)) is not None:
        (before, after), gap = found
        margins = _longest_usual(before[1:], gap), _longest_usual(after[:-1], gap)
    if format.rule != "sum" or is_zero:
        return RowPattern(margins, is_zero)
    gaps = _gaps_by_node(stamps, *_distinct_rows(stamps, np.ones(len(stamps.codes), bool)), None)
    if np.isnan(gaps).all():
        return RowPattern(margins)
    hours = _hours(stamps.times, gap := float(np.nanmin(gaps)), grid.period)
    return RowPattern(margins, False, gap, None if hours is None else str(hours))


def partial_ends(stamps: Stamps, grid: Grid, pattern: RowPattern, own_margins: bool) -> tuple[bool, bool]:
    """Whether the rows start late in their first step, and stop early in their last.

    That is judged by the ``pattern``, or with ``own_margins`` by the steps beside those two.
    """
    if own_margins:
        if (found := _margins(stamps, grid, pattern.absent_is_zero)) is None:
            return False, False
        (before, after), gap = found
        margins = _longest_usual(before[1:JUDGED_STEPS], gap), _longest_usual(after[-JUDGED_STEPS:-1], gap)
    elif pattern.margins is None or not stamps.filled.any():
        return False, False
    else:
        (before, after), margins = _uncovered(stamps, grid, stamps.filled), pattern.margins
        if len(before) > 2 and not before.any() and (after > 0.9 * period_length(grid.period)).all():
            return False, False  # The rows have been combined already.
    return bool(before[0] > margins[0]), bool(after[-1] > margins[1])


def lacks_rows(stamps: Stamps, grid: Grid, filled: np.ndarray, pattern: RowPattern) -> np.ndarray:
    """``[steps, nodes or 1]``: where a meter has some of its rows but not all. ``filled`` marks its readings."""
    node, code = _distinct_rows(stamps, filled & (grid.steps >= 0))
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


def _ends(starts: pd.Index, period: str | float) -> pd.Index:
    if not isinstance(period, str):
        return starts + period
    if not (grid := parse_period(period)).by_date:
        return starts + grid.offset
    every = starts[:1].append(future_times(starts[0], grid.frequency, _count(starts, period)))
    return every[every.searchsorted(starts, "right")]


def _count(starts: pd.Index, period: str) -> int:
    return int(1.1 * (starts[-1] - starts[0]).total_seconds() / period_length(period)) + 2


def _uncovered(stamps: Stamps, grid: Grid, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step that has any of the marked ``rows``, the time before the first of them and after the last."""
    step = np.full(len(stamps.times), -1)
    step[stamps.codes[rows]] = grid.steps[rows]
    stamped = pd.Series(as_numbers(stamps.times)[step >= 0]).groupby(step[step >= 0]).agg(["min", "max"])
    starts = grid.times[stamped.index.to_numpy()]
    ends = as_numbers(_ends(starts, grid.period))
    return stamped["min"].to_numpy() - as_numbers(starts), ends - stamped["max"].to_numpy()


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


def _distinct_rows(stamps: Stamps, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The node and the time of the marked ``rows``, each pair once and in that order."""
    node = 0 if stamps.nodes is None else stamps.nodes[rows]
    keys = np.sort(node * np.int64(len(stamps.times)) + stamps.codes[rows])  # Far faster than np.unique.
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(stamps.times))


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
    starts, ends = grid.times, _ends(grid.times, grid.period)
    if pattern.hours and pattern.gap:
        slots = _slots(starts[0], ends[-1], pattern.gap) if pattern.gap < DAY else None
        if pattern.gap >= DAY:  # Days follow the local clock.
            slots = pd.date_range(starts[0], ends[-1], freq="D")
        if slots is not None:
            slots = slots[ServiceCalendar.parse(pattern.hours).is_open(slots)]
            return (slots.searchsorted(ends) - slots.searchsorted(starts)) * pattern.gap
    return as_numbers(ends) - as_numbers(starts)
