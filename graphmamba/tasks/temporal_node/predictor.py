"""A saved classifier of nodes that change, as users call it."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.events.labels import complete_at, style_of
from data_pipelines.series.series import Edges
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.events.snapshots.metadata import activity
from graphmamba.tasks.events.snapshots.reading import MISSING, missing_values
from graphmamba.tasks.events.snapshots.stream import EventStream, take_in
from graphmamba.tasks.events.snapshots.tracker import Reading
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.matching import aligned, read_for
from graphmamba.tasks.series.tables import with_node_parts
from graphmamba.tasks.serving.predictor import Predictor, Request
from graphmamba.tasks.temporal_node.event_model import EventLabeller
from graphmamba.tasks.temporal_node.event_stream import EventLabelStream
from graphmamba.tasks.temporal_node.model import Labeller
from graphmamba.tasks.temporal_node.tables import Served


class LabelStream(EventStream):
    def predict(
        self, *, top: int = 10, new_only: bool = False, pairs: Source | None = None, labels: Source | None = None
    ) -> pd.DataFrame:
        """For the next period, what the model's own ``predict`` returns. The other options are those of links."""
        if new_only or pairs is not None:
            raise SettingError("This model classifies nodes, and has no use for new_only or pairs.")
        return self.table(Served(self._predictor, labels, self._metadata.cut.style, {}))

    @torch.no_grad()
    def table(self, served: Served) -> pd.DataFrame:
        (reading, counts, sources), cut, step = self.current(), self._metadata.cut, self._step
        start = np.inf if cut.period is None else cut.origin + step * cut.period
        asked = pd.DataFrame({"node": pd.Index(self._nodes.names)[sources.numpy()], "time": start})
        table = served.table(
            asked, self._model(reading, counts, sources, step), lambda: activity(counts, sources, step)
        )
        return asked[["node"]].join(table).sort_values("node", ignore_index=True)


class TemporalNodePredictor(Predictor):
    """``task=temporal_node``."""

    model: Labeller | EventLabeller
    options = "events", "series", "edges", "labels"

    @torch.no_grad()
    def predict(
        self, history: Any, edges: Source | None = None, *, labels: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """``node, prediction, probability_<class>`` after the last of the events, or of the readings.

        A model of labels on events gives ``source, target, time`` in place of ``node``, for each event.
        Regression gives ``prediction`` alone, or for several targets ``prediction_<target>``.
        ``edges`` go with a series whose edges change. ``labels`` are those known so far, for a model that the run
        blended with a rule on them. Only those before a prediction's time count.
        """
        model, metadata = self.model, self.model.metadata.series
        if edges is not None and (metadata is None or metadata.num_edges is not None):
            raise DataError("This model needs no table of edges. Leave edges out.")
        if isinstance(model, EventLabeller):
            return EventLabelStream(self, None).classified(history, labels, reading, None)
        if metadata is None:
            assert model.metadata.events is not None
            stream = LabelStream(self, model.metadata.events, None)
            stream.update(history, **reading)
            return stream.table(Served(self, labels, model.metadata.events.cut.style, reading))

        format = self.table_format({key: x for key, x in reading.items() if key != MISSING})
        series = read_for(metadata, history, edges, format, missing_values(self, reading))
        series = aligned(series, metadata, str(history) if isinstance(history, str | Path) else "The series")
        for message in doubts(series, metadata):
            warnings.warn(message, stacklevel=3)
        if metadata.num_edges is not None:
            series = replace(series, edges=Edges(model.edge_index.cpu(), model.edge_weight.cpu()))
        timeline, nodes, step = model.over_series(series), torch.arange(len(metadata.nodes)), len(series.times)
        outputs = model(Reading.of(take_in(model, timeline, model.tracker.start(0, self.device))), None, nodes, step)
        asked = pd.DataFrame({"node": pd.Index(metadata.nodes), "time": complete_at(series, format)[-1]})
        table = Served(self, labels, style_of(series), reading).table(
            asked, outputs, lambda: timeline.latest(nodes, torch.full_like(nodes, step), model.settings.steps)
        )
        table = asked[["node"]].join(table)
        return with_node_parts(
            table.sort_values("node", ignore_index=True) if model.settings.node_order == "readings" else table, metadata
        )

    def stream(self, saved: str | Path | None = None) -> LabelStream | EventLabelStream:
        """For a model of events: starts feeding a period or an event at a time, or goes on from a saved stream."""
        if isinstance(self.model, EventLabeller):
            return EventLabelStream(self, saved)
        if self.model.metadata.events is None:
            raise SettingError("This model classifies the nodes of a series, and has no stream. Use predict.")
        return LabelStream(self, self.model.metadata.events, saved)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        needed, other = ("series", "events") if self.model.metadata.series else ("events", "series")
        if getattr(request, needed) is None or getattr(request, other) is not None:
            raise SettingError(f"This model reads {needed}=<file>, and no {other}=.")
        table = self.predict(getattr(request, needed), request.edges, labels=request.labels, **request.dataset)
        return table, f"{len(table):,} {'events' if self.model.metadata.log else 'nodes'}"
