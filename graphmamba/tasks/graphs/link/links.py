"""Holds out a graph's edges, for link prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.labelled import LabelledGraph, structural_features
from data_pipelines.graphs.split_record import kept_places
from data_pipelines.graphs.splits import PARTS, places_in, shuffled
from graphmamba.tasks.graphs.earlier_split import kept_parts

MIN_LINKS = 20


@dataclass(frozen=True)
class Links:
    """Pairs ``[2, pairs]`` of different nodes, the lower first. Direction is not predicted.

    Attributes:
        joined: 85 / 5 / 10 % of the linked pairs, by part.
        apart: For ``val`` and ``test``, as many pairs that have no edge. Those of ``val`` are drawn without a look
            at the links of ``test``.
        weight: The weight of each training pair.
    """

    joined: dict[str, Tensor]
    apart: dict[str, Tensor]
    weight: Tensor


def pair_keys(pairs: Tensor, nodes: int) -> Tensor:
    """One number for each pair, whichever way round it is given."""
    return pairs.amin(0) * nodes + pairs.amax(0)


def linked_pairs(edge_index: Tensor, edge_weight: Tensor | None, nodes: int) -> tuple[Tensor, Tensor]:
    """Each pair of different nodes that has an edge, once, with the largest of its edges' weights."""
    weight = torch.ones(edge_index.shape[1]) if edge_weight is None else edge_weight
    proper = (edge_index[0] != edge_index[1]) & (weight > 0)
    keys, owner = pair_keys(edge_index[:, proper], nodes).unique(return_inverse=True)
    return torch.stack([keys // nodes, keys % nodes]), torch.zeros(len(keys)).scatter_reduce(
        0, owner, weight[proper], "amax"
    )


def with_links(graph: LabelledGraph, pairs: Tensor, weight: Tensor) -> LabelledGraph:
    """The graph with edges both ways along ``pairs`` alone. A pair's features are the mean of its edges'."""
    attr, nodes = graph.edge_attr, len(graph.x)
    if attr is not None:
        keys, owner = pair_keys(graph.edge_index, nodes).unique(return_inverse=True)
        means = attr.new_zeros(len(keys), attr.shape[1]).index_add(0, owner, attr) / owner.bincount()[:, None]
        attr = means[torch.searchsorted(keys, pair_keys(pairs, nodes))].repeat(2, 1)
    return replace(graph, edge_index=torch.cat([pairs, pairs.flip(0)], 1), edge_weight=weight.repeat(2), edge_attr=attr)


def edges_along(edge_index: Tensor, pairs: Tensor, nodes: int) -> Tensor:
    """Which edges join one of ``pairs``, or are self-loops."""
    return torch.isin(pair_keys(edge_index, nodes), pair_keys(pairs, nodes)) | (edge_index[0] == edge_index[1])


def features_given(graph: LabelledGraph, pairs: Tensor) -> Tensor:
    """``x``, in which degrees count the edges along ``pairs`` alone."""
    if not graph.encoding.has_degrees:
        return graph.x
    degrees = structural_features(graph.edge_index[:, edges_along(graph.edge_index, pairs, len(graph.x))], len(graph.x))
    return torch.cat([degrees, graph.x[:, degrees.shape[1] :]], 1)


def split_links(
    edge_index: Tensor,
    edge_weight: Tensor | None,
    nodes: int,
    seed: int,
    earlier: Callable[[Tensor], Tensor] | None = None,
) -> Links:
    """``earlier`` gives the places that pairs had in an earlier split. They keep those."""
    linked, weight = linked_pairs(edge_index, edge_weight, nodes)
    keys = pair_keys(linked, nodes)
    count = len(keys)
    if count < MIN_LINKS or count > nodes * (nodes - 1) // 4:
        raise DataError(
            f"task=link needs {MIN_LINKS} linked pairs at least, and no more than half of all pairs. "
            f"This graph has {count} among {nodes} nodes."
        )
    held, val = count // 20 + count // 10, count // 20
    members = dict(zip(PARTS, shuffled(count, seed).tensor_split([count - held, count - held + val]), strict=True))
    if earlier is not None:
        members = kept_parts(kept_places(places_in(members, count), earlier(linked), is_drawn=True), "links")
        val, held = len(members["val"]), count - len(members["train"])

    def pairs(some: Tensor) -> Tensor:
        return torch.stack([some // nodes, some % nodes])

    seen = keys[torch.cat([members["train"], members["val"]])]
    apart = {"val": _unlinked(seen, val, nodes, ~seed), "test": _unlinked(keys, held, nodes, seed)[val:]}
    return Links(
        {part: pairs(keys[some]) for part, some in members.items()},
        {part: pairs(some) for part, some in apart.items()},
        weight[members["train"]],
    )


def _unlinked(keys: Tensor, count: int, nodes: int, seed: int) -> Tensor:
    """The keys of ``count`` random pairs that are not among ``keys``."""
    random, apart = torch.Generator().manual_seed(seed), keys[:0]
    while len(apart) < count:
        drawn = torch.randint(nodes, (2, 2 * count), generator=random)
        drawn = pair_keys(drawn[:, drawn[0] != drawn[1]], nodes)
        apart = torch.cat([apart, drawn[~torch.isin(drawn, keys)]]).unique()
    return apart[torch.randperm(len(apart), generator=random)][:count]
