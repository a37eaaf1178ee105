"""Cuts a log into chunks of cells: one cell for each snapshot in which a node is present."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

from data_pipelines.events.log import EventLog
from graphmamba.tasks.events.snapshots.decayed_sums import stamped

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

    def plan(self, length: int, wanted: Sequence[int]) -> list[tuple[range | None, Sequence[int]]]:
        """Each span that the sorted steps ``wanted`` need, with those that come after its start and by its end."""
        spans: Sequence[range | None] = self.spans(length, wanted[-1]) or [None]
        ends = [len(wanted) if span is None else bisect_right(wanted, span.stop) for span in spans]
        return [(span, wanted[start:end]) for span, start, end in zip(spans, [0, *ends], ends, strict=False)]


def cell_columns(features: Sequence[str]) -> list[str]:
    """Of what a node sent and received in a snapshot: how much, with how many, how late, and the mean features."""
    each = "log_events", "log_partners", "latest_phase", *(f"mean_{name}" for name in features)
    return [*(f"{way}_{name}" for way in ("sent", "received") for name in each), "is_target"]


def edge_columns(features: Sequence[str]) -> list[str]:
    """An event is an edge each way. Each is zero in the other's columns."""
    return [f"{way}_{name}" for way in ("forth", "back") for name in ("event", *features)]


class EventTimeline(Timeline):
    """``features`` are the log's, standardised. Training reads each chunk again, and so has it ``cached``."""

    def __init__(self, log: EventLog, features: Tensor, cached: bool = False) -> None:
        self.log, self.features, self.nodes = log, features, len(log.nodes)
        self.steps, self.sizes = (x.tolist() for x in log.step.unique_consecutive(return_counts=True))
        if cached:
            self.chunk = cache(self.chunk)  # type: ignore[method-assign]

    def chunk(self, span: range) -> Chunk:
        log = self.log
        rows = slice(*torch.searchsorted(log.step, torch.tensor([span.start, span.stop])).tolist())
        stamps, cell = stamped(log.ends[:, rows], log.step[rows]).unique(return_inverse=True)
        cells, node, features = len(stamps), stamps >> 32, self.features[rows]
        pairs, parts = (cell[0] * cells + cell[1]).unique(), []
        for own, distinct in zip(cell, (pairs // cells, pairs % cells), strict=True):  # as a source, and as a target
            events, partners = own.bincount(minlength=cells), distinct.bincount(minlength=cells)
            latest = torch.zeros(cells).scatter_reduce(0, own, log.phase[rows], "amax")
            sums = features.new_zeros(cells, features.shape[1]).index_add(0, own, features)
            parts += [events.log1p(), partners.log1p(), latest, sums / events.clamp(min=1)[:, None]]
        x = torch.column_stack([*parts, ~log.nodes.can_be(target=False)[node]])
        attr = torch.cat([torch.ones(len(features), 1), features], 1)
        step = torch.zeros_like(node).index_put((cell.flatten(),), log.step[rows].repeat(2))
        return Chunk(node, step, x, torch.cat([cell, cell.flip(0)], 1), None, torch.block_diag(attr, attr))
