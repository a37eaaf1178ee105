"""Tells a live update from a dead one."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from graphmamba.nn.layer import Join


def update_share(model: nn.Module, call: Callable[[], object]) -> float | None:
    """The norm of each update over that of its input while ``call`` runs, averaged; None if there is no update."""
    shares: list[float] = []

    def weigh(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        h, change = arguments
        shares.append(float(change.norm() / h.norm().clamp(min=1e-30)))

    hooks = [part.register_forward_pre_hook(weigh) for part in model.modules() if isinstance(part, Join)]
    try:
        with torch.no_grad():
            call()
    finally:
        for hook in hooks:
            hook.remove()
    return sum(shares) / len(shares) if shares else None
