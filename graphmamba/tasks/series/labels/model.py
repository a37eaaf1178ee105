"""A series as a timeline of snapshots, and the labeller that reads it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from data_pipelines.series.series import Series
from graphmamba.scaling import standardised
from graphmamba.tasks.events.labels.model import LabelMetadata, LabelSettings, NodeLabeller
from graphmamba.tasks.events.snapshots.timeline import Chunk, Timeline
from graphmamba.tasks.series.columns import Columns
from graphmamba.tasks.series.metadata import SeriesMetadata


class SeriesLabelMetadata(LabelMetadata):
    series: SeriesMetadata | None


def cell_columns(metadata: SeriesMetadata) -> Columns:
    variables = len(metadata.variables)
    return Columns(reading=variables, is_missing=variables, calendar=metadata.clock.channels)


class SeriesTimeline(Timeline):
    """A node is present where it has a reading."""

    def __init__(self, series: Series, metadata: SeriesMetadata) -> None:
        self.series, self.nodes, self._columns = series, len(series.nodes), cell_columns(metadata)
        self._mean, self._deviation = metadata.scaler()
        self._calendar, self._present = metadata.clock.features(series.times), ~series.values.isnan().all(2)
        sizes = self._present.sum(1)
        self.steps, self.sizes = sizes.nonzero()[:, 0].tolist(), sizes[sizes > 0].tolist()

    def latest(self, node: Tensor, step: Tensor, length: int) -> Tensor:
        """``[rows, length·variables]``, each node's standardised readings before its step."""
        steps = step[:, None] - 1 - torch.arange(length)
        values = self.series.values[steps.clamp(min=0), node[:, None]].where(steps[:, :, None] >= 0, torch.nan)
        return standardised(values, self._mean[node, None], self._deviation[node, None]).flatten(1)

    def chunk(self, span: range) -> Chunk:
        present, edges = self._present[span.start : span.stop].T, self.series.edges
        node, offset = present.nonzero().T
        step = span.start + offset
        values = self.series.values[step, node]
        scaled = standardised(values, self._mean[node], self._deviation[node])
        features = {"reading": scaled, "is_missing": values.isnan(), "calendar": self._calendar[step]}
        if edges.step is None:
            edge, at = (present[edges.index[0]] & present[edges.index[1]]).nonzero().T
        else:
            ends = torch.tensor([span.start, span.start + present.shape[1]])
            edge = torch.arange(*torch.searchsorted(edges.step, ends))
            edge = edge[present[edges.index[:, edge], edges.step[edge] - span.start].all(0)]
            at = edges.step[edge] - span.start
        row, x = present.flatten().cumsum(0).view(present.shape) - 1, self._columns.cat(features, node.shape)
        return Chunk(node, step, x, row[edges.index[:, edge], at], edges.weight[edge], None)


class SeriesLabeller(NodeLabeller):
    """Labels the nodes of a series: a ``NodeLabeller`` whose timeline is a ``SeriesTimeline``, without counts."""

    def __init__(self, metadata: LabelMetadata, settings: LabelSettings, model: Mapping[str, Any]) -> None:
        super().__init__(metadata, settings, model, len(cell_columns(metadata.series)), metadata.series.num_edges or 0)
