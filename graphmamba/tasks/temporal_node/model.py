"""Classifies nodes as they change, over events or over a series."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from data_pipelines.series.series import Series
from graphmamba.devices import to_device
from graphmamba.nn.features import Dropout
from graphmamba.tasks.events.continuous.metadata import LogMetadata
from graphmamba.tasks.events.snapshots.blends import Blend
from graphmamba.tasks.events.snapshots.counts import Counts
from graphmamba.tasks.events.snapshots.metadata import ChunkSettings, EventMetadata, activity
from graphmamba.tasks.events.snapshots.timeline import EventTimeline, SeriesTimeline
from graphmamba.tasks.events.snapshots.tracker import Reading, Tracker
from graphmamba.tasks.objective.outputs import UNCALIBRATED, Calibration, LabelKind, RegressionScore, Target
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.validation import Rate, Settings


class TemporalNodeSettings(ChunkSettings):
    name: Literal["temporal_node"]
    select_by: Literal["average_precision", "auroc", "accuracy", "loss", RegressionScore]
    dropout: Rate
    chunk: PositiveInt
    output_limit: PositiveFloat | None
    objective: LabelKind
    node_order: Literal["readings", "name"]


class WithLabels(Settings):
    """How a model is served when it is given the labels so far. ``prior`` holds the classes' shares in training."""

    blend: Blend
    serving: Calibration
    prior: tuple[float, ...]


class LabellerMetadata(Settings):
    """One is given of ``events``, for snapshots, ``series``, and ``log``, for labels on single events.

    With a ``log``, ``own_features`` says whether an event's own features are read for its label.
    """

    classes: tuple[str, ...]
    events: EventMetadata | None
    series: SeriesMetadata | None
    log: LogMetadata | None = None
    own_features: bool | None = None
    targets: tuple[Target, ...] | None = None
    serving: Calibration = UNCALIBRATED
    with_labels: WithLabels | None = None


class Labeller(nn.Module):
    """An MLP reads a node's last output, how long ago that was, and over events its activity."""

    edge_index: Tensor
    edge_weight: Tensor

    def __init__(self, metadata: LabellerMetadata, settings: TemporalNodeSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings, width = metadata, settings, settings.embedding
        channels: tuple[int, int | None]
        if metadata.events is not None:
            channels, edges = EventTimeline.channels(len(metadata.events.columns)), 0
            extra = metadata.events.activity_channels * settings.activity_features
        else:
            assert metadata.series is not None
            channels = 2 * len(metadata.series.variables) + metadata.series.clock.channels, None
            edges, extra = metadata.series.num_edges or 0, 0
        self.register_buffer("edge_index", torch.zeros(2, edges, dtype=torch.long))
        self.register_buffer("edge_weight", torch.zeros(edges))
        self.tracker = Tracker(model, channels, width)
        self.head = nn.Sequential(
            nn.Linear(self.tracker.out_channels + extra, width),
            nn.SiLU(),
            Dropout(settings.dropout, model.get("backend", "auto")),
            nn.Linear(width, len(metadata.classes)),
        )

    def over_series(self, series: Series) -> SeriesTimeline:
        metadata = self.metadata.series
        assert metadata is not None
        return SeriesTimeline(series, metadata.clock, *metadata.scaler())

    def forward(self, reading: Reading, counts: Counts | None, nodes: Tensor, step: Tensor | int) -> Tensor:
        """``[nodes, classes]`` logits, from the steps before ``step``."""
        inputs = [reading.before(nodes, step)]
        if counts is not None and self.settings.activity_features:
            inputs.append(to_device(activity(counts, nodes, step), inputs[0].device))
        return self.head(torch.cat(inputs, 1))
