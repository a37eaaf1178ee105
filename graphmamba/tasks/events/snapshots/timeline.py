"""Cuts events, or a series, into chunks of cells: one cell for each snapshot in which a node is present."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from data_pipelines.events.log import EventLog
from data_pipelines.events.tally import stamped
from data_pipelines.series.series import Series
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.statistics import standardised

MAX_CHUNK = 100_000  # events or cells, unless one snapshot has more


@dataclass(frozen=True)
class Chunk:
    """Cells node after node, and the edges between those of one snapshot."""

    node: Tensor
    step: Tensor
    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None
    edge_attr: Tensor | None


class Timeline:
    """``steps`` are the snapshots that hold anything, and ``sizes`` how much."""

    steps: list[int]
    sizes: list[int]
    nodes: int

    def chunk(self, span: range) -> Chunk:
        raise NotImplementedError

    def spans(self, length: int, stop: int | None = None) -> list[range]:
        """Runs of at most ``length`` such snapshots, up to ``stop``. Each reaches to where the next begins."""
        count = len(self.steps) if stop is None else bisect_left(self.steps, stop)
        starts: list[int] = []
        taken = size = 0
        for step, rows in zip(self.steps[:count], self.sizes, strict=False):
            if not starts or taken == length or size + rows > MAX_CHUNK:
                starts.append(step)
                taken = size = 0
            taken, size = taken + 1, size + rows
        return [range(*pair) for pair in pairwise([*starts, self.steps[-1] + 1 if stop is None else stop])]


class EventTimeline(Timeline):
    """An event joins its two cells both ways. ``features`` are the log's, standardised."""

    def __init__(self, log: EventLog, features: Tensor) -> None:
        self.log, self.features, self.nodes = log, features, len(log.nodes)
        self.steps, self.sizes = (x.tolist() for x in log.step.unique_consecutive(return_counts=True))

    @staticmethod
    def channels(features: int) -> tuple[int, int]:
        """Of a cell, and of an edge."""
        return 2 * (3 + features) + 1, 2 * (1 + features)

    def events_in(self, span: range) -> slice:
        return slice(*torch.searchsorted(self.log.step, torch.tensor([span.start, span.stop])).tolist())

    def chunk(self, span: range) -> Chunk:
        log, rows = self.log, self.events_in(span)
        stamps, cell = stamped(log.ends[:, rows], log.step[rows]).unique(return_inverse=True)
        cells, node, features = len(stamps), stamps >> 32, self.features[rows]
        pairs = (cell[0] * cells + cell[1]).unique()
        parts = []
        for own, distinct in zip(cell, (pairs // cells, pairs % cells), strict=True):  # as a source, and as a target
            count = own.bincount(minlength=cells)[:, None]
            latest = torch.zeros(cells).scatter_reduce(0, own, log.phase[rows], "amax")
            mean = features.new_zeros(cells, features.shape[1]).index_add(0, own, features) / count.clamp(min=1)
            parts += [count.log1p(), distinct.bincount(minlength=cells).log1p()[:, None], latest[:, None], mean]
        side = torch.zeros(cells) if log.nodes.is_target is None else log.nodes.is_target[node]
        attr = torch.cat([torch.ones(len(features), 1), features], 1)
        step = torch.zeros_like(node).index_put((cell.flatten(),), log.step[rows].repeat(2))
        x = torch.cat([*parts, side[:, None]], 1)
        return Chunk(node, step, x, torch.cat([cell, cell.flip(0)], 1), None, torch.block_diag(attr, attr))


class SeriesTimeline(Timeline):
    """A node is present where it has a reading. ``mean`` and ``deviation`` are ``[nodes, variables]``."""

    def __init__(self, series: Series, clock: Clock, mean: Tensor, deviation: Tensor) -> None:
        self.series, self.mean, self.deviation, self.nodes = series, mean, deviation, len(series.nodes)
        self._calendar, self._present = clock.features(series.times), ~series.values.isnan().all(2)
        sizes = self._present.sum(1)
        self.steps, self.sizes = sizes.nonzero()[:, 0].tolist(), sizes[sizes > 0].tolist()

    def latest(self, node: Tensor, step: Tensor, length: int) -> Tensor:
        """``[rows, length·variables]``, each node's standardised readings before its step."""
        steps = step[:, None] - 1 - torch.arange(length)
        values = self.series.values[steps.clamp(min=0), node[:, None]].where(steps[:, :, None] >= 0, torch.nan)
        return standardised(values, self.mean[node, None], self.deviation[node, None]).flatten(1)

    def chunk(self, span: range) -> Chunk:
        present, edges = self._present[span.start : span.stop].T, self.series.edges
        node, offset = present.nonzero().T
        values = self.series.values[span.start + offset, node]
        scaled = standardised(values, self.mean[node], self.deviation[node])
        x = torch.cat([scaled, values.isnan(), self._calendar[span.start + offset]], 1)
        if edges.step is None:
            edge, at = (present[edges.index[0]] & present[edges.index[1]]).nonzero().T
        else:
            edge = torch.arange(
                *torch.searchsorted(edges.step, torch.tensor([span.start, span.start + present.shape[1]]))
            )
            edge = edge[present[edges.index[:, edge], edges.step[edge] - span.start].all(0)]
            at = edges.step[edge] - span.start
        row = present.flatten().cumsum(0).view(present.shape) - 1
        return Chunk(node, span.start + offset, x, row[edges.index[:, edge], at], edges.weight[edge], None)
