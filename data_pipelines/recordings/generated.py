"""``dataset=waves``: recordings whose label only their edges can tell."""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt

from data_pipelines.errors import DataError
from data_pipelines.recordings.labelled import Listed
from data_pipelines.recordings.recording import Recording


def waves(
    recordings: PositiveInt, nodes: PositiveInt, steps: PositiveInt, noise: NonNegativeFloat, gaps: float
) -> Listed:
    """A wave runs through a random graph, 1 to 3 steps a hop, ``with`` the edges or ``against`` them.

    The readings are drawn first, on shuffled nodes. The label then only decides which way the edges point, so
    nothing else depends on it. Each node is entered and left by one edge or more.

    Args:
        recordings: How many to make.
        nodes: The most nodes of one; the fewest are half as many, as with ``steps``.
        steps: The most steps of one.
        noise: The deviation of the noise. The wave's is 1.
        gaps: The share of the readings that are missing.
    """
    if nodes < 8 or steps < 8 or not 0 <= gaps < 0.9:
        raise DataError("dataset=waves needs 8 nodes and 8 steps or more, and dataset.gaps from 0 to below 0.9.")
    random, made = np.random.default_rng(0), []
    y = random.permutation(recordings) % 2
    for is_with in y:
        size, length = random.integers(nodes // 2, nodes + 1), random.integers(steps // 2, steps + 1)
        levels, lag = int(random.integers(4, size + 1)), random.integers(1, 4)
        level = random.permutation(np.concatenate([np.arange(levels), random.integers(levels, size=size - levels)]))
        onward, backward = (_neighbours(level, (level + way) % levels, random) for way in (1, -1))
        edges = np.unique(np.concatenate([[np.arange(size), onward], [backward, np.arange(size)]], 1), axis=1)
        # The levels form a ring, and the wave repeats after one round, so no node is the first or the last.
        shape = random.normal(size=levels * lag)
        shape = shape + np.roll(shape, 1)
        wave = ((shape - shape.mean()) / shape.std())[(np.arange(length) - lag * level[:, None]) % len(shape)]
        values = wave + noise * random.normal(size=wave.shape)
        values[random.random(wave.shape) < gaps] = np.nan
        edges = np.unique(edges if is_with else edges[::-1], axis=1)
        made.append(Recording(values[..., None], {"edge_index": torch.from_numpy(edges)}))
    return Listed(recordings=made, y=torch.from_numpy(y), source="dataset=waves", classes=("against", "with"))


def _neighbours(level: np.ndarray, wanted: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each node, a random one of its ``wanted`` level."""
    order, counts = level.argsort(kind="stable"), np.bincount(level)
    return order[(counts.cumsum() - counts)[wanted] + random.integers(counts[wanted])]
