"""A network with all that it needs to label whole recordings."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.collection import owners, ranges
from data_pipelines.recordings.collection import RecordingBatch, Recordings
from graphmamba.devices import to_device
from graphmamba.nn.cells import Cells, Edges, Inputs
from graphmamba.nn.features import Dropout
from graphmamba.nn.graph import Graph
from graphmamba.nn.norms import Standardise
from graphmamba.nn.pooling import Pool, Pooling
from graphmamba.ops.packing import Packing
from graphmamba.tasks.graphs.model import StaticModel
from graphmamba.tasks.graphs.recording.metadata import RecordingMetadata
from graphmamba.tasks.objective.outputs import LabelKind, RegressionScore
from graphmamba.validation import Rate, Settings

BATCH_CELLS = 200_000  # a batch of large recordings has fewer than task.batch_size


class RecordingSettings(Settings):
    name: Literal["recording"]
    select_by: Literal["accuracy", "auroc", "average_precision", "loss", RegressionScore]
    batch_size: PositiveInt
    patch: PositiveInt | None
    embedding: PositiveInt
    node_embedding: PositiveInt
    pooling: Pool | Annotated[list[Pool], Field(min_length=1)]
    dropout: Rate
    loss: Literal["mse", "mae"]
    objective: LabelKind
    calibrate: bool | None


class RecordingClassifier(StaticModel):
    """The stack scans each node's steps. An MLP reads its outputs, pooled over the steps and averaged over the nodes.

    A node that is known by name has an embedding among its inputs, and weights of its own in that average.
    """

    metadata: RecordingMetadata

    def __init__(self, metadata: RecordingMetadata, settings: RecordingSettings, model: Mapping[str, Any]) -> None:
        width, nodes = settings.embedding, len(metadata.scale.nodes)
        readings = metadata.patch * (2 * metadata.scale.channels + 1)
        more = readings + settings.node_embedding * bool(nodes)
        super().__init__(metadata, settings, model, True, more_channels=more, out_channels=width, hindsight=True)
        self.scans = model.get("history") == "time"
        self.embedding = nn.Parameter(torch.randn(nodes, settings.node_embedding)) if nodes else None
        self.over_steps = Pooling([settings.pooling] if isinstance(settings.pooling, str) else settings.pooling, width)
        pooled = len(self.over_steps.names) * width
        self.node_weights = nn.Parameter(1 + torch.randn(nodes, pooled)) if nodes else None
        self.over_nodes = Pooling(["mean"], pooled)
        self.pooled_norm = Standardise(pooled)
        self.readout = nn.Sequential(
            nn.Linear(pooled + 2, width),
            nn.SiLU(),
            Dropout(settings.dropout, model.get("backend", "auto")),
            nn.Linear(width, metadata.num_classes),
        )

    @torch.no_grad()
    def mute(self, gaps: bool, times: bool) -> None:
        """Zeroes the first layer's weights for the marks of gaps, or for the elapsed times.

        Where training shows none, those weights would stay random, and disturb a later recording that has some.
        """
        if isinstance(encoder := getattr(self.network, "encoder", None), nn.Linear):
            values = self.metadata.patch * self.metadata.scale.channels
            encoder.weight[:, values : 2 * values] *= not gaps
            encoder.weight[:, 2 * values : 2 * values + self.metadata.patch] *= not times

    def forward(self, batch: RecordingBatch, quick: bool = False) -> Tensor:
        """``[recordings, classes]`` logits, or standardised quantities, for what the task's ``inputs`` gives."""
        device, graphs = next(self.readout.parameters()).device, batch.graphs
        node, sizes = owners(batch.offsets), torch.stack([graphs.sizes, batch.steps], 1)
        values, elapsed, static, node_id, node, owner, sizes = to_device(
            (batch.values, batch.elapsed, graphs.x, batch.node_id, node, graphs.owner, sizes), device
        )
        x = [values.nan_to_num(0).flatten(1), values.isnan().flatten(1), elapsed.log(), static[node]]
        if self.embedding is not None:
            x.append(F.pad(self.embedding, (0, 0, 1, 0))[node_id[node]])
        h = self._cell_outputs(torch.cat(x, 1), batch, quick).float().relu()
        h = self.over_steps(h, node, len(owner))
        if self.node_weights is not None:
            h = h * F.pad(self.node_weights, (0, 0, 1, 0), value=1)[node_id]
        # The sizes are not normalised: where training has only one, any other would look enormous.
        return self.readout(torch.cat([self.pooled_norm(self.over_nodes(h, owner, len(sizes))), sizes.log() - 3], 1))

    def _cell_outputs(self, x: Tensor, batch: RecordingBatch, quick: bool) -> Tensor:
        """A network that does not scan reads each step apart."""
        graphs, offsets, device = batch.graphs, batch.offsets, x.device
        index, weight, attr = graphs.edge_index, graphs.edge_weight, graphs.edge_attr if self.network.edge_dim else None
        elapsed = None if (batch.elapsed == 1).all() else to_device(batch.elapsed.mean(1), device)
        if self.scans and len(offsets.diff().unique()) == 1:  # one graph between the nodes then serves all steps
            nodes = len(graphs.x)
            edges = Edges(Graph(index, nodes, weight, attr, batch=graphs.owner, device=device))
            elapsed = None if elapsed is None else elapsed.view(nodes, -1)
            inputs = Inputs(x.unflatten(0, (nodes, -1)), edges, elapsed=elapsed, checked=True)
            return self.network.run(inputs)[0].flatten(0, 1)

        sources, edge, _ = ranges(offsets, index[0])
        index = torch.stack([sources, sources + offsets[index].diff(dim=0)[0, edge]])
        weight, attr = (None if each is None else each[edge] for each in (weight, attr))
        graph = Graph(index, len(x), weight, attr, batch=graphs.owner[owners(offsets)], device=device)
        if not self.scans:
            return self.network.run(Inputs(x, Edges(graph), quick=quick))[0]
        cells = Cells(x, 1, graph, (len(x),), None, ragged=Packing(to_device(offsets, device), None, elapsed))
        return self.network.run_cells(cells, x.new_zeros(0), None)[0]

    def logits(self, recordings: Recordings, members: Tensor, quick: bool = False) -> Tensor:
        """Code from outside might mix the recordings of a batch, so unless ``quick`` it gets one at a time."""
        size = 1 if self.may_mix and not quick else self.settings.batch_size
        batches = _batches(members, recordings.cell_counts(self.metadata.patch)[members].tolist(), size)
        return torch.cat([self(recordings.patches(some, self.metadata.patch), quick) for some in batches])


def _batches(members: Tensor, cells: list[int], size: int) -> Iterator[Tensor]:
    start = held = 0
    for place, count in enumerate(cells):
        if place - start == size or (held and held + count > BATCH_CELLS):
            yield members[start:place]
            start, held = place, 0
        held += count
    yield members[start:]
