"""Rotates pairs of numbers by angles. Number ``n`` of a vector is paired with number ``n + half its length``."""

import math

import torch
from torch import Tensor

from graphmamba.ops.backends import (
    as_real,
    in_working_dtype,
    is_fused,
    like_input_outside_autocast,
    require_shape,
    working_dtype,
)
from graphmamba.ops.rotate import cpu, reference


def _within_half_a_turn(angle: Tensor, dtype: torch.dtype) -> Tensor:
    """Whole turns are taken off before ``angle`` is rounded to ``dtype``, so a large one keeps its phase."""
    return angle.sub((angle.detach() / math.tau).round(), alpha=math.tau).to(dtype)


def rotated(angle: Tensor, *vectors: Tensor) -> list[Tensor]:
    """Each of ``vectors`` ``[..., states]`` rotated by ``angle``, which broadcasts to ``[..., states / 2]``."""
    return reference.rotated(_within_half_a_turn(angle, working_dtype(vectors[0])), *vectors)


def rotated_rows(B: Tensor, C: Tensor, angle: Tensor, backend: str = "auto") -> list[Tensor]:
    """``rotated`` for ``B`` and ``C`` ``[cells, states]``, with a row of ``angle`` for each cell.

    Fewer rows are repeated, as those of the steps of equally long sequences are.
    """
    require_shape("angle", angle, angle.shape[0], angle.shape[-1])
    repeats = B.shape[0] // max(angle.shape[0], 1)
    require_shape("B", B, repeats * angle.shape[0], 2 * angle.shape[1])
    require_shape("C", C, *B.shape)
    angle = _within_half_a_turn(as_real(angle, torch.float64), working_dtype(B))
    function = cpu.fused_rotate if is_fused(B, backend) else reference.rotated_rows
    return [like_input_outside_autocast(y, B) for y in function(angle, *in_working_dtype(B, C))]
