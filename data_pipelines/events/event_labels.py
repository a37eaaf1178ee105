"""Labels that belong to single events, such as whether a payment was a fraud."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more
from data_pipelines.events.benchmarks import bitcoin_otc
from data_pipelines.events.columns import Column
from data_pipelines.events.labels import AS_SHOWN, NODE_HEADINGS, Targets
from data_pipelines.events.log import EventLog, times_of
from data_pipelines.events.split_log import QUANTILES, UNCUT, SplitLog, split_log
from data_pipelines.events.user_files import times_in
from data_pipelines.graphs.table_labels import MissingLabels
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import quote
from data_pipelines.tables.time_columns import TIME_HEADINGS, beside


@dataclass(frozen=True)
class LabelledEvents:
    """The class or the quantities ``y`` of the events ``rows`` of a log, in their order.

    Attributes:
        own_features: Whether an event's own features may be read for its label. Earlier events' always are.
        unlabelled: The number of rows that had no label.
    """

    history: SplitLog
    rows: Tensor
    y: Tensor
    classes: tuple[str, ...]
    own_features: bool = True
    unlabelled: int = 0

    @classmethod
    def of(cls, log: EventLog, rows: Tensor, y: Tensor, classes: list[str], last_times: np.ndarray | None) -> Self:
        """``last_times`` end training and validation. By default they are quantiles of the labels' times."""
        ends = np.quantile(log.time[rows].numpy(), QUANTILES) if last_times is None else last_times
        return cls(split_log(log, list(ends)), rows, y, tuple(classes))


def label_each_event(
    log: EventLog,
    labels: Sources,
    format: TableFormat,
    columns: tuple[Column | None, Column | None],
    missing: MissingLabels,
    last_times: np.ndarray | None,
    targets: Targets = AS_SHOWN,
) -> LabelledEvents:
    """A row of ``source,time,label`` labels what that node sent at that time, or with a ``target`` what it sent there.

    ``columns`` are the log's headings of its sources and its targets, so the log itself can serve as the table.
    Each of its rows then labels its own event, even among events with the same source, target and time.
    """
    sources = [*format.node_columns[:1], columns[0] or "", *SOURCES, *NODE_HEADINGS]
    known = [name for name in (*sources, *TIME_HEADINGS) if name and isinstance(name, str)]
    table = read_table(labels, replace(format, header_line=None), "labels", known)
    source, target = table.find(filter(None, sources)), table.find(filter(None, [columns[1], *TARGETS]))
    named = targets.headings(table)
    if source is None or not named or not len(table):
        raise DataError(f"{table.name} needs the headings source, time and label, and rows below them.")
    ends = {"source": source} | ({} if target in (None, *named) else {"target": str(target)})
    time, style = times_in(table, (*ends.values(), *named), beside(table, format), log.cut.style)
    y, classes, has_label = targets.read(table, format, missing)
    given = pd.DataFrame(y).assign(time=times_of(time, style.dated, log.cut.dated, table.name))
    for end, column in ends.items():
        codes, names = table.names(column)
        given[end] = log.nodes.find(names, end == "target")[codes]

    events = pd.DataFrame({"source": log.ends[0].numpy(), "target": log.ends[1].numpy(), "time": log.time.numpy()})
    keys = [*ends, "time"]
    if (
        log.given is not None
        and len(given) == len(events)
        and np.array_equal(given[keys].iloc[log.given], events[keys])
    ):
        keys.append("own_row")
        given["own_row"], events["own_row"] = given.index, log.given
    given = given[has_label].drop_duplicates()
    if (twice := given.duplicated(keys) & (given[list(ends)] >= 0).all(axis=1)).any():
        way = "Keep one of them." if "target" in ends else "Keep one of them, or add a column of targets."
        raise table.error(int(twice.idxmax()), f"this event already has another label. {way}")
    matched = given.reset_index(names="row").merge(events.reset_index(names="event"), how="left", on=keys)
    if len(lost := matched["row"][matched["event"].isna()]):
        name = quote(table.columns[source][lost.iloc[0]])
        raise table.error(
            lost.iloc[0],
            f"the log has no such event from {name} at that time{and_more(len(lost))}. Correct the row, or for labels "
            "that lie between events set dataset.period.",
        )
    rows, own = matched.sort_values("event")[["event", "row"]].to_numpy(np.int64).T
    labelled = LabelledEvents.of(log, torch.tensor(rows), torch.from_numpy(y[own]), classes, last_times)
    return replace(labelled, unlabelled=int((~has_label).sum()))


def bitcoin_otc_ratings() -> LabelledEvents:
    """Whether a rating is negative, given who rates whom and when, and all earlier ratings."""
    log = bitcoin_otc(*UNCUT)
    rows, y = torch.arange(len(log.time)), log.features[:, 1].long()
    return replace(LabelledEvents.of(log, rows, y, ["trusted", "distrusted"], None), own_features=False)
