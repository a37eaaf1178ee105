"""Random processes on the nodes of a generated network. All are ``[nodes, steps]``."""

import math
from bisect import bisect
from itertools import accumulate

import numpy as np
from scipy.signal import lfilter

Array = np.ndarray


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return low * (high / low) ** rng.random()


class Source:
    """Draws one network's random numbers. Its nodes have places on a square, and those near each other move alike."""

    def __init__(self, rng: np.random.Generator, nodes: int, steps: int) -> None:
        self.rng, self.nodes, self.steps = rng, nodes, steps
        places = rng.random((nodes, 2))
        self.distances = np.linalg.norm(places[:, None] - places, axis=2)
        kernel = np.exp(-self.distances / self.between(0.1, 1.5))
        self._local = np.linalg.cholesky(kernel + 1e-6 * np.eye(nodes))
        self._togetherness = rng.normal(0.3, 1.8)
        self._has_inertia = self.chance(0.4)
        self._locality = rng.random() * self.chance(0.7)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *probabilities: float) -> int:
        return bisect(list(accumulate(probabilities[:-1])), self.rng.random())

    def between(self, low: float, high: float) -> float:
        return between(self.rng, low, high)

    def each(self, spread: float) -> Array:
        """A factor around 1 for each node."""
        return np.exp(spread * self.rng.standard_normal((self.nodes, 1), np.float32))

    def shocks(self, shared: float = 0.0, count: int | None = None) -> Array:
        """Of variance 1, and independent in time. ``shared`` makes them more or less alike than the network's usual."""
        share = 1 / (1 + math.exp(-self._togetherness - shared - self.rng.normal(0, 0.7)))
        local, common = share * self._locality, share * (1 - self._locality)
        noise = self.rng.standard_normal((2 * self.nodes + 1, count or self.steps), np.float32)
        mixing = [
            math.sqrt(1 - share) * np.eye(self.nodes),
            math.sqrt(local) * self._local,
            math.sqrt(common) * self.each(0.25),
        ]
        return np.hstack(mixing).astype(np.float32) @ noise

    def drift(self, scale: float, shared: float = 0.0, smooth: bool = False, wild: bool = False) -> Array:
        """Reverts to 0 within about ``scale`` steps, with a variance near 1. A ``smooth`` one keeps its direction."""
        if scale > 48 and smooth:
            stride = int(scale // 24)
            coarse = self._reverting(self.shocks(shared, self.steps // stride + 2), scale / stride, smooth)
            share = np.arange(stride, dtype=np.float32) / stride
            fine = coarse[:, :-1, None] + np.diff(coarse)[..., None] * share
            return fine.reshape(self.nodes, -1)[:, : self.steps]
        shocks = self.shocks(shared)
        if wild:
            shocks *= np.exp(
                0.7 * self.rng.standard_normal(shocks.shape if self.chance(0.6) else self.steps, np.float32) - 0.4
            )
        if scale > 2 and not smooth and self._has_inertia:  # a change takes a few steps
            kept = math.exp(-1 / self.between(0.5, min(scale / 2, 4)))
            shocks[:, 1:] = lfilter([1 - kept], [1, -kept], shocks[:, 1:])
        return self._reverting(shocks, scale, smooth)

    @staticmethod
    def _reverting(shocks: Array, scale: float, smooth: bool) -> Array:
        kept = math.exp(-1 / scale)
        shocks[:, 1:] *= math.sqrt(1 - kept**2)
        x = lfilter([1], [1, -kept], shocks)
        if smooth:
            x = 1.4 * lfilter([1 - kept], [1, -kept], x, zi=0.7 * kept * x[:, :1])[0]
        return x.astype(np.float32)

    def swings(self, period: float, cycles: float) -> Array:
        """A cycle of about ``period`` steps, which loses its phase within so many ``cycles``."""
        radius = math.exp(-1 / (period * cycles))
        shocks = self.shocks(1) + 1j * self.shocks(1)
        shocks[:, 1:] *= math.sqrt(1 - radius**2)
        return lfilter([1], [1, -radius * np.exp(2j * math.pi / period)], shocks).real.astype(np.float32)

    def arrivals(self, rate: float | Array, shared: float = 0.3) -> Array:
        """Where events start. With a chance of ``shared``, they come to all nodes at once."""
        draws = self.rng.random((1 if self.chance(shared) else self.nodes, self.steps), np.float32)
        return np.broadcast_to(draws < rate, (self.nodes, self.steps))

    def spells(self, starts: Array, length: float, sizes: Array | float = 1.0) -> Array:
        """The summed ``sizes`` of events that last about ``length`` steps."""
        node, step = starts.nonzero()
        lengths = np.ceil(length * np.exp(0.6 * self.rng.standard_normal(self.steps)))[step].astype(int)
        changes, sizes = np.zeros((self.nodes, self.steps + 1)), np.broadcast_to(sizes, starts.shape)[node, step]
        changes[node, step] = sizes
        np.subtract.at(changes, (node, np.minimum(step + lengths, self.steps)), sizes)
        return changes.cumsum(1)[:, :-1].astype(np.float32)

    def bursts(self, rate: float | Array) -> Array:
        """Events of very unlike sizes, which fade or end."""
        starts, sizes = self.arrivals(rate, 0.15), np.zeros((self.nodes, self.steps), np.float32)
        sizes[starts] = np.exp(self.rng.uniform(0.2, 1.3) * self.rng.standard_normal(starts.sum()))
        if self.chance(0.35):
            return self.spells(starts, self.between(0.7, 12), sizes)
        x = lfilter([1], [1, -math.exp(-1 / self.between(0.3, 12))], sizes)
        if self.chance(0.3):  # they take time to rise, as a flood does
            kept = math.exp(-1 / self.between(0.5, 5))
            x = lfilter([1 - kept], [1, -kept], x)
        return x.astype(np.float32)
