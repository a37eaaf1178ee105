"""States that turn as well as decay."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.ops.packing import Packing


class Rotation(nn.Module):
    """Turns each pair of a scan's states by an angle at every step, as Mamba-3 does (Lahoti et al., 2026).

    ``h[t] = decay[t]·R(angle[t])·h[t-1] + delta[t]·B[t]·u[t]``, with ``angle = elapsed·(frequency + linear(u))``.
    Decaying states blur the past. Turning ones are its Fourier terms, from which a delay or a cycle can be read.
    The scan itself is unchanged: turning ``B`` and ``C`` back by the summed angles gives the same output.
    State ``n`` is paired with state ``n + states / 2``.
    """

    def __init__(self, channels: int, states: int, selective: bool) -> None:
        super().__init__()
        self.frequency = nn.Parameter(torch.empty(states // 2))
        self.weight = nn.Parameter(torch.empty(states // 2, channels)) if selective else None
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        # Evenly spaced from 0, like the terms of a Fourier series. The first pair starts as plain decaying states.
        self.frequency.copy_(torch.arange(len(self.frequency)) * math.pi / len(self.frequency))
        if self.weight is not None:
            self.weight.zero_()

    def forward(self, u: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        """The angles summed from each sequence's start: ``[cells, pairs]``, and ``[sequences, pairs]`` at its end."""
        angle = self.frequency.expand(len(u), -1)
        if self.weight is not None:
            angle = angle + F.linear(u, self.weight)
        return summed_angles(angle if packing.elapsed is None else angle.double() * packing.elapsed[:, None], packing)


def summed_angles(angle: Tensor, packing: Packing, start: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The running sums of ``[cells, pairs]`` in each sequence, from ``start``, and ``[sequences, pairs]`` at its end.

    They are in float64, or a long sequence would lose its phase.
    """
    angle, first = angle.double(), 0.0 if start is None else start.double()
    if packing.steps:
        summed = angle.unflatten(0, (packing.sequences, packing.steps)).cumsum(1)
        summed = summed if start is None else summed + start[:, None]
        return summed.flatten(0, 1), summed[:, -1]
    # One sum runs over all sequences, so a NaN in one must not enter it. That one's own scan still gives NaN.
    summed = F.pad(angle.nan_to_num(0, 0, 0).cumsum(0), (0, 0, 1, 0))
    bounds = summed[packing.offsets]
    starts = (bounds[:-1] - first).repeat_interleave(packing.offsets.diff(), 0, output_size=len(angle))
    return summed[1:] - starts, bounds.diff(dim=0) + first
