"""The baseline TGN (Rossi et al., 2020), from PyG's parts."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

from graphmamba.errors import SettingError
from graphmamba.tasks.events.continuous.features import PairFeatures
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.state import EventChunk, LogState
from graphmamba.validation import Rate


class TGN(nn.Module):
    """A GRU memory for each node, graph attention over its latest neighbours, and an MLP on the two embeddings.

    As is usual for TGN, a query sees only the chunks before its own. Its memory is not in the state, and so it reads
    one log at a time, whose ``nodes`` must be set first.
    """

    nodes = 1

    def __init__(
        self,
        metadata: ContinuousMetadata,
        partners: int,
        hidden_channels: PositiveInt = 100,
        neighbours: PositiveInt = 10,
        heads: PositiveInt = 2,
        dropout: Rate = 0.1,
    ) -> None:
        super().__init__()
        if hidden_channels % heads:
            raise SettingError(f"heads={heads} must divide hidden_channels={hidden_channels}.")
        self.metadata, self.partners, self.neighbours = metadata, partners, neighbours
        width, message = hidden_channels, 1 + len(metadata.table.columns)
        self.memory = TGNMemory(1, message, width, width, IdentityMessage(message, width, width), LastAggregator())
        self.attention = TransformerConv(width, width // heads, heads, dropout=dropout, edge_dim=width + message)
        self.source, self.target, self.score = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, 1)
        self.start()

    def start(self) -> LogState:
        """Empties the memory. The state serves the sampling of negatives, and no score."""
        memory, metadata = self.memory, self.metadata
        memory.num_nodes = self.nodes
        for name, buffer in list(memory.named_buffers()):  # they are the state of one log, and are not to be saved
            memory.register_buffer(name, buffer.new_zeros(self.nodes, *buffer.shape[1:]), persistent=False)
        memory.reset_state()
        self._latest = LastNeighborLoader(self.nodes, self.neighbours, memory.device)
        self._times, self._messages = memory.last_update[:0], memory.memory.new_zeros(0, memory.raw_msg_dim)
        return LogState(metadata.scales, metadata.times, False, self.partners)

    def forward(self, chunk: EventChunk, asked: PairFeatures) -> Tensor:
        memory, events = self.memory, chunk.events
        ends = torch.stack([asked["source"], asked["target"]]).to(memory.device)
        scores = self._scores(ends) if ends.numel() else self.score.weight.new_zeros(0, 1)
        if len(events):
            source, target = (chunk.before[end].to(memory.device) for end in ("source", "target"))
            steps = (events.time - self.metadata.table.cut.origin) / self.metadata.times[0]
            time = torch.from_numpy(steps).long().to(memory.device)
            message = events.inputs().to(memory.memory)
            with torch.no_grad():
                memory.update_state(source, target, time, message)
            self._latest.insert(source, target)
            self._times, self._messages = torch.cat([self._times, time]), torch.cat([self._messages, message])
        return scores

    def _scores(self, ends: Tensor) -> Tensor:
        nodes, edges, events = self._latest(ends.unique())
        states, updated = self.memory(nodes)
        age = self.memory.time_enc((updated[edges[0]] - self._times[events]).to(states.dtype))
        embedded = self.attention(states, edges, torch.cat([age, self._messages[events]], 1))
        source, target = torch.searchsorted(nodes, ends)
        return self.score((self.source(embedded)[source] + self.target(embedded)[target]).relu())
