"""What a filled value can be. The rules serve as models, since they know nothing of limits."""

import numpy as np
import pandas as pd
import pytest
import torch

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.tasks.series.impute.gaps import Gaps

pytestmark = pytest.mark.filterwarnings("ignore:.*(stuck|far outside)")

SETTINGS = "task=impute", "plot=false", "test=false", "task.quantiles=[0.1,0.9]"
COLUMNS = ["value", "q0.1", "q0.9"]


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphmamba.tasks.series.impute.evaluation.MAX_DRAWS", 1)


def hourly(values):
    return pd.DataFrame(values, pd.date_range("2024-01-01", periods=len(values), freq="h", name="time"), list("abc"))


def gappy(table):
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.2)


def test_declared_bounds_hold_for_fills_and_quantiles_and_change_no_reading():
    table = gappy(hourly(np.random.default_rng(0).uniform(0, 10, (100, 3))))
    found = graphmamba.fit(table, *SETTINGS, "model=interpolation", "task.bounds=[3.00005,7]").predict(table)
    line = table.interpolate(limit_direction="both")
    assert found["value"].tolist() == pytest.approx(table.fillna(line.clip(3, 7)).to_numpy().ravel(), abs=1e-3)
    filled = found.loc[found["filled"], COLUMNS].to_numpy()
    assert (filled.min(), filled.max()) == (3.00005, 7)
    with pytest.raises(SettingError, match="lowest, highest"):
        graphmamba.fit(table, *SETTINGS, "task.bounds=[7,3]")


def test_counts_get_no_negative_fills_until_the_readings_are_negative():
    table = hourly(np.random.default_rng(0).poisson(1, (200, 3)).astype(float))
    trained = graphmamba.fit(table, *SETTINGS, "model=autoregression")
    table = gappy(table)
    table.iloc[50] = [-999, 1, 1]
    found = trained.predict(table).query("filled and not '2024-01-02 20:00' < time < '2024-01-03 08:00'")
    assert found[COLUMNS].to_numpy().min() == 0
    table.iloc[100:107, 1] = [-30, -30, -30, np.nan, -30, -30, -30]
    assert -40 < trained.predict(table)["value"][3 * 103 + 1] < -20


def test_a_running_total_and_a_stock_that_only_shrinks_keep_their_order_except_at_a_reset():
    totals = np.random.default_rng(0).gamma(2, 1, (200, 3)).cumsum(0) * [1, 1, -1] + 5000
    trained = graphmamba.fit(hourly(totals), *SETTINGS, "model=seasonal")
    totals[120:, 1] -= 5100
    table = gappy(hourly(totals))
    for rows, resets in ((slice(None), 1), (slice(12), 0)):
        for column in COLUMNS:
            steps = np.diff(trained.predict(table[rows])[column].to_numpy().reshape(-1, 3), axis=0) * [1, 1, -1]
            assert (steps[:, [0, 2]] >= 0).all()
            assert resets <= (steps[:, 1] < 0).sum() <= 3 * resets


def test_a_gap_that_cannot_fall_takes_the_middle_of_its_running_extremes():
    low, high = torch.tensor([0.0, 0, 0, 1, 1, 0, 0]), torch.tensor([5.0, 5, 5, 2, 2, 9, 9])
    gaps = Gaps(
        torch.zeros(7), low, high, torch.tensor([1, 1, 1, 1, 1, 0, 0]), torch.tensor([1, 0, 0, 1, 0, 1, 0]).bool()
    )
    found = gaps.limited(torch.tensor([3.0, 1, 8, 0, 1.5, 4, 2])[:, None])
    assert found[:, 0].tolist() == [2, 2, 5, 1, 1.5, 4, 2]
