"""Builds ``Edges`` from the forms in which graphs are published."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from data_pipelines.series.series import Edges


def no_edges() -> Edges:
    return edges_from_index([[], []])


def edges_from_index(index: ArrayLike, weight: ArrayLike | None = None) -> Edges:
    """Fixed edges from ``[2, edges]`` positions; weights default to 1."""
    pairs = torch.from_numpy(np.array(index, dtype=np.int64, order="C").reshape(2, -1))
    if weight is None:
        return Edges(pairs, torch.ones(pairs.shape[1]))
    return Edges(pairs, torch.from_numpy(np.array(weight, dtype=np.float32).reshape(-1)))


def edges_from_matrix(matrix: np.ndarray) -> Edges:
    """Fixed edges from row to column, wherever the matrix is not zero."""
    index = np.nonzero(matrix)
    return edges_from_index(index, matrix[index])


def edges_by_step(snapshots: Sequence[Edges]) -> Edges:
    """Changing edges: ``snapshots[t]`` exists at step ``t`` alone."""
    counts = torch.tensor([len(edges.weight) for edges in snapshots])
    return Edges(
        index=torch.cat([edges.index for edges in snapshots], dim=1),
        weight=torch.cat([edges.weight for edges in snapshots]),
        step=torch.repeat_interleave(counts),
    )
