"""One recording, as every source gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch


@dataclass(frozen=True)
class Recording:
    """Readings on a graph. A step at which no node has one is left out, so padding changes nothing.

    Attributes:
        values: ``[nodes, steps, channels]``, NaN where there is no reading.
        graph: ``edge_index`` and what else does not change in time, under PyG's names.
        times: ``[steps]``, rising; None for even steps.
        nodes: Their names; None where they have only their positions.
    """

    values: np.ndarray
    graph: Mapping[str, Any]
    times: np.ndarray | None = None
    nodes: tuple[str, ...] | None = None
    steps: np.ndarray = field(init=False)
    """The steps that have a reading."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", np.flatnonzero(~np.isnan(self.values).all((0, 2))))

    @property
    def node_names(self) -> tuple[str, ...]:
        return self.nodes or tuple(map(str, range(len(self.values))))

    @property
    def gaps(self) -> np.ndarray:
        """From each of ``steps`` to the next, in the unit of ``times``, or else in steps."""
        return np.diff(self.steps if self.times is None else self.times[self.steps]).astype(np.float64)

    def static(self) -> SimpleNamespace:
        """What the readers of PyG's graphs take. Without an ``x``, they would make features of the edges."""
        return SimpleNamespace(**self.graph, x=torch.zeros(len(self.values), 1))
