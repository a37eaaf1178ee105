"""Reads the labels of a series, and predicts those after its last step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import torch

from data_pipelines.events.labels import LabelFile, NodeLabels, complete_at, style_of
from data_pipelines.series.series import Edges, Series
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.tasks.events.labels.earlier_labels import LabelPredictions
from graphmamba.tasks.events.snapshots.encoder import NodeOutputs
from graphmamba.tasks.series.doubts import warn_of_doubts
from graphmamba.tasks.series.labels.model import SeriesTimeline
from graphmamba.tasks.series.reader import NewSeries
from graphmamba.tasks.series.tables import with_node_parts
from graphmamba.tasks.serving.predictor import Predictor


def labelled_series(data: tuple[Series, LabelFile], val_start: Any = None, test_start: Any = None) -> NodeLabels:
    """The last stage of the loader. The labels' own times decide the split."""
    if (val_start, test_start) != (None, None):
        raise SettingError("dataset.val_start and dataset.test_start have no use with this task. Leave them out.")
    series, labels = data
    return labels.on_series(series)


@torch.no_grad()
def predicted_labels(
    predictor: Predictor, source: Any, edges: Source | None, labels: Source | None, reading: Mapping[str, Any]
) -> pd.DataFrame:
    model, metadata = predictor.model, predictor.model.metadata.series
    series = (new := NewSeries.read(predictor, metadata, source, edges, reading=reading)).matched(metadata)
    warn_of_doubts(series, metadata)
    if metadata.num_edges is not None:
        series = replace(series, edges=Edges(model.edge_index.cpu(), model.edge_weight.cpu()))
    timeline, nodes = SeriesTimeline(series, metadata), torch.arange(len(metadata.nodes))
    step, asked = torch.full_like(nodes, len(series.times)), pd.DataFrame({"node": pd.Index(metadata.nodes)})
    outputs = model(NodeOutputs(model.tracker.after(timeline)), None, nodes, step)
    time = complete_at(series, new.format)[-1]
    predictions = LabelPredictions(predictor, labels, style_of(series), reading)
    table = predictions.table(asked, time, outputs, lambda: timeline.latest(nodes, step, model.settings.steps))
    is_sorted = model.settings.node_order == "name"
    return with_node_parts(table if is_sorted else table.sort_values("node", ignore_index=True), metadata)
