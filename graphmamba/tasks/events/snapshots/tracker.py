"""Runs a network through a timeline, a chunk at a time, and keeps what it last made of each node."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from data_pipelines.events.tally import LONG_AGO, latest_before, stamped
from data_pipelines.graphs.collection import offsets_from
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.baselines.recurrent import EvolveGCN
from graphmamba.models.network import SHARED
from graphmamba.models.networks import STATIC, build_network
from graphmamba.nn.cells import Cells
from graphmamba.nn.graph import Graph
from graphmamba.nn.mamba import State
from graphmamba.ops.packing import Packing
from graphmamba.tasks.events.snapshots.timeline import Chunk

HEAD_ALONE = "head"
GAP_CHANNELS = 3
NETWORKS = {name: STATIC[name] for name in ("graphmamba", "gcn", "gat", "mlp")} | {"evolvegcn": EvolveGCN}


def gap_features(last: Tensor, step: Tensor | int) -> Tensor:
    """Whether there was no step before, whether it was the one just before, and how long ago it was."""
    never, gap = last == LONG_AGO, step - last
    return torch.stack([never, gap == 1, gap.where(~never, 1).log() / 2], -1)


@dataclass
class Memory:
    """A row for each node: its last step, its output then, and its state. It holds no gradients."""

    last: Tensor
    output: Tensor
    state: State = field(default_factory=dict)

    def grown(self, nodes: int) -> "Memory":
        """A copy with rows for so many nodes."""
        more = nodes - len(self.last)

        def longer(x: Tensor, value: int = 0) -> Tensor:
            return torch.cat([x, x.new_full((more, *x.shape[1:]), value)])

        state = {key: x if key.startswith(SHARED) else longer(x) for key, x in self.state.items()}
        return Memory(longer(self.last, LONG_AGO), longer(self.output), state)


@dataclass(frozen=True)
class Reading:
    """A chunk's outputs, over the memory of what came before it. Only the nodes that are asked for cost anything."""

    memory: Memory
    stamps: Tensor
    steps: Tensor
    outputs: Tensor
    nodes: Tensor
    ends: Tensor
    state: State

    @classmethod
    def of(cls, memory: Memory) -> "Reading":
        """With no chunk."""
        none = memory.last[:0]
        return cls(memory, none, none, memory.output[:0], none, none, {})

    def before(self, nodes: Tensor, step: Tensor | int) -> Tensor:
        """Each node's last output before ``step``, and how long ago that was."""
        nodes, step = to_device((nodes, step), self.memory.last.device)
        output, last = self.memory.output[nodes], self.memory.last[nodes]
        if len(self.stamps):
            place, found = latest_before(self.stamps, nodes, step)
            output = self.outputs.index_select(0, place).where(found[:, None], output)
            last = self.steps[place].where(found, last)
        return torch.cat([output, gap_features(last, step)], 1)

    @torch.no_grad()
    def commit(self) -> None:
        """Moves the memory on to the chunk's end. Gradients stop here."""
        memory = self.memory
        memory.last[self.nodes], memory.output[self.nodes] = self.steps[self.ends], self.outputs[self.ends]
        for key, value in self.state.items():
            if key.startswith(SHARED):
                memory.state[key] = value.detach()
                continue
            if key not in memory.state:
                memory.state[key] = value.new_zeros(len(memory.last), *value.shape[1:])
            memory.state[key][self.nodes] = value


class Tracker(nn.Module):
    """It has no weights for single nodes, so one that training never saw is read like any other.

    ``model=head`` has no network: a node's output is then only how long it has been silent.
    """

    def __init__(
        self, model: Mapping[str, Any], channels: tuple[int, int | None], width: int, also: tuple[str, ...] = ()
    ) -> None:
        """``channels`` are those of a cell and of an edge. ``also`` names the task's other models, for a message."""
        super().__init__()
        (cell_channels, edge_dim), self.network, self.width = channels, None, 0
        if model["name"] != HEAD_ALONE:
            if model.get("history", "time") != "time":
                raise SettingError(f"model.history={model['history']} cannot follow nodes in time. Use time.")
            if {model.get("norm"), model.get("aggr_norm")} - {None, "none", "layer"}:
                raise SettingError("A norm that pools rows would let a snapshot see later ones. Use layer or none.")
            sizes: dict[str, Any] = {"in_channels": cell_channels + GAP_CHANNELS, "out_channels": width}
            sizes |= {"edge_dim": edge_dim} if edge_dim and model.get("aggr") != "none" else {}
            network = build_network(model, NETWORKS, "follow nodes in time", (HEAD_ALONE, *also), True, **sizes)
            self.network, self.width = network, width
        self.out_channels = self.width + GAP_CHANNELS

    def start(self, nodes: int, device: torch.device) -> Memory:
        return Memory(torch.full((nodes,), LONG_AGO, device=device), torch.zeros(nodes, self.width, device=device))

    def forward(self, chunk: Chunk, memory: Memory) -> Reading:
        device = memory.last.device
        nodes, counts = chunk.node.unique_consecutive(return_counts=True)
        node, step, x, nodes, offsets = to_device(
            (chunk.node, chunk.step, chunk.x, nodes, offsets_from(counts)), device
        )
        state: State = {}
        outputs = x[:, :0]
        if self.network is not None:
            last = step.roll(1).index_put((offsets[:-1],), memory.last[nodes])
            packing = Packing(offsets, None, (step - last).where(last != LONG_AGO, 1).float())
            attr = chunk.edge_attr if getattr(self.network, "edge_dim", None) else None
            graph = Graph(chunk.edge_index, len(x), chunk.edge_weight, attr, device=device)
            cells = Cells(torch.cat([x, gap_features(last, step)], 1), 1, graph, (len(x),), None, ragged=packing)
            before = {key: rows if key.startswith(SHARED) else rows[nodes] for key, rows in memory.state.items()}
            outputs, state = self.network.run_cells(cells, step, before)
        return Reading(memory, stamped(node, step), step, outputs.float(), nodes, offsets[1:] - 1, state)
