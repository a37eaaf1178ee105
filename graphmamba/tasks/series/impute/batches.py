"""The readings that a model is asked for, and the windows in which its network reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.node_statistics import NodeStatistics
from graphmamba.tasks.series.impute.readings import Readings

CHUNK_CELLS = 1 << 20  # whose features are computed at once


@dataclass(frozen=True)
class Query:
    """What a model sees, and which of the missing readings it is to estimate.

    Attributes:
        wanted: ``[nodes, targets, steps]``, true at those.
        actual: The same shape, with their true values where these are known. No estimate depends on it.
    """

    readings: Readings
    statistics: NodeStatistics
    wanted: Tensor
    actual: Tensor

    def at(self, span: slice) -> Self:
        return type(self)(self.readings.at(span), self.statistics, self.wanted[..., span], self.actual[..., span])


@dataclass(frozen=True)
class Batch:
    """Windows of a few steps, side by side as one graph whose ``rows`` are each window's nodes. It is on the CPU.

    Attributes:
        inputs: The ``columns`` of ``Features`` as ``[rows, steps, targets, columns]``, and each of its ``covariates``
            as ``[rows, steps, channels]``.
        node: ``[rows]``, each one's place among the embeddings; -1 for an unfamiliar node.
        edge_index: Between rows, like ``edge_weight``.
        elapsed: ``[rows, steps]``, the periods since the step before.
        cells: ``[cells]``, the places of the wanted readings in the flattened ``[rows, steps, targets]``.
        places: The node, the target and the step of each in the ``Query``.
        first: ``[cells]``, the estimate of ``z`` that the network starts from.
        scale: ``[cells, 3]``, as in ``NodeStatistics``.
        actual: ``[cells]``, the true readings in the file's units.
    """

    inputs: dict[str, Tensor]
    node: Tensor
    edge_index: Tensor
    edge_weight: Tensor
    elapsed: Tensor
    cells: Tensor
    places: tuple[Tensor, Tensor, Tensor]
    first: Tensor
    scale: Tensor
    actual: Tensor

    @classmethod
    def of(cls, query: Query, features: Mapping[str, Tensor], steps: Tensor, nodes: Tensor, asked: Tensor) -> Self:
        """The windows ``steps`` ``[windows, steps]``, each of consecutive steps, on the graph among ``nodes``.

        ``asked`` has that shape too, and marks the steps whose wanted readings each window answers for.
        """
        statistics, count = query.statistics, len(nodes)

        def cut(x: Tensor) -> Tensor:
            """From ``[channels, nodes, ..., steps]`` to ``[rows, steps, ..., channels]``."""
            windows = [x.narrow(-1, start, steps.shape[1]) for start in steps[:, 0].tolist()]
            windows = windows if count == x.shape[1] else [window.index_select(1, nodes) for window in windows]
            return torch.cat([window.movedim(-1, 2).movedim(0, -1) for window in windows])

        index = torch.full((len(statistics.scale),), -1).index_put((nodes,), torch.arange(count))[statistics.edge_index]
        kept = (index >= 0).all(0)
        wanted = cut(query.wanted[None])[..., 0] & asked.repeat_interleave(count, 0)[..., None]
        row, step, target = wanted.nonzero().T
        node, step = nodes[row % count], steps[row // count, step]
        return cls(
            inputs={name: cut(x) for name, x in features.items() if name != "first" and len(x)},
            node=nodes.where(statistics.familiar[nodes], -1).repeat(len(steps)),
            edge_index=(index[:, None, kept] + count * torch.arange(len(steps))[:, None]).flatten(1),
            edge_weight=statistics.edge_weight[kept].repeat(len(steps)),
            elapsed=query.readings.elapsed[steps].float().repeat_interleave(count, 0),
            cells=wanted.flatten().nonzero()[:, 0],
            places=(node, target, step),
            first=features["first"][node, target, step],
            scale=statistics.scale[node, target],
            actual=query.actual[node, target, step],
        )
