"""Normalisations of ``[cells, channels]``."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from graphmamba.nn.choices import choose


class MixedNorm(nn.Module):
    """``s·BatchNorm(x) + (1 − s)·LayerNorm(x)``, with a learned share ``s`` per channel that starts at ½."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.batch = nn.BatchNorm1d(channels)
        self.layer = nn.LayerNorm(channels)
        self.logit = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        share = self.logit.sigmoid()
        return share * self.batch(x) + (1 - share) * self.layer(x)


NORMS: dict[str, Callable[[int], nn.Module]] = {
    "layer": nn.LayerNorm,
    "batch": nn.BatchNorm1d,
    "mixed": MixedNorm,
    "none": nn.Identity,
}


def build_norm(name: str, channels: int) -> nn.Module:
    return choose("norm", name, NORMS)(channels)


def pools_rows(norm: nn.Module) -> bool:
    """Whether one row's result depends on other rows."""
    return not isinstance(norm, nn.LayerNorm | nn.Identity)
