from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from data_pipelines.series.user_files import Trained, read_series, read_series_for
from data_pipelines.tables.format import AS_FOUND

pytestmark = pytest.mark.filterwarnings("ignore")

DAYS = pd.date_range("2024-01-01", periods=70)
QUARTERS = pd.date_range("2024-01-01", periods=96 * 3, freq="15min")


def summed(table, step="1d", like=None, missing=(), **options):
    format = replace(AS_FOUND, step=step, step_rule="sum", **options)
    read = read_series if like is None else partial(read_series_for, Trained(like.period, pattern=like.pattern))
    series = read(table, format=format, missing_values=missing)
    return series, pd.DataFrame(series.values[..., 0], series.times, series.nodes)


def long(wide):
    return wide.rename_axis("time").reset_index().melt("time", var_name="node").dropna()


def sales(kind):
    rng = np.random.default_rng(0)
    if kind == "receipts":
        times = DAYS[rng.integers(0, 70, 300)] + pd.to_timedelta(rng.integers(9 * 3600, 18 * 3600, 300), "s")
        return pd.DataFrame({"time": times, "node": rng.choice(list("abc"), 300), "value": rng.random(300)})
    if kind == "equal rows":
        return pd.DataFrame({"time": DAYS[rng.integers(0, 70, 400)], "node": rng.choice(list("abc"), 400), "value": 1})
    counts = pd.DataFrame(rng.poisson({"slow": 0.3, "fast": 2.5}[kind], (70, 3)), DAYS, list("abc"))
    return long(counts).query("value > 0")


@pytest.mark.parametrize("kind", ["receipts", "equal rows", "slow", "fast"])
def test_transactions_are_summed_as_pandas_pivots_them(kind):
    table = sales(kind)
    expected = table.assign(time=table.time.dt.floor("D")).pivot_table("value", "time", "node", "sum").asfreq("D")
    series, found = summed(table)
    assert len(found) >= len(expected) - 2
    np.testing.assert_allclose(found, expected.fillna(0).loc[found.index])
    # A few days do not show what kind of table it is, and the model remembers.
    found = summed(table[table.time >= DAYS[-4]], like=series)[1][1:-1]
    np.testing.assert_allclose(found, expected.fillna(0).loc[found.index, found.columns])


def test_a_transaction_of_unknown_amount_and_the_option_make_gaps():
    table = sales("equal rows").sort_values("time", ignore_index=True)
    table.loc[200, "value"] = -1
    gaps = summed(table, missing=[-1])[1].isna().stack()
    assert gaps[gaps].index.tolist() == [tuple(table.loc[200, ["time", "node"]])]
    assert summed(table, absent_rows="missing")[1].count().sum() == len(table.drop_duplicates(["time", "node"]))


@pytest.mark.parametrize("form", [long, lambda wide: wide])
@pytest.mark.parametrize("jitter", [0, 10])
def test_a_meters_outage_is_missing_and_so_is_each_step_that_it_cuts(form, jitter):
    wide = pd.DataFrame({"a": 1.0, "b": 2.0, "hourly": np.where(QUARTERS.minute == 0, 5, np.nan)}, QUARTERS)
    wide.iloc[41:50, 0] = wide.iloc[:2, 1] = wide.iloc[-1, 1] = np.nan
    wide.index += pd.to_timedelta(np.random.default_rng(0).integers(-jitter, jitter + 1, len(wide)), "s")
    expected = np.tile([4.0, 8, 5], (72, 1))
    expected[10:13, 0] = expected[[0, -1], 1] = np.nan
    series, found = summed(form(wide), "1h")
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(summed(form(wide[-12:]), "1h", series)[1], expected[-3:])
    assert summed(form(wide), "1h", absent_rows="zero")[1]["a"].iloc[9:14].tolist() == [4, 1, 0, 2, 4]


def test_closed_hours_short_days_and_short_months_are_no_gaps_in_a_sum():
    hours = pd.date_range("2024-03-01", "2024-04-30 23:00", freq="h", tz="Europe/Berlin")
    office = hours[(hours.hour >= 9) & (hours.hour < np.where(hours.day_of_week < 5, 18, 13))]
    for times, step, rule in ((hours, "1d", "D"), (office, "1d", "D"), (DAYS[:60], "1mo", "MS")):
        ones = pd.Series(1.0, times)
        assert summed(ones, step)[1]["value"].tolist() == ones.resample(rule).sum().tolist()
    assert summed(pd.Series(1.0, office.delete(100)))[1]["value"].isna().sum() == 1


def test_a_step_that_is_not_over_is_neither_trained_on_nor_read_as_whole():
    ones = pd.Series(1.0, QUARTERS[:-2])
    series, found = summed(ones, "1h")
    assert found["value"].tolist() == [4] * 71
    later, found = summed(ones[-6:], "1h", series)
    assert found["value"].fillna(-1).tolist() == [4, -1] and later.up_to_last_reading().times[-1] == QUARTERS[-8]
    assert summed(ones.resample("h").sum()[:5], "1h", series)[1]["value"].tolist() == [4] * 5

    table = sales("equal rows")
    weeks = summed(table, "1w")[0]
    assert summed(table[table.time.between(DAYS[3], DAYS[16])], "1w", weeks)[1].count(axis=1).tolist() == [0, 3, 0]


def test_a_mean_counts_equal_rows():
    table = pd.DataFrame({"time": DAYS[:2].repeat(3), "a": [5, 5, 2] * 2})
    assert read_series(table, format=replace(AS_FOUND, step="1d")).values.flatten().tolist() == [4, 4]
