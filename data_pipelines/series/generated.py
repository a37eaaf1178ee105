"""Built-in series that need no download."""

import math

import pandas as pd
import torch
import torch.nn.functional as F

from data_pipelines.errors import DataError
from data_pipelines.series.series import MAX_READINGS, Edges, Series

MARKED, NOISE = 0.25, 0.5
DELAY = 5


def ring(nodes: int = 20, steps: int = 1000) -> Series:
    """Hourly sensors on a ring: a daily cycle, plus disturbances that fade as they travel one node a step."""
    _check_size(nodes, steps, 1)
    random = torch.Generator().manual_seed(0)
    values = torch.randn(steps, nodes, generator=random)
    for step in range(1, steps):
        values[step] += 0.9 * values[step - 1].roll(1)
    values += 20 + 5 * torch.sin(
        2 * math.pi * (torch.arange(steps)[:, None] / 24 + torch.rand(nodes, generator=random))
    )
    times = pd.date_range("2024-01-01", periods=steps, freq="h")
    return Series(values[:, :, None], _names(nodes), ("value",), 1, times, "h", _ring_edges(nodes))


def recall(nodes: int = 20, steps: int = 2000, *, remember: bool) -> Series:
    """Each node sees random values, of which a quarter are marked. Its next target is the latest marked value.

    That takes a memory which keeps one input and ignores the next. Without ``remember``, the target is the
    current value if it is marked and else zero, so earlier steps say nothing. Targets carry noise, and a model
    is not shown them.
    """
    _check_size(nodes, steps, 3)
    random = torch.Generator().manual_seed(0)
    value, noise = torch.randn(2, steps, nodes, generator=random)
    marked = torch.rand(steps, nodes, generator=random) < MARKED
    answer = value * marked
    if remember:
        answer = answer.gather(0, (marked * torch.arange(steps)[:, None]).cummax(0).values)
    target = F.pad(answer, (0, 0, 1, -1)) + NOISE * noise
    values, variables = torch.stack([target, value, marked.float()], 2), ("target", "value", "marked")
    return Series(values, _names(nodes), variables, 1, pd.RangeIndex(steps), 1.0, _ring_edges(nodes), False)


def delayed_copy(nodes: int = 20, steps: int = 2000) -> Series:
    """Each node's next reading is its neighbour's of ``DELAY`` steps before it, with as much noise added.

    The readings have a variance of 1. No forecast has an MSE under 0.5, and one that misses the delay has 1.
    """
    _check_size(nodes, steps, 1)
    values = torch.randn(steps, nodes, generator=torch.Generator().manual_seed(0))
    for step in range(DELAY, steps):
        values[step] = (values[step] + values[step - DELAY].roll(1)) / math.sqrt(2)
    return Series(values[:, :, None], _names(nodes), ("value",), 1, pd.RangeIndex(steps), 1.0, _ring_edges(nodes))


def _check_size(nodes: int, steps: int, variables: int) -> None:
    if nodes < 1 or steps < 1 or nodes * steps * variables > MAX_READINGS:
        raise DataError(f"A generated series needs a node, a step, and at most {MAX_READINGS:,} readings.")


def _names(nodes: int) -> tuple[str, ...]:
    return tuple(f"s{node:0{len(str(nodes))}}" for node in range(nodes))


def _ring_edges(nodes: int) -> Edges:
    sources = torch.arange(nodes)
    return Edges(torch.stack([sources, sources.roll(-1)]), torch.ones(nodes))
