"""Classifies events as they arrive."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from graphmamba.tasks.continuous.follower import Follower
from graphmamba.tasks.predictor import Predictor
from graphmamba.tasks.tables import class_table


class EventLabelStream:
    """An event costs no more as the log grows."""

    def __init__(self, predictor: Predictor, saved: str | Path | None) -> None:
        self._classes = predictor.model.metadata.classes
        self._follower = Follower(predictor, predictor.model.scorer, saved)

    def update(self, events: Any, *, after_pause: bool = False, **reading: Any) -> pd.DataFrame:
        """Takes events as ``NextEventStream.update`` does, and classifies them, in the order of their rows.

        The columns are ``source, target, time, prediction, probability_<class>``.
        """
        return self.classified(events, reading, after_pause)

    def classified(self, events: Any, reading: Mapping[str, Any], after_pause: bool | None) -> pd.DataFrame:
        follower = self._follower
        rows = follower.read(events, reading)
        records, order = follower.hold(rows, after_pause)
        logits, back = torch.cat([torch.zeros(0, len(self._classes)), *follower.settle(records)]), order.argsort()
        ends = {end: [follower.names[node] for node in getattr(records, end)[back]] for end in ("source", "target")}
        classes = class_table(pd.RangeIndex(len(order)), logits[back].softmax(1), self._classes).drop(columns="node")
        return pd.DataFrame(ends | {"time": follower.shown(records.time[back], rows.written)}).join(classes)

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        self._follower.save(path)
