"""Rotations in plain torch."""

import torch
from torch import Tensor


def rotated(angle: Tensor, *vectors: Tensor) -> list[Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return [torch.cat([x * cos - y * sin, x * sin + y * cos], -1) for x, y in (each.chunk(2, -1) for each in vectors)]
