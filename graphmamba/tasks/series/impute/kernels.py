"""Two loops over every reading. NaN is a missing one, and no output depends on the reading at its place."""

from collections.abc import Callable
from math import isnan, sqrt
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from graphmamba.ops.jit.cache import keep_on_disk

Array = np.ndarray


def _kernel(function: Callable[..., Any]) -> Any:
    compiled = numba.njit(function, error_model="numpy")
    keep_on_disk(compiled)
    return compiled


def decayed_sums(x: Tensor, decay: Tensor) -> tuple[Tensor, Tensor]:
    """Scans ``[x, 1]`` both ways along its last axis, skipping what is missing. The first over the second is a mean.

    ``decay`` ``[steps]`` is the share of the state that lasts from the step before to this one.
    """
    rows = x.float().reshape(-1, x.shape[-1]).contiguous()
    sums, weights = torch.empty_like(rows), torch.empty_like(rows)
    _decayed_sums(rows.numpy(), decay.double().contiguous().numpy(), sums.numpy(), weights.numpy())
    return sums.view(x.shape), weights.view(x.shape)


@_kernel
def _decayed_sums(x: Array, decay: Array, sums: Array, weights: Array) -> None:
    for row in range(len(x)):
        total = weight = 0.0
        for step in range(x.shape[1]):
            kept = decay[step] if weight > 1e-20 else 0.0  # denormal numbers are slow
            total, weight = total * kept, weight * kept
            sums[row, step], weights[row, step] = total, weight
            if not isnan(x[row, step]):
                total, weight = total + x[row, step], weight + 1
        total = weight = 0.0
        for step in range(x.shape[1] - 1, -1, -1):
            sums[row, step] += total
            weights[row, step] += weight
            if not isnan(x[row, step]):
                total, weight = total + x[row, step], weight + 1
            kept = decay[step] if weight > 1e-20 else 0.0
            total, weight = total * kept, weight * kept


class Regression(NamedTuple):
    """The estimates, NaN where no peer has a reading, and the share of the variance that they leave."""

    value: Tensor
    unexplained: Tensor


def regressed(x: Tensor, peers: Tensor, covariance: Tensor, fold: Tensor, most: int) -> Regression:
    """For each row of ``peers`` and each step, the regression on the first ``most`` peers that have a reading then.

    Args:
        x: ``[columns, steps]``, centred.
        peers: ``[rows, peers]``, places among the columns; -1 is none.
        covariance: ``[folds, rows, peers + 1, peers + 1]``, positive definite, of the peers and then the row itself.
        fold: ``[steps]``, which covariance serves each step.
        most: How many peers a regression has.
    """
    if covariance.shape[1:] != (len(peers), *[peers.shape[1] + 1] * 2) or fold.shape != x.shape[1:]:
        raise ValueError("The covariance does not fit the peers, or the folds do not fit the steps.")
    if int(peers.max()) >= len(x) or not 0 <= int(fold.min()) <= int(fold.max()) < len(covariance):
        raise ValueError("A peer or a fold is out of range.")
    estimate, left = torch.empty(2, len(peers), x.shape[1], dtype=torch.float32)
    arrays = (each.contiguous().numpy() for each in (x.float(), peers, covariance.float(), fold, estimate, left))
    _regressed(*arrays, most)
    return Regression(estimate, left)


@_kernel
def _regressed(x: Array, peers: Array, covariance: Array, fold: Array, estimate: Array, left: Array, most: int) -> None:
    own = peers.shape[1]
    chosen, lower = np.zeros(most, np.int64), np.zeros((most, most))
    inverse, solved, weights = np.zeros(most), np.zeros(most), np.zeros(most)
    for row in range(len(peers)):
        count, share = 0, 1.0
        for step in range(x.shape[1]):
            # The rows of the Cholesky factor stay valid up to the first peer that differs from the step before.
            same_fold = step > 0 and fold[step] == fold[step - 1]
            found = valid = 0
            for peer in range(own):
                if found < most and peers[row, peer] >= 0 and not isnan(x[peers[row, peer], step]):
                    if same_fold and valid == found < count and chosen[found] == peer:
                        valid += 1
                    chosen[found] = peer
                    found += 1
            if valid < found or found != count or not same_fold:
                count, matrix = found, covariance[fold[step], row]
                for i in range(valid, count):
                    for j in range(i + 1):
                        rest = float(matrix[chosen[i], chosen[j]])
                        for k in range(j):
                            rest -= lower[i, k] * lower[j, k]
                        if j < i:
                            lower[i, j] = rest * inverse[j]
                        else:
                            inverse[i] = 1 / sqrt(max(rest, 1e-12))
                    rest = float(matrix[own, chosen[i]])
                    for k in range(i):
                        rest -= lower[i, k] * solved[k]
                    solved[i] = rest * inverse[i]
                share = 1.0
                for i in range(count - 1, -1, -1):
                    rest = solved[i]
                    for k in range(i + 1, count):
                        rest -= lower[k, i] * weights[k]
                    weights[i] = rest * inverse[i]
                    share -= solved[i] ** 2 / matrix[own, own]
            total = 0.0 if count else np.nan
            for i in range(count):
                total += weights[i] * x[peers[row, chosen[i]], step]
            estimate[row, step], left[row, step] = total, share
