"""Classifies events as they arrive."""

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
        follower = self._follower
        records, order = follower.hold(follower.read(events, reading), after_pause)
        logits = torch.zeros(len(order), len(self._classes))
        if len(order):
            replay = follower.replay()
            logits[torch.from_numpy(order)] = replay.ask(records)[0]
            follower.settle(replay)
        records = records[order.argsort()]
        ends = {end: [follower.names[node] for node in getattr(records, end)] for end in ("source", "target")}
        classes = class_table(pd.RangeIndex(len(order)), logits.softmax(1), self._classes).drop(columns="node")
        return pd.DataFrame(ends | {"time": follower.shown(records.time)}).join(classes)

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        self._follower.save(path)
