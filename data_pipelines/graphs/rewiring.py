"""A random graph in which every node keeps its degrees (Maslov and Sneppen, 2002)."""

import numpy as np
import torch
from torch import Tensor

ROUNDS = 16  # in each of which every link tries one swap


def rewired(edge_index: Tensor, seed: int, owner: Tensor | None = None) -> Tensor:
    """``[2, edges]``: new ends for each edge, whose weight, features and step can so stay in their place.

    A *link* is all the edges from one node to another, or between the two if every edge has its reverse. Links swap
    ends wherever that makes no self-loop and no second link, and then trade places, which also shuffles the weights of
    a complete graph. Self-loops stay. ``owner`` ``[nodes]`` is each node's graph, which no edge leaves.
    """
    ends, random = edge_index.numpy().astype(np.int64), np.random.default_rng(seed)
    if not (moves := ends[0] != ends[1]).any():
        return edge_index
    (source, target), nodes = ends[:, moves], int(ends.max()) + 1
    undirected = np.array_equal(np.unique(source * nodes + target), np.unique(target * nodes + source))

    def keys_of(pairs: np.ndarray) -> np.ndarray:
        first, second = np.sort(pairs, 0) if undirected else pairs
        return first * nodes + second

    keys, link = np.unique(keys_of(ends[:, moves]), return_inverse=True)
    links = np.stack(np.divmod(keys, nodes))
    graph = np.zeros_like(keys) if owner is None else owner.numpy()[links[0]]

    def in_random_order() -> np.ndarray:
        return np.argsort(graph + random.random(len(graph)) / 2)

    for turn in range(ROUNDS):
        order = in_random_order()[turn % 2 * (len(keys) > 2) :]  # so that a graph's first link finds a partner too
        pairs = order[: len(order) // 2 * 2].reshape(-1, 2).T
        if undirected:
            links = np.where(random.random(len(keys)) < 0.5, links, links[::-1])
        proposed = np.stack([links[0, pairs], links[1, pairs[::-1]]])
        _, place, counts = np.unique(np.append(keys_of(proposed), keys_of(links)), False, True, True)
        is_new = (counts[place[: pairs.size]] == 1).reshape(pairs.shape) & (proposed[0] != proposed[1])
        swaps = is_new.all(0) & (graph[pairs[0]] == graph[pairs[1]])
        links[:, pairs[:, swaps]] = proposed[:, :, swaps]

    links[:, graph.argsort(kind="stable")] = links[:, in_random_order()]
    ends[:, moves] = np.where(undirected & (source > target), links[::-1, link], links[:, link])
    return torch.from_numpy(ends).to(edge_index.dtype)
