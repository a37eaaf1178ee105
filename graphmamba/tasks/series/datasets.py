"""The series that a config can name: a benchmark, or a user's own with the tables that go with it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import pandas as pd
import torch
from pydantic import PositiveInt

from data_pipelines.errors import DataError
from data_pipelines.series import benchmarks
from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.generated import ring
from data_pipelines.series.places import node_names, with_places
from data_pipelines.series.series import MAX_READINGS, Series
from data_pipelines.series.splits import training_steps
from data_pipelines.series.user_edges import read_edges
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.time_zones import named_zone
from graphmamba.errors import SettingError
from graphmamba.tasks.sources.loading import Loader

USERS_SERIES = ("csv", "python")  # one is named for its files, and the other for fit
SENSOR_NETWORKS: dict[str, Loader] = {
    "generated_series": ring,
    "melbourne": benchmarks.melbourne,
    "beijing_metro": benchmarks.beijing_metro,
    "losloop": benchmarks.losloop,
    "montevideo_bus": benchmarks.montevideo_bus,
    "metr_la": benchmarks.metr_la,
    "pems_bay": benchmarks.pems_bay,
}


def users_series(
    format: TableFormat,
    series: list[str] | str | None = None,
    edges: list[str] | str | None = None,
    targets: list[str] | str | None = None,
    missing_values: list[float] | None = None,
    val_start: str | float | None = None,
    test_start: str | float | None = None,
    signal: Any = None,
    start: Any = None,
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
        inputs=_inputs_of(start),
    )


def users_series_with_unsensed(
    format: TableFormat,
    series: list[str] | str | None = None,
    edges: list[str] | str | None = None,
    nodes: list[str] | str | None = None,
    targets: list[str] | str | None = None,
    missing_values: list[float] | None = None,
    val_start: str | float | None = None,
    test_start: str | float | None = None,
    start: Any = None,
) -> Series:
    """A node that only the table of nodes names joins the series, without readings. Edges may name it."""
    if series is None:
        raise SettingError("This task needs a table of readings: dataset.series=<file>.")
    data = users_series(format, series, None, targets, missing_values, val_start, test_start, start=start)
    named = [] if nodes is None else node_names(nodes, format)
    # A table that names none of the series' nodes is the wrong one, and the next stage says so.
    if not set(named).isdisjoint(data.nodes) and (names := sorted({*data.nodes, *named})) != list(data.nodes):
        if len(data.values) * len(names) * len(data.variables) > MAX_READINGS:
            raise DataError(
                f"With the {len(names):,} nodes of dataset.nodes, the series has over {MAX_READINGS:,} readings."
            )
        values = data.values.new_full((len(data.values), len(names), len(data.variables)), torch.nan)
        values[:, pd.Index(names).get_indexer(pd.Index(data.nodes))] = data.values
        data = replace(data, values=values, nodes=tuple(names))
    if format.day_first is None:
        format = replace(format, day_first=data.day_first)
    name = series if isinstance(series, str) else "the series"
    return replace(data, edges=read_edges(edges, data.nodes, data.times, format, name, data.period))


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
    start: Any = None,
) -> Series:
    sentinels, train_steps = missing_values or (), training_steps(data.times, val_start, test_start)
    if _holds_tables(past):
        data = with_past(data, past, format, sentinels, _inputs_of(start), train_steps)
    if _holds_tables(known):
        data = with_known(data, known, horizon, format, sentinels, start and start.known, train_steps)
    return data if nodes is None else with_places(data, nodes, format, missing=sentinels)


def _inputs_of(start: Any) -> list[str] | None:
    """Those of the model that training starts from, by which columns keep their types and categories."""
    series = getattr(start, "series", start)  # A model of labels keeps its series' metadata within its own.
    return series and series.inputs


def _holds_tables(sources: object) -> TypeGuard[Sources]:
    return bool(sources) if isinstance(sources, Sequence) else sources is not None


def inherited_reading(saved: Mapping[str, Any], reads_tables: bool) -> dict[str, Any]:
    """The ``dataset`` keys with which the saved model's tables were read."""
    if not reads_tables:
        return {}
    dataset = {key: value for key, value in saved["reading"].items() if value is not None}
    dataset["timezone"] = dataset.get("timezone") or named_zone(saved["data"]["clock"]["timezone"])
    return dataset | {"targets": saved["data"]["variables"][: saved["data"]["num_targets"]]}
