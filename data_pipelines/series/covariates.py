"""Adds to a series what else a forecast may use: values that are known ahead, or up to the present."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.covariate_tables import HOLIDAY, Covariate, CovariateReader
from data_pipelines.series.period import parse_period
from data_pipelines.series.series import READINGS, Known, KnownColumn, Series
from data_pipelines.series.splits import training_steps
from data_pipelines.series.times import future_times, period_length
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.table import fold, quote
from data_pipelines.tables.times import as_numbers

__all__ = ["Sources", "check_horizon", "with_known", "with_past"]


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
    step, parts, names = period_length(series.period), [series.values], list(series.variables)
    reader = CovariateReader(series, "past", format, sentinels, train_steps or training_steps(series.times), inputs)
    longest = step
    if isinstance(series.period, str) and parse_period(series.period).calendar and len(series.times) > 1:
        longest = float(np.median(np.diff(as_numbers(series.times))))  # It may have only each third hour.
    for each in reader.read(past):
        if each.period is None or (each.period > longest and len(each.times) > 2):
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


def _covering(variable: Covariate, values: np.ndarray, series: Series) -> Tensor:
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
    train_steps: int | None = None,
) -> Series:
    """Adds variables that are known ahead, for the series' steps and ``horizon`` more.

    With the columns that a model was ``trained`` on, it gives those, and a few rows need not show their period.
    Without, words get the categories of the first ``train_steps`` steps.
    """
    if trained is None and horizon > len(series.times):
        steps = f"{len(series.times):,} steps"
        raise DataError(f"The series has {steps}: too few to train with dataset.horizon={horizon}. Lower it.")
    names = None if trained is None else [column.name for column in trained]
    reader = CovariateReader(series, "known", format, sentinels, train_steps or training_steps(series.times), names)
    found, step = reader.read(known), period_length(series.period)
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
