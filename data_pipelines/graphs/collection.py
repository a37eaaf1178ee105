"""Many small graphs, each with a label."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.errors import quote
from data_pipelines.graphs.encoding import Encoding
from data_pipelines.graphs.split_record import SplitRecord


@dataclass(frozen=True)
class GraphBatch:
    """A disjoint union. ``owner`` ``[nodes]`` is each node's graph, and ``sizes`` each graph's number of nodes."""

    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor | None
    owner: Tensor
    sizes: Tensor
    edge_attr: Tensor | None = None


@dataclass(frozen=True)
class Graphs:
    """Graphs end to end, in as few tensors as one graph.

    Attributes:
        x: ``[nodes, channels]``, or ``[nodes, steps, channels]``. Flags are kept as bytes.
        edge_index: ``[2, edges]``, with each graph's nodes counted from 0.
        node_offsets: ``[graphs + 1]``, where each graph's nodes start, like ``edge_offsets`` for its edges.
        smiles: Of each graph, if they are molecules. A run does not hash a list, and the tensors say the same.
    """

    x: Tensor
    edge_index: Tensor
    node_offsets: Tensor
    edge_offsets: Tensor
    edge_weight: Tensor | None = None
    edge_attr: Tensor | None = None
    smiles: list[str] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    def name(self, member: int) -> str:
        """What a message calls one of them."""
        return f"Graph {member}" if self.smiles is None else f"The molecule {quote(self.smiles[member])}"

    def joined_edges(self) -> Tensor:
        """``edge_index`` of the union of all."""
        return self.edge_index + self.node_offsets[owners(self.edge_offsets)]

    def batch(self, members: Tensor) -> GraphBatch:
        nodes, owner, starts = ranges(self.node_offsets, members)
        edges, edge_owner, _ = ranges(self.edge_offsets, members)
        return GraphBatch(
            self.x[nodes].float(),
            self.edge_index[:, edges] + starts[edge_owner],
            None if self.edge_weight is None else self.edge_weight[edges],
            owner,
            starts.diff(),
            None if self.edge_attr is None else self.edge_attr[edges].float(),
        )


@dataclass(frozen=True)
class LabelledGraphs:
    """``y`` is ``[graphs]`` classes from 0, or ``[graphs, num_classes]`` flags where a graph can have several.

    For regression it is ``[graphs, targets]`` float64. An unknown flag or target is NaN. ``classes`` are what the user
    calls the classes, flags or targets, where that is not their number. ``unlabelled`` rows of a table were left out.
    The rest is as in ``LabelledGraph``.
    """

    graphs: Graphs
    y: Tensor
    num_classes: int
    parts: dict[str, Tensor]
    classes: tuple[int, ...] | tuple[str, ...] | None = None
    encoding: Encoding = field(default_factory=Encoding)
    is_drawn: bool = False
    record: SplitRecord | None = None
    unlabelled: int = 0


def offsets_from(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0), (1, 0))


def owners(offsets: Tensor) -> Tensor:
    """The member that each row belongs to."""
    return torch.repeat_interleave(offsets.diff())


def ranges(offsets: Tensor, members: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows of ``members`` end to end, the member that each belongs to, and where each member starts."""
    counts = offsets[members + 1] - offsets[members]
    owner, starts = torch.repeat_interleave(counts), offsets_from(counts)
    return torch.arange(len(owner)) + (offsets[members] - starts[:-1])[owner], owner, starts
