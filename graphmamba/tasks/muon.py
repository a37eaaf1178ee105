"""The Muon optimiser, with AdamW for the parameters that it does not suit."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
MIN_SIDE = 8  # of a matrix that is worth orthogonalising


def weight_matrices(model: nn.Module) -> set[nn.Parameter]:
    """The matrices of linear and recurrent layers. Embeddings and a scan's rates are no linear maps."""
    layers = [module for module in model.modules() if isinstance(module, nn.Linear | nn.RNNBase)]
    return {x for layer in layers for x in layer.parameters() if x.dim() == 2 and min(x.shape) >= MIN_SIDE}


def orthogonalised(matrix: Tensor) -> Tensor:
    """``matrix`` with its singular values moved near 1, by five Newton-Schulz steps with Jordan's coefficients."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.AdamW):
    """A group with ``orthogonal=True`` steps along its orthogonalised momentum (Jordan et al., 2024).

    Such a step is scaled to the size of AdamW's, so that one learning rate serves all groups (Liu et al., 2025).
    ``torch.optim.Muon`` takes matrices alone, and Lightning steps one optimiser.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, betas=(MOMENTUM, 0.98), fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"] if group["orthogonal"] else ():
                    if weight.grad is not None:
                        self._move(weight, weight.grad, group["lr"], group["weight_decay"])
                        weight.grad = None  # so that AdamW passes over it
        super().step()
        return loss

    def _move(self, weight: Tensor, gradient: Tensor, lr: float, decay: float) -> None:
        # AdamW expects a step count in every state that it loads.
        state = self.state[weight] = self.state[weight] or {"step": torch.zeros(()), "mean": torch.zeros_like(weight)}
        direction = orthogonalised(gradient.lerp(state["mean"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
        weight.mul_(1 - lr * decay).sub_(direction, alpha=0.2 * lr * max(weight.shape) ** 0.5)
