"""Runs the detector over readings and their forecasts, and carries what it remembers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_pipelines.series.recent import padded
from graphmamba.models.detector.evidence import Evidence
from graphmamba.models.detector.neighbours import neighbours_of
from graphmamba.models.detector.network import KINDS, Detector, log_odds
from graphmamba.nn.block import State

WARM_UP = 48  # readings of a sensor, which only show what is usual for it
CHUNK = 1 << 16  # readings


@dataclass(frozen=True)
class Scanner:
    """As it stands after some steps. It runs on the CPU, and a row is one target of one node.

    Attributes:
        neighbours: ``[rows, ·]``, as in ``Evidence``, like ``means``.
        state: The detector's.
    """

    detector: Detector
    neighbours: Tensor
    means: dict[str, Tensor]
    state: State

    @torch.no_grad()
    def after(self, readings: Tensor, forecasts: Tensor) -> tuple[Self, Tensor]:
        """From two ``[steps, rows]``. The log-odds are ``[steps, rows, KINDS]``, and NaN where nothing is judged."""
        evidence = Evidence(self.neighbours.numpy(), {name: x.numpy() for name, x in self.means.items()})
        state, odds = self.state, torch.full((*readings.shape, len(KINDS)), torch.nan)
        for start in range(0, len(readings), at_once := max(CHUNK // readings.shape[1], 1)):
            inputs, judged, steps = [], [], slice(start, start + at_once)
            for reading, forecast in zip(readings[steps].double().numpy(), forecasts[steps].numpy(), strict=True):
                inputs.append(evidence.step(reading, forecast))
                judged.append(np.isfinite(reading) & (evidence.readings > WARM_UP))
            logits, state = self.detector(torch.from_numpy(np.stack(inputs, 1)), dict(state))
            odds[steps] = log_odds(logits).transpose(0, 1).where(torch.tensor(np.array(judged))[..., None], torch.nan)
        means = {name: torch.from_numpy(x) for name, x in evidence.means.items()}
        return replace(self, means=means, state=state), odds

    def with_rows(self, neighbours: Tensor) -> Self:
        """With the further rows that ``neighbours`` has."""
        means, state = (
            {key: padded(x, 0, len(neighbours), 0) for key, x in y.items()} for y in (self.means, self.state)
        )
        return type(self)(self.detector, torch.cat([self.neighbours, neighbours[len(self.neighbours) :]]), means, state)


def neighbouring_rows(readings: Tensor, edges: Tensor) -> Tensor:
    """From ``[steps, nodes, targets]``. A row is compared with the same target of other nodes."""
    targets = readings.shape[2]
    nodes = torch.from_numpy(np.stack([neighbours_of(x.numpy(), edges.numpy()) for x in readings.unbind(2)], 1))
    return (nodes * targets + torch.arange(targets)[:, None]).where(nodes >= 0, -1).flatten(0, 1)
