from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.generated import ring
from data_pipelines.series.series import Edges
from graphmamba.scaling import mean_and_deviation
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.forecast.origins import origins_of
from graphmamba.tasks.series.forecast.windows import Windows


def counting(steps=100):
    """Two nodes whose reading is the step's number."""
    return replace(ring(2, steps), values=torch.arange(float(steps))[:, None, None].repeat(1, 2, 1))


def windows_of(series, lookback, horizon):
    return Windows(series, Clock.of(series.times, series.period, 70), lookback, horizon)


def test_a_forecast_belongs_to_the_part_that_holds_all_its_targets():
    origins = origins_of(counting(), lookback=12, horizon=3)
    assert {name: (int(x[0]), int(x[-1])) for name, x in origins.items()} == {
        "train": (11, 66),
        "val": (69, 76),
        "test": (79, 96),
    }


@pytest.mark.parametrize(("lookback", "horizon"), [(12, 1), (12, 12), (300, 2), (1, 1)])
def test_too_short_a_series_is_told_a_length_that_is_enough(lookback, horizon):
    with pytest.raises(DataError, match="too few") as error:
        origins_of(counting(2), lookback, horizon)
    least = int(str(error.value).split("That takes ")[1].split(".")[0])
    assert all(map(len, origins_of(counting(least), lookback, horizon).values()))


def test_a_part_without_readings_is_refused():
    series = counting()
    series.values[70:80] = torch.nan
    with pytest.raises(DataError, match="its val part"):
        origins_of(series, 4, 1)


def test_batches_come_from_the_one_array_and_stop_at_the_training_cut():
    series = counting()
    windows = windows_of(series, lookback=3, horizon=2)
    assert windows.series.values.data_ptr() == series.values.data_ptr()
    batch = windows.batch(torch.tensor([2, 68]), steps=2, outputs=2, train_end=70)
    assert batch.values[:, :, 0, 0].nan_to_num(-1).tolist() == [[-1, 0, 1, 2], [65, 66, 67, 68]]
    assert batch.targets[..., 0, 0].nan_to_num(-1).tolist() == [[[2, 3], [3, 4]], [[68, 69], [69, -1]]]


def test_each_step_gets_its_own_edges():
    series = replace(
        counting(), edges=Edges(torch.tensor([[0], [1]]).repeat(1, 100), torch.arange(100.0), torch.arange(100))
    )
    edges = windows_of(series, 2, 1).batch(torch.tensor([5, 9]), 2).edges
    assert (edges.weight.tolist(), edges.step.tolist()) == ([4, 5, 8, 9], [0, 1, 0, 1])
    assert edges.index.tolist() == [[0, 0, 2, 2], [1, 1, 3, 3]]


def test_the_calendar_follows_local_time_across_a_clock_change():
    times = pd.date_range("2024-10-27 01:00", periods=4, freq="h", tz="Europe/Berlin")  # a Sunday
    clock = Clock.of(times, "h", 4)
    assert clock.season(times).tolist() == [25, 26, 26, 27]
    assert clock.elapsed(times) is None


def test_uneven_gaps_are_measured_in_periods_and_later_times_are_not_foreseen():
    times = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 01:00", "2024-01-01 09:30"])
    clock = Clock.of(times, "h", 3)
    assert clock.elapsed(times).tolist() == [1, 1, 8.5]
    assert clock.ahead(clock.season, times, 1).tolist() == [[0, 1], [1, 2], [9, 10]]


@pytest.mark.parametrize("per_node", [True, False])
def test_scalers_equal_numpys_and_survive_constant_and_silent_nodes(per_node):
    values = torch.randn(50, 4, 2) * 3 + 1000
    values[::3, 0], values[:, 2], values[:, 3] = torch.nan, 5, torch.nan
    mean, deviation = mean_and_deviation(values, per_node)
    for ours, function in ((mean, np.nanmean), (deviation, np.nanstd)):
        overall = function(values.double().numpy(), (0, 1))
        np.testing.assert_allclose(ours[0], function(values[:, 0].double().numpy(), 0) if per_node else overall, 1e-5)
        np.testing.assert_allclose(ours[3], overall, 1e-5)
    assert (deviation > 0).all()
