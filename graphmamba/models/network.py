"""What the tasks need of any network."""

from torch import Tensor, nn

from graphmamba.nn.cells import Inputs
from graphmamba.nn.mamba import State


class Network(nn.Module):
    """These members start with an underscore to stay out of ``GraphMamba``'s public interface."""

    _reach: int | None = None
    """How many edges away an input can change an output. If known, it takes a ``Funnel`` and sparse features."""
    _takes_steps = True
    """Whether its input may have a step axis."""
    _carries_state = False
    """Whether a call can go on from the state of an earlier one."""

    def _run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        """The output, of the latest step alone with ``last_only``, and a state unless ``state`` is None."""
        raise NotImplementedError
