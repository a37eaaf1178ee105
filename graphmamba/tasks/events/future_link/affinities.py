"""How well targets go with a source's latest partners, in a bipartite log in snapshots."""

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from data_pipelines.events.ties import changes
from graphmamba.tasks.events.snapshots.counts import Counts
from graphmamba.tasks.events.tastes import PRIOR_DEGREE, RELATED, strongest

LATEST = 32  # partners of a source that its affinities read
MOST_PAIRS = 1_000_000  # similarities come from the latest so many, which bounds their cost in a long log
KEPT = 20_000_000  # entries of all the snapshots that are kept for the next epoch


class Affinities:
    """The ``AFFINITIES`` as the log stood before ``step``.

    Two targets co-occur if they are at most ``window`` places apart among a source's partners, in the order of their
    latest events. Each target keeps its ``RELATED`` highest similarities, so a source has few affinities in any log.
    """

    def __init__(self, counts: Counts, step: int, window: int) -> None:
        source, target, age = (x.numpy() for x in counts.pairs_by_age(step))
        is_read = age <= (np.partition(age, MOST_PAIRS - 1)[MOST_PAIRS - 1] if len(age) > MOST_PAIRS else np.inf)
        degree = np.bincount(target[is_read], minlength=counts.nodes)
        order = np.lexsort((-degree[target], age, source))
        source, target, age, is_read = source[order], target[order], age[order], is_read[order]
        # Partners that nothing tells apart count together, or not at all.
        self._similar = _similarities(source[is_read], target[is_read], age[is_read], degree, window)
        is_latest = _runs(source, age, degree[target])[1] - np.searchsorted(source, source) < LATEST
        source, target, age = source[is_latest], target[is_latest], age[is_latest]
        place = np.mean(_runs(source, age), 0) - np.searchsorted(source, source) + 1
        shares = (place**-power / np.bincount(source, place**-power)[source] for power in (2, 1, 0))
        self._weights = [csr_array((x.astype(np.float32), (source, target)), self._similar.shape) for x in shares]
        self.size = self._similar.nnz + sum(x.nnz + counts.nodes for x in self._weights)

    @classmethod
    def before(cls, counts: Counts, step: int, window: int) -> "Affinities":
        """The same, kept with the ``counts`` while there is room."""
        found = counts.derived.get(step) or cls(counts, step, window)
        if sum(x.size for x in counts.derived.values()) + found.size <= KEPT:
            counts.derived[step] = found
        return found

    def of(self, sources: Tensor) -> list[csr_array]:
        """For each of ``AFFINITIES``, ``[sources, nodes]``. All have the same entries, in the same order."""
        return [weights[sources.numpy()] @ self._similar for weights in self._weights]


def _similarities(
    source: np.ndarray, target: np.ndarray, age: np.ndarray, degree: np.ndarray, window: int
) -> csr_array:
    """``[nodes, nodes]``, from pairs in the order of their sources and then of their ages."""
    (first, last), found = _runs(source, age, degree[target]), []
    for gap in range(1, window + 1):
        near = np.flatnonzero((source[gap:] == source[:-gap]) & (last[gap:] - first[:-gap] <= window))
        found.append(target[np.stack([near, near + gap])])
    ends = np.hstack(found)
    together = csr_array((1 / np.sqrt(degree + PRIOR_DEGREE)[ends].prod(0), ends), shape=(len(degree), len(degree)))
    return strongest((together + together.T).astype(np.float32), RELATED)


def _runs(*columns: np.ndarray) -> np.ndarray:
    """``[2, rows]``: the first and the last row of each one's run of equal rows."""
    starts = np.flatnonzero(changes(*columns))
    sizes = np.diff(starts, append=len(columns[0]))
    return np.stack([starts, starts + sizes - 1]).repeat(sizes, 1)
