"""Picks the rows that vouch for each row."""

import numpy as np
import pandas as pd

NEIGHBOURS, LINKED = 12, 8  # in all, and at most so many because of an edge
MIN_SHARED = 8  # steps
BLOCK = 1 << 22


def neighbours_of(readings: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """``[nodes, NEIGHBOURS]``, padded with -1: those that ``edges`` link a node to, and then the most alike.

    Alike is a high rank correlation of ``readings`` ``[steps, nodes]``. Edges count in both directions.
    """
    ranks, nodes = pd.DataFrame(readings).rank(pct=True).to_numpy(np.float32), readings.shape[1]
    usable = np.isfinite(ranks).sum(0) >= MIN_SHARED
    x = np.nan_to_num(ranks - 0.5)
    x /= np.linalg.norm(x, axis=0).clip(min=1e-6)
    source, target = np.concatenate([edges, edges[::-1]], 1)
    found = np.full((nodes, NEIGHBOURS), -1)
    for own in np.array_split(np.arange(nodes), -(-nodes * nodes // BLOCK)):
        alike = np.where(usable, x[:, own].T @ x, -2.0)
        # A node with no readings so far takes those that are most like all others.
        alike[~usable[own]] = np.where(usable, x.mean(1) @ x, -2.0)
        linked, inside = np.zeros(alike.shape, bool), (target >= own[0]) & (target <= own[-1])
        linked[target[inside] - own[0], source[inside]] = True
        alike[np.arange(len(own)), own] = -np.inf
        first = np.argsort(-(alike + 4 * linked), 1, stable=True)[:, :LINKED]
        np.put_along_axis(alike, first, np.take_along_axis(alike, first, 1) + 4, 1)
        count = min(NEIGHBOURS, nodes - 1)
        found[own, :count] = np.argsort(-alike, 1, stable=True)[:, :count]
    return found
