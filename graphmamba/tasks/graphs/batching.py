"""Prepares a network's inputs from one static graph."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.devices import to_device
from graphmamba.models.network import Network
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.graph import Graph
from graphmamba.nn.receptive_field import ReceptiveField
from graphmamba.ops.sparse import SparseMatrix
from graphmamba.tasks.graphs.sampling import NeighbourSampler, around

SPARSE_BELOW = 0.2  # share of features that are not zero


def scaled_features(graph: LabelledGraph) -> Tensor:
    """``x`` as a model reads it, with ``unit_rows`` applied."""
    return graph.x / graph.x.abs().sum(-1, keepdim=True).clamp(min=1e-12) if graph.unit_rows else graph.x


class GraphBatcher:
    """Does only the work that the wanted nodes can see. With ``batch_size``, it samples their neighbourhoods.

    ``node_id`` gives each node's place in a gate's table, where that is not its place in the graph. With
    ``batched``, the layers are told which graph each node belongs to.
    """

    def __init__(
        self,
        network: Network,
        data: LabelledGraph,
        device: torch.device,
        batch_size: int | None = None,
        fanouts: Sequence[int] = (),
        node_id: Tensor | None = None,
        batched: bool = False,
    ) -> None:
        self._owner = None
        if batched:
            self._owner = torch.zeros(len(data.x), dtype=torch.long) if data.owner is None else data.owner
        x = self.x = scaled_features(data)
        self.data = data
        self.reach, self.batch_size, self.device = network.reach, batch_size, device
        self.node_id = (torch.arange(len(x)) if node_id is None else node_id).to(device)
        self.sparse = device.type == "cpu" and network.takes_sparse and x.dim() == 2
        self.edge_attr = data.edge_attr if network.edge_dim else None
        self.sparse &= int(x.count_nonzero()) < SPARSE_BELOW * x.numel()
        self._unsampled: dict[Tensor, list[tuple[Inputs, Tensor]]] = {}
        if batch_size is not None:
            self.sample = NeighbourSampler(data.edge_index, len(x), fanouts)

    @cached_property
    @torch.inference_mode(False)  # a validation pass may come first, and training cannot use its tensors
    def graph(self) -> Graph:
        return self._graph(self.data.edge_index, None, slice(None))

    @cached_property
    def whole(self) -> Inputs:
        """The inputs that give an output for every node, in order."""
        return Inputs(self._features(self.x), Edges(self.graph), node_id=self.node_id)

    def with_edges(self, kept: Tensor, x: Tensor | None = None) -> Inputs:
        """``whole``, with only those of the edges that ``kept`` picks, and perhaps with other features."""
        inputs = replace(self.whole, edges=Edges(self._graph(self.data.edge_index[:, kept], None, kept)))
        return inputs if x is None else replace(inputs, x=self._features(x))

    def batch(
        self,
        nodes: Tensor,
        random: torch.Generator | None = None,
        only: Tensor | None = None,
        hidden: Tensor | None = None,
    ) -> tuple[Inputs, Tensor]:
        """The inputs that give outputs for ``nodes``, and the rows of the output that those are.

        With ``batch_size``, ``only`` holds the positions in ``nodes`` whose outputs are needed, and the neighbourhood
        lacks the ``hidden`` edges.
        """
        if self.batch_size is None:
            if self.reach is None:
                return self.whole, to_device(nodes, self.device)
            return self._within_reach(torch.arange(len(self.x)), self.graph, to_device(nodes, self.device), self.reach)
        ids, edge_index, edges = self.sample(nodes, random)
        if hidden is not None:
            shown = ~torch.isin(edges, hidden)
            edge_index, edges = edge_index[:, shown], edges[shown]
        rows = torch.arange(len(nodes)) if only is None else only
        if self.reach is not None and self.device.type == "cpu":
            return self._within_reach(ids, self._graph(edge_index, ids, edges), rows, self.reach)
        # A GPU would be waited for at every round of a receptive field. It only spares another process's share.
        if self.reach is not None and len(rows) < len(nodes):
            near, edge_index, kept, rows = around(rows, edge_index, len(ids), self.reach)
            ids, edges = ids[near], edges[kept]
        return self._inputs(ids, self._graph(edge_index, ids, edges)), to_device(rows, self.device)

    def _within_reach(self, ids: Tensor, graph: Graph, rows: Tensor, reach: int) -> tuple[Inputs, Tensor]:
        field = ReceptiveField(graph, rows, reach)
        return self._inputs(ids[field.nodes.cpu()], field), torch.arange(len(rows), device=self.device)

    def _inputs(self, ids: Tensor, graph: Graph | ReceptiveField) -> Inputs:
        return Inputs(self._features(self.x[ids]), Edges(graph), node_id=self.node_id[to_device(ids, self.device)])

    def batches(self, nodes: Tensor) -> Iterator[tuple[Inputs, Tensor]]:
        """``batch`` for each share of ``nodes``, with the same neighbourhoods every time."""
        random = torch.Generator().manual_seed(0)
        return (self.batch(batch, random) for batch in nodes.split(self.batch_size or len(nodes)))

    def kept_batches(self, nodes: Tensor) -> Iterable[tuple[Inputs, Tensor]]:
        """``batches`` of a tensor that is asked for again and again. The one of a whole graph is made only once."""
        if self.batch_size is None and nodes not in self._unsampled:
            self._unsampled[nodes] = list(self.batches(nodes))
        return self._unsampled.get(nodes) or self.batches(nodes)

    def each_graph(self) -> Iterator[tuple[Inputs, Tensor]]:
        """The whole of each graph of a union, one after the other."""
        data, owner = self.data, self.data.owner
        assert owner is not None
        sizes = owner.bincount()
        edges = torch.arange(data.edge_index.shape[1]).split(
            owner[data.edge_index[0]].bincount(minlength=len(sizes)).tolist()
        )
        for nodes, own in zip(torch.arange(len(owner)).split(sizes.tolist()), edges, strict=True):
            graph = self._graph(data.edge_index[:, own] - nodes[0], nodes, own)
            yield self._inputs(nodes, graph), to_device(nodes - nodes[0], self.device)

    def _features(self, x: Tensor) -> Tensor | SparseMatrix:
        return SparseMatrix.from_dense(x) if self.sparse else to_device(x, self.device)

    def _graph(self, edge_index: Tensor, ids: Tensor | None, edges: Tensor | slice) -> Graph:
        """Among the nodes ``ids``, or all."""
        owner = self._owner if ids is None or self._owner is None else self._owner[ids].unique(return_inverse=True)[1]
        weight, attr = (None if x is None else x[edges] for x in (self.data.edge_weight, self.edge_attr))
        return Graph(edge_index, len(self.x if ids is None else ids), weight, attr, batch=owner, device=self.device)
