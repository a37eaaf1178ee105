"""A folder for each task, behind one ``TaskSpec``. The names here are what a task of your own is written with."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphmamba.models.networks import build_network
    from graphmamba.nn.cells import Edges, Inputs
    from graphmamba.tasks.metrics import Metric
    from graphmamba.tasks.registry import task_spec
    from graphmamba.tasks.serving.predictor import Request
    from graphmamba.tasks.spec import TaskSpec
    from graphmamba.tasks.training.task import Setup, Task
    from graphmamba.validation import Settings

__all__ = [
    "Edges",
    "Inputs",
    "Metric",
    "Request",
    "Settings",
    "Setup",
    "Task",
    "TaskSpec",
    "build_network",
    "task_spec",
]

_HOMES = {
    **dict.fromkeys(("Edges", "Inputs"), "nn.cells"),
    **dict.fromkeys(("Setup", "Task"), "tasks.training.task"),
    "Metric": "tasks.metrics",
    "Request": "tasks.serving.predictor",
    "Settings": "validation",
    "TaskSpec": "tasks.spec",
    "build_network": "models.networks",
    "task_spec": "tasks.registry",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that prediction needs no Lightning."""
    if name not in _HOMES:
        raise AttributeError(f"module 'graphmamba.tasks' has no attribute '{name}'")
    return getattr(import_module(f"graphmamba.{_HOMES[name]}"), name)
