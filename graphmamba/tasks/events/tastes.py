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
RELATED = 100  # the most similar targets of each target, where a sparse matrix holds them
WIDTH, FIRST_WEIGHT = 16, 0.4


class Taste(nn.Module):
    """An MLP from ``[pairs, AFFINITIES]`` to ``[pairs, 1]``, which is added to the head's score.

    It reads no time, so a taste counts as much after a long silence as within a session. A head that reads both learns
    to give every idle source the targets that are in fashion, and when lists are made for all, nearly all are idle.
    It takes the place of the walks, which fade while a source is silent, and would take a part of its weight with them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(len(AFFINITIES), WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1))
        # It starts near the rule of nearest neighbours, since a log in snapshots may give only a hundred steps.
        self.direct = nn.Linear(len(AFFINITIES), 1, bias=False)
        nn.init.constant_(self.direct.weight, FIRST_WEIGHT)

    def forward(self, affinities: Tensor) -> Tensor:
        x = (affinities / SMALL).log1p() - 2
        return (self.direct(x) + self.layers(x)).float()


def strongest(matrix: csr_array, most: int) -> csr_array:
    """With the ``most`` highest positive values of each row. Equal ones are all kept, or else none of them."""
    sizes = np.diff(matrix.indptr)
    row, cut = np.arange(len(sizes)).repeat(sizes), np.zeros(len(sizes))
    falling = matrix.data[np.lexsort((-matrix.data, row))]
    cut[sizes > most] = falling[matrix.indptr[:-1][sizes > most] + most]
    kept = matrix.data > cut[row]
    return csr_array((matrix.data[kept], (row[kept], matrix.indices[kept])), shape=matrix.shape)
