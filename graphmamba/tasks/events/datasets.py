"""The stages that load a user's log and its labels. Each is called with the keys of the config that it names."""

from typing import Any

from data_pipelines.events.labels import EventLabels, LabelFile, NodeLabels
from data_pipelines.events.log import UNCUT, EventLog, EventRows, new_log
from data_pipelines.events.splits import SplitLog, last_times, split_log, with_negatives
from data_pipelines.events.user_files import read_events
from data_pipelines.graphs.table_labels import MissingLabels
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError

Split = list[str | float] | None


def users_events(
    format: TableFormat,
    events: list[str] | str | None,
    source_column: str | int | None,
    target_column: str | int | None,
    features: list[str | int] | str | int | None,
    missing_values: list[float] | None = None,
    split: Split = None,
) -> EventRows:
    if events is None:
        raise SettingError("dataset=events needs a log: dataset.events=<file>.")
    listed = [features] if isinstance(features, str | int) else features
    return read_events(events, source_column, target_column, listed, format, split=split).without(missing_values)


def in_snapshots(
    data: EventRows, period: str | float | None, count: int | None, bipartite: bool, split: Split = None
) -> EventLog:
    if split is not None:
        raise SettingError("dataset.split has no use with snapshots, which are split at 70 and 85 %. Leave it out.")
    return new_log(data, period, count, bipartite)


def in_continuous_time(
    data: EventRows,
    format: TableFormat,
    bipartite: bool,
    source_column: str | int | None,
    target_column: str | int | None,
    split: Split = None,
    negatives: str | list[str] | None = None,
) -> SplitLog:
    log = new_log(data, *UNCUT, bipartite)
    parts = split_log(log, last_times(log.time.numpy(), log.axis, split))
    if negatives is None:
        return parts
    return with_negatives(parts, read_events(negatives, source_column, target_column, None, format, log.axis))


def with_label_file(
    data: Any,
    format: TableFormat,
    labels: list[str] | str | None,
    missing_labels: MissingLabels = None,
    label: list[str] | str | None = None,
    source_column: str | int | None = None,
    target_column: str | int | None = None,
    regression: bool | None = None,
    start: Any = None,
) -> tuple[Any, LabelFile]:
    """Unless the objective is given, the model that training starts from keeps its own."""
    if labels is None:
        raise SettingError("task=temporal_node needs dataset.labels=<a table of node,time,label>.")
    if regression is None and start is not None:
        regression = start.targets is not None
    return data, LabelFile(labels, format, missing_labels, label, regression, (source_column, target_column))


def labelled_log(
    data: tuple[EventRows, LabelFile],
    period: str | float | None,
    count: int | None,
    bipartite: bool,
    split: Split = None,
) -> NodeLabels | EventLabels:
    rows, labels = data
    if period is None and count is None:
        return labels.on_events(new_log(rows, *UNCUT, bipartite), split)
    return labels.on_snapshots(in_snapshots(rows, period, count, bipartite, split))
