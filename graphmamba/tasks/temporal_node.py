"""``task=temporal_node``, which by its data labels the nodes of snapshots, single events, or the nodes of a series."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.events.benchmarks import bitcoin_otc_distrust
from data_pipelines.events.labels import EventLabels, NodeLabels
from data_pipelines.events.log import EventLog
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.events.datasets import labelled_log, users_events, with_label_file
from graphmamba.tasks.events.labels.model import EventLabeller, LabelMetadata, LabelSettings, NodeLabeller
from graphmamba.tasks.events.labels.streams import EventLabelStream, LabelStream
from graphmamba.tasks.metrics import CLASSIFICATION, REGRESSION
from graphmamba.tasks.series.datasets import USERS_SERIES, users_series
from graphmamba.tasks.series.labels.model import SeriesLabeller, SeriesLabelMetadata
from graphmamba.tasks.series.labels.tables import labelled_series, predicted_labels
from graphmamba.tasks.series.settings import FORECAST_KEYS
from graphmamba.tasks.serving.predictor import Predictor, Request
from graphmamba.tasks.spec import TaskSpec


class TemporalNodePredictor(Predictor):
    """``task=temporal_node``."""

    model: NodeLabeller | EventLabeller
    options = "events", "series", "edges", "labels"

    def predict(
        self, history: Any, edges: Source | None = None, *, labels: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """``node, prediction, probability_<class>`` after the last of the events, or of the readings.

        A model of labels on events gives ``source, target, time`` in place of ``node``, for each event.
        Regression gives ``prediction`` alone, or for several targets ``prediction_<target>``.
        ``edges`` go with a series whose edges change. ``labels`` are those known so far, for a model that the run
        blended with a rule on them. Only those before a prediction's time count.
        """
        if self.model.metadata.series is not None:
            return predicted_labels(self, history, edges, labels, reading)
        if edges is not None:
            raise DataError("This model needs no table of edges. Leave edges out.")
        if isinstance(stream := self.stream(), EventLabelStream):
            return stream.update(history, after_pause=None, labels=labels, **reading)
        stream.update(history, **reading)
        return stream.predict(labels=labels, **reading)

    def stream(self, saved: str | Path | None = None) -> LabelStream | EventLabelStream:
        """For a model of events: starts feeding a period or an event at a time, or goes on from a saved stream."""
        if (log := self.model.metadata.log) is not None:
            return EventLabelStream(self, self.model.scorer, log, saved)
        if self.model.metadata.events is None:
            raise SettingError("This model classifies the nodes of a series, and has no stream. Use predict.")
        return LabelStream(self, self.model.metadata.events, saved)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        needed, other = ("series", "events") if self.model.metadata.series else ("events", "series")
        if getattr(request, needed) is None or getattr(request, other) is not None:
            raise SettingError(f"This model reads {needed}=<file>, and no {other}=.")
        table = self.predict(getattr(request, needed), request.edges, labels=request.labels, **request.dataset)
        return table, f"{len(table):,} {'events' if self.model.metadata.log else 'nodes'}"


def labeller(
    metadata: LabelMetadata, settings: LabelSettings, model: Mapping[str, Any]
) -> NodeLabeller | EventLabeller:
    kind = SeriesLabeller if metadata.series else EventLabeller if metadata.log else NodeLabeller
    return kind(metadata, settings, model)


def label_task(data: NodeLabels | EventLabels, setup: Any) -> Any:
    """Imports the tasks only now, since prediction does without Lightning."""
    from graphmamba.tasks.events.labels.training import EventLabelTask, SnapshotLabelTask
    from graphmamba.tasks.series.labels.training import SeriesLabelTask

    if isinstance(data, EventLabels):
        return EventLabelTask(data, setup)
    return (SnapshotLabelTask if isinstance(data.history, EventLog) else SeriesLabelTask)(data, setup)


SPEC = TaskSpec(
    settings=LabelSettings,
    datasets={
        "events": (users_events, with_label_file, labelled_log),
        "bitcoin_otc": bitcoin_otc_distrust,
        **dict.fromkeys(USERS_SERIES, (users_series, with_label_file, labelled_series)),
    },
    dataset_keys=FORECAST_KEYS,
    metadata=SeriesLabelMetadata,
    model=labeller,
    training="graphmamba.tasks.temporal_node:label_task",
    predictor=TemporalNodePredictor,
    metrics=CLASSIFICATION + REGRESSION,
    several_devices=True,
)
