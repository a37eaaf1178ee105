"""What training shows of the nodes, the readings and the times, so that later recordings are read alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from data_pipelines.errors import DataError, quote
from data_pipelines.graphs.scaling import fit_numbers
from data_pipelines.recordings.recording import Recording

USUAL, COVERED = 0.75, 0.9  # the share of recordings that a shared node is in, and of all nodes that those make up
MAX_SHARED = 10_000  # nodes


@dataclass(frozen=True)
class Scale:
    """A reading becomes ``(value − mean) / deviation``.

    Attributes:
        nodes: Those that are known by name from recording to recording, as electrodes are. They are in the
            order of their means, so that their names decide no random draw.
        mean: ``[1 + nodes][channels]``, like ``deviation``. The first row is for all other nodes.
        period: The usual time from step to step; None if the recordings had no times.
        variables: The headings of the channels, if they came from a table.
    """

    nodes: tuple[str, ...]
    mean: tuple[tuple[float, ...], ...]
    deviation: tuple[tuple[float, ...], ...]
    period: float | None
    variables: tuple[str, ...] | None

    @property
    def channels(self) -> int:
        return len(self.mean[0])

    @classmethod
    def fitted(cls, train: Sequence[Recording], identity: bool | None, variables: tuple[str, ...] | None) -> Self:
        nodes = shared_nodes(train, identity)
        rows: dict[str, list[np.ndarray]] = {name: [] for name in nodes}
        for each in train if nodes else ():
            for name, values in zip(each.node_names, each.values, strict=True):
                rows.get(name, []).append(values)
        columns = np.concatenate([each.values.reshape(-1, each.values.shape[2]) for each in train]).T
        if (empty := np.isnan(columns).all(1)).any():
            name = quote(variables[empty.argmax()]) if variables else f"channel {empty.argmax()}"
            raise DataError(f"No training recording has a reading of {name}. Leave it out.")
        overall = [_spread(x, (float(np.nanmax(x)), 1.0)) for x in columns]
        own = {name: list(map(_spread, np.concatenate(rows[name]).T, overall)) for name in nodes}
        nodes = tuple(sorted(nodes, key=own.__getitem__))
        table = np.array([overall, *map(own.get, nodes)])  # [1 + nodes, channels, 2]
        mean, deviation = (tuple(map(tuple, table[..., k].tolist())) for k in range(2))
        return cls(nodes, mean, deviation, usual_gap(train), variables)


def _spread(values: np.ndarray, otherwise: tuple[float, float]) -> tuple[float, float]:
    """A mean and a deviation that a few far values do not decide, or ``otherwise`` if the values never vary."""
    known = values[~np.isnan(values)].astype(np.float64)
    if not len(known) or known.min() == known.max():
        return otherwise
    column = fit_numbers("", known, robust=True)
    return column.mean, column.deviation


def usual_gap(recordings: Sequence[Recording], quantile: float = 0.5) -> float | None:
    gaps = np.concatenate([[], *(each.gaps for each in recordings if each.times is not None)])
    return float(np.quantile(gaps, quantile, method="lower")) if len(gaps) else None


def shared_nodes(train: Sequence[Recording], identity: bool | None) -> tuple[str, ...]:
    """With ``identity=None``, there are some only where the recordings have much the same nodes.

    Nodes without names count as the same only where all recordings have the same edges too.
    """
    if identity is False:
        return ()
    counts = Counter(name for each in train for name in each.node_names)
    nodes = tuple(sorted(x for x, count in counts.items() if count >= (2 if identity else USUAL * len(train))))
    if identity and len(nodes) > MAX_SHARED:
        raise DataError(
            f"dataset.node_identity=true is for at most {MAX_SHARED:,} nodes, and there are {len(nodes):,}."
        )
    if identity:
        return nodes
    are_named = all(each.nodes is not None for each in train) or all(_same_edges(train[0], x) for x in train)
    are_usual = sum(counts[name] for name in nodes) >= COVERED * counts.total()
    return nodes if are_named and are_usual and len(nodes) <= MAX_SHARED else ()


def _same_edges(one: Recording, other: Recording) -> bool:
    edges = [each.graph.get("edge_index") for each in (one, other)]
    if len(one.values) != len(other.values) or not all(isinstance(x, torch.Tensor) for x in edges):
        return False
    return torch.equal(*((x[0].long() * len(one.values) + x[1]).unique() for x in edges))  # type: ignore[index]
