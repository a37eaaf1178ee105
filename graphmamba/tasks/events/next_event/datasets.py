"""The task's data sets."""

from data_pipelines.events import benchmarks, dyglib
from data_pipelines.events.generated import friendships
from data_pipelines.events.log import EventLog
from data_pipelines.events.split_log import UNCUT, SplitLog, read_split, split_log, with_negatives
from data_pipelines.events.tgb import tgb
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import TableFormat
from graphmamba.tasks.events.datasets import users_events
from graphmamba.tasks.loading import Loader


def _uncut_events(
    format: TableFormat,
    events: str | list[str] | None,
    source_column: str | int | None,
    target_column: str | int | None,
    features: list[str | int] | str | int | None,
    bipartite: bool,
    missing_values: list[float] | None = None,
    split: list[str | float] | None = None,
) -> EventLog:
    until = split[0] if split else None
    return users_events(
        format, events, *UNCUT, source_column, target_column, features, bipartite, missing_values, until
    )


def _split(
    data: EventLog,
    format: TableFormat,
    source_column: str | int | None,
    target_column: str | int | None,
    split: list[str | float] | None = None,
    negatives: str | list[str] | None = None,
) -> SplitLog:
    parts = split_log(data, None if split is None else list(read_split(split, data.cut)))
    if negatives is None:
        return parts
    return with_negatives(parts, read_events(negatives, source_column, target_column, None, format, data.cut.style))


def _generated(nodes: int = 300, events: int = 6000, periods: int = 20) -> SplitLog:
    return split_log(friendships(nodes, events, periods))


def _bitcoin_otc(period: str | None = None, count: int | None = None) -> SplitLog:
    """The config has a period for the tasks on snapshots."""
    return split_log(benchmarks.bitcoin_otc(*UNCUT))


DATASETS: dict[str, Loader] = {
    "events": (_uncut_events, _split),
    "generated_events": _generated,
    "bitcoin_otc": _bitcoin_otc,
    "uci": dyglib.uci,
    "enron": dyglib.enron,
    "wikipedia": dyglib.wikipedia,
    "tgb": tgb,
}
