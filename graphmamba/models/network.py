"""What the tasks need of any network."""

from collections.abc import Container

from torch import Tensor, nn

from graphmamba.nn.block import State
from graphmamba.nn.cells import Cells, Edges, Inputs
from graphmamba.nn.graph import Graph

SHARED = "shared."  # starts the key of a state that has no row for each node


class LayerOutput(nn.Identity):
    """Each layer's output passes through one, so that a hook can read it."""


def linear_head(channels: int, out_channels: int | None) -> nn.Module:
    """Without ``out_channels``, a network returns its last layer's output."""
    return nn.Identity() if out_channels is None else nn.Linear(channels, out_channels)


class Network(nn.Module):
    """The base class of ``GraphMamba`` and of every baseline: what a task calls to get an output for each node.

    A subclass implements ``run``, and overrides the attributes that hold for it.
    """

    reach: int | None = None
    """How many edges away an input can change an output. If it is known, a task computes only that neighbourhood."""
    takes_sparse = False
    """Whether the features may be a sparse matrix."""
    takes_steps = True
    """Whether the input may have a step axis."""
    carries_state = False
    """Whether a call can continue from the state that an earlier one returned."""
    edge_dim: int | None = None
    """The number of edge features that it reads."""
    deleted_layers: Container[int] = ()
    """Middle layers, counted from 0, to skip. The study of effective depth sets it."""

    def forward(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None) -> Tensor:
        """Returns an output for each node, in the shape that the subclass states.

        Args:
            x: ``[nodes, channels]``, or for a network on series ``[nodes, steps, channels]``.
            edge_index: ``[2, edges]``, sources then targets, or a ``Graph``.
            edge_weight: ``[edges]``, not negative.
        """
        return self.run(Inputs(x, Edges(edge_index, edge_weight)))[0]

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        """Returns the output and the new state, which is empty if ``state`` is None.

        Args:
            inputs: The features, ``[nodes, channels]`` or ``[nodes, steps, channels]``, with their edges.
            state: What an earlier call returned; ``{}`` starts a sequence.
            last_only: Whether only the latest step's output is needed.
        """
        raise NotImplementedError

    def run_cells(self, cells: Cells, step: Tensor, state: State | None) -> tuple[Tensor, State]:
        """Like ``run`` for histories of uneven length: an output for each row of ``cells``, whose time is ``step``.

        By default the rows are read as the nodes of one static graph, and nothing is carried.
        """
        return self.run(Inputs(cells.x, Edges(cells.graph)))[0], {}
