"""The check of new data against the series that a model was trained on."""

import warnings
from dataclasses import replace

import pandas as pd
import torch

from data_pipelines.errors import DataError, did_you_mean, listed
from data_pipelines.series.grid import check_step
from data_pipelines.series.period import period_length, with_hours
from data_pipelines.series.series import READINGS, Series
from data_pipelines.series.user_files import Trained
from data_pipelines.tables.names import fold
from data_pipelines.tables.time_zones import in_followed_zone, is_offset
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.metadata import SeriesMetadata


def trained_on(metadata: SeriesMetadata) -> Trained:
    clock, seen = metadata.clock, metadata.seen_until
    step = pd.Timestamp(seen) if isinstance(seen, str) else seen
    names = metadata.nodes, metadata.variables, metadata.inputs
    return Trained(clock.period, clock.even, *names, clock.timezone, metadata.day_first, step, metadata.pattern)


def on_clock(series: Series, clock: Clock, name: str, seen: object = None) -> Series:
    """``series`` with its times in the model's zone. Times of another kind, or steps of another length, are refused.

    ``seen`` is as in ``in_followed_zone``; None stands for the first time that has the model's offset.
    """
    times = series.times
    if isinstance(times, pd.DatetimeIndex) != isinstance(clock.period, str):
        kind = "dates" if isinstance(clock.period, str) else "numbers"
        raise DataError(f"{name} has the time {times[0]}, and the model was trained with {kind} as times.")
    if isinstance(times, pd.DatetimeIndex) and times.tz is None and is_offset(clock.timezone):
        times = times.tz_localize(clock.timezone)
    if isinstance(times, pd.DatetimeIndex) and (times.tz is None) != (clock.timezone is None):
        raise DataError(
            f"{name} has times without a zone, and the model's are in {clock.timezone}. Set dataset.timezone."
            if times.tz is None
            else f"{name} has times with a zone or an offset, and the training table had none. Give local times."
        )
    if isinstance(times, pd.DatetimeIndex) and clock.timezone is not None:
        if (
            seen is None
            and (alike := times.tz_localize(None) == times.tz_convert(clock.timezone).tz_localize(None)).any()
        ):
            seen = times[alike.argmax()]
        times = in_followed_zone(times, clock.timezone, seen)
    check_step(times, clock.period, clock.even, name)
    return replace(series, times=times)


def aligned(series: Series, metadata: SeriesMetadata, name: str) -> Series:
    """``series`` on the model's clock, with its nodes and variables matched by name. An absent node is missing."""
    places = pd.Index(metadata.nodes).get_indexer(pd.Index(series.nodes))
    if (places < 0).any():
        node = series.nodes[int(places.argmin())]
        raise DataError(
            f'{name} has node "{node}", which the model was not trained on.{did_you_mean(node, metadata.nodes)}'
        )
    series = on_clock(series, metadata.clock, name, trained_on(metadata).step)
    if metadata.num_edges is None and series.edges.step is None:
        raise DataError("This model's edges change with time. Give edges=<file> with source, target and time.")

    values = torch.full((len(series.times), len(metadata.nodes), len(metadata.variables)), torch.nan, dtype=READINGS)
    if series.pattern is not None and series.pattern.absent_is_zero:  # A node without rows has had no sales.
        values[: len(series.up_to_last_reading().times) + series.unfinished, :, : series.pattern.summed] = 0
    given = {fold(variable): index for index, variable in enumerate(series.variables)}
    spare = given.keys() - set(map(fold, metadata.variables))
    if fold(metadata.variables[0]) not in given and len(spare) == 1 and "value" in (*spare, metadata.variables[0]):
        given[fold(metadata.variables[0])] = given[spare.pop()]  # a wide table does not name its variable
    lacking: set[str] = set()
    for index, variable in enumerate(metadata.variables):
        if fold(variable) in given:
            values[:, places, index] = series.values[:, :, given[fold(variable)]].to(READINGS)
        elif "=" in variable:  # a category of a column of words
            values[:, :, index] = torch.nan
            lacking.add(variable.partition("=")[0])
        elif metadata.past_targets or index >= metadata.num_targets:
            hint, way = did_you_mean(variable, series.variables), " Add it there, or give it with past=<file>."
            raise DataError(f'{name} lacks the variable "{variable}", which the model reads.{hint or way}')
    if lacking:
        warnings.warn(f"{name} lacks {listed(sorted(lacking))}, which the model then reads as missing.", stacklevel=4)
    edges = replace(series.edges, index=torch.from_numpy(places)[series.edges.index])
    if (known := series.known) is not None and known.values.shape[1] > 1:
        ahead = known.values.new_full((len(known.values), len(metadata.nodes), len(known.columns)), torch.nan)
        known = replace(known, values=ahead.index_copy(1, torch.from_numpy(places), known.values))
    renamed = {series.variables[given[fold(x)]]: x for x in metadata.variables if fold(x) in given}
    tail, strays = (
        None if rows is None else rows[list(renamed)].rename(columns=renamed).reindex(columns=metadata.variables)
        for rows in (_with_inputs(series.tail, series), _with_inputs(series.strays, series))
    )
    return replace(
        series,
        values=values,
        nodes=tuple(metadata.nodes),
        variables=tuple(metadata.variables),
        num_targets=metadata.num_targets,
        period=series.period if _has_other_hours(series.period, metadata.clock.period) else metadata.clock.period,
        edges=edges,
        past_targets=metadata.past_targets,
        known=known,
        places=None,
        tail=tail,
        strays=strays,
    )


def _with_inputs(rows: pd.DataFrame | None, series: Series) -> pd.DataFrame | None:
    """Variables from further tables have no part in the rows."""
    return None if rows is None else rows.reindex(columns=list(series.variables))


def _has_other_hours(period: str | float, trained: str | float) -> bool:
    """Whether a model's grid has closed hours, and ``period`` is that grid with others or none."""
    return with_hours(trained) is not None and period_length(period) == period_length(trained)
