"""What every back end of the scan is given."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

CONVEX = 2


class ScanInputs(NamedTuple):
    """Packed rows, sequence after sequence. Shapes are checked; all floats are float32, or all float64.

    Rows may be strided, as slices of a wider matrix are. With ``dt = softplus?(delta @ delta_weight.T +
    delta_bias)``, a back end computes ``h = exp(elapsed·dt·A)·h + dt·B·u`` and ``y = (C·h + D·u)·SiLU(gate)``.
    It returns ``y`` and the final states ``[sequences, channels, states]``, or None without ``return_state``.
    An empty sequence keeps its initial state. With ``convex``, which needs ``softplus``, the factor of ``B·u`` is
    ``1 − exp(−dt)`` in place of ``dt``. That is the sigmoid of what the softplus is given.
    """

    u: Tensor  # [cells, channels]
    delta: Tensor  # [cells, channels], or [cells, rank] with delta_weight
    A: Tensor  # [channels, states], or [channels, 1] where a channel's states share one decay
    B: Tensor  # [cells, states]
    C: Tensor  # [cells, states]
    offsets: Tensor  # [sequences + 1] int64, from 0 to cells
    steps: int | None = None  # the length of every sequence, where they are known to be equal
    D: Tensor | None = None  # [channels]
    initial_state: Tensor | None = None  # [sequences, channels, states], with any strides
    elapsed: Tensor | None = None  # [cells]
    gate: Tensor | None = None  # [cells, channels]
    delta_weight: Tensor | None = None  # [channels, rank]
    delta_bias: Tensor | None = None  # [channels]
    softplus: bool = False
    return_state: bool = True
    convex: bool = False

    @property
    def rule(self) -> int:
        """``softplus`` and ``convex`` as the kernels take them."""
        return CONVEX if self.convex else int(self.softplus)

    @property
    def state_shape(self) -> tuple[int, int]:
        """The channels and the states."""
        return self.u.shape[1], self.B.shape[1]

    def projected_delta(self) -> Tensor:
        """``delta`` as ``[cells, channels]``, before its bias and softplus."""
        return self.delta if self.delta_weight is None else F.linear(self.delta, self.delta_weight)

    def step_sizes(self) -> Tensor:
        """``dt``, ``[cells, channels]``."""
        delta = self.projected_delta() if self.delta_bias is None else self.projected_delta() + self.delta_bias
        return F.softplus(delta) if self.softplus else delta

    def input_weights(self, step_sizes: Tensor) -> Tensor:
        """The factor of ``B·u``, given ``dt``."""
        return -(-step_sizes).expm1() if self.convex else step_sizes
