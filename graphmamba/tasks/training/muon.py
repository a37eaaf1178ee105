"""The Muon optimiser, with AdamW for the parameters that it does not suit."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
MIN_SIDE = 8  # of a matrix that is worth orthogonalising
MAX_PADDED = 256  # columns
ROWS_STEP = 16  # rows are padded no further than to a multiple of this


def weight_matrices(model: nn.Module) -> set[nn.Parameter]:
    """The matrices of linear and recurrent layers. Embeddings and a scan's rates are no linear maps."""
    layers = [module for module in model.modules() if isinstance(module, nn.Linear | nn.RNNBase)]
    return {x for layer in layers for x in layer.parameters() if x.dim() == 2 and min(x.shape) >= MIN_SIDE}


def orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values moved near 1, by five Newton-Schulz steps with Jordan's coefficients.

    Small products cost less than their calls, so matrices of about the same shorter side go through together. Rows
    and columns of zeros, which stay zeros, give them one shape.
    """
    wide = [x.T if x.shape[0] > x.shape[1] else x for x in matrices]
    kinds = [(-(-len(x) // ROWS_STEP), max(x.shape[1], MAX_PADDED)) for x in wide]
    for kind in set(kinds):
        members = [index for index, other in enumerate(kinds) if other == kind]
        shapes = [wide[index].shape for index in members]
        x = wide[members[0]].new_zeros(len(members), *map(max, zip(*shapes, strict=True)))
        for index, (rows, columns), padded in zip(members, shapes, x, strict=True):
            padded[:rows, :columns] = wide[index]
        x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=1e-12)
        for _ in range(5):
            gram = torch.bmm(x, x.mT)
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        for index, (rows, columns), result in zip(members, shapes, x, strict=True):
            wide[index] = result[:rows, :columns]
    return [y if y.shape == x.shape else y.T for x, y in zip(matrices, wide, strict=True)]


class Muon(torch.optim.AdamW):
    """A group with ``orthogonal=True`` steps along its orthogonalised momentum (Jordan et al., 2024).

    Such a step is scaled to the size of AdamW's, so that one learning rate serves all groups (Liu et al., 2025).
    ``torch.optim.Muon`` takes matrices alone, and Lightning steps one optimiser.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, betas=(MOMENTUM, 0.98), fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        for group in self.param_groups:
            if group["orthogonal"] and (weights := [x for x in group["params"] if x.grad is not None]):
                self._move(weights, group["lr"], group["weight_decay"])
        with torch.no_grad():  # torch's wrapper of AdamW's step would run the optimiser's hooks a second time
            inspect.unwrap(torch.optim.AdamW.step)(self)
        return loss

    @torch.no_grad()
    def _move(self, weights: list[Any], lr: float, decay: float) -> None:
        for weight in weights:
            # AdamW expects a step count in every state that it loads.
            self.state[weight] = self.state[weight] or {"step": torch.zeros(()), "mean": torch.zeros_like(weight)}
        gradients, means = [x.grad for x in weights], [self.state[x]["mean"] for x in weights]
        torch._foreach_lerp_(means, gradients, 1 - MOMENTUM)
        torch._foreach_mul_(weights, 1 - lr * decay)
        directions = orthogonalised(torch._foreach_lerp(gradients, means, MOMENTUM))  # noqa: SLF001
        for weight, direction in zip(weights, directions, strict=True):
            weight.sub_(direction, alpha=0.2 * lr * max(weight.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes over it
