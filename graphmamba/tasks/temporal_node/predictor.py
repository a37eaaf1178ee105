"""A saved classifier of nodes that change, as users call it."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.series import Edges
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.objective import label_table
from graphmamba.tasks.predictor import Predictor, Request
from graphmamba.tasks.series.matching import aligned
from graphmamba.tasks.series.screening import doubts
from graphmamba.tasks.snapshots.reading import MISSING, missing_values
from graphmamba.tasks.snapshots.stream import EventStream, take_in
from graphmamba.tasks.snapshots.tracker import Reading
from graphmamba.tasks.temporal_node.event_model import EventLabeller
from graphmamba.tasks.temporal_node.event_stream import EventLabelStream
from graphmamba.tasks.temporal_node.model import Labeller


class LabelStream(EventStream):
    @torch.no_grad()
    def predict(self, *, top: int = 10, new_only: bool = False, pairs: Source | None = None) -> pd.DataFrame:
        """For the next period, what the model's own ``predict`` returns. The options are those of links."""
        if new_only or pairs is not None:
            raise SettingError("This model classifies nodes, and has no use for new_only or pairs.")
        reading, counts, sources = self.current()
        outputs, metadata = self._model(reading, counts, sources, self._step), self._model.metadata
        table = label_table(pd.Index(self._nodes.names)[sources.numpy()], outputs, metadata.classes, metadata.targets)
        return table.sort_values("node", ignore_index=True)


class TemporalNodePredictor(Predictor):
    """``task=temporal_node``."""

    model: Labeller | EventLabeller
    options = "events", "series", "edges"

    @torch.no_grad()
    def predict(self, history: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """``node, prediction, probability_<class>`` after the last of the events, or of the readings.

        A model of labels on events gives ``source, target, time`` in place of ``node``, for each event.
        Regression gives ``prediction`` alone, or for several targets ``prediction_<target>``.
        ``edges`` go with a series whose edges change.
        """
        model, metadata = self.model, self.model.metadata.series
        if edges is not None and (metadata is None or metadata.num_edges is not None):
            raise DataError("This model needs no table of edges. Leave edges out.")
        if isinstance(model, EventLabeller):
            return EventLabelStream(self, None).classified(history, reading, None)
        if metadata is None:
            assert model.metadata.events is not None
            stream = LabelStream(self, model.metadata.events, None)
            stream.update(history, **reading)
            return stream.predict()

        clock = metadata.clock
        format = self.table_format({key: x for key, x in reading.items() if key != MISSING})
        format = replace(format, timezone=format.timezone or clock.timezone)
        series = read_series(
            history,
            edges,
            format=format,
            period=clock.period,
            uneven=not clock.even,
            day_first=metadata.day_first,
            inputs=metadata.variables[metadata.num_targets :],
            missing_values=missing_values(self, reading),
        )
        series = aligned(series, metadata, str(history) if isinstance(history, str | Path) else "The series")
        for message in doubts(series, metadata):
            warnings.warn(message, stacklevel=3)
        if metadata.num_edges is not None:
            series = replace(series, edges=Edges(model.edge_index.cpu(), model.edge_weight.cpu()))
        memory = take_in(model, model.over_series(series), model.tracker.start(0, self.device))
        logits = model(Reading.of(memory), None, torch.arange(len(metadata.nodes)), len(series.times))
        return label_table(pd.Index(metadata.nodes), logits, model.metadata.classes, model.metadata.targets)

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
        table = self.predict(getattr(request, needed), request.edges, **request.dataset)
        return table, f"{len(table):,} {'events' if self.model.metadata.log else 'nodes'}"
