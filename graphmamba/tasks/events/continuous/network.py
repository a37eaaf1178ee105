"""Scores a pair of nodes from its features and from two scans of the events so far."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from data_pipelines.events.ties import changes
from data_pipelines.graphs.collection import offsets_from
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.building import build_network
from graphmamba.models.graph_mamba import GraphMamba
from graphmamba.nn.cells import Cells
from graphmamba.nn.features import Dropout
from graphmamba.nn.graph import Graph
from graphmamba.ops.backends import full_precision
from graphmamba.ops.gate import gated_silu
from graphmamba.ops.packing import Packing
from graphmamba.tasks.events.blends import HEAD_ALONE
from graphmamba.tasks.events.continuous.events import NO_QUERIES, DistinctEvents
from graphmamba.tasks.events.continuous.features import COLUMNS, PairFeatures
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.replay import CHUNK
from graphmamba.tasks.events.continuous.state import EventChunk, LogState
from graphmamba.tasks.events.node_states import OUTPUT, NodeStates
from graphmamba.tasks.events.tastes import Taste
from graphmamba.validation import Rate, Settings

SMALL = 0.02  # counts and walks are told apart down to this
LEAST_DEVIATION = 0.25  # of a feature's logarithm; one that hardly varied in training must not be blown up later
MEASURED = 20_000  # events on which the features' scaling is measured, at most
ELAPSED_UNIT = 4  # of the logarithm of time; so much is one step of a scan


class NetworkSettings(Settings):
    chunk: PositiveInt
    embedding: PositiveInt
    pair_channels: PositiveInt
    partners: int = Field(ge=1, le=256)
    dropout: Rate
    output_limit: PositiveFloat | None
    latest_only: bool


class PairNetwork(nn.Module):
    """An MLP, the head, on the features of a query and the latest outputs of its source, target and pair.

    An event is a cell in the history of each of its nodes. One stack scans those, and at each event the two nodes
    aggregate each other. A second, narrower stack scans the events of each pair. ``model=head`` has neither.
    No weight belongs to a node, so one that training never saw is read like any other.

    ``hidden = SiLU(W·features + W_s·source + W_t·target + W_p·pair)·(1 + G·source)``. The gate lets a source's history
    say which of a target's traits matter. In a bipartite log, ``Taste`` adds a term of its own to the score.

    Args:
        metadata: That of the training log.
        settings: The sizes.
        model: That section of the config.
        outputs: Scores for each query.
        own: The number of features that a query brings itself.
        also: The task's other models, for a message.
        window: That of the targets' co-occurrences, which are counted only in a bipartite log.
    """

    floors: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        metadata: ContinuousMetadata,
        settings: NetworkSettings,
        model: Mapping[str, Any],
        outputs: int = 1,
        own: int = 0,
        also: tuple[str, ...] = (),
        window: int = 0,
    ) -> None:
        super().__init__()
        self.metadata, self.settings, self.backend = metadata, settings, model.get("backend", "auto")
        hidden, half = settings.embedding, (settings.embedding + 1) // 2
        # An event's few features have layers of their own, whose larger starting weights keep them from being drowned.
        self.features, self.own = nn.Linear(len(COLUMNS), hidden), nn.Linear(own, hidden, bias=False) if own else None
        dropout = Dropout(settings.dropout, self.backend)
        self.head = nn.Sequential(dropout, nn.Linear(hidden, half), nn.SiLU(), nn.Linear(half, outputs))
        floors = torch.tensor([SMALL if "count" in name or "walks" in name else 1 for name in COLUMNS])
        self.register_buffer("floors", floors, persistent=False)
        self.register_buffer("mean", torch.zeros(len(COLUMNS)))
        self.register_buffer("deviation", torch.ones(len(COLUMNS)))
        self.window = window if metadata.table.bipartite and not settings.latest_only else 0
        self.taste = Taste() if self.window else None
        self.stacks = None
        if model["name"] == HEAD_ALONE:
            return
        if model["name"] != "graphmamba":
            choices = ", ".join(sorted(["graphmamba", HEAD_ALONE, *also]))
            raise SettingError(f"model={model['name']} cannot read events one by one. Choose from: {choices}.")
        if model["history"] != "time":
            raise SettingError(f"model.history={model['history']} cannot follow nodes in time. Use time.")
        width, narrow, stack = model["hidden_channels"], settings.pair_channels, {"graphmamba": GraphMamba}
        alone = {"aggr": "none", "self_path": False, "heads": 1, "num_layers": 1, "hidden_channels": narrow}
        nodes = build_network(model, stack, causal=True, in_channels=width)
        self.cells = nn.Linear(len(COLUMNS), 2 * width)
        self.given = nn.Linear(1 + len(metadata.table.columns), 2 * width, bias=False)
        pairs = build_network({**model, **alone}, stack, causal=True, in_channels=4 * width)
        self.stacks = nn.ModuleDict({"nodes": nodes, "pairs": pairs})
        self.source, self.target = nn.Linear(width, 2 * hidden, bias=False), nn.Linear(width, hidden, bias=False)
        self.pair = nn.Linear(2 * narrow, hidden, bias=False)

    def start(self) -> LogState:
        log = self.metadata
        return LogState(log.scales, log.times, log.in_seconds, self.settings.partners, self.window)

    def measure(self, events: DistinctEvents) -> None:
        """Sets the scaling of the features by those of events from all of the training period."""
        state, stride = self.start(), len(events) // MEASURED + 1
        chunks = (state.read(events[rows], NO_QUERIES)[0] for rows in events.chunks(CHUNK))
        found = [self._logarithms(x.before.only(torch.arange(0, len(x.events), stride))) for x in chunks]
        deviation, mean = torch.std_mean(torch.cat(found), 0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.clamp(min=LEAST_DEVIATION))

    def _logarithms(self, features: PairFeatures) -> Tensor:
        features = features.latest_only() if self.settings.latest_only else features
        return (to_device(features.values, self.floors.device) + self.floors).log_()

    def _read(self, layer: nn.Linear, features: PairFeatures) -> Tensor:
        """``layer`` on the scaled features. Scaling its weights instead saves two passes over them."""
        weight = layer.weight / self.deviation
        with full_precision(weight):
            return F.linear(self._logarithms(features), weight, layer.bias - weight @ self.mean)

    def forward(self, chunk: EventChunk, asked: PairFeatures, own: Tensor | None = None) -> Tensor:
        """``[queries, outputs]``. Moves the scans' states on to the end of ``chunk``."""
        scores = self._of_head(chunk, asked, own)
        if self.taste is None:
            return scores
        return scores + self.taste(to_device(asked.affinities, scores.device))

    def _of_head(self, chunk: EventChunk, asked: PairFeatures, own: Tensor | None) -> Tensor:
        hidden = self._read(self.features, asked)
        if self.own is not None and own is not None:
            hidden = hidden + self.own(to_device(own, hidden.device).to(hidden))
        if self.stacks is None:
            return self.head(F.silu(hidden)).float()
        ends, pairs = self._scans(self.stacks, chunk)

        # A source's queries come in runs, and most pairs have not met, so few rows need a product.
        keys = asked["source_cell"].where(asked["source_cell"] >= 0, -1 - asked["source"])
        keys, runs = keys.unique_consecutive(return_counts=True)
        source, gate = self.source(ends.latest((-1 - keys).clamp(min=0), keys)).float().chunk(2, 1)
        met = asked["pair"].nonzero()[:, 0]
        pair = pairs.latest(asked["pair"][met], asked["pair_cell"][met])
        # A pair's output is seen from the source of its latest event, so the query's direction must sign it.
        way, met, offsets = to_device((2 * asked["same_way"][met, None] - 1, met, offsets_from(runs)), hidden.device)
        with full_precision(hidden):
            hidden.addmm_(ends.latest(asked["target"], asked["target_cell"]), self.target.weight.T)
        hidden.index_add_(0, met, self.pair(torch.cat([pair, pair * way], 1)).float())
        ends.commit()
        pairs.commit()
        return self.head(gated_silu(hidden, source, gate, offsets, self.backend)).float()

    def _scans(self, stacks: nn.ModuleDict, chunk: EventChunk) -> tuple["_Scan", "_Scan"]:
        """In the first, event ``i`` is cell ``2i`` of its source and cell ``2i + 1`` of its target."""
        x, before, limit = self._read(self.cells, chunk.before), chunk.before, self.settings.output_limit or torch.inf
        x = F.silu(x + self.given(to_device(chunk.events.inputs(), x.device).to(x)))
        of_nodes, of_pairs = (part.flatten() for part in (chunk.elapsed / ELAPSED_UNIT).split([2, 1], 1))
        moment = torch.from_numpy(changes(chunk.events.time).cumsum())
        turn = 2 * moment[:, None] + torch.arange(2)  # a node sends, and then receives
        stamps = (torch.stack([before["source"], before["target"]], 1) << 32) + turn
        cells = x.view(2 * len(x), x.shape[1] // 2)
        ends = _Scan(chunk.state.nodes, stacks["nodes"], cells, stamps, of_nodes, limit)
        both = torch.cat([x, ends.outputs.view(x.shape)], 1)
        return ends, _Scan(chunk.state.pairs, stacks["pairs"], both, (before["pair"] << 32) + moment, of_pairs, limit)


class _Scan:
    """One stack's pass over some cells. The ``stamps`` hold each one's row of ``states``, and below that its turn.

    The cells of one stamp have no order, so their mean is one step. Stamps that come as ``[events, 2]`` are neighbours.
    Outputs are clipped at ``limit``: where a pair that has met is nearly always a true one, the loss rewards ever
    larger outputs, until training diverges. All rows are found on the CPU, where ``stamps`` and ``elapsed`` are.
    """

    def __init__(
        self, states: NodeStates, stack: Any, x: Tensor, stamps: Tensor, elapsed: Tensor, limit: float
    ) -> None:
        stamps, place, sizes = stamps.unique(return_inverse=True, return_counts=True)
        keys, lengths = (stamps >> 32).unique_consecutive(return_counts=True)
        self._states, (self._keys, self._offsets) = states, to_device((keys, offsets_from(lengths)), x.device)
        self.outputs = self._of_steps = x.new_zeros(0, stack.encoder.out_features, dtype=torch.float32)
        self._earlier, self._state = states.column(OUTPUT, self.outputs), {}
        if not len(x):
            return
        neighbours, place = place.T if place.dim() == 2 else place.new_zeros(2, 0), place.flatten()
        graph = Graph(torch.cat([neighbours, neighbours.flip(0)], 1), len(stamps), device=x.device)
        elapsed = elapsed.new_zeros(len(stamps)).index_add_(0, place, elapsed)  # only one cell of a step has any
        place, sizes, elapsed, stamps = to_device((place, sizes, elapsed, stamps), x.device)
        mean = x.new_zeros(len(stamps), x.shape[1]).index_add(0, place, x) / sizes[:, None]
        cells = Cells(mean, 1, graph, (len(mean),), None, ragged=Packing(self._offsets, None, elapsed))
        outputs, self._state = stack.run_cells(cells, stamps, states.state_of(self._keys))
        self._of_steps = outputs.float().clamp(-limit, limit)
        self.outputs = self._of_steps.index_select(0, place)

    def latest(self, rows: Tensor, cells: Tensor) -> Tensor:
        """The output of each of ``cells``, or where that is negative what the states have in ``rows``."""
        fresh = (cells >= 0).nonzero()[:, 0]
        rows, fresh, cells = to_device((rows, fresh, cells[fresh]), self.outputs.device)
        return self._earlier.index_select(0, rows).index_copy_(0, fresh, self.outputs.index_select(0, cells))

    def commit(self) -> None:
        self._states.remember(self._keys, self._of_steps.detach().index_select(0, self._offsets[1:] - 1), self._state)
