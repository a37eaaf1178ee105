"""Measures how much the updates, such as Mamba blocks, change their input."""

from collections.abc import Callable

from torch import Tensor, nn

from graphmamba.models.watching import watch
from graphmamba.nn.layer import Join


def update_share(model: nn.Module, call: Callable[[], object]) -> float | None:
    """The norm of each update over that of its input while ``call`` runs, averaged; None if there is no update."""
    shares: list[float] = []

    def weigh(module: nn.Module, arguments: tuple[Tensor, ...], result: Tensor) -> None:
        h, change = arguments
        shares.append(float(change.norm() / h.norm().clamp(min=1e-30)))

    watch(model, Join, weigh, call)
    return sum(shares) / len(shares) if shares else None
