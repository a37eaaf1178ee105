"""Draws training batches: it hides readings, and cuts windows from what the model then sees."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor

from graphmamba.tasks.series.impute.batches import CHUNK_CELLS, Batch, Query
from graphmamba.tasks.series.impute.gap_generator import GapGenerator
from graphmamba.tasks.series.impute.linear import LinearEstimates
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.node_statistics import NodeStatistics
from graphmamba.tasks.series.impute.peers import fold_of
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.training.parts import Part

SILENT, UNSENSED, NEW = 0.01, 0.025, 0.01  # of the nodes: without readings; those and unfamiliar; only unfamiliar
MIN_WINDOWS = 8  # in the stretch of a wide series whose features are computed at once


def training_batches(
    model: Imputer, readings: Readings, statistics: NodeStatistics, gaps: GapGenerator, part_of: Callable[[int], Part]
) -> Iterator[tuple[Batch, Part]]:
    """Without end: this process's part of a batch's windows, and which part that is.

    Computing the features costs about as much as training on them, so one draw of gaps serves many batches.
    """
    settings, total, cells = model.settings, len(readings), readings.values[:, :, 0].numel()
    length = min(settings.steps, total)
    steps = min(max(CHUNK_CELLS // cells, MIN_WINDOWS * length), total)
    batch_windows = max(settings.batch_cells // (len(readings.values) * length), 1)
    groups = _node_groups(statistics, -(-len(readings.values) * length // settings.batch_cells))
    while True:
        random = np.random.default_rng(int(torch.randint(1 << 62, ())))
        span = slice(start := int(random.integers(total - steps + 1)), start + steps)
        query = _hiding(readings.at(span), statistics, gaps.draw(steps, settings.hidden_share, random), random)
        features = model.features(LinearEstimates(query.readings, query.statistics, fold_of(total)[span]))

        starts = np.arange(-random.integers(length), steps, length).clip(0, steps - length)
        windows = torch.from_numpy(random.permutation(starts))[:, None] + torch.arange(length)
        cuts = windows.tensor_split(max(len(windows) // batch_windows, 1))
        for choice in random.permutation(len(cuts) * len(groups)):
            some, nodes = cuts[choice % len(cuts)], groups[choice // len(cuts)]
            own = some[(part := part_of(len(some))).rows]
            yield Batch.of(query, features, own, nodes, torch.ones_like(own, dtype=torch.bool)), part


def _hiding(whole: Readings, statistics: NodeStatistics, hidden: Tensor, random: np.random.Generator) -> Query:
    """A few nodes also lose all their readings, or pass for ones that training never saw."""
    lot, targets = torch.from_numpy(random.random(len(hidden))), statistics.targets
    hidden[lot < SILENT + UNSENSED] = True
    readings, actual = whole.without(hidden), whole.values[:, :targets]
    familiar = statistics.familiar & ((lot < SILENT) | (lot >= SILENT + UNSENSED + NEW))
    statistics = replace(statistics, familiar=familiar).for_readings(readings.values)
    return Query(readings, statistics, hidden[:, :targets] & ~actual.isnan(), actual)


def _node_groups(statistics: NodeStatistics, count: int) -> tuple[Tensor, ...]:
    """A large graph is cut into parts that keep neighbours together."""
    nodes = len(statistics.scale)
    if min(count, nodes) == 1:
        return (torch.arange(nodes),)
    matrix = csr_array((statistics.edge_weight.numpy(), tuple(statistics.edge_index.numpy())), (nodes, nodes))
    return torch.from_numpy(reverse_cuthill_mckee(matrix).astype(np.int64)).tensor_split(min(count, nodes))
