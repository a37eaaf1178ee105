"""Graph echo state networks: random, fixed weights, and a ridge regression that reads their state."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.models.network import Network
from graphmamba.models.ridge import Ridge
from graphmamba.nn.block import State
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.graph import Graph
from graphmamba.nn.receptive_field import leading, rounds_of
from graphmamba.ops.propagate import propagate


class EchoStateNetwork(Network):
    """It has no parameters for an optimiser. The head gives zeros until ``fit`` sets it."""

    head: Ridge
    input_weight: Tensor
    weight: Tensor

    def __init__(
        self, inputs: int, channels: int, read: int, outputs: int | None, spectral_radius: float, input_scale: float
    ) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=channels)
        weight = torch.empty(channels, channels).uniform_(-1, 1)
        self.register_buffer("weight", weight * spectral_radius / torch.linalg.eigvals(weight).abs().max())
        self.register_buffer("input_weight", torch.empty(inputs, channels).uniform_(-1, 1) * input_scale)
        self.add_module("head", nn.Identity() if outputs is None else Ridge(read, outputs))

    def features(self, inputs: Inputs) -> Tensor:
        """What the head reads."""
        raise NotImplementedError

    def encode(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None) -> Tensor:
        """``forward`` without the head: the features that ``fit`` takes."""
        return self.features(Inputs(x, Edges(edge_index, edge_weight)))

    def fit(self, train: tuple[Tensor, Tensor], val: tuple[Tensor, Tensor]) -> None:
        """Sets the head from pairs of features and targets. The error on ``val`` chooses the penalty."""
        self.head.fit([train], [val])

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        return self.head(self.features(inputs)), {}


class GESN(EchoStateNetwork):
    """``h = tanh(x·W_in + Â·h·W)`` for ``num_layers`` rounds from ``tanh(x·W_in)`` (Gallicchio and Micheli, 2010).

    The weights are random and fixed. A ridge regression onto the classes reads the last state. ``fit`` sets it.

    Shapes: ``[nodes, in_channels]`` to ``[nodes, out_channels]``.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        num_layers: Rounds of messages.
        out_channels: Channels of the output; None leaves out the head.
        spectral_radius: Of ``W``. That of ``Â`` is 1, so this alone sets the reach.
        input_scale: ``W_in`` is uniform within this distance of zero.
    """

    takes_sparse = True

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 512,
        num_layers: int = 10,
        out_channels: int | None = None,
        *,
        spectral_radius: float = 2.0,
        input_scale: float = 0.1,
    ) -> None:
        super().__init__(in_channels, hidden_channels, hidden_channels, out_channels, spectral_radius, input_scale)
        require_at_least(1, num_layers=num_layers)
        self.reach = self.rounds = num_layers

    def features(self, inputs: Inputs) -> Tensor:
        x, rounds = inputs.x, rounds_of(inputs.edges.between_nodes(inputs.x.shape[0]))
        drive = x @ self.input_weight if isinstance(x, Tensor) else propagate(x, self.input_weight)
        h = drive.tanh()
        for _ in range(self.rounds):
            spread = propagate(next(rounds).matrix("symmetric"), h)
            h = leading(drive, len(spread)).addmm(spread, self.weight).tanh()
        return h

    def fit(self, train: tuple[Tensor, Tensor], val: tuple[Tensor, Tensor]) -> None:
        """Takes pairs of features and classes. The output is then scaled to be the logits that fit ``val`` best."""
        super().fit(*((h, F.one_hot(y, self.head.weight.shape[1])) for h, y in (train, val)))
        scores = self.head(val[0])
        self.head.weight *= min(torch.logspace(0, 3, 31), key=lambda x: float(F.cross_entropy(x * scores, val[1])))


class DynGESN(EchoStateNetwork):
    """``h[t] = (1 − leak)·h[t−1] + leak·tanh(x[t]·W_in + Ā·h[t−1]·W)`` (Tortorella and Micheli, 2021).

    The weights are random and fixed. A ridge regression reads the last state and the last input. ``fit`` sets it.

    Shapes: ``[nodes, steps, in_channels]`` to ``[nodes, 1, out_channels]``, for the last step.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        out_channels: Channels of the output; None leaves out the head.
        leak: The share of the state that each step replaces.
        spectral_radius: Of ``W``. That of ``Ā``, the mean over neighbours, is 1, so this alone sets the memory.
        input_scale: ``W_in`` is uniform within this distance of zero.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 128,
        out_channels: int | None = None,
        *,
        leak: float = 0.7,
        spectral_radius: float = 0.9,
        input_scale: float = 0.5,
    ) -> None:
        read = hidden_channels + in_channels
        super().__init__(in_channels, hidden_channels, read, out_channels, spectral_radius, input_scale)
        if not 0 < leak <= 1:
            raise SettingError(f"leak must be above 0 and at most 1, not {leak}.")
        self.leak = leak

    def features(self, inputs: Inputs) -> Tensor:
        x, _ = inputs.with_steps()
        h = x.new_zeros(len(x), len(self.weight))
        for x_t, graph in zip(x.unbind(1), inputs.edges.at_each_step(*x.shape[:2]), strict=True):
            h = h.lerp((x_t @ self.input_weight + propagate(graph.matrix("mean"), h) @ self.weight).tanh(), self.leak)
        return torch.cat([h, x[:, -1]], 1)[:, None]
