"""Torch modules, with no configuration or I/O."""

from graphmamba.nn.mamba import Mamba
from graphmamba.nn.residuals import SDFResidual

__all__ = ["Mamba", "SDFResidual"]
