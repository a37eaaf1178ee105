"""Recordings end to end, scaled as in training, and the batches that a model reads of them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more, quote
from data_pipelines.graphs.collection import GraphBatch, Graphs, offsets_from, owners, ranges
from data_pipelines.influence import softly_bounded
from data_pipelines.recordings.recording import Recording
from data_pipelines.recordings.scale import Scale, usual_gap

FAR, FAR_SHARE = 10, 0.1  # deviations, beyond which a reading's influence is bounded; and a share that is suspect
EDGES_PER_CELL = 16  # take about as much memory
JITTER = 0.01  # of a usual gap, which a clock or the rounding of its times may be off by


@dataclass(frozen=True)
class RecordingBatch:
    """A disjoint union, with a cell for each node and patch of steps. A node's cells follow each other.

    Attributes:
        graphs: What does not change in time.
        values: ``[cells, patch, channels]``, NaN where there is no reading, and outside the recording.
        elapsed: ``[cells, patch]``, the time since the step before, in usual gaps.
        offsets: ``[nodes + 1]``, where each node's cells start.
        steps: ``[recordings]``, the length of each.
    """

    graphs: GraphBatch
    node_id: Tensor
    values: Tensor
    elapsed: Tensor
    offsets: Tensor
    steps: Tensor


@dataclass(frozen=True, kw_only=True)
class Recordings(Graphs):
    """``x`` holds the features that do not change in time.

    Attributes:
        values: ``[rows, channels]``: each node's steps, node after node.
        elapsed: A number for each step of each recording; ``step_offsets`` tells where a recording's start.
        node_id: ``[nodes]``, 1 more than a node's place among the scale's, or 0.
        names: None for a list, whose recordings go by their positions.
    """

    values: Tensor
    elapsed: Tensor
    step_offsets: Tensor
    node_id: Tensor
    names: tuple[str, ...] | None

    def name(self, member: int) -> str:
        return f"Recording {member if self.names is None else quote(self.names[member])}"

    @cached_property
    def row_offsets(self) -> Tensor:
        """Where each node's rows of ``values`` start."""
        return offsets_from(self.step_offsets.diff()[owners(self.node_offsets)])

    def blocks(self) -> tuple[Tensor, ...]:
        """Each recording's rows of ``values``."""
        return self.values.split((self.node_offsets.diff() * self.step_offsets.diff()).tolist())

    def cell_counts(self, patch: int) -> Tensor:
        """How much memory each recording takes in a batch, in cells."""
        return (self.node_offsets.diff() + self.edge_offsets.diff() // EDGES_PER_CELL) * -(
            -self.step_offsets.diff() // patch
        )

    def patches(self, members: Tensor, patch: int, lead: int = 0) -> RecordingBatch:
        """``lead`` is how many steps of each one's first patch stay empty."""
        nodes, owner, _ = ranges(self.node_offsets, members)
        first, steps = self.step_offsets[members], self.step_offsets[members + 1] - self.step_offsets[members]
        offsets = offsets_from(-(-(lead + steps)[owner] // patch))
        node = owners(offsets)
        member = owner[node, None]
        step = (torch.arange(len(node)) - offsets[node])[:, None] * patch + torch.arange(patch) - lead
        is_outside = (step < 0) | (step >= steps[member])
        step = step.masked_fill(is_outside, 0)  # a first step's elapsed is 1
        values = self.values[self.row_offsets[nodes][node, None] + step].masked_fill(is_outside[..., None], torch.nan)
        elapsed = self.elapsed[first[member] + step]
        return RecordingBatch(self.batch(members), self.node_id[nodes], values, elapsed, offsets, steps)

    def are_complete_and_even(self, members: Tensor) -> tuple[bool, bool]:
        """Whether none of these recordings lacks a reading, and whether all their steps are a usual gap apart."""
        blocks = self.blocks()
        is_complete = not any(blocks[member].isnan().any() for member in members.tolist())
        return is_complete, bool((self.elapsed[ranges(self.step_offsets, members)[0]] == 1).all())

    def summaries(self) -> Tensor:
        """Each recording's mean and deviation of each channel, and its numbers of nodes, edges and steps."""
        nodes, steps = self.node_offsets.diff(), self.step_offsets.diff()
        rows = []
        for values in self.blocks():
            mean = values.nanmean(0)
            rows.append(torch.cat([mean, (values - mean).square().nanmean(0).sqrt()]).nan_to_num(0))
        return torch.column_stack([torch.stack(rows), nodes, self.edge_offsets.diff(), steps])


def packed(given: Sequence[Recording], graphs: Graphs, scale: Scale, names: tuple[str, ...] | None) -> Recordings:
    """``graphs`` are the static parts of ``given``. Nodes are ordered by their readings, so names decide no draw."""
    place = {name: number for number, name in enumerate(scale.nodes, 1)}
    mean, deviation = np.array(scale.mean), np.array(scale.deviation)
    values, elapsed, ids, orders, far = [], [], [], [], []
    for each, start in zip(given, graphs.node_offsets.tolist(), strict=False):
        if each.values.shape[2] != scale.channels:
            raise DataError(f"x must be [nodes, steps, {scale.channels}]; it is {list(each.values.shape)}.")
        x = each.values[:, each.steps]
        own = np.array([place.get(name, 0) for name in each.node_names])
        order = np.lexsort([np.nansum(x.reshape(len(x), -1) * np.arange(1, x[0].size + 1), 1), own])
        own = own[order]
        scaled = torch.from_numpy((x[order] - mean[own, None]) / deviation[own, None]).flatten(0, 1)
        far.append(float((scaled.abs() > FAR).sum() / (~scaled.isnan()).sum()))
        values.append(softly_bounded(scaled, -FAR, FAR).float())
        elapsed += [[1.0], each.gaps / (1 if each.times is None else scale.period or usual_gap([each]) or 1)]
        ids.append(own)
        orders.append(order + start)
    gaps = torch.from_numpy(np.concatenate(elapsed)).float()
    found = Recordings(
        **vars(_reordered(graphs, torch.from_numpy(np.concatenate(orders)))),
        values=torch.cat(values),
        elapsed=gaps.round().where((gaps - gaps.round().clamp(min=1)).abs() < JITTER, gaps).clamp(1e-6, 1e6),
        step_offsets=offsets_from(torch.tensor([len(each.steps) for each in given])),
        node_id=torch.from_numpy(np.concatenate(ids)),
        names=names,
    )
    if suspect := [member for member, share in enumerate(far) if share > FAR_SHARE]:
        warnings.warn(
            f"{found.name(suspect[0])}{and_more(len(suspect))} has {far[suspect[0]]:.0%} of its readings far outside "
            "the usual ones of training. They are used as they are. If they are in another unit, convert them.",
            stacklevel=2,
        )
    return found


def _reordered(graphs: Graphs, order: Tensor) -> Graphs:
    """With the nodes in ``order``, which keeps each in its graph, and with sorted edges."""
    index = order.argsort()[graphs.joined_edges()]
    edges = (index[1] * len(order) + index[0]).argsort(stable=True)
    weight, attr = (None if x is None else x[edges] for x in (graphs.edge_weight, graphs.edge_attr))
    index = index[:, edges] - graphs.node_offsets[owners(graphs.edge_offsets)]
    return replace(graphs, x=graphs.x[order], edge_index=index, edge_weight=weight, edge_attr=attr)
