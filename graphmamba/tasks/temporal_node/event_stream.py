"""Classifies events as they arrive."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from data_pipelines.tables.reading import Source
from graphmamba.tasks.events.continuous.follower import Follower
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.temporal_node.event_model import own_features
from graphmamba.tasks.temporal_node.tables import Served


class EventLabelStream:
    """An event costs no more as the log grows."""

    def __init__(self, predictor: Predictor, saved: str | Path | None) -> None:
        self._predictor = predictor
        self._follower = Follower(predictor, predictor.model.scorer, saved)

    def update(
        self, events: Any, *, after_pause: bool = False, labels: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Takes events as ``NextEventStream.update`` does, and classifies them, in the order of their rows.

        The columns are ``source, target, time, prediction, probability_<class>``. ``labels`` are as in ``predict``.
        """
        return self.classified(events, labels, reading, after_pause)

    def classified(
        self, events: Any, labels: Source | None, reading: Mapping[str, Any], after_pause: bool | None
    ) -> pd.DataFrame:
        follower = self._follower
        rows = follower.read(events, reading)
        # The labels are read first, so that a table of them which is refused changes nothing.
        served = Served(self._predictor, labels, follower.metadata.table.cut.style, reading)
        records, order = follower.hold(rows, after_pause)
        outputs = torch.cat([torch.zeros(0, len(self._predictor.model.metadata.classes)), *follower.settle(records)])
        records, outputs = records[order.argsort()], outputs[order.argsort()]
        ends = {end: [follower.names[node] for node in getattr(records, end)] for end in ("source", "target")}
        table = served.table(pd.DataFrame(ends | {"time": records.time}), outputs, lambda: own_features(records))
        return pd.DataFrame(ends | {"time": follower.shown(records.time, rows.written)}).join(table)

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        self._follower.save(path)
