"""A user's series, and the tables that go with it."""

from collections.abc import Sequence
from typing import Any, TypeGuard

from pydantic import PositiveInt

from data_pipelines.series.covariates import Sources, with_known, with_past
from data_pipelines.series.places import with_places
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError

USERS_SERIES = ("csv", "python")  # one is named for its files, and the other for fit


def users_series(
    format: TableFormat,
    series: str | None = None,
    edges: str | None = None,
    targets: list[str] | str | None = None,
    missing_values: list[float] | None = None,
    signal: Any = None,
) -> Series:
    """``signal`` is a series that ``fit`` made of a PyG Temporal signal, and so no table."""
    if signal is not None and (series, edges, targets) != (None, None, None):
        raise SettingError("A signal has its own readings, edges and targets. Leave those options out.")
    if signal is None and series is None:
        raise SettingError("dataset=csv needs a table of readings: dataset.series=<file>.")
    read = signal if series is None else read_series(series, edges, targets=targets, format=format)
    return read.without(missing_values or ())


def with_further_tables(
    data: Series,
    format: TableFormat,
    horizon: PositiveInt,
    missing_values: list[float] | None = None,
    past: list[str] | str | None = None,
    known: list[str] | str | None = None,
    nodes: str | None = None,
) -> Series:
    if _holds_tables(past):
        data = with_past(data, past, format, missing_values or ())
    if _holds_tables(known):
        data = with_known(data, known, horizon, format, missing_values or ())
    return data if nodes is None else with_places(data, nodes, format)


def _holds_tables(sources: object) -> TypeGuard[Sources]:
    return bool(sources) if isinstance(sources, Sequence) else sources is not None
