"""Reads tables of covariates: values for all nodes or for each, at times of their own."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.categories import encode_categories, find_categories, trained_categories
from data_pipelines.series.grid import FEW, Stamps, snap
from data_pipelines.series.layouts import NODE_HEADINGS
from data_pipelines.series.period import MONTHLY, parse_period
from data_pipelines.series.repeats import one_row_each
from data_pipelines.series.series import Series, is_among
from data_pipelines.series.service_calendar import DAY
from data_pipelines.series.times import find_monthly_period, find_period, grid_steps, period_length
from data_pipelines.series.user_files import MAX_READINGS
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.joining import file_names, join_tables
from data_pipelines.tables.kinds import categories_of, input_kind
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import TEXT, Table, fold, quote
from data_pipelines.tables.time_columns import beside
from data_pipelines.tables.times import TIME_HEADINGS, as_numbers, expect_numbers, find_times, read_times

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


@dataclass(frozen=True)
class CovariateReader:
    """Reads the tables that go with ``series``.

    Attributes:
        role: What messages call them.
        sentinels: Numbers that stand for no value.
        train_steps: How many steps of the series are for training. Categories are learned from those.
        trained: The variables of a model that is trained already. Its categories are used then.
    """

    series: Series
    role: str
    format: TableFormat
    sentinels: Sequence[float]
    train_steps: int
    trained: Sequence[str] | None

    def read(self, sources: Sources) -> list[Covariate]:
        """The variables of all tables, in the order of their names. Files with the same headings are one table."""
        known = [*TIME_HEADINGS, *map(str, self.format.time_columns)]
        alike: dict[frozenset[str], list[Table]] = {}
        for table in read_tables(sources, replace(self.format, header_line=None), self.role, known, narrowest=1):
            table = with_node_column(table, self.format, self.series.nodes)
            alike.setdefault(frozenset(map(fold, table.columns)) - {""}, []).append(table)
        found = [each for parts in alike.values() for each in self._variables(self._joined(parts))]
        if (twice := pd.Index([fold(each.name) for each in found]).duplicated()).any():
            again = found[twice.argmax()]
            cause = f"{again.source} gives {quote(again.name)}, which another table gives too."
            raise DataError(f"{cause} Rename or join them.")
        return sorted(found, key=lambda each: fold(each.name))

    def _joined(self, parts: list[Table]) -> Table:
        """Files that are named after nodes, and have no column of nodes, hold each that node's values."""
        table = join_tables(parts)
        wanted = len(parts) > 1 if self.format.node_from_file is None else self.format.node_from_file
        if not wanted or self._node_column(table) or any(part.path is None for part in parts):
            return table
        names = file_names(parts, self.format, self.series.nodes)
        if set(self.series.nodes).isdisjoint(names):
            return table
        nodes = pd.Series(names, dtype=TEXT).repeat(list(map(len, parts))).reset_index(drop=True)
        return replace(table, columns=table.columns | {"node": nodes})

    def _node_column(self, table: Table) -> str | None:
        return table.find([self.format.node_heading, *NODE_HEADINGS])

    def _variables(self, table: Table) -> list[Covariate]:
        stamps, names, others = self._stamps(table)
        places, width = self._places(table, stamps.nodes, names)
        times = self._snapped(stamps)
        steps, distinct = times.factorize(sort=True)
        words = [name for name in others if not self._is_number(table, name)]
        are_days = isinstance(stamps.times, pd.DatetimeIndex) and (stamps.times == stamps.times.normalize()).all()
        period = self._period(stamps.times if are_days else distinct, are_days)
        # In a list of holidays, words are the days' names.
        is_calendar = are_days and _mostly_filled(stamps.times)
        is_list = are_days and (period is None or (len(words) == len(others) and not is_calendar))
        categories = self._categories(stamps, others if self.trained else words * (not is_list))
        columns = [name for name in others if name not in words and name not in categories]
        count = len(columns) + sum(map(len, categories.values()))
        if max(len(distinct) * width, len(table)) * max(count, 1) > MAX_READINGS:
            raise DataError(f"{table.name} spans more than the limit of {MAX_READINGS:,} values. Use a part of it.")

        decimal = find_decimal(table, columns, self.format.decimal)
        numbers = {name: read_numbers(table, name, decimal) for name in columns}
        # 0 is a value of most covariates, whatever it means among the readings.
        blank = [value for value in self.sentinels if value]
        numbers = {name: np.where(is_among(x, blank), np.nan, x) for name, x in numbers.items()}
        for name, variables in categories.items():
            numbers |= encode_categories(table, name, variables)
        if not numbers and not are_days:
            raise DataError(f"{table.name} has no column of numbers or of categories, and is no list of dates.")
        if not numbers:
            numbers, period = {HOLIDAY: _listed_days(table, words if is_calendar else [])}, None
        elif notes := sorted(set(words) - set(categories)):
            warnings.warn(
                f"{table.name}: left out {quote(', '.join(notes))}: free text, dates, or one word.", stacklevel=4
            )

        rule = "mean" if self.format.rule == "sum" else self.format.rule  # A sum of temperatures would mean nothing.
        step, node, rows = one_row_each(stamps, steps[stamps.codes], names, np.stack(list(numbers.values()), 1), rule)
        values, wanted = np.full((len(numbers), len(distinct), width), np.nan), places[node] >= 0
        values[:, step[wanted], places[node[wanted]]] = rows[wanted].T
        return [Covariate(table.name, name, distinct, x, period) for name, x in zip(numbers, values, strict=True)]

    def _is_number(self, table: Table, column: str) -> bool:
        """A model reads each column as the type that it had in training. ``HOLIDAY`` may come from days' names."""
        if self.trained is not None and trained_categories(column, self.trained):
            return False
        if fold(column) != HOLIDAY and fold(column) in map(fold, self.trained or ()):
            return True
        return input_kind(table, column) == "number"

    def _stamps(self, table: Table) -> tuple[Stamps, list[str], list[str]]:
        """The rows' times and nodes, the nodes' names, and the headings of the other columns."""
        format, like = self.format, self.series.times
        zone, dated = getattr(like, "tz", None), isinstance(like, pd.DatetimeIndex)
        format = expect_numbers(replace(beside(table, format), timezone=zone and str(zone)), not dated)
        time_columns, node_column = find_times(table, format), self._node_column(table)
        if not time_columns or not len(table) or looks_like_date(time_columns[0]):
            raise DataError(f'{table.name} needs a line of headings with "time" or "date", and rows below it.')
        nodes, names = (None, []) if node_column is None else table.names(node_column)
        codes, times = read_times(table, time_columns, format, nodes)
        if isinstance(times, pd.DatetimeIndex) != dated or (getattr(times, "tz", None) is None) != (zone is None):
            raise table.error(0, f"{times[codes[0]]} is not written like the series' {like[0]}. Write both alike.")
        others = [name for name in table.columns if name not in ("", node_column, *time_columns)]
        return Stamps(table, codes, times, nodes, np.ones(len(table), bool)), names, others

    def _places(self, table: Table, codes: np.ndarray | None, names: list[str]) -> tuple[np.ndarray, int]:
        """Each name's node, or -1 for one that the series lacks; and how many nodes a time has."""
        if codes is None:
            return np.zeros(1, int), 1
        places = pd.Index(self.series.nodes).get_indexer(pd.Index(names))
        if (places < 0).all():
            hint = did_you_mean(names[0], self.series.nodes)
            cause = f"node {quote(names[0])} is not in the series, nor is any other.{hint}"
            raise table.error(np.argmax(codes == 0), cause)
        return places, len(self.series.nodes)

    def _snapped(self, stamps: Stamps) -> pd.Index:
        """Stamps move as the readings' do. Rows that come several times a step are not late ones, and stay."""
        series = self.series
        is_finer = self.format.step is None and stamps.usual_gap() < 0.8 * period_length(series.period)
        if is_finer or grid_steps(series.times, series.period) is None:
            return stamps.times
        return snap(stamps.times, series.period, self.format)

    def _period(self, times: pd.Index, are_days: bool) -> float | None:
        """The usual gap between the rows of the training period, or between all if those are few."""
        if self.trained is None and (training := self._in_training(times)).sum() >= FEW:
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
        return np.asarray(times <= self.series.times[max(self.train_steps, 1) - 1])

    def _categories(self, stamps: Stamps, columns: list[str]) -> dict[str, list[str]]:
        if self.trained is not None:
            found = {name: trained_categories(name, self.trained) for name in columns}
        else:
            training = self._in_training(stamps.times)[stamps.codes]
            found = {name: find_categories(stamps.table, name, training, stamps.nodes) for name in columns}
        return {name: variables for name, variables in found.items() if variables}


def _listed_days(table: Table, words: list[str]) -> np.ndarray:
    """1 for each row; but a calendar, which has a row for every day, lists only the days that have some ``words``."""
    marks = [categories_of(table, name)[0] >= 0 for name in words]
    return np.any([mark for mark in marks if not mark.all()] or [np.ones(len(table), bool)], axis=0).astype(np.float64)


def _mostly_filled(days: pd.Index) -> bool:
    steps = grid_steps(days, find_period(days)) if len(days) > 2 else None
    return steps is not None and len(days) > 2 / 3 * (steps[-1] + 1)
