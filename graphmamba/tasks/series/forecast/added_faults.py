"""Adds generated faults to real readings, to see how well a model bears them."""

from dataclasses import replace

import torch
from torch import Tensor

from data_pipelines.series.series import Series

SHORT_OUTAGE, LONG_OUTAGE, SPELL = 8, 64, 32  # steps
ERROR = 4  # the deviation of a wrong reading's error, in deviations of its node


def with_added_faults(series: Series, share: float, deviation: Tensor) -> Series:
    """About ``share`` of the readings become faulty: a third each in outages, wrong, and lost to uneven sampling.

    Under uneven sampling a sensor skips readings at random, at a rate that changes from spell to spell. The faults
    are the same whatever a run's seed is, and those of a smaller share are among those of a larger one.

    ``deviation`` is ``[nodes, variables]``.
    """
    values, generator = series.values, torch.Generator().manual_seed(0)

    def draws(lasting: int) -> Tensor:
        drawn = torch.rand(-(-len(values) // lasting), values.shape[1], 1, generator=generator)
        return drawn.repeat_interleave(lasting, 0)[: len(values)]

    each = 1 - (1 - share) ** (1 / 3)  # the three kinds overlap
    out = torch.minimum(draws(SHORT_OUTAGE), draws(LONG_OUTAGE)) < 1 - (1 - each) ** 0.5
    skipped, wrong = draws(1) < 2 * each * draws(SPELL), draws(1) < each
    errors = ERROR * deviation * torch.randn(values.shape, generator=generator)
    return replace(series, values=(values + errors * wrong).to(values.dtype).masked_fill(out | skipped, torch.nan))
