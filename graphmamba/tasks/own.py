"""What a task of your own needs from the layers below. ``graphmamba.tasks`` hands these names on."""

from graphmamba.models.building import build_network
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.validation import Settings

__all__ = ["Edges", "Inputs", "Settings", "build_network"]
