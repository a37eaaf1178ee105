"""Restricts a model's work to the nodes that can reach the ones whose outputs are wanted."""

from collections.abc import Iterator
from itertools import pairwise, repeat

import torch
from torch import Tensor

from graphmamba.nn.graph import Adjacency, Graph
from graphmamba.ops.sparse import Pattern


class _Ring(Adjacency):
    """All edges into a graph's innermost nodes, with the weights that they have in the whole graph."""

    def __init__(self, graph: Graph, pattern: Pattern, entries: Tensor) -> None:
        super().__init__(*pattern.shape)
        self.pattern, self._graph, self._entries = pattern, graph, entries

    def _values(self, scaling: str) -> Tensor:
        return self._graph.matrix(scaling).values[self._entries]


class ReceptiveField:
    """The subgraph that each of ``reach`` message-passing rounds needs, to compute the distinct nodes ``outputs``.

    Attributes:
        nodes: The nodes within reach, nearest first, so that each round keeps a prefix of the rows before it.
        rounds: One adjacency for each round. The last has ``outputs`` as its targets.
    """

    def __init__(self, graph: Graph, outputs: Tensor, reach: int) -> None:
        rows, columns = graph.pattern.rows, graph.pattern.columns
        degrees = graph.pattern.offsets.diff()
        position = torch.full((graph.num_sources,), -1, device=rows.device)
        self.nodes, new, sizes = outputs[:0], outputs, []
        for distance in range(reach + 1):
            if distance and len(new):
                senders = columns[position[rows] >= len(self.nodes) - len(new)]
                new = senders[position[senders] < 0].unique()
                # In order of degree, a kernel's loop over a node's edges ends where the CPU predicts.
                new = new[degrees[new].argsort(stable=True)]
            position[new] = len(self.nodes) + torch.arange(len(new), device=rows.device)
            self.nodes = torch.cat([self.nodes, new])
            sizes.append(len(self.nodes))

        entries = (position[rows] >= 0).nonzero()[:, 0]
        entries = entries[position[rows[entries]].argsort(stable=True)]
        whole = Pattern.of(position[rows[entries]], position[columns[entries]], (sizes[-1], sizes[-1]))
        rings = {}
        for targets, sources in set(pairwise(sizes)):
            end = int(whole.offsets[targets])
            pattern = Pattern(whole.rows[:end], whole.columns[:end], whole.offsets[: targets + 1], (targets, sources))
            rings[targets, sources] = _Ring(graph, pattern, entries[:end])
        self.rounds: list[Adjacency] = [rings[shape] for shape in reversed(list(pairwise(sizes)))]


def rounds_of(graph: Graph | ReceptiveField) -> Iterator[Adjacency]:
    """The adjacency for each round of messages. A module takes as many as its ``reach``."""
    return iter(graph.rounds) if isinstance(graph, ReceptiveField) else repeat(graph)


def leading(x: Tensor, rows: int) -> Tensor:
    """``x[:rows]``, without the copy that the gradient of a slice costs if that is all of ``x``."""
    return x if rows == len(x) else x[:rows]
