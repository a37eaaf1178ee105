"""Adds to a series the values that are known ahead, or up to the present: for all nodes or for each."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.series.categories import choose_categories, encode_categories, holds_words
from data_pipelines.series.cells import one_row_each
from data_pipelines.series.grid import FEW
from data_pipelines.series.layouts import NODE_HEADINGS
from data_pipelines.series.node_files import with_file_names
from data_pipelines.series.period import MONTHLY, parse_period, period_length
from data_pipelines.series.rows import Stamps
from data_pipelines.series.series import MAX_READINGS, READINGS, Known, KnownColumn, Series, is_among
from data_pipelines.series.service_calendar import DAY
from data_pipelines.series.snapping import snap
from data_pipelines.series.splits import training_steps
from data_pipelines.series.steps import find_monthly_period, find_period, future_times, grid_steps
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.joining import join_tables
from data_pipelines.tables.kinds import categories_of
from data_pipelines.tables.names import fold, positions
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.numbers import read_columns
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import Table
from data_pipelines.tables.time_columns import TIME_HEADINGS, beside, find_times
from data_pipelines.tables.times import as_numbers, read_times_like

HOLIDAY = "holiday"  # the variable that a list of dates gives


@dataclass(frozen=True)
class Covariate:
    """``values`` is ``[times, nodes or 1]``. ``period`` is the usual gap between its rows; None for listed days."""

    source: str
    name: str
    times: pd.Index
    values: np.ndarray
    period: float | None

    def at(self, times: pd.Index, hold: float | None) -> np.ndarray:
        """A row holds for ``hold`` from its time on. Whole days follow the local clock, whatever their length."""
        ours, theirs = self.times, times
        if isinstance(times, pd.DatetimeIndex) and (hold is None or hold % DAY == 0):
            ours, theirs = pd.DatetimeIndex(ours).tz_localize(None), times.tz_localize(None)
        start, wanted = as_numbers(ours), as_numbers(theirs)
        row = np.searchsorted(start, wanted, side="right") - 1
        held = (row >= 0) & (wanted - start[row] < (hold or DAY) * (1 - 1e-9))
        values = np.where(held[:, None], self.values[row], np.nan)
        return np.nan_to_num(values) if hold is None else values

    def check_span(self, values: np.ndarray, times: pd.Index) -> None:
        if np.isnan(values[: len(times)]).all():
            span = f"from {times[0]} to {times[-1]}"
            raise DataError(f"{self.source} has no {quote(self.name)} {span}, the span of the series.")


def with_past(
    series: Series,
    past: Sources,
    format: TableFormat,
    sentinels: Sequence[float] = (),
    inputs: Sequence[str] | None = None,
    train_steps: int | None = None,
) -> Series:
    """Adds variables that are known only up to the present, as inputs.

    Words get the categories among a trained model's ``inputs``, or else those of the first ``train_steps`` steps.
    """
    parts, names = [series.values], list(series.variables)
    longest = step = period_length(series.period)
    if isinstance(series.period, str) and parse_period(series.period).calendar and len(series.times) > 1:
        longest = float(np.median(np.diff(as_numbers(series.times))))  # It may have only each third hour.
    for each in _Reader(series, format, sentinels, inputs, train_steps).read(past, "past"):
        if each.period is None or (each.period > longest and len(each.times) > 2):
            raise DataError(
                f"{each.source} has fewer rows than the series has steps, so a row might sum up hours still to come. "
                "Give its values at each step, from when they were known, or pass it as known."
            )
        if fold(each.name) in map(fold, names):
            raise DataError(f"{each.source} gives {quote(each.name)}, which the series has too. Rename one.")
        each.check_span(values := each.at(series.times, step), series.times)
        parts.append(torch.from_numpy(values).expand(-1, len(series.nodes))[:, :, None])
        names.append(each.name)
    return replace(series, values=torch.cat(parts, 2).to(READINGS), variables=tuple(names))


def with_known(
    series: Series,
    known: Sources,
    horizon: int,
    format: TableFormat,
    sentinels: Sequence[float] = (),
    trained: Sequence[KnownColumn] | None = None,
    train_steps: int | None = None,
) -> Series:
    """Adds variables that are known ahead, for the series' steps and ``horizon`` more.

    Words get the categories among the columns that a model was ``trained`` on, or else those of the first
    ``train_steps`` steps. For a trained model alone, it gives those columns, and a few rows need not show their period.
    """
    to_train = trained is None or train_steps is not None
    if to_train and horizon > len(series.times):
        steps = f"{len(series.times):,} steps"
        raise DataError(f"The series has {steps}: too few to train with dataset.horizon={horizon}. Lower it.")
    names = None if trained is None else [column.name for column in trained]
    found = {fold(x.name): x for x in _Reader(series, format, sentinels, names, train_steps).read(known, "known")}
    times = series.times.append(future_times(series.times[-1], series.period, horizon))
    if trained is None or to_train:
        step = period_length(series.period)
        trained = [KnownColumn(x.name, None if x.period is None else max(x.period, step)) for x in found.values()]
    parts = []
    for column in trained:
        if (each := found.get(fold(column.name))) is None:
            hint = did_you_mean(column.name, [x.name for x in found.values()])
            raise DataError(f"The known values lack {quote(column.name)}, which the model reads.{hint}")
        parts.append(values := each.at(times, None if each.name == HOLIDAY and each.period is None else column.hold))
        if to_train:
            each.check_span(values, series.times)
            if (share := np.isnan(values[: len(series.times)]).all(1).mean()) > 0.1:
                lacks = f"lacks {quote(each.name)} at {share:.0%} of the series' steps"
                warnings.warn(f"{each.source} {lacks}. Its mean stands in there.", stacklevel=2)
    stacked = torch.from_numpy(np.stack(np.broadcast_arrays(*parts), 2))
    return replace(series, known=Known(stacked.to(READINGS), tuple(trained)))


def check_horizon(series: Series, horizon: int, heard: Tensor) -> None:
    """Refuses known values with a hole in the horizon. Of single nodes, only those that ``heard`` marks count."""
    assert series.known is not None
    holes = series.known.values[-horizon:].isnan()
    holes = holes & (heard[:, None] if holes.shape[1] > 1 and heard.any() else True)
    if holes.any():
        step, node, column = holes.nonzero()[0].tolist()
        times = future_times(series.times[-1], series.period, horizon)
        whose = f" for node {quote(series.nodes[node])}" * (holes.shape[1] > 1)
        raise DataError(
            f"The known values lack {quote(series.known.columns[column].name)}{whose} at {times[step]}. "
            f"A forecast needs them all, from {times[0]} to {times[-1]}."
        )


@dataclass(frozen=True)
class _Reader:
    """Reads the tables that go with ``series``. A model's ``trained`` variables keep their types and categories."""

    series: Series
    format: TableFormat
    sentinels: Sequence[float]
    trained: Sequence[str] | None
    train_steps: int | None

    def read(self, sources: Sources, role: str) -> list[Covariate]:
        """The variables of all tables, in the order of their names. Files with the same headings are one table."""
        known = [*TIME_HEADINGS, *map(str, self.format.time_columns)]
        alike: dict[frozenset[str], list[Table]] = {}
        for table in read_tables(sources, replace(self.format, header_line=None), role, known, narrowest=1):
            table = with_node_column(table, self.format, self.series.nodes)
            alike.setdefault(frozenset(map(fold, table.columns)) - {""}, []).append(table)
        found = [each for parts in alike.values() for each in self._variables(*self._stamps(join_tables(parts)))]
        if (twice := pd.Index([fold(each.name) for each in found]).duplicated()).any():
            again = found[twice.argmax()]
            cause = f"{again.source} gives {quote(again.name)}, which another table gives too."
            raise DataError(f"{cause} Rename or join them.")
        return sorted(found, key=lambda each: fold(each.name))

    def _stamps(self, table: Table) -> tuple[Stamps, list[str]]:
        """The rows' times and nodes, and the headings of the other columns."""
        format, nodes = self.format, self.series.nodes
        node = table.find([format.node_heading, *NODE_HEADINGS])
        # Files that are named after nodes, and have no column of nodes, hold each that node's values.
        by_file = bool(table.parts) if format.node_from_file is None else format.node_from_file
        if by_file and not node and all(file.path for file in table.files):
            named = with_file_names(table, [], format, nodes)
            table, node = (named, "node") if named.columns["node"].isin(nodes).any() else (table, None)
        time_columns = find_times(table, beside(table, format))
        if not time_columns or not len(table) or looks_like_date(time_columns[0]):
            raise DataError(f'{table.name} needs a line of headings with "time" or "date", and rows below it.')
        groups, names = (None, []) if node is None else table.names(node)
        codes, times = read_times_like(table, time_columns, format, self.series.times, groups)
        if groups is not None and set(nodes).isdisjoint(names):
            cause = f"node {quote(names[0])} is not in the series, nor is any other.{did_you_mean(names[0], nodes)}"
            raise table.error(np.argmax(groups == 0), cause)
        return Stamps(table, codes, times, groups, names, np.ones(len(table), bool)), table.others(node, *time_columns)

    def _variables(self, stamps: Stamps, others: list[str]) -> list[Covariate]:
        table, times = stamps.table, stamps.times
        steps, distinct = self._snapped(stamps).factorize(sort=True)
        are_days = isinstance(times, pd.DatetimeIndex) and (times == times.normalize()).all()
        period = self._period(times if are_days else distinct, are_days)
        # In a list of holidays, words are the days' names, and a model's HOLIDAY may come from those.
        typed = [name for name in self.trained or () if fold(name) != HOLIDAY]
        words = [name for name in others if holds_words(table, name, typed)]
        columns, is_calendar = [name for name in others if name not in words], are_days and _mostly_filled(times)
        are_names = self.trained is None and are_days and (period is None or not (columns or is_calendar))
        training = self._in_training(times)[stamps.codes]
        categories = choose_categories(stamps, [] if are_names else words, self.trained, training)
        # Each name's node, or -1 for one that the series lacks.
        places = np.zeros(1, int) if stamps.nodes is None else positions(stamps.names, self.series.nodes)
        width, count = 1 if stamps.nodes is None else len(self.series.nodes), sum(map(len, categories.values()))
        if max(len(distinct) * width, len(table)) * max(len(columns) + count, 1) > MAX_READINGS:
            raise DataError(f"{table.name} spans more than the limit of {MAX_READINGS:,} values. Use a part of it.")

        read = read_columns(table, columns, self.format.decimal).T
        # 0 is a value of most covariates, whatever it means among the readings.
        numbers = dict(zip(columns, np.where(is_among(read, self.sentinels) & (read != 0), np.nan, read), strict=True))
        for name, variables in categories.items():
            numbers |= encode_categories(table, name, variables)
        if not numbers and not are_days:
            raise DataError(f"{table.name} has no column of numbers or of categories, and is no list of dates.")
        if not numbers:
            numbers, period = {HOLIDAY: _listed_days(table, words if is_calendar else [])}, None
        elif notes := sorted(set(words) - set(categories)):
            table.warn(f"left out {quote(', '.join(notes))}: free text, dates, or one word.")

        rule = "mean" if self.format.rule == "sum" else self.format.rule  # A sum of temperatures would mean nothing.
        step, node, rows = one_row_each(stamps, steps[stamps.codes], np.stack(list(numbers.values()), 1), rule)
        values, wanted = np.full((len(numbers), len(distinct), width), np.nan), places[node] >= 0
        values[:, step[wanted], places[node[wanted]]] = rows[wanted].T
        return [Covariate(table.name, name, distinct, x, period) for name, x in zip(numbers, values, strict=True)]

    def _snapped(self, stamps: Stamps) -> pd.Index:
        """Stamps move as the readings' do. Rows that come several times a step are not late ones, and stay."""
        series = self.series
        is_finer = self.format.step is None and stamps.usual_gap() < 0.8 * period_length(series.period)
        if is_finer or grid_steps(series.times, series.period) is None:
            return stamps.times
        return snap(stamps.times, series.period, self.format)

    def _period(self, times: pd.Index, are_days: bool) -> float | None:
        """The usual gap between the rows of the training period, or between all if those are few."""
        if (self.trained is None or self.train_steps) and (training := self._in_training(times)).sum() >= FEW:
            times = times[training]
        if len(times) < 2:
            return 0
        spacing = find_monthly_period(times) or find_period(times)
        length = period_length(spacing)
        if are_days and length > DAY and grid_steps(times, spacing) is None:
            return None  # scattered days, such as holidays with a flag beside each
        if isinstance(spacing, str) and length > period_length(self.series.period):
            offset = parse_period(spacing).offset
            return 31 * DAY * offset.n if offset.rule_code in MONTHLY else length  # to the end of the longest month
        return length

    def _in_training(self, times: pd.Index) -> np.ndarray:
        steps = self.train_steps or training_steps(self.series.times)
        return np.asarray(times <= self.series.times[max(steps, 1) - 1])


def _listed_days(table: Table, words: list[str]) -> np.ndarray:
    """1 for each row; but a calendar, which has a row for every day, lists only the days that have some ``words``."""
    marks = [categories_of(table, name)[0] >= 0 for name in words]
    return np.any([mark for mark in marks if not mark.all()] or [np.ones(len(table), bool)], axis=0).astype(np.float64)


def _mostly_filled(days: pd.Index) -> bool:
    steps = grid_steps(days, find_period(days)) if len(days) > 2 else None
    return steps is not None and len(days) > 2 / 3 * (steps[-1] + 1)
