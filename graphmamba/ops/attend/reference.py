"""Attention over neighbours in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.ops.sparse import SparseMatrix

SLOPE = 0.2


def attend(bias: SparseMatrix, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    rows, columns = bias.pattern.rows, bias.pattern.columns
    scores = F.leaky_relu(source[columns] + target[rows], SLOPE) + bias.values.to(x.dtype)[:, None]
    top = torch.full_like(target, -torch.inf).scatter_reduce(0, rows[:, None].expand_as(scores), scores, "amax")
    weights = (scores - top.detach()[rows]).exp()
    weights = weights / torch.zeros_like(target).index_add(0, rows, weights)[rows]
    messages = x[columns].unflatten(1, (source.shape[1], -1)) * weights[:, :, None]
    return x.new_zeros(len(target), x.shape[1]).index_add(0, rows, messages.flatten(1))
