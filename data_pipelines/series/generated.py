"""A built-in series that needs no download."""

import math

import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.series import Edges, Series
from data_pipelines.series.user_files import MAX_READINGS


def ring(nodes: int = 20, steps: int = 1000) -> Series:
    """Hourly sensors on a ring: a daily cycle, plus disturbances that fade as they travel one node a step."""
    if nodes < 1 or steps < 1 or nodes * steps > MAX_READINGS:
        raise DataError(f"A generated series needs a node, a step, and at most {MAX_READINGS:,} readings.")
    random = torch.Generator().manual_seed(0)
    values = torch.randn(steps, nodes, generator=random)
    for step in range(1, steps):
        values[step] += 0.9 * values[step - 1].roll(1)
    values += 20 + 5 * torch.sin(
        2 * math.pi * (torch.arange(steps)[:, None] / 24 + torch.rand(nodes, generator=random))
    )
    sources = torch.arange(nodes)
    return Series(
        values=values[:, :, None],
        nodes=tuple(f"s{node:0{len(str(nodes))}}" for node in range(nodes)),
        variables=("value",),
        num_targets=1,
        times=pd.date_range("2024-01-01", periods=steps, freq="h"),
        period="h",
        edges=Edges(torch.stack([sources, sources.roll(-1)]), torch.ones(nodes)),
    )
