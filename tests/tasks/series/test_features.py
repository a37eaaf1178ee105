"""The features of the default forecaster, against values worked by hand."""

from dataclasses import replace

import pandas as pd
import pytest
import torch

from data_pipelines.series.generated import ring
from data_pipelines.series.series import Known, KnownColumn
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.columns import Columns
from graphmamba.tasks.series.forecast.cycles import CycleReader
from graphmamba.tasks.series.forecast.features import Featurizer
from graphmamba.tasks.series.forecast.local_scale import LocalScale
from graphmamba.tasks.series.forecast.windows import Windows
from graphmamba.tasks.series.seasons import Season

NAN = torch.nan
# Three cycles of ten steps at the levels 1, 2 and 6, and then the look-back. Steps 35 and 36 are forecast, so the
# cycles hold (1, 1), (8, 2) and (6, nothing) there.
READINGS = [*[1] * 10, *[2] * 5, 8, *[2] * 4, *[6] * 6, NAN, *[6] * 3, 0, 1, 3, 3, 5]


def features_of(readings=READINGS, times=None, seasons=((5, 1), (10, 3)), pooled=(True, True)):
    """In a scale that changes nothing, beside a node that reads 0. What is known ahead is a tenth of the step."""
    steps = len(readings)
    values = torch.tensor([readings, [0] * steps], dtype=torch.float64).T[..., None]
    known = Known(torch.arange(steps + 2.0).view(-1, 1, 1) / 10, (KnownColumn("rain", 1),))
    times, period = (pd.RangeIndex(steps), 1.0) if times is None else (times, "D")
    series, clock = (
        replace(ring(2, steps), values=values, times=times, period=period, known=known),
        Clock.of(times, period, steps),
    )
    reader = CycleReader(clock, [Season(*season) for season in seasons], 5, 2)
    batch = Windows(series, clock, 5, 2, reader).batch(torch.tensor([steps - 1]), 5)
    zero, one = torch.zeros(1, 2, 1), torch.ones(1, 2, 1)
    scale = LocalScale(zero, one, zero, one, zero > 0, relative_size=0.25 * one, relative_spread=-0.5 * one)
    featurizer = Featurizer(len(seasons), clock.channels, known=1)
    return featurizer, featurizer(batch, scale, torch.tensor([[0.0], [1]]), torch.tensor(pooled)[:, None])


def assert_first_node_has(named, expected):
    found = {name: named[name][0, ..., 0, 0] for name in expected}
    torch.testing.assert_close(
        found, {name: torch.tensor(x).float().view_as(found[name]) for name, x in expected.items()}
    )


def test_the_look_back():
    featurizer, features = features_of()
    expected = {
        "reading": [0, 1, 3, 3, 5],
        "change": [-5, -4, -2, -2, 0],
        "missing": [0] * 5,
        "network_reading": [0, 0.5, 1.5, 1.5, 2.5],
        "network_change": [-2.5, -2, -1, -1, 0],
        "size": [0.25] * 5,
        "spread": [-0.5] * 5,
        "residual_0": [-6, 0, -3, -3, -1],  # less the five steps before, of which the second is missing
        "network_residual_0": [-3, 0, -1.5, -1.5, -0.5],
        "residual_1": [-3, -2, 0, 0, 2],  # less the mean of 1, 2 and 6
        "network_residual_1": [-1.5, -1, 0, 0, 1],
    }
    assert list(featurizer.lookback) == list(expected)
    assert_first_node_has(features.lookback, expected)
    assert_first_node_has(features.ahead, {"known_0": [3.5, 3.6]})


def test_a_missing_reading_is_flagged_and_the_one_before_is_the_latest():
    lookback = features_of([*READINGS[:-1], NAN])[1].lookback
    assert_first_node_has(
        lookback, {"reading": [0, 1, 3, 3, 0], "change": [-3, -2, 0, 0, 0], "missing": [0, 0, 0, 0, 1]}
    )


def test_each_cycle_as_a_whole():
    season = features_of()[1].seasons[1]
    expected = {
        "gap_latest": [4, 3, -1],
        "gap_recent": [2, 1, -3],  # the last four readings have the mean 3
        "gap_lookback": [1.4, 0.4, -3.6],
        "distance": [1.8, 1.6, 3.6],
        "network_gap": [0.7, 0.2, -1.8],
        "bias": [-2.25, 1.75, 1],  # against the cycles' means of 5 and 1.5
        "scatter": [2.25, 1.75, 1],
        "network_bias": [-1.125, 0.875, 0.5],
        "coverage": [1, 1, 0.5],
        "alike_now": [1, 1, 1],
        "alike_ahead": [1, 1, 1],
    }
    assert list(season.columns.cycle) == list(expected)
    assert_first_node_has(season.named, expected)


def test_each_cycle_at_each_step_ahead():
    season = features_of()[1].seasons[1]
    assert_first_node_has(vars(season), {"present": [[1, 1, 1], [1, 1, 0]], "median": [6, 1], "usual": [6, 1]})
    expected = {
        "alike": [[1, 1, 1], [1, 1, 1]],
        "deviation": [[-5, 2, 0], [0, 1, 0]],
        "abs_deviation": [[5, 2, 0], [0, 1, 0]],
        "network_deviation": [[-2.5, 1, 0], [0, 0.5, 0]],
        "abs_network_deviation": [[2.5, 1, 0], [0, 0.5, 0]],
        "abs_own_deviation": [[2.5, 1, 0], [0, 0.5, 0]],
        "abs_smooth_deviation": [[5, 6 - 24 / 9, 0], [1 / 9, 28 / 9 - 1, 0]],
        "abs_gap_last_inner": [[1, 2, 6], [0, 1, 5]],
        "abs_gap_all_inner": [[1, 1.5, 4], [0, 1, 5]],
        "known_0": [[3, 2, 1], [3, 2, 1]],
        "abs_known_0": [[3, 2, 1], [3, 2, 1]],
    }
    assert list(season.columns.step) == list(expected)
    averaged = {
        "near": [[0, 4 - 8, 0], [0, 4 - 2, 0]],
        "around": [[0, 24 / 9 - 8, 0], [10 / 9 - 1, 28 / 9 - 2, 0]],
        # Five and ten steps before step 35 stand (0, 6), and before the cycles (1, nothing), (2, 1) and (6, 8).
        "gap_last_inner": [[-1, -2, -6], [0, -1, -5]],
        "gap_all_inner": [[-1, 1.5, -4], [0, -1, -5]],
    }
    assert_first_node_has(season.named, expected | averaged)


def test_a_node_that_is_not_pooled_hears_the_others_and_tells_them_nothing():
    assert_first_node_has(features_of(pooled=(False, True))[1].lookback, {"network_reading": [0] * 5})
    assert features_of(pooled=(True, False))[1].lookback["network_reading"][0, :, 1, 0].tolist() == [0, 1, 3, 3, 5]


def test_a_weekend_counts_little_on_a_working_day():
    days = pd.date_range(end="2024-02-05", periods=35)  # a Monday, ten days after a Friday, a Tuesday and a Saturday
    features = features_of(times=days, seasons=[(10, 3)])[1]
    expected = {"alike_now": [0, 1, 1], "alike": [[0, 1, 0], [1, 1, 0]], "alike_ahead": [0.5, 1, 0]}
    assert_first_node_has(features.seasons[0].named, expected)
    mean = (0.05 * 1 + 1.05 * 2 + 1.05 * 6) / 2.15
    assert_first_node_has(features.lookback, {"residual_0": [x - mean for x in READINGS[-5:]]})


@pytest.mark.parametrize(("peaks", "usual"), [((5, 15, 25), 100), ((5, 15), 12 + torch.tensor(88.0).asinh())])
def test_a_far_peak_keeps_its_height_while_the_latest_cycle_shows_it(peaks, usual):
    season = features_of([100 * (step in peaks) for step in range(35)])[1].seasons[1]
    assert float(season.usual[0, 0, 0]) == pytest.approx(float(usual), rel=1e-5)


def test_the_local_scale_is_half_the_samples_variance_and_half_that_of_training():
    training = (torch.tensor([[4.0]]), torch.tensor([[7.0]]), torch.tensor([[True]]), torch.tensor([False]))
    scale = LocalScale.of(torch.tensor([9.0, 11] * 4).view(1, -1, 1, 1), *training)  # √((1 + 49) / 2) = 5
    assert float(scale.scaled(torch.full((1, 1, 1, 1), 20.0))) == pytest.approx(2)
    assert float(scale.relative_size) == pytest.approx((10 - 4) / 7 / 2)


def test_columns_join_and_split_by_name_in_their_own_order():
    columns = Columns("a") + Columns(unused=0, b=2)
    x = columns.cat({"b": torch.tensor([2, 3]), "a": torch.tensor([[0], [1]])}, (2,))
    assert (len(columns), x.tolist()) == (3, [[0, 2, 3], [1, 2, 3]])
    assert columns.split(x)["b"].tolist() == [[2, 3], [2, 3]]
    with pytest.raises(TypeError, match="'a'"):
        columns + Columns("a")
