"""Hashes of nodes and graphs that follow from their content, and not from their names or positions."""

import numpy as np
import torch
from torch import Tensor

from data_pipelines.graphs.collection import Graphs

BLOCK = 1 << 22  # numbers at a time


def mixed(keys: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64 (Steele et al., 2014): each bit of a key moves all bits of its hash."""
    keys = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def summed(keys: np.ndarray, owner: np.ndarray, count: int) -> np.ndarray:
    """A hash of each owner's keys, in whatever order they come."""
    total = np.zeros(count, np.uint64)
    np.add.at(total, owner, mixed(keys))
    return total


def row_hashes(x: Tensor) -> np.ndarray:
    x = x.flatten(1)
    factors = mixed(np.arange(x.shape[1])) | np.uint64(1)
    blocks = (block.float().contiguous().numpy().view(np.uint32) for block in x.split(BLOCK // x.shape[1] + 1))
    return mixed(np.concatenate([block.astype(np.uint64) @ factors for block in blocks]))


def refined(keys: np.ndarray, edge_index: Tensor, rounds: int) -> np.ndarray:
    """Each node's key joined with its neighbours', as in the Weisfeiler-Leman test."""
    source, target = edge_index.numpy()
    for _ in range(rounds):
        keys = mixed(
            mixed(mixed(keys) + summed(keys[source], target, len(keys))) + summed(keys[target], source, len(keys))
        )
    return keys


def graph_hashes(graphs: Graphs) -> np.ndarray:
    """Equal graphs are told apart by how many like them came before."""
    nodes, edges = (torch.repeat_interleave(x.diff()) for x in (graphs.node_offsets, graphs.edge_offsets))
    keys = refined(row_hashes(graphs.x), graphs.edge_index + graphs.node_offsets[edges], 1)
    return numbered(summed(keys, nodes.numpy(), len(graphs)))


def numbered(keys: np.ndarray) -> np.ndarray:
    """Makes equal keys differ, by their order."""
    order = keys.argsort(kind="stable")
    earlier = np.empty(len(keys), np.uint64)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return mixed(keys + earlier)
