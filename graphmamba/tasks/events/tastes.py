"""The part of a score that says how well a target goes with what a source has taken before."""

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor, nn

AFFINITIES = ("last_affinity", "recent_affinity", "mean_affinity")
"""Means of a target's similarity to a source's latest partners, in which the k-th latest weighs 1/k², 1/k or 1.

The similarity of two targets is their count of co-occurrences, over the geometric mean of their degrees.
"""
PRIOR_DEGREE = 3  # added to a degree, so that two rare targets are not alike by one coincidence
SMALL = 0.004  # affinities are told apart down to this
WIDTH = 16


class Taste(nn.Module):
    """An MLP from ``[pairs, AFFINITIES]`` to ``[pairs, 1]``, which is added to the head's score.

    It reads no time, so a taste counts as much after a long silence as within a session. A head that reads both learns
    to give every idle source the targets that are in fashion, and when lists are made for all, nearly all are idle.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(len(AFFINITIES), WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1))

    def forward(self, affinities: Tensor) -> Tensor:
        return self.layers((affinities / SMALL).log1p() - 2).float()


def strongest(matrix: csr_array, most: int) -> csr_array:
    """With the ``most`` highest positive values of each row. Equal ones are all kept, or else none of them."""
    sizes = np.diff(matrix.indptr)
    row, cut = np.arange(len(sizes)).repeat(sizes), np.zeros(len(sizes))
    falling = matrix.data[np.lexsort((-matrix.data, row))]
    cut[sizes > most] = falling[matrix.indptr[:-1][sizes > most] + most]
    kept = matrix.data > cut[row]
    return csr_array((matrix.data[kept], (row[kept], matrix.indices[kept])), shape=matrix.shape)
