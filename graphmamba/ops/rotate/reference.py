"""Rotations in plain torch."""

import torch
from torch import Tensor


def rotated(angle: Tensor, *vectors: Tensor) -> list[Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return [torch.cat([x * cos - y * sin, x * sin + y * cos], -1) for x, y in (each.chunk(2, -1) for each in vectors)]


def rotated_rows(angle: Tensor, B: Tensor, C: Tensor) -> list[Tensor]:
    shape = B.shape[0] // max(angle.shape[0], 1), angle.shape[0]
    return [y.flatten(0, 1) for y in rotated(angle, B.unflatten(0, shape), C.unflatten(0, shape))]
