"""Scores a pair of nodes from what the ledger and two scans know of it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_pipelines.events.sequence import changes
from data_pipelines.graphs.collection import offsets_from
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.graph_mamba import GraphMamba
from graphmamba.models.network import Network
from graphmamba.models.networks import build_network
from graphmamba.nn.cells import Cells
from graphmamba.nn.features import Dropout
from graphmamba.nn.graph import Graph
from graphmamba.ops.backends import full_precision
from graphmamba.ops.gate import gated_silu
from graphmamba.ops.packing import Packing
from graphmamba.tasks.events.continuous import ledger_kernels as columns
from graphmamba.tasks.events.continuous.ledger import Answers, Ledger, Passage
from graphmamba.tasks.events.continuous.ledger_kernels import FEATURES, SCALES
from graphmamba.tasks.events.continuous.metadata import LogMetadata, NetworkSettings
from graphmamba.tasks.events.continuous.store import Store
from graphmamba.tasks.events.snapshots.tracker import HEAD_ALONE

SMALL = 0.02  # counts and walks are told apart down to this
LEAST_DEVIATION = 0.25  # of a feature's logarithm; one that hardly varied in training must not be blown up later
ELAPSED_UNIT = 4  # of the logarithm of time; so much is one step of a scan
OUTPUT, STATE = "output", "state."


def _floors() -> Tensor:
    floors = torch.ones(FEATURES)
    for start, count in ((columns.SOURCE, 3), (columns.TARGET, 3), (columns.PAIR, 2)):
        floors[start : start + count * SCALES] = SMALL
    floors[columns.WALKS : columns.ACROSS] = SMALL
    return floors


class PairNetwork(nn.Module):
    """An MLP, the head, on the ledger's features of a query and the latest outputs of its source, target and pair.

    An event is a cell in the history of each of its nodes. One stack scans those, and at each event the two nodes
    aggregate each other. A second, narrower stack scans the events of each pair. ``model=head`` has neither.
    No weight belongs to a node, so one that training never saw is read like any other.

    ``hidden = SiLU(W·features + W_s·source + W_t·target + W_p·pair)·(1 + G·source)``. The gate lets a source's history
    say which of a target's traits matter.

    Args:
        metadata: That of the training log.
        settings: The sizes.
        model: That section of the config.
        outputs: Scores for each query.
        own: The number of features that a query brings itself.
        also: The task's other models, for a message.
    """

    floors: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        metadata: LogMetadata,
        settings: NetworkSettings,
        model: Mapping[str, Any],
        outputs: int = 1,
        own: int = 0,
        also: tuple[str, ...] = (),
    ) -> None:
        super().__init__()
        self.metadata, self.settings, hidden = metadata, settings, settings.embedding
        self.backend = model.get("backend", "auto")
        # An event's few features have layers of their own, whose larger starting weights keep them from being drowned.
        self.features, self.own = nn.Linear(FEATURES, hidden), nn.Linear(own, hidden, bias=False) if own else None
        half = (hidden + 1) // 2
        self.head = nn.Sequential(
            Dropout(settings.dropout, self.backend), nn.Linear(hidden, half), nn.SiLU(), nn.Linear(half, outputs)
        )
        self.register_buffer("floors", _floors(), persistent=False)
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("deviation", torch.ones(FEATURES))
        self.stacks = None
        if model["name"] == HEAD_ALONE:
            return
        if model["name"] != "graphmamba":
            choices = ", ".join(sorted(["graphmamba", HEAD_ALONE, *also]))
            raise SettingError(f"model={model['name']} cannot read events one by one. Choose from: {choices}.")
        if model["history"] != "time":
            raise SettingError(f"model.history={model['history']} cannot follow nodes in time. Use time.")
        width, narrow = model["hidden_channels"], settings.pair_channels
        alone = {"aggr": "none", "self_path": False, "heads": 1, "num_layers": 1, "hidden_channels": narrow}
        nodes = _stack(model, width)
        self.cells = nn.Linear(FEATURES, 2 * width)
        self.given = nn.Linear(1 + len(metadata.table.columns), 2 * width, bias=False)
        self.stacks = nn.ModuleDict({"nodes": nodes, "pairs": _stack({**model, **alone}, 4 * width)})
        self.source, self.target = nn.Linear(width, 2 * hidden, bias=False), nn.Linear(width, hidden, bias=False)
        self.pair = nn.Linear(2 * narrow, hidden, bias=False)

    def start(self) -> Ledger:
        return Ledger(self.metadata.scales, self.metadata.times, self.metadata.in_seconds, self.settings.partners)

    def measure(self, answers: Answers) -> None:
        """Sets the scaling of the ledger's features."""
        deviation, mean = torch.std_mean(self._logarithms(answers), 0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.clamp(min=LEAST_DEVIATION))

    def _logarithms(self, answers: Answers) -> Tensor:
        answers = answers.latest_only() if self.settings.latest_only else answers
        return (to_device(answers.features, self.floors.device) + self.floors).log_()

    def _read(self, layer: nn.Linear, answers: Answers) -> Tensor:
        """``layer`` on the scaled features. Scaling its weights instead saves two passes over them."""
        weight = layer.weight / self.deviation
        with full_precision(weight):
            return F.linear(self._logarithms(answers), weight, layer.bias - weight @ self.mean)

    def forward(self, ledger: Ledger, passage: Passage, answers: Answers, own: Tensor | None = None) -> Tensor:
        """``[queries, outputs]``. Moves the states in ``ledger`` on to the end of ``passage``."""
        hidden = self._read(self.features, answers)
        if self.own is not None and own is not None:
            hidden = hidden + self.own(to_device(own, hidden.device).to(hidden))
        if self.stacks is None:
            return self.head(F.silu(hidden)).float()
        ends, pairs = self._scans(self.stacks, ledger, passage)
        rows, cells = answers.places[:, : columns.NOW].T.chunk(2)

        # A source's queries come in runs, and most pairs have not met, so few rows need a product.
        keys, runs = torch.where(cells[0] < 0, -1 - rows[0], cells[0]).unique_consecutive(return_counts=True)
        source, gate = self.source(ends.latest((-1 - keys).clamp(min=0), keys)).float().chunk(2, 1)
        met = rows[2].nonzero()[:, 0]
        pair = pairs.latest(rows[2, met], cells[2, met])
        # A pair's output is seen from the source of its latest event, so the query's direction must sign it.
        way = 2 * answers.features[met, columns.SAME_WAY, None] - 1
        way, met, offsets = to_device((way, met, offsets_from(runs)), hidden.device)
        with full_precision(hidden):
            hidden.addmm_(ends.latest(rows[1], cells[1]), self.target.weight.T)
        hidden.index_add_(0, met, self.pair(torch.cat([pair, pair * way], 1)).float())
        ends.commit()
        pairs.commit()
        return self.head(gated_silu(hidden, source, gate, offsets, self.backend)).float()

    def _scans(self, stacks: nn.ModuleDict, ledger: Ledger, passage: Passage) -> tuple["_Scan", "_Scan"]:
        """In the first, event ``i`` is cell ``2i`` of its source and cell ``2i + 1`` of its target."""
        x, events = self._read(self.cells, passage.before), passage.events
        given = torch.cat([torch.from_numpy(events.count).log()[:, None], torch.from_numpy(events.features)], 1)
        x = F.silu(x + self.given(to_device(given, x.device).to(x)))
        own, elapsed = passage.before.places, passage.elapsed / ELAPSED_UNIT
        cells = x.view(2 * len(events), x.shape[1] // 2)
        moment = torch.from_numpy(changes(events.time).cumsum())
        turn = (2 * moment[:, None] + torch.arange(2)).flatten()  # a node sends, and then receives
        scan = partial(_Scan, limit=self.settings.output_limit or torch.inf)
        ends = scan(ledger.nodes, stacks["nodes"], cells, own[:, :2].flatten(), turn, elapsed[:, :2].flatten(), True)
        both = torch.cat([x, ends.outputs.view(x.shape)], 1)
        return ends, scan(ledger.pairs, stacks["pairs"], both, own[:, columns.PAIR_ROW], moment, elapsed[:, 2], False)


def _stack(model: Mapping[str, Any], in_channels: int) -> Network:
    return build_network(model, {"graphmamba": GraphMamba}, causal=True, in_channels=in_channels)


class _Scan:
    """One stack's pass over some cells, in the order of their ``owner``, which is a row of ``store``.

    The cells of one owner and one ``turn`` have no order, so their mean is one step. With ``paired``, cells ``2i`` and
    ``2i + 1`` are neighbours. Outputs are clipped at ``limit``: where a pair that has met is nearly always a true one,
    the loss rewards ever larger outputs, until training diverges.
    ``owner``, ``turn``, ``elapsed`` and the arguments of ``latest`` are on the CPU, where all rows are found.
    """

    def __init__(
        self,
        store: Store,
        stack: Any,
        x: Tensor,
        owner: Tensor,
        turn: Tensor,
        elapsed: Tensor,
        paired: bool,
        limit: float,
    ) -> None:
        stamps, place, sizes = ((owner << 32) + turn).unique(return_inverse=True, return_counts=True)
        keys, lengths = (stamps >> 32).unique_consecutive(return_counts=True)
        self._store, (self._keys, self._offsets) = store, to_device((keys, offsets_from(lengths)), x.device)
        self.outputs = self._of_steps = x.new_zeros(0, stack.encoder.out_features, dtype=torch.float32)
        self._earlier, self._state = store.column(OUTPUT, self.outputs), {}
        if not len(x):
            return
        neighbours = place.view(-1, 2).T if paired else place.new_zeros(2, 0)
        graph = Graph(torch.cat([neighbours, neighbours.flip(0)], 1), len(stamps), device=x.device)
        elapsed = elapsed.new_zeros(len(stamps)).index_add_(0, place, elapsed)  # only one cell of a step has any
        place, sizes, elapsed, stamps = to_device((place, sizes, elapsed, stamps), x.device)
        mean = x.new_zeros(len(stamps), x.shape[1]).index_add(0, place, x) / sizes[:, None]
        cells = Cells(mean, 1, graph, (len(mean),), None, ragged=Packing(self._offsets, None, elapsed))
        kept = {key.removeprefix(STATE): rows for key, rows in store.columns.items() if key.startswith(STATE)}
        state = {key: rows.index_select(0, self._keys) for key, rows in kept.items()}
        outputs, self._state = stack.run_cells(cells, stamps, state)
        self._of_steps = outputs.float().clamp(-limit, limit)
        self.outputs = self._of_steps.index_select(0, place)

    def latest(self, rows: Tensor, cells: Tensor) -> Tensor:
        """The output of each of ``cells``, or where that is negative what the store has in ``rows``."""
        fresh = (cells >= 0).nonzero()[:, 0]
        rows, fresh, cells = to_device((rows, fresh, cells[fresh]), self.outputs.device)
        return self._earlier.index_select(0, rows).index_copy_(0, fresh, self.outputs.index_select(0, cells))

    @torch.no_grad()
    def commit(self) -> None:
        self._earlier.index_copy_(0, self._keys, self._of_steps.index_select(0, self._offsets[1:] - 1))
        for key, rows in self._state.items():
            self._store.column(STATE + key, rows).index_copy_(0, self._keys, rows)
