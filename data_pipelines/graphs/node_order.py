"""Orders the nodes of a table by their links and features, so that no random draw depends on their names."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from data_pipelines.graphs.hashing import refined
from data_pipelines.graphs.labelled import LabelledGraph

ROUNDS = 6


def in_content_order(graph: LabelledGraph, ties: Tensor | None = None) -> LabelledGraph:
    """The links decide first, so other features seldom move a node. ``ties`` and then the names decide last."""
    assert graph.names is not None
    nodes, index = len(graph.x), graph.edge_index
    features = np.unique(graph.x.numpy(), axis=0, return_inverse=True)[1].ravel()
    keys = [refined(features, index, ROUNDS), features, refined(np.zeros(nodes, np.uint64), index, ROUNDS)]
    order = torch.from_numpy(np.lexsort(keys if ties is None else [ties.numpy(), *keys]))
    place = order.argsort()
    edges = (place[index[0]] * nodes + place[index[1]]).argsort(stable=True)
    return replace(
        graph,
        x=graph.x[order],
        y=graph.y[order],
        edge_index=place[index[:, edges]],
        edge_weight=None if graph.edge_weight is None else graph.edge_weight[edges],
        edge_attr=None if graph.edge_attr is None else graph.edge_attr[edges],
        parts={part: place[rows].sort().values for part, rows in graph.parts.items()},
        names=tuple(graph.names[row] for row in order.tolist()),
    )
