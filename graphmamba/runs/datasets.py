"""Loads the data that a config names."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from pydantic import PositiveInt

from data_pipelines.events import benchmarks as logs
from data_pipelines.events.generated import friendships
from data_pipelines.events.labels import Labelled, label_events, label_series
from data_pipelines.events.log import EventLog, new_log
from data_pipelines.events.user_files import read_events
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.generated import communities, far_labels
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.npz import npz_graph
from data_pipelines.graphs.peptides import peptides_func
from data_pipelines.graphs.planetoid import planetoid
from data_pipelines.graphs.pyg import from_data, from_graphs
from data_pipelines.graphs.tu import tu_graphs
from data_pipelines.graphs.user_files import read_graph
from data_pipelines.series import benchmarks
from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.generated import recall, ring
from data_pipelines.series.places import with_places
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import TableFormat, read_series
from graphmamba.errors import SettingError
from graphmamba.validation import call_with, parse

Data = LabelledGraph | LabelledGraphs | Series | EventLog | Labelled
# The keys of a series' config that its task reads.
PROTOCOL_KEYS = ("lookback", "horizon", "mape", "val_start", "test_start", "neighbours", "radius", "correlation")
ANY_TASK = ("lookback", "horizon", "mape", "missing_values")
BESIDE_KEYS = ("missing_values", "past", "known", "nodes")


def _series_files(
    format: TableFormat, series: str | None, edges: str | None, targets: list[str] | str | None
) -> Series:
    if series is None:
        raise SettingError("dataset=csv needs a table of readings: dataset.series=<file>.")
    return read_series(series, edges, targets=targets, format=format)


def _with_tables_beside(
    series: Series,
    horizon: int,
    format: TableFormat,
    handed: Mapping[str, Any],
    missing_values: list[float] | None = None,
    past: list[str] | str | None = None,
    known: list[str] | str | None = None,
    nodes: str | None = None,
) -> Series:
    tables: dict[str, Any] = {"past": past or None, "known": known or None, "nodes": nodes, **handed}
    series = series.without(sentinels := missing_values or ())
    if tables["past"] is not None:
        series = with_past(series, tables["past"], format, sentinels)
    if tables["known"] is not None:
        series = with_known(series, tables["known"], horizon, format, sentinels)
    return series if tables["nodes"] is None else with_places(series, tables["nodes"], format)


def _graph_files(
    format: TableFormat,
    task: str,
    handed: Any,
    nodes: str | None,
    edges: str | None,
    label: str | None,
    features: list[str] | str | None,
    ignore: list[str] | str | None,
    directed: bool,
    split: int,
) -> LabelledGraph:
    tables = handed or (nodes, edges)
    return read_graph(tables[0], tables[1], label, features, ignore, directed, split, format, task == "node")


def _handed_series(handed: Any) -> Series:
    if handed is None:
        raise SettingError("dataset=python is for graphmamba.fit. Use dataset=csv for files.")
    return handed[0]


def _handed_graphs(task: str, handed: Any, split: int) -> LabelledGraph | LabelledGraphs:
    if handed is None:
        raise SettingError("dataset=pyg is for graphmamba.fit. Use dataset=graph_csv for files.")
    if (task == "graph") != isinstance(handed, list):
        raise SettingError(f"task={task} takes {'a list of graphs' if task == 'graph' else 'one graph'}.")
    return from_graphs(handed, split) if task == "graph" else from_data(handed, split, task == "node")


def _event_files(
    format: TableFormat,
    handed: Any,
    events: str | None,
    period: str | float | None,
    count: int | None,
    source_column: str | None,
    target_column: str | None,
    features: list[str] | str | None,
    bipartite: bool,
) -> EventLog:
    if events is None and handed is None:
        raise SettingError("dataset=events needs a log: dataset.events=<file>.")
    listed = [features] if isinstance(features, str) else features
    rows = read_events(events if handed is None else handed, source_column, target_column, listed, format)
    return new_log(rows, period, count, bipartite)


SERIES: dict[str, Callable[..., Data]] = {"csv": _series_files, "python": _handed_series}
ONE_GRAPH: dict[str, Callable[..., Data]] = {
    "graph_csv": _graph_files,
    "pyg": _handed_graphs,
    "generated": communities,
    "far_labels": far_labels,
    **{name.lower(): partial(planetoid, name) for name in ("Cora", "CiteSeer", "PubMed")},
    **{name: partial(npz_graph, name) for name in ("coauthor_cs", "cora_full")},
    **{name: partial(heterophilous, name) for name in ("minesweeper", "tolokers")},
}
DATASETS: dict[str, dict[str, Callable[..., Data]]] = {
    "node": ONE_GRAPH,
    "link": ONE_GRAPH,
    "graph": {
        "pyg": _handed_graphs,
        **{name.lower(): partial(tu_graphs, name) for name in ("MUTAG", "PROTEINS")},
        "peptides_func": peptides_func,
    },
    "future_link": {
        "events": _event_files,
        "generated_events": friendships,
        "collegemsg": logs.collegemsg,
        "bitcoin_otc": logs.bitcoin_otc,
    },
    "temporal_node": {"events": _event_files, "bitcoin_otc": logs.bitcoin_otc_distrust, **SERIES},
    "forecast": {
        **SERIES,
        "generated_series": ring,
        "control_memory": partial(recall, remember=True),
        "control_no_memory": partial(recall, remember=False),
        "losloop": benchmarks.losloop,
        "chickenpox": benchmarks.chickenpox,
        "pedalme": benchmarks.pedalme,
        "montevideo_bus": benchmarks.montevideo_bus,
        "england_covid": benchmarks.england_covid,
        "twitter_tennis": benchmarks.twitter_tennis,
        "metr_la": benchmarks.metr_la,
        "pems_bay": benchmarks.pems_bay,
    },
}


def _take(options: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: options.pop(key) for key in keys if key in options}


def load_data(dataset: Mapping[str, Any], task: str, seed: int, handed: Any = None) -> Data:
    """``dataset`` is that section of a config. ``handed`` is what a caller of ``fit`` gave in place of files."""
    options = dict(dataset)
    name = options.pop("name")
    if name not in DATASETS[task]:
        raise SettingError(f"dataset={name} cannot serve task={task}. Choose from: {', '.join(DATASETS[task])}.")
    protocol = _take(options, PROTOCOL_KEYS * ("horizon" in options))
    beside = _take(options, BESIDE_KEYS * (name in SERIES))
    if task != "forecast" and (used := [key for key, x in (protocol | beside).items() if x and key not in ANY_TASK]):
        raise SettingError(f"dataset.{used[0]} is for task=forecast.")
    labels = parse(str | None, options.pop("labels", None), "dataset.labels")
    if (labels is not None) != (task == "temporal_node" and "labels" in dataset):
        raise SettingError("task=temporal_node and dataset.labels=<a table of node,time,label> go together.")
    missing = parse(bool | None, options.pop("missing_features", None), "dataset.missing_features")
    if missing and task != "node":
        raise SettingError("dataset.missing_features is for task=node, which has validation and test nodes.")
    format = call_with(TableFormat, _take(options, [field.name for field in fields(TableFormat)]), "dataset")
    data: Any = call_with(DATASETS[task][name], options, "dataset", seed=seed, format=format, task=task, handed=handed)
    if name in SERIES:
        horizon = parse(PositiveInt, protocol["horizon"], "dataset.horizon")
        tables = handed[1] if handed else {}
        data = call_with(
            _with_tables_beside, beside, "dataset", series=data, horizon=horizon, format=format, handed=tables
        )
    if labels is not None:
        return label_events(data, labels, format) if isinstance(data, EventLog) else label_series(data, labels, format)
    return data.without_held_out_features() if missing and isinstance(data, LabelledGraph) else data
