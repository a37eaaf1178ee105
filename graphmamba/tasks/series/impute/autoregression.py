"""A sparse vector autoregression, and the most likely values of the missing readings under it.

Each target has one equation, ``Σ_lag Σ_column weight·x[column, t − lag] = noise``, with noise of variance 1. Its
columns are its peers and then itself. At lag 0 it reads only the peers that come before it, so the equations make a
joint normal distribution (Vecchia, 1988), whose mode is what a Kalman smoother would give.
"""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.tasks.series.impute.peers import BLOCK, FOLDS, MAX_STEPS, columns_of, fold_of, sample_of

LAGS = 2
PENALTY, FEW = 0.002, 5  # of the ridge regression, and the steps that are added to it for a short series
MIN_VARIANCE = 1e-3
ITERATIONS = 50


def fit_equations(x: Tensor, present: Tensor, peers: Tensor, targets: int) -> Tensor:
    """``[1 + FOLDS, nodes·targets, 1 + LAGS, peers + 1]``: over all steps, and then without each fold in turn.

    ``x`` ``[nodes, variables, steps]`` has a first guess where it is not ``present``. Steps with many weigh less.
    """
    nodes, variables, steps = x.shape
    sample = sample_of(steps, MAX_STEPS)
    lagged, fold = (sample - torch.arange(1 + LAGS)[:, None]).clamp(min=0), fold_of(steps)[sample]
    x, present, width = x.flatten(0, 1), present.flatten(0, 1), peers.shape[1] + 1
    own, size, found = width - 1, (1 + LAGS) * width, []
    rows = max(BLOCK // (len(sample) * size), 1)
    for columns, real in zip(columns_of(peers, nodes, variables).split(rows), (peers >= 0).split(rows), strict=True):
        values, there = (each[columns][:, :, lagged].transpose(1, 2) for each in (x, present))
        share = (there[:, :, :own] & real[:, None, :, None]).sum((1, 2)) + there[:, :, own].sum(1)
        share = share / ((1 + LAGS) * (real.sum(1, keepdim=True) + 1))
        weight = (
            there[:, :2, own].all(1) * (sample >= LAGS) * (share / share.amax(1, keepdim=True).clamp(min=1e-9)) ** 4
        )
        values = values.flatten(1, 2) * weight[:, None].sqrt()
        parts = [fold == place for place in range(1, 1 + FOLDS)]
        products = torch.stack([(part := values[:, :, x]) @ part.mT for x in parts]).double()
        counts = torch.stack([weight[:, x].sum(1) for x in parts]).double()
        products, counts = (torch.cat([x.sum(0, keepdim=True), x.sum(0) - x]) for x in (products, counts))

        read = F.pad(real, (0, 1), value=True)[:, None].repeat(1, 1 + LAGS, 1)
        read[:, 0] &= (columns < columns[:, -1:]) | (columns % variables >= targets)
        found.append(_solved(products, counts[..., None], read.flatten(1), own).view(1 + FOLDS, -1, 1 + LAGS, width))
    return torch.cat(found, 1)


def _solved(products: Tensor, count: Tensor, read: Tensor, own: int) -> Tensor:
    """The regression of place ``own`` on those that are ``read``, shrunk towards one on its own last reading alone."""
    last, size = 2 * own + 1, products.shape[-1]
    squares = products.diagonal(0, -2, -1).clamp(min=1e-9)
    prior = torch.zeros_like(squares)
    prior[..., last] = products[..., own, last] / (squares[..., own] * squares[..., last]).sqrt()
    matrix = products * (read[:, :, None] & read[:, None]) + (PENALTY * count + FEW)[..., None] * torch.eye(size)
    rest = (products[..., own] - (products @ prior[..., None])[..., 0]) * read
    equation = torch.eye(size)[own] - prior - torch.linalg.solve(matrix, rest)
    left = (equation[..., None, :] @ products @ equation[..., None])[..., 0]
    variance = (left + 0.1 * FEW) / (count + FEW) + MIN_VARIANCE
    return (equation / variance.sqrt() * (count > 0)).float()


def smoothed(x: Tensor, missing: Tensor, peers: Tensor, equations: Tensor, fold: Tensor) -> Tensor:
    """Moves the ``missing`` places of ``x`` ``[nodes, variables, steps]`` to their mode, by conjugate gradients.

    Every other place gets the value that all the rest would make most likely. ``fold`` ``[steps]`` is sorted, and picks
    each step's ``equations``.
    """
    nodes, variables, steps = x.shape
    count, rows = nodes * variables, len(peers)
    place = columns_of(peers, nodes, variables)[:, None] + count * torch.arange(1 + LAGS)[:, None]
    index = torch.stack([torch.arange(rows)[:, None, None].expand_as(place), place]).flatten(1)
    folds, lengths = fold.unique_consecutive(return_counts=True)
    blocks, diagonal = [], torch.zeros(count, steps)
    for weights, stop, length in zip(equations[folds].flatten(1), lengths.cumsum(0), lengths, strict=True):
        matrix = _matrix(index[:, weights != 0], weights[weights != 0], (rows, (1 + LAGS) * count))
        blocks.append((int(stop - length), int(stop), *matrix))
        squares = torch.zeros(count).index_add(0, index[1] % count, weights.square())
        diagonal[:, stop - length : stop] = squares[:, None]

    def gradient(x: Tensor) -> Tensor:
        """Of half the squared noise. ``x`` and the result have ``LAGS`` steps before the first."""
        total = torch.zeros_like(x)
        for start, stop, matrix, transposed in blocks:
            spans = [slice(start + LAGS - lag, stop + LAGS - lag) for lag in range(1 + LAGS)]
            back = transposed @ (matrix @ torch.cat([x[:, span] for span in spans]))
            for span, part in zip(spans, back.split(count), strict=True):
                total[:, span] += part
        return total

    inverse = F.pad(diagonal.reciprocal().where(diagonal > 0, 0), (LAGS, 0))
    free = inverse * F.pad(missing.flatten(0, 1), (LAGS, 0))
    x = F.pad(x.flatten(0, 1), (LAGS, 0), "replicate")
    slope, direction, before = gradient(x), torch.zeros_like(x), 1.0
    for _ in range(ITERATIONS):
        scaled = free * slope
        if (now := float(scaled.view(-1) @ slope.view(-1))) < 1e-10:
            break
        direction = scaled.add_(direction, alpha=now / before)
        bent, before = gradient(direction), now
        length = now / max(float(direction.view(-1) @ bent.view(-1)), 1e-30)
        x.sub_(direction, alpha=length)
        slope.sub_(bent, alpha=length)
    return (x - (inverse - free) * slope)[:, LAGS:].reshape(nodes, variables, steps)


def _matrix(index: Tensor, weights: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """And its transpose."""
    matrix = torch.sparse_coo_tensor(index, weights, shape, check_invariants=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return matrix.to_sparse_csr(), matrix.T.to_sparse_csr()
