"""Reads what else a forecast may use: tables of values for all nodes or for each, at the series' times."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.series import READINGS, Known, KnownColumn, Series, is_among
from data_pipelines.series.times import find_period, future_times, grid_steps, period_length
from data_pipelines.series.user_files import MAX_READINGS, NODE_HEADINGS, check_repeats
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.numbers import find_decimal, holds_words, read_numbers
from data_pipelines.tables.reading import Source, read_table
from data_pipelines.tables.table import Table, fold, quote
from data_pipelines.tables.times import TIME_HEADINGS, as_numbers, expect_numbers, find_times, read_times

Sources = Source | Sequence[Source]
HOLIDAY = "holiday"  # the variable that a list of dates gives
DAY = 86_400


@dataclass(frozen=True)
class _Variable:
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


def _read(
    sources: Sources, role: str, series: Series, format: TableFormat, sentinels: Sequence[float]
) -> list[_Variable]:
    listed = [sources] if isinstance(sources, Source) else sources
    found = [each for source in listed for each in _read_one(source, role, series, format, sentinels)]
    if (twice := pd.Index([fold(each.name) for each in found]).duplicated()).any():
        again = found[twice.argmax()]
        raise DataError(
            f"{again.source} gives {quote(again.name)}, which another table gives too. Rename or join them."
        )
    return sorted(found, key=lambda each: fold(each.name))


def _read_one(
    source: Source, role: str, series: Series, format: TableFormat, sentinels: Sequence[float]
) -> list[_Variable]:
    table = read_table(
        source, replace(format, header_line=None), role, [*TIME_HEADINGS, format.time_column or "time"], narrowest=1
    )
    zone, dated = getattr(series.times, "tz", None), isinstance(series.times, pd.DatetimeIndex)
    own = format.time_column and table.find([format.time_column])
    format = expect_numbers(replace(format, time_column=own or None, timezone=zone and str(zone)), not dated)
    time_columns, node_column = find_times(table, format), table.find([format.node_column or "node", *NODE_HEADINGS])
    if not time_columns or not len(table) or looks_like_date(time_columns[0]):
        raise DataError(f'{table.name} needs a line of headings with "time" or "date", and rows below it.')
    node_codes, names = (None, []) if node_column is None else table.names(node_column)
    codes, times = read_times(table, time_columns, format, node_codes)
    if isinstance(times, pd.DatetimeIndex) != dated or (getattr(times, "tz", None) is None) != (zone is None):
        raise table.error(0, f"{times[codes[0]]} is not written like the series' {series.times[0]}. Write both alike.")

    places, width = _places(table, node_codes, names, series)
    others = [name for name in table.columns if name not in ("", node_column, *time_columns)]
    columns = [name for name in others if not holds_words(table.columns[name])]
    if columns and (notes := sorted(set(others) - set(columns))):
        warnings.warn(f"{table.name}: left out {quote(', '.join(notes))}: words, not numbers.", stacklevel=2)
    if len(times) * width * max(len(columns), 1) > MAX_READINGS:
        raise DataError(f"{table.name} spans more than the limit of {MAX_READINGS:,} values. Use a part of it.")

    def spread(numbers: np.ndarray) -> np.ndarray:
        values = np.full((len(times), width), np.nan)
        values[codes[places >= 0], places[places >= 0]] = numbers[places >= 0]
        return values

    are_days = isinstance(times, pd.DatetimeIndex) and (times == times.normalize()).all()
    if not columns:
        if not are_days:
            raise DataError(f"{table.name} has no column of numbers, and is no list of dates.")
        return [_Variable(table.name, HOLIDAY, times, spread(np.ones(len(table))), None)]
    check_repeats(table, codes, times, node_codes, names)
    period: float | None = 0
    if len(times) > 1:
        spacing = find_period(times)
        period = period_length(spacing)
        if are_days and period > DAY and grid_steps(times, spacing) is None:
            period = None  # scattered days, such as holidays with a flag beside each
    decimal = find_decimal(table, columns, format.decimal)
    numbers = {name: read_numbers(table, name, decimal) for name in columns}
    # 0 is a value of most covariates, whatever it means among the readings.
    blank = [value for value in sentinels if value]
    return [
        _Variable(table.name, name, times, spread(np.where(is_among(x, blank), np.nan, x)), period)
        for name, x in numbers.items()
    ]


def _places(table: Table, codes: np.ndarray | None, names: list[str], series: Series) -> tuple[np.ndarray, int]:
    """Each row's node, or -1 for one that the series lacks; and how many nodes a time has."""
    if codes is None:
        return np.zeros(len(table), int), 1
    places = pd.Index(series.nodes).get_indexer(pd.Index(names))
    if (places < 0).all():
        hint = did_you_mean(names[0], series.nodes)
        raise table.error(
            np.argmax(codes == 0), f"node {quote(names[0])} is not in the series, nor is any other.{hint}"
        )
    return places[codes], len(series.nodes)


def with_past(series: Series, past: Sources, format: TableFormat, sentinels: Sequence[float] = ()) -> Series:
    """Adds variables that are known only up to the present, as inputs."""
    step, parts, names = period_length(series.period), [series.values], list(series.variables)
    for each in _read(past, "past", series, format, sentinels):
        if each.period is None or (each.period > step and len(each.times) > 2):
            raise DataError(
                f"{each.source} has fewer rows than the series has steps, so a row might sum up hours still to come. "
                "Give its values at each step, from when they were known, or pass it as known."
            )
        if fold(each.name) in map(fold, names):
            raise DataError(f"{each.source} gives {quote(each.name)}, which the series has too. Rename one.")
        values = _covering(each, each.at(series.times, step), series)
        parts.append(values.expand(-1, len(series.nodes))[:, :, None])
        names.append(each.name)
    return replace(series, values=torch.cat(parts, 2).to(READINGS), variables=tuple(names))


def _covering(variable: _Variable, values: np.ndarray, series: Series) -> Tensor:
    if np.isnan(values[: len(series.times)]).all():
        span = f"from {series.times[0]} to {series.times[-1]}"
        raise DataError(f"{variable.source} has no {quote(variable.name)} {span}, the span of the series.")
    return torch.from_numpy(values)


def with_known(
    series: Series,
    known: Sources,
    horizon: int,
    format: TableFormat,
    sentinels: Sequence[float] = (),
    trained: Sequence[KnownColumn] | None = None,
) -> Series:
    """Adds variables that are known ahead, for the series' steps and ``horizon`` more.

    With the columns that a model was ``trained`` on, it gives those, and a few rows need not show their period.
    """
    found, step = _read(known, "known", series, format, sentinels), period_length(series.period)
    times = series.times.append(future_times(series.times[-1], series.period, horizon))
    if trained is None:
        trained = [KnownColumn(x.name, None if x.period is None else max(x.period, step)) for x in found]
        parts = [_covering(x, x.at(times, column.hold), series) for x, column in zip(found, trained, strict=True)]
        for each, values in zip(found, parts, strict=True):
            if (share := float(values[: len(series.times)].isnan().all(1).float().mean())) > 0.1:
                lacks = f"lacks {quote(each.name)} at {share:.0%} of the series' steps"
                warnings.warn(f"{each.source} {lacks}. Its mean stands in there.", stacklevel=2)
    else:
        by_name, parts = {fold(each.name): each for each in found}, []
        for column in trained:
            if fold(column.name) not in by_name:
                hint = did_you_mean(column.name, [x.name for x in found])
                raise DataError(f"The known values lack {quote(column.name)}, which the model reads.{hint}")
            each = by_name[fold(column.name)]
            parts.append(
                torch.from_numpy(each.at(times, None if each.name == HOLIDAY and each.period is None else column.hold))
            )
    width = max(part.shape[1] for part in parts)
    return replace(
        series, known=Known(torch.stack([x.expand(-1, width) for x in parts], 2).to(READINGS), tuple(trained))
    )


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
