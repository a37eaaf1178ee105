"""How a layer's output joins the earlier layers'.

A stack calls ``residual.join(kept, update, layer, graph, node_id)`` for each layer after the first, on
``[cells, channels]``. It returns the next layer's input, and the earlier outputs that it will read again. ``kept``
starts as the first layer's output alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.nn.choices import choose
from graphmamba.nn.gates import GATES
from graphmamba.nn.graph import Adjacency, Graph
from graphmamba.nn.receptive_field import leading
from graphmamba.ops.backends import check_backend
from graphmamba.ops.blend import blend

SIGNS = {"contrast": -1, "blend": 1}
Joined = tuple[Tensor, list[Tensor]]


class Residual(nn.Module):
    """``none``: ``h_k = g``. It is also the base class of the other residuals."""

    reach = 0
    """The number of message-passing rounds that it takes."""

    def join(
        self, kept: list[Tensor], update: Tensor, layer: int, graph: Adjacency | None, node_id: Tensor | None
    ) -> Joined:
        return update, []


class Skip(Residual):
    """``h_k = h_{k-1} + g`` (He et al., 2016)."""

    def join(self, kept: list[Tensor], update: Tensor, *_: Any) -> Joined:
        h = leading(kept[0], len(update)) + update
        return h, [h]


class Initial(Residual):
    """``h_k = (1 − alpha)·g + alpha·h_1`` (Gasteiger et al., 2019)."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha

    def join(self, kept: list[Tensor], update: Tensor, *_: Any) -> Joined:
        return update.lerp(leading(kept[0], len(update)).to(update.dtype), self.alpha), kept


class Dense(Residual):
    """``h_k = W_k·[g_1, …, g_k]`` (Li et al., 2019). Its cost grows with the square of the depth."""

    def __init__(self, channels: int, num_layers: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(k * channels, channels) for k in range(2, num_layers + 1))

    def join(self, kept: list[Tensor], update: Tensor, layer: int, *_: Any) -> Joined:
        h = self.linears[layer - 1](torch.cat([*(leading(x, len(update)) for x in kept), update], 1))
        return h, [*kept, update]


class Jumping(Residual):
    """``h_k = g``, but the last is ``W·[h_1, …, h_{k-1}, g]``: jumping knowledge (Xu et al., 2018)."""

    def __init__(self, channels: int, num_layers: int) -> None:
        from torch_geometric.nn import JumpingKnowledge

        super().__init__()
        self.jump, self.linear = JumpingKnowledge("cat"), nn.Linear(num_layers * channels, channels)
        self.num_layers = num_layers

    def join(self, kept: list[Tensor], update: Tensor, layer: int, *_: Any) -> Joined:
        if layer < self.num_layers - 1:
            return update, [*kept, update]
        return self.linear(self.jump([*(leading(x, len(update)) for x in kept), update])), []


class SDFResidual(Residual):
    """The SDF residual, named for its paper, "GNNs, you can be stronger, deeper and faster" (Zhou et al.).

    It mixes each layer's output ``g`` with the first layer's, ``h_1``. One module serves all layers of a network.

    With ``p = sigmoid(mean + std·ε)`` and one draw ``ε ~ N(0, 1)`` per row and layer, ``contrast`` is
    ``h_k = h_1 + p·(h_1 − g)`` and ``blend`` is ``h_k = h_1 − p·(h_1 − g)``. Evaluation uses ``sigmoid(mean)``.

    Args:
        channels: Channels of the layers' outputs.
        num_layers: Layers in the network, the first included.
        form: ``contrast``, for layers whose weights can absorb the sign, or ``blend``.
        gate: What learns ``mean`` and ``std``: ``encoder``, for any graph, or the tables ``per_node`` and
            ``unsampled``.
        num_nodes: The tables' size.
        gate_mean: The initial ``mean``.
        gate_std: The initial ``std``.
        sample_in_eval: Whether evaluation draws noise too, as the paper's authors do.
        backend: ``reference`` turns the fused kernels off.
    """

    def __init__(
        self,
        channels: int,
        num_layers: int,
        *,
        form: str = "contrast",
        gate: str = "encoder",
        num_nodes: int | None = None,
        gate_mean: float = 0.0,
        gate_std: float = 1.0,
        sample_in_eval: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        require_at_least(1, channels=channels, num_layers=num_layers)
        self.sign = choose("form", form, SIGNS)
        self.gate = choose("gate", gate, GATES)(num_layers - 1, channels, num_nodes, check_backend(backend))
        self.num_layers, self.reach, self.backend = num_layers, self.gate.reach, backend
        self.gate_mean, self.gate_std, self.sample_in_eval = gate_mean, gate_std, sample_in_eval

    def forward(
        self,
        first: Tensor,
        previous: Tensor,
        update: Tensor,
        layer: int,
        edge_index: Tensor | Adjacency | None = None,
        node_id: Tensor | None = None,
    ) -> Tensor:
        """Returns ``h_k`` from ``h_1``, ``h_{k-1}`` (which SDF does not read) and ``g``, all ``[nodes, channels]``.

        ``layer`` counts from 0, so it is 1 at the first call. The encoder needs ``edge_index`` or a ``Graph``.
        ``node_id`` gives each row's place in a table, where the rows are not all nodes in order.
        """
        if not 1 <= layer < self.num_layers:
            raise ValueError(f"layer must be from 1 to {self.num_layers - 1}, not {layer}.")
        if isinstance(edge_index, Tensor):
            edge_index = Graph(edge_index, len(update)) if self.reach else None
        p = self.logits(*self.gate(first, update, layer - 1, edge_index, node_id)).sigmoid()
        return blend(first, update, p if self.sign > 0 else -p, self.backend)

    def join(
        self, kept: list[Tensor], update: Tensor, layer: int, graph: Adjacency | None, node_id: Tensor | None
    ) -> Joined:
        return self(kept[0], kept[0], update, layer, graph, node_id), kept

    def logits(self, mean: Tensor, std: Tensor | None) -> Tensor:
        logits = mean + self.gate_mean
        if std is None or not (self.training or self.sample_in_eval):
            return logits
        return logits.addcmul(std + self.gate_std, torch.randn_like(logits))


@dataclass(frozen=True)
class SDFSettings:
    """The arguments of a network's SDF residuals. A mistyped choice is refused even if none is built."""

    channels: int
    form: str
    gate: str
    num_nodes: int | None
    gate_mean: float
    gate_std: float
    sample_in_eval: bool
    backend: str

    def __post_init__(self) -> None:
        choose("form", self.form, SIGNS)
        choose("gate", self.gate, GATES)

    def build(self, num_layers: int) -> SDFResidual:
        return SDFResidual(num_layers=num_layers, **vars(self))


def checked_alpha(alpha: float) -> float:
    if not 0 <= alpha <= 1:
        raise SettingError(f"alpha must be from 0 to 1, not {alpha}.")
    return alpha


def build_residual(name: str, num_layers: int, sdf: SDFSettings, alpha: float) -> Residual:
    """A single layer has nothing to join."""
    table: dict[str, Callable[[], Residual]] = {
        "sdf": partial(sdf.build, num_layers),
        "none": Residual,
        "res": Skip,
        "initial": partial(Initial, checked_alpha(alpha)),
        "dense": partial(Dense, sdf.channels, num_layers),
        "jk": partial(Jumping, sdf.channels, num_layers),
    }
    residual = choose("residual", name, table)()
    return residual if num_layers > 1 else Residual()
