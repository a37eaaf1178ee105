"""Recognises and orders nodes and graphs by hashes of their content, and not by their names or positions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.graphs.collection import LabelledGraphs, owners
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.split_record import Identities
from data_pipelines.graphs.splits import UNUSED, places_in

BLOCK = 1 << 22  # numbers at a time
DISTINCT = 0.9  # the share of nodes that must differ in their features for those to identify a node
ROUNDS = 6


def identities(data: LabelledGraph | LabelledGraphs) -> Identities:
    """Equal graphs are told apart by how many like them came before. A node of many graphs is known by its graph."""
    no_edges = np.zeros(0, np.uint64)
    if isinstance(data, LabelledGraphs):
        features, owner = _row_hashes(data.graphs.x), owners(data.graphs.node_offsets).numpy()
        return Identities.by_position(_graph_hashes(features, data.graphs.joined_edges(), owner), no_edges)
    features, (source, target) = _row_hashes(data.x), data.edge_index.numpy()
    if data.owner is not None:
        graphs = _graph_hashes(features, data.edge_index, data.owner.numpy())[data.owner.numpy()]
        return Identities.by_position(numbered(_mixed(graphs + features)), no_edges)
    is_own = ~pd.Index(features).duplicated(keep=False)
    hashes = features * (is_own & (is_own.mean() >= DISTINCT)), _mixed(_mixed(source) + target.astype(np.uint64))
    return Identities.by_position(*hashes) if data.names is None else Identities.by_name(data.names, *hashes)


def in_content_order(graph: LabelledGraph) -> LabelledGraph:
    """Orders named nodes so that no random draw depends on their names.

    The links decide first, so other features seldom move a node. The labels, and then the names, decide last.
    """
    assert graph.names is not None
    nodes, index = len(graph.x), graph.edge_index
    labels = graph.y.reshape(nodes, -1).nan_to_num(-torch.inf).unique(dim=0, return_inverse=True)[1]
    if graph.parts:  # the order must not tell held-out labels
        places = places_in(graph.parts, nodes)
        labels = UNUSED * labels.where(places == 0, -2) + places
    features = np.unique(graph.x.numpy(), axis=0, return_inverse=True)[1].ravel()
    keys = labels.numpy(), _refined(features, index, ROUNDS), features, _refined(np.zeros(nodes), index, ROUNDS)
    order = torch.from_numpy(np.lexsort(keys))
    place = order.argsort()
    edges = (place[index[0]] * nodes + place[index[1]]).argsort(stable=True)
    return replace(
        graph,
        x=graph.x[order],
        y=graph.y[order],
        edge_index=place[index[:, edges]],
        edge_weight=None if graph.edge_weight is None else graph.edge_weight[edges],
        parts={part: place[rows].sort().values for part, rows in graph.parts.items()},
        names=tuple(graph.names[row] for row in order.tolist()),
    )


def _graph_hashes(features: np.ndarray, edge_index: Tensor, owner: np.ndarray) -> np.ndarray:
    return numbered(_summed(_refined(features, edge_index, 1), owner, int(owner[-1]) + 1))


def _mixed(keys: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64 (Steele et al., 2014): each bit of a key moves all bits of its hash."""
    keys = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def _summed(keys: np.ndarray, owner: np.ndarray, count: int) -> np.ndarray:
    """A hash of each owner's keys, in whatever order they come."""
    total = np.zeros(count, np.uint64)
    np.add.at(total, owner, _mixed(keys))
    return total


def _row_hashes(x: Tensor) -> np.ndarray:
    x = x.flatten(1)
    factors = _mixed(np.arange(x.shape[1])) | np.uint64(1)
    blocks = (block.float().contiguous().numpy().view(np.uint32) for block in x.split(BLOCK // x.shape[1] + 1))
    return _mixed(np.concatenate([block.astype(np.uint64) @ factors for block in blocks]))


def _refined(keys: np.ndarray, edge_index: Tensor, rounds: int) -> np.ndarray:
    """Each node's key joined with its neighbours', as in the Weisfeiler-Leman test."""
    source, target = edge_index.numpy()
    for _ in range(rounds):
        keys = _mixed(
            _mixed(_mixed(keys) + _summed(keys[source], target, len(keys))) + _summed(keys[target], source, len(keys))
        )
    return keys


def numbered(keys: np.ndarray) -> np.ndarray:
    """Makes equal keys differ, by their order."""
    order = keys.argsort(kind="stable")
    earlier = np.empty(len(keys), np.uint64)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return _mixed(keys + earlier)
