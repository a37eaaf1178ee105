"""Finds each sensor's peers, the series that are most like its own, and the covariances of a regression on them."""

import numpy as np
import torch
from torch import Tensor

from graphmamba.tasks.series.edges import edges_by_correlation

SPARE = 2  # peers that are kept for each that a regression uses, to stand in for those without a reading
OWN_VARIABLES = 8  # the most peers that are other variables of the same node
PENALTY = 0.02  # of the ridge regression, as a share of each peer's variance
FEW = 10  # shared steps, at which a correlation counts half
FOLDS = 4
MAX_STEPS, MIN_STEPS, MAX_PRODUCTS = 20_000, 500, 4e9  # bound the work on long and on wide series
BLOCK = 1 << 22


def peer_count(nodes: int, variables: int, used: int) -> int:
    return max(min(SPARE * used, nodes - 1 + min(variables - 1, OWN_VARIABLES)), 1)


def find_peers(x: Tensor, targets: int, used: int) -> Tensor:
    """``[nodes·targets, peers]``, from ``x`` ``[nodes, variables, steps]``, the most alike first; -1 is none.

    A peer is the same variable at another node, or another variable of the same node: ``node·variables + variable``.
    """
    nodes, variables, _ = x.shape
    x = x[:, :, sample_of(x.shape[2], min(max(int(MAX_PRODUCTS / nodes**2), MIN_STEPS), MAX_STEPS))]
    count, node = peer_count(nodes, variables, used), torch.arange(nodes)
    within = _correlation(*_sums(x)).abs() * (1 - torch.eye(variables))
    found = []
    for target in range(targets):
        edges = edges_by_correlation(x[:, target].T, 1e-3, count)
        source, owner = edges.index
        rank = torch.arange(len(owner)) - torch.searchsorted(owner.contiguous(), owner.contiguous())
        alike = torch.zeros(nodes, count).index_put((owner, rank), edges.weight)
        column = torch.zeros(nodes, count, dtype=torch.long).index_put((owner, rank), source * variables + target)
        # A node's other variables tell what no other node can, so they count as more alike than they are.
        own, variable = within[:, target].sqrt().topk(min(variables - 1, OWN_VARIABLES))
        best, place = torch.cat([alike, own], 1).topk(count)
        found.append(torch.cat([column, node[:, None] * variables + variable], 1).gather(1, place).where(best > 0, -1))
    return torch.stack(found, 1).flatten(0, 1)


def columns_of(peers: Tensor, nodes: int, variables: int) -> Tensor:
    """``[nodes·targets, peers + 1]``: each target's peers, with 0 for none, and then its own column."""
    own = torch.arange(nodes)[:, None] * variables + torch.arange(len(peers) // nodes)
    return torch.cat([peers.clamp(min=0), own.view(-1, 1)], 1)


def fold_of(steps: int) -> Tensor:
    """``[steps]``: the place, from 1, of the covariance that has not seen each training step."""
    return 1 + torch.arange(steps) * FOLDS // steps


def covariances(x: Tensor, peers: Tensor) -> Tensor:
    """``[1 + FOLDS, nodes·targets, peers + 1, peers + 1]``: over all steps, and then without each fold in turn.

    A regression fits the steps that it has seen too well, and a network that was trained on those would overrate it.
    """
    nodes, variables, steps = x.shape
    sample = sample_of(steps, MAX_STEPS)
    x, fold, found = x.flatten(0, 1)[:, sample], fold_of(steps)[sample], []
    folds = [x[:, fold == place] for place in range(1, 1 + FOLDS)]
    for columns in columns_of(peers, nodes, variables).split(max(BLOCK // (len(sample) * peers.shape[1]), 1)):
        sums = torch.stack([torch.stack(_sums(part[columns])) for part in folds], 1).double()
        whole = sums.sum(1, keepdim=True)
        products, squares, counts = torch.cat([whole, whole - sums], 1)
        # Pairs share different steps, so their correlations need not make a positive definite matrix.
        identity = torch.eye(columns.shape[1], dtype=torch.float64)
        values, vectors = torch.linalg.eigh(_correlation(products, squares, counts) * (1 - identity) + identity)
        correlation = vectors * (values.clamp(min=0) + PENALTY)[..., None, :] @ vectors.mT
        deviation = (squares / counts.clamp(min=1)).diagonal(0, -2, -1).clamp(min=1e-6).sqrt()
        found.append((correlation * deviation[..., None] * deviation[..., None, :]).float())
    return torch.cat(found, 1)


def sample_of(steps: int, most: int) -> Tensor:
    return torch.from_numpy(np.sort(np.random.default_rng(0).permutation(steps)[:most]))


def _sums(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each pair of rows, over the steps that both have: the products, the first one's squares, and the count."""
    present, x = (~x.isnan()).float(), x.nan_to_num(0)
    return x @ x.mT, x.square() @ present.mT, present @ present.mT


def _correlation(products: Tensor, squares: Tensor, counts: Tensor) -> Tensor:
    trust = counts.square() / (counts.square() + FEW**2)
    return (products / (squares * squares.mT).clamp(min=1e-12).sqrt()).clamp(-1, 1) * trust
