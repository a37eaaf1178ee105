"""A user's log of events."""

from data_pipelines.events.log import EventLog, new_log
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError


def users_events(
    format: TableFormat,
    events: list[str] | str | None,
    period: str | float | None,
    count: int | None,
    source_column: str | int | None,
    target_column: str | int | None,
    features: list[str | int] | str | int | None,
    bipartite: bool,
    missing_values: list[float] | None = None,
    train_until: str | float | None = None,
) -> EventLog:
    if events is None:
        raise SettingError("dataset=events needs a log: dataset.events=<file>.")
    listed = [features] if isinstance(features, str | int) else features
    rows = read_events(events, source_column, target_column, listed, format, train_until=train_until)
    return new_log(rows.without(missing_values), period, count, bipartite)
