"""Torch modules, with no configuration or I/O.

Terms that the modules share:

- A *cell* is one node at one step. The histories of all nodes are packed into one tensor ``[cells, channels]``, node
  after node, and a ``Packing`` says where each starts.
- A *round* is one pass of messages along the edges. A module's ``reach`` is the number of rounds that it takes.
"""

from graphmamba.nn.convex_mamba import ConvexMamba
from graphmamba.nn.mamba import Mamba
from graphmamba.nn.mamba2 import Mamba2
from graphmamba.nn.mamba3 import Mamba3
from graphmamba.nn.residuals import SDFResidual

__all__ = ["ConvexMamba", "Mamba", "Mamba2", "Mamba3", "SDFResidual"]
