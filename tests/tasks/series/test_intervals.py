import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from graphmamba.tasks.series.forecast.intervals import Intervals
from graphmamba.tasks.series.quantiles import scaled_error

MANY = 1e9  # horizons, for which an interval is not widened


@given(bias=st.floats(-3, 3), levels=st.lists(st.floats(0.02, 0.98), min_size=2, max_size=6, unique=True))
def test_quantiles_never_cross_and_each_has_its_share_below_it(bias, levels):
    intervals, point, scales = Intervals(levels, 2, 1), torch.randn(500, 2, 1, 1), 0.1 + torch.rand(500, 2, 1, 1, 2)
    targets = (torch.randn_like(point) + bias).masked_fill(torch.rand_like(point) < 0.2, torch.nan)
    intervals.calibrate(scaled_error(targets - point, *scales.unbind(-1)), MANY)
    values = intervals(point, scales)
    assert (values.diff() >= 0).all()
    below = (targets[..., None] <= values).sum(0) / targets.isfinite().sum(0)[..., None]
    torch.testing.assert_close(below, torch.tensor(sorted(levels)).expand_as(below), atol=0.01, rtol=0)


@pytest.mark.parametrize(("shared", "factor"), [(True, 1.886 / 1.282 * 1.5**0.5), (False, 1)])
def test_an_interval_is_widened_where_few_horizons_err_alike(shared, factor):
    errors = torch.randn(4, 1, 1, 1) + 1e-3 * torch.randn(4, 1, 500, 1) if shared else torch.randn(4, 1, 500, 1)
    intervals = Intervals([0.1, 0.9], 1, 1)
    intervals.calibrate(errors, 4)
    plain = np.diff(np.quantile(errors, [0.1, 0.9]))
    assert float(intervals.z.diff()) / plain[0] == pytest.approx(factor, abs=0.02)


def test_the_stretch_worked_by_hand():
    above = torch.tensor([[2.0, 0.5], [torch.nan, torch.nan], [1.1, 0.2]]).view(3, 1, 2, 1, 1)
    # One miss of two raises the upper logarithm by 0.5·(0.5 − 0.1). After that 1.1 is held, and it falls by 0.5·0.1.
    factors = Intervals([0.2, 0.9], 2, 1).stretch(torch.stack([-above, above], -1), 0.5).flatten()
    assert factors.tolist() == pytest.approx(np.exp([-0.7 * 2 * 0.5 * 0.2, 0.2 - 0.05]))


@given(st.lists(st.sampled_from([0.05, 0.2, 0.5, 0.7, 0.9]), min_size=1, unique=True), st.floats(0.05, 20))
def test_a_stretched_interval_holds_the_errors_that_need_no_more_and_does_not_cross(levels, stretch):
    intervals, errors = Intervals(levels, 1, 1), torch.randn(400, 1, 1, 1, dtype=torch.float64) + 0.3
    intervals.calibrate(errors, MANY)
    values = intervals(torch.zeros(1), torch.ones(2), factors := torch.tensor([stretch, 1 / stretch])).flatten()
    below, above = (errors < values[0]) & (min(levels) < 0.5), (errors > values[-1]) & (max(levels) > 0.5)
    assert (values.diff() >= 0).all()
    assert ((intervals.needed_stretch(errors) > factors).any(-1) != (below | above)).sum() <= 2  # those on an end
