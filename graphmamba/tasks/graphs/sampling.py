"""Neighbourhoods for mini-batches."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


class NeighbourSampler:
    """Draws nodes around some seeds, and returns the graph that they induce (Zeng et al., 2021).

    The fanouts bound the subgraph's size, so a model of any depth can run on it.
    """

    def __init__(self, edge_index: Tensor, num_nodes: int, fanouts: Sequence[int]) -> None:
        self._order = edge_index[1].argsort(stable=True)
        self._sources = edge_index[0, self._order]
        self._degrees = edge_index[1].bincount(minlength=num_nodes)
        self._starts = self._degrees.cumsum(0) - self._degrees
        self._position = torch.full((num_nodes,), -1)  # reused, so that a batch costs nothing per node outside it
        self._fanouts = fanouts

    def __call__(self, seeds: Tensor, random: torch.Generator | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The nodes, the distinct ``seeds`` first; the edges between their positions; and which edges those are."""
        position, nodes, frontier = self._position, seeds, seeds
        position[seeds] = torch.arange(len(seeds))
        for fanout in self._fanouts:
            # Evenly spaced edges from a random start: distinct, and all of them where there are few.
            degrees = self._degrees[frontier, None]
            start = (torch.rand(degrees.shape, generator=random) * degrees).long()
            picks = (start + torch.arange(fanout) * degrees // fanout) % degrees.clamp(min=1)
            found = self._sources[(self._starts[frontier, None] + picks)[degrees[:, 0] > 0]]
            frontier = found[position[found] < 0].unique()
            position[frontier] = len(nodes) + torch.arange(len(frontier))
            nodes = torch.cat([nodes, frontier])

        degrees = self._degrees[nodes]
        targets = torch.repeat_interleave(degrees)
        shift = self._starts[nodes] - F.pad(degrees.cumsum(0), (1, -1))
        edges = torch.arange(len(targets)) + shift[targets]
        sources = position[self._sources[edges]]
        position[nodes] = -1
        return nodes, torch.stack([sources, targets])[:, sources >= 0], self._order[edges[sources >= 0]]


def around(seeds: Tensor, edge_index: Tensor, num_nodes: int, reach: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """All edges into the nodes within ``reach`` of ``seeds``, which thus keep their degrees.

    Returns a mask of their nodes, the edges between the positions of those, a mask of the edges, and the seeds'
    positions.
    """
    near = torch.zeros(num_nodes, dtype=torch.bool).index_fill_(0, seeds, True)
    for _ in range(reach + 1):
        kept = near[edge_index[1]]
        near[edge_index[0, kept]] = True
    position = near.cumsum(0) - 1
    return near, position[edge_index[:, kept]], kept, position[seeds]
