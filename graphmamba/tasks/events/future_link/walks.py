"""Walks along the latest partners, which tell pairs apart that have never met."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from graphmamba.tasks.events.snapshots.counts import Counts

WALK_COLUMNS = ("two_steps", "recent_two_steps", "three_steps", "recent_three_steps")
SMALL = 0.02  # sums of walks are told apart down to this


class Walks:
    """The walks of two and three steps that start at some ``sources``, as the log stood before ``step``.

    A step leads to one of a node's ``most`` latest partners, so a source has at most ``most³`` walks in any log. It has
    two weights: one over the square root of the number of those partners, and one over one plus the snapshots since
    their last event. A walk weighs the product of its steps.
    """

    def __init__(self, counts: Counts, sources: Tensor, step: int, most: int) -> None:
        nodes = counts.nodes
        listed, found = torch.zeros(nodes, dtype=torch.bool), []
        for _ in range(3):
            sources = sources[~listed[sources]].unique()
            listed[sources] = True
            found.append(counts.latest_partners(sources, step, most))
            sources = found[-1][1]
        node, partner, age = (torch.cat(column).numpy() for column in zip(*found, strict=True))
        weights = np.bincount(node)[node] ** -0.5, 1 / (1 + age)
        self._steps = [csr_array((x.astype(np.float32), (node, partner)), shape=(nodes, nodes)) for x in weights]

    def steps(self) -> tuple[np.ndarray, ...]:
        """Where each node's steps start, the node that each leads to, and ``[steps, 2]`` weights."""
        first = self._steps[0]
        return first.indptr.astype(np.int64), first.indices.astype(np.int32), np.stack([x.data for x in self._steps], 1)

    def of(self, sources: Tensor) -> list[csr_array]:
        """For each of ``WALK_COLUMNS``, ``[sources, nodes]``: the sum of those walks, on a log scale that keeps 0."""
        twos = [step[sources.numpy()] @ step for step in self._steps]
        found = twos + [two @ step for two, step in zip(twos, self._steps, strict=True)]
        for sums in found:
            sums.data = np.log1p(sums.data / SMALL)
        return found


def sampled(columns: list[csr_array], pool: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """``[sources, nodes]`` each, as ``[sources, pool, columns]`` and as ``[pairs, columns]`` for a row and a node."""
    row, target = pairs.numpy().copy()  # SciPy sets flags on its indices
    to_pool = np.stack([x[:, pool.numpy()].toarray() for x in columns], 2)
    return torch.from_numpy(to_pool), torch.from_numpy(np.stack([x[row, target] for x in columns], 1))
