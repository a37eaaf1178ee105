"""What the tasks need of any network."""

from collections.abc import Container

from torch import Tensor, nn

from graphmamba.nn.cells import Cells, Edges, Inputs
from graphmamba.nn.mamba import State

SHARED = "shared."  # starts the key of a state that has no row for each node


class Tap(nn.Identity):
    """Each layer's output passes through one, so that a hook can read it."""


class Network(nn.Module):
    """These members start with an underscore to stay out of ``GraphMamba``'s public interface."""

    _reach: int | None = None
    """How many edges away an input can change an output. If known, it takes a ``Funnel``."""
    _takes_sparse = False
    """Whether its features may be a ``SparseMatrix``."""
    _deleted: Container[int] = ()
    """Middle layers, counted from 0, that a stack leaves out. It is set to measure what they add."""
    _takes_steps = True
    """Whether its input may have a step axis."""
    _carries_state = False
    """Whether a call can go on from the state of an earlier one."""

    def _run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        """The output, of the latest step alone with ``last_only``, and a state unless ``state`` is None."""
        raise NotImplementedError

    def _run_cells(self, cells: Cells, step: Tensor, state: State) -> tuple[Tensor, State]:
        """An output for each of the ragged ``cells``, whose snapshots are ``step``. By default nothing is carried."""
        return self._run(Inputs(cells.x, Edges(cells.graph)))[0], {}
