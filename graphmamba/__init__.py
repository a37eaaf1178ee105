"""Mamba graph neural networks, for static graphs and for graphs in time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphmamba.models.explanation import Explanation, explain
    from graphmamba.models.graph_mamba import GraphMamba
    from graphmamba.models.network import Network
    from graphmamba.nn.graph import Graph
    from graphmamba.runs.fit import fit
    from graphmamba.runs.saved import load
    from graphmamba.tasks.serving.predictor import Predictor

__all__ = ["Explanation", "Graph", "GraphMamba", "Network", "Predictor", "explain", "fit", "load"]

_HOMES = {
    **dict.fromkeys(("Explanation", "explain"), "models.explanation"),
    "Graph": "nn.graph",
    "GraphMamba": "models.graph_mamba",
    "Network": "models.network",
    "Predictor": "tasks.serving.predictor",
    "fit": "runs.fit",
    "load": "runs.saved",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a mistyped command fails at once and prediction needs no Lightning."""
    if name not in _HOMES:
        raise AttributeError(f"module 'graphmamba' has no attribute '{name}'")
    return getattr(import_module(f"graphmamba.{_HOMES[name]}"), name)
