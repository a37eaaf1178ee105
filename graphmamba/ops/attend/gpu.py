"""Attention on a GPU: a weight for each entry and group, and one sparse product for all groups."""

import torch
from torch import Tensor

from graphmamba.ops.attend import reference
from graphmamba.ops.propagate.gpu import row_sums
from graphmamba.ops.sparse import SparseMatrix


def attend(bias: SparseMatrix, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    if x.numel() == 0 or target.numel() == 0:
        return reference.attend(bias, x, source, target)
    (targets, groups), pattern = target.shape, bias.pattern
    weights = reference.attention_weights(bias, source, target)
    # Each group has its own copy of the pattern, which reads that group's columns of x as rows.
    group = torch.arange(groups, device=x.device)[:, None]
    starts, columns = pattern.offsets[:-1] + group * len(weights), pattern.columns * groups + group
    y = row_sums(x.reshape(len(x) * groups, -1), starts.flatten(), columns.flatten(), weights.T.flatten())
    return y.view(groups, targets, -1).transpose(0, 1).reshape(targets, x.shape[1])
