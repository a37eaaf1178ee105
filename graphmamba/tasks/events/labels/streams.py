"""Labels nodes a period at a time, or events as they arrive."""

from typing import Any

import pandas as pd
import torch

from data_pipelines.tables.reading import Source
from graphmamba.tasks.events.continuous.stream import ContinuousStream
from graphmamba.tasks.events.labels.earlier_labels import LabelPredictions
from graphmamba.tasks.events.labels.model import own_features
from graphmamba.tasks.events.snapshots.stream import SnapshotStream


class LabelStream(SnapshotStream):
    """Takes a log a period at a time, and labels the nodes for the next."""

    @torch.no_grad()
    def predict(self, *, labels: Source | None = None, **reading: Any) -> pd.DataFrame:
        """For the next period, what the model's own ``predict`` returns."""
        predictions, step = LabelPredictions(self._predictor, labels, self._axis, reading), self._step
        (outputs, counts), nodes = self._current(), self._nodes()
        sources = nodes.can_be(target=False).nonzero()[:, 0]
        asked = pd.DataFrame({"node": pd.Index(nodes.names)[sources.numpy()]})
        logits = self._model(outputs, counts, sources, step)
        table = predictions.table(asked, self._axis.start_of(step), logits, lambda: counts.activity(sources, step))
        return table.sort_values("node", ignore_index=True)


class EventLabelStream(ContinuousStream):
    """Takes events as they happen, and labels each. One costs no more as the log grows."""

    def update(
        self, events: Any, *, after_pause: bool | None = False, labels: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """Takes events as ``NextEventStream.update`` does, and classifies them, in the order of their rows.

        The columns are ``source, target, time, prediction, probability_<class>``. ``labels`` are as in ``predict``.
        ``after_pause=None`` accepts a long gap with a warning, as ``predict`` does.
        """
        rows = self._read(events, reading)
        # The labels are read first, so that a table of them which is refused changes nothing.
        predictions = LabelPredictions(self._predictor, labels, self._axis, reading)
        held, place = self._hold(rows, after_pause), rows.time.argsort(kind="stable").argsort()
        outputs = torch.cat([torch.zeros(0, len(self._model.metadata.classes)), *self._settle(held)])[place]
        time = self._axis.column(rows.time, rows.written)
        asked = pd.DataFrame({"source": rows.ends[0], "target": rows.ends[1], "time": time})
        return predictions.table(asked, rows.time, outputs, lambda: own_features(held[place]))
