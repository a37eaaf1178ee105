"""Classifies single events, in continuous time."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_pipelines.events.sequence import Records
from graphmamba.tasks.events.continuous.metadata import NetworkSettings
from graphmamba.tasks.events.continuous.network import PairNetwork
from graphmamba.tasks.temporal_node.model import LabellerMetadata, TemporalNodeSettings

PAIR_CHANNELS, PARTNERS = 16, 20


def own_features(records: Records) -> Tensor:
    """What a ridge regression reads of events. A column of zeros stands in where they have no features."""
    return F.pad(torch.from_numpy(records.features), (0, int(not records.features.shape[1])))


class EventLabeller(nn.Module):
    """Its ``scorer`` gives the logits of the classes, or the scaled quantities."""

    def __init__(self, metadata: LabellerMetadata, settings: TemporalNodeSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        assert metadata.log is not None
        self.metadata, self.settings = metadata, settings
        sizes = NetworkSettings(
            chunk=settings.chunk,
            embedding=settings.embedding,
            pair_channels=PAIR_CHANNELS,
            partners=PARTNERS,
            dropout=settings.dropout,
            output_limit=settings.output_limit,
            latest_only=False,
        )
        own = len(metadata.log.table.columns) if metadata.own_features else 0
        self.scorer = PairNetwork(metadata.log, sizes, model, len(metadata.classes), own)
