"""Chooses readings to hide, so that a model can learn to fill gaps and be scored on them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

OWN = 0.6  # the most of the hidden share that goes to copies of the series' own gaps
POINTS, OUTAGES, BLACKOUTS = 0.25, 0.65, 0.1  # of the rest
STRETCH = 256  # steps of the series' own pattern that are copied or left out together


@dataclass(frozen=True)
class GapGenerator:
    """Draws gaps: copies of a series' own, single points, outages of one node, and blackouts of all nodes.

    Attributes:
        own: ``[nodes, variables, steps]``, where the series lacks a reading. Its pattern is copied to other times.
        targets: How many of the variables are filled.
        longest: The longest outage, in steps.
        longest_blackout: The same for a blackout.
    """

    own: np.ndarray
    targets: int
    longest: int
    longest_blackout: int = 24

    def draw(self, steps: int, share: float, random: np.random.Generator) -> Tensor:
        """``[nodes, variables, steps]``, true at about ``share`` of its places."""
        nodes, variables, length = self.own.shape
        copied = self.own[:, :, (np.arange(steps) + random.integers(length)) % length]
        rate = float(copied[:, : self.targets].mean())
        own_share = min(OWN * share, rate)
        kept = random.random(steps // STRETCH + 2) * rate < own_share
        hidden = copied & kept[(np.arange(steps) + random.integers(STRETCH)) // STRETCH]

        rest, longest = share - own_share, min(self.longest, steps)
        whole = _runs(nodes, steps, rest * OUTAGES, longest, random) | (random.random((nodes, steps)) < rest * POINTS)
        whole |= _runs(1, steps, rest * BLACKOUTS, min(self.longest_blackout, longest), random)
        if variables == 1:
            return torch.from_numpy(hidden | whole[:, None])
        # A node loses all its variables, or its targets, or just one of those.
        kind, variable = random.integers(4, size=(nodes, 1)), np.arange(variables)
        one = variable == random.integers(self.targets, size=(nodes, 1))
        lost = (kind < 2) | ((kind == 2) & (variable < self.targets)) | one
        return torch.from_numpy(hidden | (whole[:, None] & lost[:, :, None]))


def _runs(rows: int, steps: int, share: float, longest: int, random: np.random.Generator) -> np.ndarray:
    """``[rows, steps]``. Runs of 2 to 4 steps cover as many places as those of 4 to 8, and so on up to ``longest``."""
    low, high = 1 / (longest + 1), 1 / min(2, longest)
    mean = math.log(high / low) / (high - low)
    count = random.poisson(share * rows * (steps + longest) / mean)
    lengths = (1 / random.uniform(low, high, count)).astype(np.int64)
    row, start = random.integers(rows, size=count), random.integers(-longest, steps, count)
    changes = np.zeros((rows, steps + 1), np.int32)
    np.add.at(changes, (row, start.clip(0)), 1)
    np.add.at(changes, (row, (start + lengths).clip(0, steps)), -1)
    return changes.cumsum(1)[:, :-1] > 0
