"""Attention over neighbours in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.ops.sparse import SparseMatrix

SLOPE = 0.2


def attention_weights(bias: SparseMatrix, source: Tensor, target: Tensor) -> Tensor:
    """``[entries, groups]``"""
    rows, columns = bias.pattern.rows, bias.pattern.columns
    scores = F.leaky_relu(source[columns] + target[rows], SLOPE) + bias.values.to(source.dtype)[:, None]
    top = torch.full_like(target, -torch.inf).scatter_reduce(0, rows[:, None].expand_as(scores), scores, "amax")
    weights = (scores - top.detach()[rows]).exp()
    return weights / torch.zeros_like(target).index_add(0, rows, weights)[rows]


def attend(bias: SparseMatrix, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    rows, columns, weights = bias.pattern.rows, bias.pattern.columns, attention_weights(bias, source, target)
    messages = x[columns].unflatten(1, (source.shape[1], -1)) * weights[:, :, None]
    return x.new_zeros(len(target), x.shape[1]).index_add(0, rows, messages.flatten(1))
