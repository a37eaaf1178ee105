"""Compares each reading with what the rest of the series says that it should be."""

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.batches import Query
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.node_statistics import LEVELS, NodeStatistics
from graphmamba.tasks.series.impute.serving import estimate

POINT_TURNS, BLOCK_TURNS = 5, 12
DOUBTED = 5  # the score from which a reading no longer vouches for others


def suspicion(model: Imputer, query: Query, fault_steps: int) -> tuple[Tensor, Tensor]:
    """The expected value and the score of each reading, ``[nodes, targets, steps]``; NaN where it is missing.

    A reading is estimated twice, and keeps the estimate that it misses by more. Hidden alone, it shows a spike. Hidden
    with at least ``fault_steps`` of its own node on either side, it shows a fault that lasts up to so long. Each round
    hides what the one before it doubted, so that a wrong reading does not make those around it look wrong.
    """
    readings, actual = query.readings, query.actual
    step, turn = torch.arange(len(readings)), _turns(query.statistics)[:, None, None]

    def compared(doubted: Tensor, phase: Tensor, turns: int, reach: int) -> tuple[Tensor, Tensor]:
        expected, score = torch.full((2, *actual.shape), torch.nan, dtype=torch.float64)
        for now in range(turns):
            away = (phase - now + reach) % turns
            hidden = (away <= 2 * reach).expand_as(actual) | doubted
            wanted = (away == reach) & ~actual.isnan()
            inputs = hidden.new_zeros(len(hidden), readings.values.shape[1] - hidden.shape[1], len(step))
            found = estimate(
                model, Query(readings.without(torch.cat([hidden, inputs], 1)), query.statistics, wanted, actual)
            )
            expected[wanted] = found.value
            score[wanted] = found.scaled_errors(model).abs() / model.typical.cpu()[found.gaps.kind, found.target]
        return expected, score

    def alone(doubted: Tensor) -> tuple[Tensor, Tensor]:
        return compared(doubted, step + turn, POINT_TURNS, 0)

    doubted = alone(torch.tensor(False))[1] > DOUBTED
    lasting = compared(doubted, step // fault_steps + 3 * turn, BLOCK_TURNS, 1)
    brief = alone(doubted | (lasting[1] > DOUBTED))
    worse = lasting[1] > brief[1]
    return lasting[0].where(worse, brief[0]), lasting[1].where(worse, brief[1])


def _turns(statistics: NodeStatistics) -> Tensor:
    """``[nodes]``, from 0 to 3. Nodes of one turn are hidden together, so a node avoids those of its closest peers."""
    nodes, variables = statistics.scale.shape[:2]
    peers = (statistics.peers[LEVELS, :: statistics.targets] // variables).tolist()
    turns: list[int] = []
    costs = [[0.0] * 4 for _ in range(nodes)]
    for node, own in enumerate(peers):
        ranked = [(1 / (1 + rank), peer) for rank, peer in enumerate(own) if 0 <= peer != node]
        for weight, peer in ranked:
            if peer < node:
                costs[node][turns[peer]] += weight
        turns.append(min(range(4), key=lambda turn: (costs[node][turn], (turn - node) % 4)))
        for weight, peer in ranked:
            costs[peer][turns[-1]] += weight
    return torch.tensor(turns)
