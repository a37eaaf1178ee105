"""A log in continuous time, with its training, validation and test periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.events.log import MAX_EVENTS, Cut, EventLog, Nodes, Rows, times_of
from data_pipelines.events.ties import by_structure
from data_pipelines.events.user_files import times_in
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import read_table
from data_pipelines.tables.table import quote

PARTS = ("train", "val", "test")
QUANTILES = (0.7, 0.85)
UNCUT = None, MAX_EVENTS
"""The period and the count that leave a log in one piece."""


@dataclass(frozen=True)
class SplitLog:
    """A log whose ``step`` is the number of each event's part, as in ``PARTS``.

    Attributes:
        hidden: ``[nodes]``, whether a node's events are kept out of training. They are still history afterwards.
        in_seconds: Whether the times count seconds.
        negatives: ``[2, negatives]``, sorted: an event, and a target to rank it against. None stands for all targets.
        published: Whether a benchmark's protocol fixes the order of the events, and draws negatives from all parts.
    """

    log: EventLog
    hidden: Tensor
    in_seconds: bool
    negatives: Tensor | None = None
    published: bool = False

    def known_ends(self, part: str) -> np.ndarray:
        """``[2, events]``, whose nodes may be the negatives of a part. Those of later parts are not known yet."""
        return self.log.ends[:, : None if self.published else int((self.log.step <= PARTS.index(part)).sum())].numpy()

    def by_structure(self) -> tuple[Self, Tensor]:
        """With its simultaneous events in an order that owes nothing to names, and where each event then is."""
        if self.published:
            return self, torch.arange(len(self.log.time))
        moved, negatives = by_structure(self.log, self.known_ends("val").shape[1]), self.negatives
        if negatives is not None:
            keys = ((moved.event[negatives[0]] << 32) + moved.node[negatives[1]]).sort().values
            negatives = torch.stack([keys >> 32, keys & 0xFFFFFFFF])
        return replace(self, log=moved.log, hidden=self.hidden[moved.node.argsort()], negatives=negatives), moved.event

    def rows(self, part: str) -> np.ndarray:
        """The events of a part, in their order."""
        chosen = self.log.step == PARTS.index(part)
        return (chosen & ~self.hidden[self.log.ends].any(0) if part == "train" else chosen).nonzero()[:, 0].numpy()


def split_log(log: EventLog, last_times: Sequence[float] | None = None) -> SplitLog:
    """``last_times`` end training and validation, and belong to them. By default they are quantiles of the times."""
    time = log.time.numpy()
    ends = np.quantile(time, QUANTILES) if last_times is None else np.array(last_times)
    part = np.searchsorted(ends, time)
    if ends[0] > ends[1] or len(np.unique(part)) < len(PARTS) or time[0] == time[part == 0][-1]:
        raise DataError(
            f"The events run from {log.cut.shown(time[0])} to {log.cut.shown(time[-1])}. Training up to "
            f"{log.cut.shown(ends[0])} and validating up to {log.cut.shown(ends[1])} leaves a part without events, or "
            "training with one time only. Add rows, or set dataset.split to two other times."
        )
    hidden = torch.zeros(len(log.nodes), dtype=torch.bool)
    return SplitLog(replace(log, step=torch.from_numpy(part)), hidden, log.cut.dated)


def numbered_log(source: np.ndarray, target: np.ndarray, time: np.ndarray, features: np.ndarray) -> EventLog:
    """A benchmark's events in the order given, with its nodes in the order of their numbers, as its protocol needs.

    It is bipartite if no number is both a source and a target.
    """
    numbers, ends = np.unique(np.stack([source, target]), return_inverse=True)
    is_target = np.isin(numbers, target)
    sides = None if is_target[ends[0]].any() else torch.from_numpy(is_target)
    first, last, zeros = float(time[0]), float(time[-1]), torch.zeros(len(time))
    return EventLog(
        torch.from_numpy(ends),
        torch.tensor(time, dtype=torch.float64),
        zeros.long(),
        zeros,
        torch.tensor(features, dtype=torch.float64),
        tuple(f"msg_{channel}" for channel in range(features.shape[1])),
        Nodes(tuple(map(str, numbers)), sides),
        Cut(first, *UNCUT, dated=False, span=(first, last)),
    )


def read_split(times: Sequence[str | float], cut: Cut) -> np.ndarray:
    """Two times from a config: numbers, or dates with the year first."""
    if len(times) != 2:
        raise DataError(f"dataset.split needs two times, the last of training and of validation, not {len(times)}.")
    format = TableFormat()
    table = read_table(pd.DataFrame({"time": list(map(str, times))}), format, "dataset.split", ["time"])
    time, style = times_in(table, (), format, cut.style)
    return times_of(time, style.dated, cut.dated, "dataset.split")


def with_negatives(data: SplitLog, rows: Rows) -> SplitLog:
    """Each of ``rows`` is a negative for the events that have its source and its time."""
    log, ends = data.log, []
    for codes, names, as_target in ((rows.source, rows.source_names, False), (rows.target, rows.target_names, True)):
        ends.append(log.nodes.find(names, as_target)[codes])
        if (ends[-1] < 0).any():
            name = names[codes[(ends[-1] < 0).argmax()]]
            hint = did_you_mean(name, set(log.nodes.names) - {name}) or " Delete its rows."
            raise DataError(f"{rows.name}: node {quote(name)} is not in the log.{hint}")
    time = times_of(rows.time, rows.dated, log.cut.dated, rows.name)
    given = pd.DataFrame({"source": ends[0], "target": ends[1], "time": time}).drop_duplicates()
    events = pd.DataFrame({"source": log.ends[0].numpy(), "time": log.time.numpy()}).reset_index(names="event")
    matched = given.reset_index(names="row").merge(events, how="left", on=["source", "time"])
    if matched["event"].isna().any():
        row = matched["row"][matched["event"].isna().idxmax()]
        raise DataError(f"{rows.name}: {rows.describe(row, log.cut)} has no event of that source and time in the log.")
    negatives = torch.tensor(matched.sort_values(["event", "target"])[["event", "target"]].to_numpy(np.int64).T)
    for part in PARTS[1:]:
        if not (log.step[negatives[0]] == PARTS.index(part)).any():
            raise DataError(f"{rows.name} has no negatives for the {part} period. Add some, or change dataset.split.")
    return replace(data, negatives=negatives.contiguous())
