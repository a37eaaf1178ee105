"""``task=temporal_node``"""

from collections.abc import Mapping
from typing import Any

from torch import nn

from data_pipelines.events.benchmarks import bitcoin_otc_distrust
from data_pipelines.events.event_labels import LabelledEvents, bitcoin_otc_ratings, label_each_event
from data_pipelines.events.labels import Labelled, Targets, label_events, label_series
from data_pipelines.events.log import EventLog
from data_pipelines.events.split_log import UNCUT, read_split
from data_pipelines.graphs.table_labels import MissingLabels
from data_pipelines.series.series import Series
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError
from graphmamba.tasks.events.datasets import users_events
from graphmamba.tasks.metrics import CLASSIFICATION, REGRESSION
from graphmamba.tasks.series.datasets import USERS_SERIES, users_series, without_split_dates
from graphmamba.tasks.spec import TaskSpec
from graphmamba.tasks.temporal_node.event_model import EventLabeller
from graphmamba.tasks.temporal_node.model import Labeller, LabellerMetadata, TemporalNodeSettings
from graphmamba.tasks.temporal_node.predictor import TemporalNodePredictor


def _events(
    format: TableFormat,
    events: list[str] | str | None,
    period: str | float | None,
    count: int | None,
    source_column: str | int | None,
    target_column: str | int | None,
    features: list[str | int] | str | int | None,
    bipartite: bool,
    missing_values: list[float] | None = None,
    split: list[str | float] | None = None,
) -> EventLog:
    until = split[0] if split else None
    cut = UNCUT if period is None and count is None else (period, count)
    return users_events(format, events, *cut, source_column, target_column, features, bipartite, missing_values, until)


def _labels(labels: list[str] | str | None) -> list[str] | str:
    if labels is None:
        raise SettingError("task=temporal_node needs dataset.labels=<a table of node,time,label>.")
    return labels


def _targets(label: list[str] | str | None, regression: bool | None, start: Any) -> Targets:
    """Unless the objective is given, a model that training starts from keeps its own."""
    return Targets(label, start.targets is not None if regression is None and start is not None else regression)


def _labelled_log(
    data: EventLog,
    format: TableFormat,
    labels: list[str] | str | None,
    source_column: str | int | None,
    target_column: str | int | None,
    missing_labels: MissingLabels = None,
    split: list[str | float] | None = None,
    label: list[str] | str | None = None,
    regression: bool | None = None,
    start: Any = None,
) -> Labelled | LabelledEvents:
    targets = _targets(label, regression, start)
    if (data.cut.period, data.cut.count) == UNCUT:
        ends = None if split is None else read_split(split, data.cut)
        return label_each_event(
            data, _labels(labels), format, (source_column, target_column), missing_labels, ends, targets
        )
    if split is not None:
        raise SettingError("dataset.split has no use with snapshots. Leave it out, or dataset.period and count.")
    return label_events(data, _labels(labels), format, missing_labels, targets)


def _labelled_series(
    data: Series,
    format: TableFormat,
    labels: list[str] | str | None,
    missing_labels: MissingLabels = None,
    label: list[str] | str | None = None,
    regression: bool | None = None,
    start: Any = None,
) -> Labelled:
    return label_series(data, _labels(labels), format, missing_labels, _targets(label, regression, start))


def _bitcoin_otc(period: str | None = "7d", count: int | None = None) -> Labelled | LabelledEvents:
    return bitcoin_otc_ratings() if period is None and count is None else bitcoin_otc_distrust(period, count)


def _model(metadata: LabellerMetadata, settings: TemporalNodeSettings, model: Mapping[str, Any]) -> nn.Module:
    return (Labeller if metadata.log is None else EventLabeller)(metadata, settings, model)


SPEC = TaskSpec(
    settings=TemporalNodeSettings,
    datasets={
        "events": (_events, _labelled_log),
        "bitcoin_otc": _bitcoin_otc,
        **dict.fromkeys(USERS_SERIES, (users_series, without_split_dates, _labelled_series)),
    },
    dataset_keys=("lookback", "horizon", "mape"),  # the config of a series always has these
    metadata=LabellerMetadata,
    model=_model,
    training="graphmamba.tasks.temporal_node.training:build",
    predictor=TemporalNodePredictor,
    metrics=CLASSIFICATION + REGRESSION,
    several_devices=True,
)
