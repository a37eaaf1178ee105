"""The network behind every task, for static and temporal graphs."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.models.network import LayerOutput, Network, linear_head
from graphmamba.nn.aggregators import AggregateSettings, build_aggregate
from graphmamba.nn.block import State
from graphmamba.nn.cells import Cells, Edges, Inputs, all_cells, latest_cells
from graphmamba.nn.choices import choose, is_own
from graphmamba.nn.features import Dropout, linear
from graphmamba.nn.gates import TableGate
from graphmamba.nn.graph import Adjacency, Graph
from graphmamba.nn.histories import HISTORIES, HistorySettings, Reading
from graphmamba.nn.layer import FeedForward, Layer
from graphmamba.nn.mlp import ResidualMLP
from graphmamba.nn.norms import build_norm, pools_rows
from graphmamba.nn.pooling import VirtualNode
from graphmamba.nn.receptive_field import leading, rounds_of
from graphmamba.nn.residuals import SDFSettings, build_residual
from graphmamba.nn.updates import BLOCK_DEFAULTS, BlockOptions, UpdateSettings, build_update
from graphmamba.ops.backends import check_backend


class GraphMamba(Network):
    """``input → history → layers → head``, where a layer scans each node's history and aggregates neighbours.

    ``u = h + update(norm(h))`` along the steps, ``g = aggregate(u)`` at each step, and
    ``h = residual(first, h, g)`` across layers.

    Shapes: ``[nodes, in_channels]`` to ``[nodes, out_channels]``. ``forward`` tells of inputs with steps.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of the hidden layers.
        num_layers: Number of layers.
        out_channels: Channels of the output; None returns the last layer's.
        history: What makes a node's sequence: ``single``, ``depth``, ``hops``, ``paths``, ``time`` or ``flat``.
            Under ``walk`` a sequence is a graph's nodes, in a random depth-first order.
        both_ways: Whether each layer has a second update, which reads the history from its end. Under ``time`` an
            output then depends on later steps too, and no state can be carried.
        update: What reads the history: ``mamba``, ``mamba_reset``, ``mamba_fixed``, ``mamba2``, ``mamba3``, ``gru``,
            ``attention``, ``mlp``, ``none``, or your own class or its import path.
        update_layers: Only so many last layers have an update, which saves time. None means all.
        aggr: How neighbours are aggregated: ``gcn``, ``mean``, ``sum``, ``max``, ``gine``, ``attention``, ``none``, or
            the class or import path of a PyG convolution or of your own layer.
        residual: How layers are joined: ``sdf``, ``res``, ``initial``, ``dense``, ``jk`` or ``none``.
        norm: The norm before each update: ``layer``, ``batch``, ``mixed``, ``pair``, ``group`` or ``none``.
        aggr_norm: A second norm, after the aggregation and its Linear; None for none.
        alpha: The share of the first layer under ``residual=initial``.
        dropout: Dropout rate on the encoded input.
        input_dropout: Dropout rate on the input. None leaves it to the task: 0.5 on a bag of words, and else 0.
        update_dropout: Dropout rate before and after each update; None means ``dropout``.
        aggr_dropout: Dropout rate on each layer's output, before the residual.
        head_dropout: Dropout rate before the head.
        head_blocks: Residual MLP blocks between the last layer and the head.
        input_relu: Whether a ReLU follows the linear layer that encodes the input.
        num_hops: Rounds of propagation under ``hops`` and ``flat``; the longest walk under ``paths``.
        num_orders: The orders that a prediction averages under ``walk``.
        window: The number of steps that ``flat`` reads in place of hops.
        history_length: Shortens the history and keeps the receptive field. Only so many last hops are read; or the
            updates start anew after so many layers under ``depth``, and after so many steps under ``time``. None
            means all.
        share_weights: Whether all layers share one set of weights.
        skip: Whether an update is added to its input, or replaces it.
        self_path: Whether a node's own state has weights apart from its neighbours'.
        transform: Whether Linear and SiLU follow the aggregation.
        feed_forward: Above 0, a layer adds to its input an MLP of the aggregate and the node's own state, with so many
            inner channels per channel. It takes the place of ``self_path``, ``transform`` and ``aggr_norm``. As in a
            Transformer, ``norm`` also precedes the aggregation and follows the last layer.
        virtual_node: Whether the mean of each graph reaches all of its nodes between the layers.
        zero_init: Whether a built-in update with a skip starts with an output of zero.
        heads: Attention heads.
        edge_dim: Channels of ``edge_attr``.
        form: The sign of the SDF residual: ``blend`` or ``contrast``. The hops are always joined by a blend.
        gate: What learns the SDF mixing weights, of the layers and of the hops: ``encoder``, for any graph, or the
            tables ``per_node`` and ``unsampled``.
        gate_mean: The initial mean of the gate's logits.
        gate_std: The initial standard deviation of their noise.
        sample_in_eval: Whether the gate draws noise in evaluation too.
        num_nodes: The size of the gate's table.
        update_options: Keywords for your own update's constructor.
        aggr_options: Keywords for the constructor of a PyG convolution, or of your own aggregator.
        backend: ``auto``, ``cpu``, ``triton``, ``mamba_ssm``, or ``reference``, which turns off every fused kernel.
        block: The block of ``update=mamba`` and its controls: ``convex`` or the published ``s6``.
        **options: Those of the blocks. Both take ``d_state``, ``d_conv``, ``expand`` and ``memory``. ``rotate``,
            ``shared_decay`` and ``running_mean`` switch on in ``s6`` what ``convex`` always does.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 64,
        num_layers: int = 2,
        out_channels: int | None = None,
        *,
        history: str = "hops",
        both_ways: bool = False,
        update_layers: int | None = None,
        update: str | type = "mamba",
        aggr: str | type = "gcn",
        residual: str = "sdf",
        norm: str = "layer",
        aggr_norm: str | None = None,
        alpha: float = 0.1,
        dropout: float = 0.0,
        input_dropout: float | None = 0.0,
        update_dropout: float | None = None,
        aggr_dropout: float = 0.0,
        head_dropout: float = 0.0,
        head_blocks: int = 0,
        input_relu: bool = False,
        num_hops: int = 15,
        num_orders: int = 8,
        window: int | None = None,
        history_length: int | None = None,
        share_weights: bool = False,
        skip: bool = True,
        self_path: bool = False,
        transform: bool = False,
        feed_forward: int = 0,
        virtual_node: bool = False,
        zero_init: bool = False,
        heads: int = 1,
        edge_dim: int | None = None,
        form: str = "blend",
        gate: str = "encoder",
        gate_mean: float = 2.0,
        gate_std: float = 1.0,
        sample_in_eval: bool = False,
        num_nodes: int | None = None,
        update_options: dict[str, Any] | None = None,
        aggr_options: dict[str, Any] | None = None,
        backend: str = "auto",
        **options: Unpack[BlockOptions],
    ) -> None:
        super().__init__()
        if unknown := sorted(options.keys() - BLOCK_DEFAULTS.keys()):
            raise TypeError(f"GraphMamba has no argument '{unknown[0]}'.")
        channels = hidden_channels
        require_at_least(1, in_channels=in_channels, hidden_channels=channels, num_layers=num_layers, heads=heads)
        require_at_least(1, expand=options.get("expand", 1), window=1 if window is None else window)
        require_at_least(1, history_length=1 if history_length is None else history_length, num_orders=num_orders)
        require_at_least(1, update_layers=1 if update_layers is None else update_layers)
        require_at_least(0, num_hops=num_hops, head_blocks=head_blocks, feed_forward=feed_forward)
        self.backend, self.edge_dim, self.num_layers = check_backend(backend), edge_dim, num_layers
        sdf = SDFSettings(channels, form, gate, num_nodes, gate_mean, gate_std, sample_in_eval, backend)

        self.input_dropout, self.dropout = Dropout(input_dropout or 0, backend), Dropout(dropout, backend)
        self.encoder = nn.Linear(in_channels, channels)
        self.activation = nn.ReLU() if input_relu else nn.Identity()
        self.head_dropout = Dropout(head_dropout, backend)
        self.history = choose("history", history, HISTORIES)(
            HistorySettings(channels, num_hops, window, num_layers, history_length, sdf, backend, num_orders, edge_dim)
        )
        edge_channels = (edge_dim or 0) + self.history.edge_channels or None
        aggregate_settings = AggregateSettings(channels, heads, edge_channels, backend)
        span = None if self.history.causal else self.history.joined_layers
        update_settings = UpdateSettings(
            channels, options, zero_init and skip, backend, self.history.restart, span, num_layers
        )
        layers = [
            Layer(
                channels,
                build_norm(norm, channels, backend),
                build_update(update, update_settings, update_options or {}, both_ways)
                if index >= num_layers - (update_layers or num_layers) or share_weights
                else None,
                build_aggregate(aggr, aggregate_settings, aggr_options or {}),
                Dropout(dropout if update_dropout is None else update_dropout, backend),
                aggr_norm=None if aggr_norm is None or feed_forward else build_norm(aggr_norm, channels, backend),
                aggr_dropout=Dropout(aggr_dropout, backend),
                skip=skip,
                self_path=self_path and not feed_forward,
                transform=transform and not feed_forward,
                edge_dim=edge_channels,
                backend=backend,
                feed_forward=FeedForward(
                    channels, feed_forward * channels, build_norm(norm, channels, backend), backend
                )
                if feed_forward
                else None,
            )
            for index in range(1 if share_weights else num_layers)
        ]
        self.layers = nn.ModuleList(layers)
        self.residual = build_residual(residual, num_layers, sdf, alpha)
        self.virtual_nodes = nn.ModuleList(
            VirtualNode(channels, backend) for _ in range(virtual_node * (num_layers - 1))
        )
        self.layer_output = LayerOutput()
        self.final_norm = build_norm(norm if feed_forward else "none", channels, backend)
        self.head_blocks = nn.Sequential(*(ResidualMLP(channels, self.head_dropout) for _ in range(head_blocks)))
        self.head = linear_head(channels, out_channels)

        norms = {
            f"norm={norm}": (layers[-1].feed_forward or layers[-1]).norm,
            f"aggr_norm={aggr_norm}": layers[0].aggr_norm,
        }
        pooling = [name for name, module in norms.items() if module is not None and pools_rows(module)]
        if pooling and self.history.causal:
            raise SettingError(f"{pooling[0]} pools steps, so history={history} would see the future. Use layer.")
        if virtual_node and self.history.causal:
            raise SettingError(f"virtual_node is for static graphs, and not for history={history}.")
        if both_ways and history in ("single", "depth", "flat"):
            raise SettingError(
                f"both_ways needs history=time, hops or walk. Under {history}, an update reads one step."
            )
        if not layers[0].reach and edge_dim and not self.history.edge_channels:
            raise SettingError("edge_dim has no meaning with aggr=none.")
        if backend == "mamba_ssm" and self.history.joined_layers > 1:
            raise SettingError(f"backend=mamba_ssm takes no initial state, which history={history} needs.")
        self._rounds = self.history.reach + num_layers * layers[0].reach + (num_layers - 1) * self.residual.reach
        self._table_size = num_nodes if any(isinstance(part, TableGate) for part in self.modules()) else None
        self.takes_steps, self.carries_state = self.history.takes_steps, self.history.causal and not both_ways
        self.both_ways = both_ways
        self.takes_sparse = not self.history.causal
        if self.history.is_local and not (pooling or edge_dim or virtual_node or is_own(update) or is_own(aggr)):
            self.reach = self._rounds

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_weight: Tensor | None = None,
        *,
        edge_attr: Tensor | None = None,
        edge_step: Tensor | None = None,
        mask: Tensor | None = None,
        elapsed: Tensor | None = None,
        node_id: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        """Returns ``[nodes, out_channels]``, with a step axis if ``x`` has one: all steps under ``time``, else one.

        Args:
            x: ``[nodes, channels]`` or ``[nodes, steps, channels]``.
            edge_index: ``[2, edges]``, sources then targets, or a ``Graph``.
            edge_weight: ``[edges]``, not negative.
            edge_attr: ``[edges, edge_dim]``.
            edge_step: ``[edges]``, the one step at which each edge exists. Without it edges are fixed.
            mask: Like ``x`` without its channels; False where a node is absent. It then sends nothing, its
                state only decays, and its output is zero.
            elapsed: ``[steps]`` or ``[nodes, steps]``, the time since the step before, in units of a usual gap.
            node_id: ``[nodes]``, each node's place in the gate's table.
            batch: ``[nodes]``, the graph of each node, for a virtual node and for a layer of your own that names it.
        """
        edges = Edges(edge_index, edge_weight, edge_attr, edge_step, batch=batch)
        return self.run(Inputs(x, edges, mask, elapsed, node_id))[0]

    def scan(
        self,
        x: Tensor,
        edge_index: Tensor | Graph,
        edge_weight: Tensor | None = None,
        state: State | None = None,
        *,
        edge_attr: Tensor | None = None,
        edge_step: Tensor | None = None,
        mask: Tensor | None = None,
        elapsed: Tensor | None = None,
        node_id: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        """Like ``forward``, but also returns a state. Pass it to the next call to continue the sequences."""
        if not (self.history.causal or (self.history.takes_steps and self.history.reads == 1)):
            raise ValueError("This history cannot carry a state from call to call. Use history=time.")
        edges = Edges(edge_index, edge_weight, edge_attr, edge_step)
        return self.run(Inputs(x, edges, mask, elapsed, node_id), state or {})

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        self._check(inputs)
        if self.both_ways and state is not None:
            raise ValueError("A model that reads both ways cannot carry a state from call to call.")
        if "edge_mask" in self._modules:
            inputs = replace(inputs, edges=self._modules["edge_mask"].applied_to(inputs.edges))  # type: ignore[union-attr,operator]
        if not self.history.causal:
            cells = latest_cells(inputs, self.history.reads)
            return cells.unpack(self._stack(cells, None, last_only=True, quick=inputs.quick)[0]), {}

        cells = all_cells(inputs, (state or {}).get("waited"))
        saves_work = last_only and cells.steps_are_independent
        out, state = self._stack(cells, state, saves_work)
        if cells.waited is not None:
            state["waited"] = cells.waited
        if saves_work:
            return out[:, None], state
        return cells.unpack(out)[:, -1:] if last_only else cells.unpack(out), state

    def run_cells(self, cells: Cells, step: Tensor, state: State | None) -> tuple[Tensor, State]:
        return self._stack(cells, state, last_only=False)

    def _stack(self, cells: Cells, state: State | None, last_only: bool, quick: bool = False) -> tuple[Tensor, State]:
        rounds = rounds_of(cells.graph)
        h = self.dropout(self.activation(linear(self.input_dropout(cells.x), self.encoder, self.backend)))
        h, steps = self.history(h, cells.steps, rounds, cells.node_id)
        for count, reading in enumerate(self.history.readings(h, cells.graph, quick), 1):
            own_rounds = rounds if reading.graph is None else rounds_of(reading.graph)
            out, kept = self._layers(reading, steps, cells, own_rounds, state, last_only)
            h = out if count == 1 else h.lerp(out, 1 / count)  # the mean so far
        if (edge_mask := self._modules.get("edge_mask")) is not None:
            h = edge_mask(h)
        return self.head(self.head_dropout(self.head_blocks(h))), kept

    def _layers(
        self,
        reading: Reading,
        steps: int,
        cells: Cells,
        rounds: Iterator[Adjacency],
        state: State | None,
        last_only: bool,
    ) -> tuple[Tensor, State]:
        h, orderings = reading.h, reading.orderings
        earlier: list[Tensor] = []
        kept: State = {}
        carried: State = {}
        for index in range(self.num_layers):
            if index in self.deleted_layers:
                continue
            layer, prefix = self.layers[index % len(self.layers)], f"{index}."
            trim = last_only and not orderings and index == self.num_layers - 1
            if state is not None:
                carried = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
            packing = orderings[index % len(orderings)] if orderings else cells.packing(len(h), steps)
            if index and self.virtual_nodes:
                h = self.virtual_nodes[index - 1](h, cells.graph)
            # Counted from the top, so that the last layer has the whole length behind it.
            hands_on = (self.num_layers - 1 - index) % self.history.joined_layers > 0
            g, after = layer(h, packing, rounds, carried, state is not None or hands_on, trim)
            if state is not None:
                kept |= {prefix + key: value for key, value in after.items()}
            else:
                # The convolution would be a second path between layers, beside the scan that is under test.
                carried = {key: value for key, value in after.items() if hands_on and key != "conv"}

            if trim and steps > 1:
                earlier, steps = [x[steps - 1 :: steps] for x in earlier], 1
            if index == 0:
                h, earlier = g, [g]
            else:
                graph = next(rounds) if self.residual.reach else None
                h, earlier = self.residual.join(earlier, g, index, graph, cells.row_ids(steps))
            h = self.layer_output(h)
            carried = {key: leading(value, len(h)) for key, value in carried.items()}
        return self.final_norm(h), kept

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, nn.Module]]:
        # PyG's Explainer finds the place for its masks here. Importing PyG takes seconds, so that waits for the user.
        if "edge_mask" not in self._modules and "torch_geometric.explain" in sys.modules:
            from graphmamba.nn.edge_mask import EdgeMask

            self.edge_mask = EdgeMask(self._rounds).train(self.training)
        return super().named_modules(*args, **kwargs)

    def _check(self, inputs: Inputs) -> None:
        shape, edges = list(inputs.x.shape), inputs.edges
        channels = self.encoder.in_features
        if len(shape) not in ((2, 3) if self.history.takes_steps else (2,)) or shape[-1] != channels:
            steps = f" or [nodes, steps, {channels}]" if self.history.takes_steps else " under this history"
            raise ValueError(f"x must be [nodes, {channels}]{steps}, not {shape}.")
        attr = edges.index.edge_attr if isinstance(edges.index, Graph) else edges.attr
        if (None if attr is None else attr.shape[-1]) != self.edge_dim:
            given = "none" if attr is None else list(attr.shape)
            raise ValueError(f"The model was built with edge_dim={self.edge_dim}, but edge_attr is {given}.")
        if inputs.node_id is None and self._table_size not in (None, shape[0]):
            raise ValueError(f"The gate's table has {self._table_size} nodes, not {shape[0]}. Pass node_id.")
