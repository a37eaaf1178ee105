"""Gives the logits of classes, or scaled quantities: for nodes as they change, or for single events."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphmamba.devices import to_device
from graphmamba.nn.features import Dropout
from graphmamba.tasks.events.blends import Blend
from graphmamba.tasks.events.continuous.events import DistinctEvents, Events
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.network import NetworkSettings, PairNetwork
from graphmamba.tasks.events.continuous.state import LogState
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.events.snapshots.counts import Counts, count_columns
from graphmamba.tasks.events.snapshots.encoder import NodeOutputs, SnapshotEncoder, SnapshotSettings
from graphmamba.tasks.events.snapshots.timeline import cell_columns, edge_columns
from graphmamba.tasks.objective.outputs import UNCALIBRATED, Calibration, LabelKind, RegressionScore, Target
from graphmamba.validation import Settings

PAIR_CHANNELS, PARTNERS = 16, 20


class LabelSettings(SnapshotSettings):
    name: Literal["temporal_node"]
    select_by: Literal["average_precision", "auroc", "accuracy", "loss", RegressionScore]
    chunk: PositiveInt
    output_limit: PositiveFloat | None
    objective: LabelKind
    node_order: Literal["readings", "name"]


class WithLabels(Settings):
    """How a model is served when it is given the labels so far. ``prior`` holds the classes' shares in training."""

    blend: Blend
    serving: Calibration
    prior: tuple[float, ...]


class LabelMetadata(Settings):
    """One is given of ``events``, for snapshots, ``log``, for single events, and ``series``, which a subclass types.

    With a ``log``, ``own_features`` says whether an event's own features are read for its label.
    """

    classes: tuple[str, ...]
    events: EventMetadata | None
    series: Any
    log: ContinuousMetadata | None
    own_features: bool | None
    targets: tuple[Target, ...] | None
    serving: Calibration
    with_labels: WithLabels | None

    @classmethod
    def of(cls, classes: tuple[str, ...], targets: tuple[Target, ...] | None, **history: Any) -> Self:
        """Before validation has decided anything."""
        others = dict.fromkeys(("events", "series", "log", "own_features", "with_labels"))
        return cls(classes=classes, targets=targets, serving=UNCALIBRATED, **others | history)


class NodeLabeller(nn.Module):
    """Labels the nodes of a snapshot from the ones before it, for ``task=temporal_node``.

    An MLP reads a node's last output, how long ago that was, and over events its activity. It is called as a
    ``FutureLinker`` is. Over a series, a cell has other ``channels``, and the model keeps the fixed ``edges``.
    """

    edge_index: Tensor
    edge_weight: Tensor
    counts = staticmethod(Counts.for_head)

    def __init__(
        self,
        metadata: LabelMetadata,
        settings: LabelSettings,
        model: Mapping[str, Any],
        channels: int = 0,
        edges: int = 0,
    ) -> None:
        super().__init__()
        self.metadata, self.settings, width, edge_channels, counted = metadata, settings, settings.embedding, 0, 0
        if (log := metadata.events) is not None:
            channels, edge_channels = len(cell_columns(log.columns)), len(edge_columns(log.columns))
            counted = len(count_columns(log.columns)) * settings.activity_features
        self.register_buffer("edge_index", torch.zeros(2, edges, dtype=torch.long))
        self.register_buffer("edge_weight", torch.zeros(edges))
        self.tracker = SnapshotEncoder(model, settings, channels, edge_channels)
        inputs, dropout = self.tracker.out_channels + counted, Dropout(settings.dropout, model.get("backend", "auto"))
        self.head = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), dropout, nn.Linear(width, len(metadata.classes)))

    def forward(self, outputs: NodeOutputs, counts: Counts | None, nodes: Tensor, step: Tensor | int) -> Tensor:
        """``[nodes, classes or targets]``, from the steps before ``step``. A series has no ``counts``."""
        inputs = [outputs.before(nodes, step)]
        if counts is not None and self.settings.activity_features:
            inputs.append(to_device(counts.activity(nodes, step), inputs[0].device))
        return self.head(torch.cat(inputs, 1))


class EventLabeller(nn.Module):
    """Labels single events from their features and the earlier events. It is called as a ``NextEventModel`` is."""

    def __init__(self, metadata: LabelMetadata, settings: LabelSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        assert metadata.log is not None
        self.metadata, self.settings = metadata, settings
        given = settings.model_dump(include=set(NetworkSettings.model_fields))
        sizes = NetworkSettings(**given, pair_channels=PAIR_CHANNELS, partners=PARTNERS, latest_only=False)
        own = len(metadata.log.table.columns) if metadata.own_features else 0
        self.scorer = PairNetwork(metadata.log, sizes, model, len(metadata.classes), own)

    def start(self) -> LogState:
        """The state before any event."""
        return self.scorer.start()

    def forward(self, state: LogState, events: DistinctEvents, asked: Events) -> Tensor:
        """``[asked, classes or targets]``, each from the events before its time. ``state`` takes in ``events``."""
        return self.scorer(*state.read(events, asked), torch.from_numpy(asked.features))


def own_features(events: Events) -> Tensor:
    """What a ridge regression reads of events. A column of zeros stands in where they have no features."""
    return F.pad(torch.from_numpy(events.features), (0, int(not events.features.shape[1])))
