"""What the steps of a node's history are.

Every history is called as ``history(h, steps, rounds, node_id)`` on the encoded input, ``steps`` rows per node,
and returns the rows that the layers read and how many there are per node.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.nn.gates import TableGate
from graphmamba.nn.graph import Adjacency
from graphmamba.nn.residuals import SDFResidual
from graphmamba.ops.hops import blended_hops
from graphmamba.ops.propagate import propagate


@dataclass(frozen=True)
class HistorySettings:
    channels: int
    num_hops: int
    window: int | None
    sdf: Callable[[int], SDFResidual]
    backend: str


class History(nn.Module):
    """``single``: the latest step alone. The other histories change what differs for them."""

    reach = 0
    """Rounds of messages that it sends."""
    reads: int | None = 1
    """How many of the input's latest steps it reads; None for all."""
    takes_steps = True
    """Whether the input may have a step axis."""
    causal = False
    """Whether there is an output per step, and a state that a later call can go on from."""
    across_layers = False
    """Whether a layer's scan goes on from that of the layer before."""

    def forward(self, h: Tensor, steps: int, rounds: Iterator[Adjacency], node_id: Tensor | None) -> tuple[Tensor, int]:
        return h, steps


class Time(History):
    reads, causal = None, True


class Depth(History):
    takes_steps, across_layers = False, True


class Hops(History):
    """Steps ``h_0 = h`` and ``h_k = h_0 + p·(Â·h_{k-1} − h_0)``, where an SDF gate gives ``p``."""

    takes_steps = False

    def __init__(self, settings: HistorySettings) -> None:
        super().__init__()
        self.num_hops, self.backend = settings.num_hops, settings.backend
        self.blend = settings.sdf(settings.num_hops + 1)
        self.reach = settings.num_hops * (1 + self.blend.reach)

    def forward(self, h: Tensor, steps: int, rounds: Iterator[Adjacency], node_id: Tensor | None) -> tuple[Tensor, int]:
        if isinstance(self.blend.gate, TableGate) and self.num_hops:
            matrices = [next(rounds).matrix("symmetric") for _ in range(self.num_hops)]
            logits = self.blend._logits(*self.blend.gate.all_layers(len(h), node_id))
            return blended_hops(matrices, h, logits, self.backend).flatten(0, 1), self.num_hops + 1

        hops = [h]
        for hop in range(1, self.num_hops + 1):
            spread = propagate(next(rounds).matrix("symmetric"), hops[-1], self.backend)
            hops.append(self.blend(h, hops[-1], spread, hop, next(rounds) if self.blend.reach else None, node_id))
        return torch.stack([hop[: len(hops[-1])] for hop in hops], 1).flatten(0, 1), len(hops)


class Flat(History):
    """The hops, or a window of steps, as the channels of one step, mapped back to the stack's width.

    Without ``window`` it reads hops, or as many steps if the input has them. Missing early steps are zeros.
    """

    reads = None

    def __init__(self, settings: HistorySettings) -> None:
        super().__init__()
        self.hops = Hops(settings) if settings.window is None else None
        self.reach = 0 if self.hops is None else self.hops.reach
        self.length = settings.window or settings.num_hops + 1
        self.linear = nn.Linear(self.length * settings.channels, settings.channels)

    def forward(self, h: Tensor, steps: int, rounds: Iterator[Adjacency], node_id: Tensor | None) -> tuple[Tensor, int]:
        if self.hops is not None and steps == 1:
            h, steps = self.hops(h, steps, rounds, node_id)
        if steps > self.length:
            raise ValueError(f"This flat history holds {self.length} steps. Build the model with window={steps}.")
        channels = self.linear.out_features
        return self.linear(F.pad(h.reshape(-1, steps * channels), ((self.length - steps) * channels, 0))), 1


HISTORIES: dict[str, Callable[[HistorySettings], History]] = {
    "single": lambda settings: History(),
    "depth": lambda settings: Depth(),
    "hops": Hops,
    "time": lambda settings: Time(),
    "flat": Flat,
}
