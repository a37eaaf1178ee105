"""A user's series, and the tables that go with it."""

from collections.abc import Sequence
from typing import Any, TypeGuard

from pydantic import PositiveInt

from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.places import with_places
from data_pipelines.series.series import Series
from data_pipelines.series.splits import training_steps
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources
from graphmamba.errors import SettingError

USERS_SERIES = ("csv", "python")  # one is named for its files, and the other for fit


def users_series(
    format: TableFormat,
    series: list[str] | str | None = None,
    edges: list[str] | str | None = None,
    targets: list[str] | str | None = None,
    missing_values: list[float] | None = None,
    val_start: str | float | None = None,
    test_start: str | float | None = None,
    signal: Any = None,
) -> Series:
    """``signal`` is a series that ``fit`` made of a PyG Temporal signal, and so no table."""
    if signal is not None and (series, edges, targets) != (None, None, None):
        raise SettingError("A signal has its own readings, edges and targets. Leave those options out.")
    if signal is None and series is None:
        raise SettingError("dataset=csv needs a table of readings: dataset.series=<file>.")
    if series is None:
        return signal.without(missing_values or ())
    return read_series(
        series,
        edges,
        targets=targets,
        format=format,
        missing_values=missing_values or (),
        val_start=val_start,
        test_start=test_start,
    )


def with_further_tables(
    data: Series,
    format: TableFormat,
    horizon: PositiveInt,
    missing_values: list[float] | None = None,
    past: list[str] | str | None = None,
    known: list[str] | str | None = None,
    nodes: list[str] | str | None = None,
    val_start: str | float | None = None,
    test_start: str | float | None = None,
) -> Series:
    sentinels, train_steps = missing_values or (), training_steps(data.times, val_start, test_start)
    if _holds_tables(past):
        data = with_past(data, past, format, sentinels, train_steps=train_steps)
    if _holds_tables(known):
        data = with_known(data, known, horizon, format, sentinels, train_steps=train_steps)
    return data if nodes is None else with_places(data, nodes, format)


def without_split_dates(data: Series, val_start: Any = None, test_start: Any = None) -> Series:
    """A stage for tasks that make their own split."""
    if (val_start, test_start) != (None, None):
        raise SettingError("dataset.val_start and dataset.test_start have no use with this task. Leave them out.")
    return data


def _holds_tables(sources: object) -> TypeGuard[Sources]:
    return bool(sources) if isinstance(sources, Sequence) else sources is not None
