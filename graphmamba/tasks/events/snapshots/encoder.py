"""Runs a network through a timeline, a chunk at a time, and keeps what it last made of each node."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.collection import offsets_from
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.baselines.recurrent import EvolveGCN
from graphmamba.models.building import STATIC, build_network
from graphmamba.nn.block import State
from graphmamba.nn.cells import Cells
from graphmamba.nn.graph import Graph
from graphmamba.ops.packing import Packing
from graphmamba.tasks.events.blends import HEAD_ALONE
from graphmamba.tasks.events.node_states import OUTPUT, NodeStates
from graphmamba.tasks.events.snapshots.decayed_sums import LONG_AGO, latest_before, stamped
from graphmamba.tasks.events.snapshots.timeline import Chunk, Timeline
from graphmamba.validation import Rate, Settings

GAP_COLUMNS = ("is_new", "just_seen", "log_gap")
NETWORKS = {name: STATIC[name] for name in ("graphmamba", "gcn", "gat", "mlp")} | {"evolvegcn": EvolveGCN}


class SnapshotSettings(Settings):
    steps: PositiveInt
    embedding: PositiveInt
    activity_features: bool
    dropout: Rate
    robust: bool
    calibrate: bool | None


def gap_features(last: Tensor, step: Tensor | int) -> Tensor:
    """The ``GAP_COLUMNS``: whether there was no ``last`` step, whether it was the one before, and how long ago."""
    never, gap = last == LONG_AGO, step - last
    return torch.stack([never, gap == 1, gap.where(~never, 1).log() / 2], -1)


@dataclass(frozen=True)
class NodeOutputs:
    """The outputs of a chunk's ``cells``, if any, over the ``states`` that came before it."""

    states: NodeStates
    cells: tuple[Tensor, Tensor, Tensor] | None = None  # each one's stamp, step and output
    commit: Callable[[], None] = lambda: None  # moves the states on to the chunk's end

    def before(self, nodes: Tensor, step: Tensor | int) -> Tensor:
        """Each node's last output before ``step``, and how long ago that was. Other nodes cost nothing."""
        nodes, step = to_device((nodes, step), self.states["last"].device)
        output, last = self.states[OUTPUT][nodes], self.states["last"][nodes]
        if self.cells is not None:
            stamps, steps, outputs = self.cells
            place, found = latest_before(stamps, nodes, step)
            output = outputs.index_select(0, place).where(found[:, None], output)
            last = steps[place].where(found, last)
        return torch.cat([output, gap_features(last, step)], 1)


class SnapshotEncoder(nn.Module):
    """It has no weights for single nodes, so one that training never saw is read like any other.

    ``model=head`` has no network: a node's output is then only how long it has been silent.

    Args:
        model: That section of the config.
        settings: Its ``steps`` are the snapshots of a chunk, and its ``embedding`` the width of an output.
        cell_channels: The features of a cell, like ``edge_channels``.
        also: The task's other models, for a message.
    """

    no_outputs: Tensor

    def __init__(
        self, model: Mapping[str, Any], settings: SnapshotSettings, cell_channels: int, edge_channels: int, *also: str
    ) -> None:
        super().__init__()
        self.length, self.network, width = settings.steps, None, settings.embedding * (model["name"] != HEAD_ALONE)
        self.out_channels = width + len(GAP_COLUMNS)
        self.register_buffer("no_outputs", torch.zeros(0, width), persistent=False)  # it follows the model's device
        if width:
            if model.get("history", "time") != "time":
                raise SettingError(f"model.history={model['history']} cannot follow nodes in time. Use time.")
            if {model.get("norm"), model.get("aggr_norm")} - {None, "none", "layer"}:
                raise SettingError("A norm that pools rows would let a snapshot see later ones. Use layer or none.")
            sizes: dict[str, Any] = {"in_channels": cell_channels + len(GAP_COLUMNS), "out_channels": width}
            sizes |= {"edge_dim": edge_channels} if edge_channels and model.get("aggr") != "none" else {}
            self.network = build_network(model, NETWORKS, "follow nodes in time", (HEAD_ALONE, *also), True, **sizes)

    def start(self, nodes: int, saved: Mapping[str, Tensor] | None = None) -> NodeStates:
        """The states of so many nodes, of which the first ones are a copy of those that were ``saved``."""
        states = NodeStates(last=self.no_outputs.new_zeros(0, dtype=torch.long), output=self.no_outputs.float())
        states.load(saved or {}, self.no_outputs.device)
        known = states.size
        states.grow(nodes)
        states["last"][known:].fill_(LONG_AGO)
        return states

    def forward(self, chunk: Chunk, states: NodeStates) -> NodeOutputs:
        """Reads a chunk that follows ``states``. Those stay as they are until the result's ``commit``."""
        nodes, counts = chunk.node.unique_consecutive(return_counts=True)
        device, offsets = self.no_outputs.device, offsets_from(counts)
        node, step, x, nodes, offsets = to_device((chunk.node, chunk.step, chunk.x, nodes, offsets), device)
        outputs, state = x[:, :0], State()
        if self.network is not None:
            last = step.roll(1).index_put((offsets[:-1],), states["last"][nodes])
            packing = Packing(offsets, None, (step - last).where(last != LONG_AGO, 1).float())
            attr = chunk.edge_attr if getattr(self.network, "edge_dim", None) else None
            graph = Graph(chunk.edge_index, len(x), chunk.edge_weight, attr, device=device)
            cells = Cells(torch.cat([x, gap_features(last, step)], 1), 1, graph, (len(x),), None, ragged=packing)
            outputs, state = self.network.run_cells(cells, step, states.state_of(nodes))

        def commit() -> None:
            states["last"][nodes] = step[offsets[1:] - 1]
            states.remember(nodes, outputs[offsets[1:] - 1].float(), state)

        return NodeOutputs(states, (stamped(node, step), step, outputs.float()), commit)

    def replay(self, timeline: Timeline, wanted: Sequence[int]) -> Iterator[tuple[NodeOutputs, Sequence[int]]]:
        """Carries the states from the first snapshot on, and stops after each chunk that a step of ``wanted`` follows.

        It yields the outputs, and those of the sorted steps that they serve. Gradients reach back to the chunk's start.
        """
        states = self.start(timeline.nodes)
        for span, steps in timeline.plan(self.length, wanted):
            with torch.set_grad_enabled(torch.is_grad_enabled() and bool(steps)):
                outputs = NodeOutputs(states) if span is None else self(timeline.chunk(span), states)
            if steps:
                yield outputs, steps
            outputs.commit()

    @torch.no_grad()
    def after(self, timeline: Timeline, saved: Mapping[str, Tensor] | None = None) -> NodeStates:
        """The states at the end of a timeline that follows those which were ``saved``."""
        states = self.start(timeline.nodes, saved)
        for span in timeline.spans(self.length) if timeline.steps else ():
            self(timeline.chunk(span), states).commit()
        return states
