"""The training, validation and test periods of a log, in snapshots or in continuous time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.events.log import EventLog, EventRows, NodeIndex
from data_pipelines.events.ties import by_structure
from data_pipelines.events.times import TimeStyle, read_split

PARTS = ("train", "val", "test")
QUANTILES = (0.7, 0.85)


def split_steps(step: Tensor, what: str) -> dict[str, range]:
    """The snapshots that hold the rows at 70 % and 85 % of the sorted ``step`` end training and validation."""
    train, val = (int(step[int(share * len(step))]) + 1 for share in QUANTILES)
    first, end = int(step[0]), int(step[-1]) + 1
    if not first + 1 < train < val < end:
        raise DataError(
            f"The {what} fill {len(step.unique())} snapshots, too few or too unevenly to train, validate and test on "
            "70, 15 and 15 % of them. Make the snapshots shorter, or add rows."
        )
    return {"train": range(first, train), "val": range(train, val), "test": range(val, end)}


def last_times(time: np.ndarray, style: TimeStyle, split: Sequence[str | float] | None) -> np.ndarray:
    """Of training and of validation: those that a config's ``split`` states, or else quantiles of ``time``."""
    return np.quantile(time, QUANTILES) if split is None else read_split(split, style)


@dataclass(frozen=True)
class SplitLog:
    """A log in continuous time, whose ``step`` is the number of each event's part, as in ``PARTS``.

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
        (log, event, node), negatives = by_structure(self.log, self.known_ends("val").shape[1]), self.negatives
        if negatives is not None:
            keys = ((event[negatives[0]] << 32) + node[negatives[1]]).sort().values
            negatives = torch.stack([keys >> 32, keys & 0xFFFFFFFF])
        return replace(self, log=log, hidden=self.hidden[node.argsort()], negatives=negatives), event

    def rows(self, part: str) -> np.ndarray:
        """The events of a part, in their order."""
        chosen = self.log.step == PARTS.index(part)
        return (chosen & ~self.hidden[self.log.ends].any(0) if part == "train" else chosen).nonzero()[:, 0].numpy()


def split_log(log: EventLog, ends: Sequence[float] | np.ndarray | None = None) -> SplitLog:
    """``ends`` are the last times of training and of validation. By default they are quantiles of the times."""
    time, shown = log.time.numpy(), log.axis.shown
    ends = np.quantile(time, QUANTILES) if ends is None else ends
    part = np.searchsorted(ends, time)
    if ends[0] > ends[1] or len(np.unique(part)) < len(PARTS) or time[0] == time[part == 0][-1]:
        raise DataError(
            f"The events run from {shown(time[0])} to {shown(time[-1])}. Training up to {shown(ends[0])} and "
            f"validating up to {shown(ends[1])} leaves a part without events, or training with one time only. "
            "Add rows, or set dataset.split to two other times."
        )
    hidden = torch.zeros(len(log.nodes), dtype=torch.bool)
    return SplitLog(replace(log, step=torch.from_numpy(part)), hidden, log.axis.dated)


def with_negatives(data: SplitLog, rows: EventRows) -> SplitLog:
    """Each of ``rows`` is a negative for the events that have its source and its time."""
    log, ends = data.log, NodeIndex(data.log.nodes).find_pairs(rows.ends)
    if (ends < 0).any():
        name = rows.ends[ends < 0][0]
        hint = did_you_mean(name, set(log.nodes.names) - {name}) or " Delete its rows."
        raise DataError(f"{rows.name}: node {quote(name)} is not in the log.{hint}")
    given = pd.DataFrame({"source": ends[0], "rival": ends[1], "time": rows.time}).drop_duplicates()
    matched = given.reset_index(names="row").merge(log.frame().reset_index(names="event"), how="left")
    if len(lost := matched["row"][matched["event"].isna()]):
        raise DataError(
            f"{rows.name}: the {rows.describe(lost.iloc[0])} has no event of that source and time in the log."
        )
    negatives = torch.tensor(matched.sort_values(["event", "rival"])[["event", "rival"]].to_numpy(np.int64).T)
    for part in PARTS[1:]:
        if not (log.step[negatives[0]] == PARTS.index(part)).any():
            raise DataError(f"{rows.name} has no negatives for the {part} period. Add some, or change dataset.split.")
    return replace(data, negatives=negatives.contiguous())
