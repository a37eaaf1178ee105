"""Finds each node's likeliest partners, a block of nodes at a time."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphmamba.errors import SettingError

BLOCK = 1 << 22  # scores at once
MAX_ROWS = 50_000_000
RECALL_SOURCES = 32


def check_top(top: int, sources: int, nodes: int) -> None:
    if not isinstance(top, int) or top < 1 or min(top, nodes) * sources > MAX_ROWS:
        raise SettingError(f"top={top} is not valid: it must be at least 1, and give at most {MAX_ROWS:,} rows.")


def spread_over(sources: np.ndarray, count: int) -> np.ndarray:
    """``count`` of them at most, at random, and the same at every call."""
    if count < 1:
        raise SettingError(f"sample={count} is not valid: it must be at least 1.")
    return np.random.default_rng(0).permutation(sources)[:count]


def recall_note(recall: float) -> str:
    return f", from retrieved candidates. For {RECALL_SOURCES} sources, they hold {recall:.1%} of what exact=true finds"


def best_partners(
    score: Callable[[Tensor], Tensor], sources: Tensor, nodes: int, barred: Tensor, top: int
) -> dict[str, Tensor]:
    """``score`` gives ``[some of the sorted sources, nodes]``. No node is its own partner, nor is a ``barred`` pair."""
    check_top(top, len(sources), nodes)
    barred = barred[:, torch.isin(barred[0], sources)]
    barred, found = barred[:, barred[0].argsort()], []
    for some in sources.split(max(BLOCK // nodes, 1)):
        scores = score(some).cpu()
        start, end = torch.searchsorted(barred[0], torch.stack([some[0], some[-1] + 1]))
        scores[torch.searchsorted(some, barred[0, start:end]), barred[1, start:end]] = -torch.inf
        scores[torch.arange(len(some)), some] = -torch.inf
        values, targets = scores.topk(min(top, nodes))
        row, rank = values.isfinite().nonzero().T
        found.append((some[row], targets[row, rank], rank + 1, values[row, rank]))
    return dict(zip(("source", "target", "rank", "score"), map(torch.cat, zip(*found, strict=True)), strict=True))


def partner_table(names: pd.Index, found: dict[str, Tensor]) -> pd.DataFrame:
    columns = {key: values.numpy() for key, values in found.items()}
    return pd.DataFrame(columns | {key: names[columns[key]] for key in ("source", "target")})


def scores_of(score: Callable[[Tensor], Tensor], pairs: Tensor, nodes: int) -> np.ndarray:
    """The scores of ``[2, pairs]``, in their order."""
    sources, row = pairs[0].unique(return_inverse=True)
    scores, size = torch.zeros(len(row)), max(BLOCK // nodes, 1)
    for some, members in zip(sources.split(size), row.argsort().split((row // size).bincount().tolist()), strict=True):
        scores[members] = score(some).cpu()[row[members] % size, pairs[1, members]]
    return scores.numpy()
