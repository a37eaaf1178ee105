"""A forecast stream must give what ``predict`` gives for a table of the same rows, and neither may lose one."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import graphmamba
from data_pipelines.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore")

HOURS = pd.date_range("2024-01-01", periods=24 * 42, freq="h", name="time")
OFFICE = HOURS[(HOURS.hour >= 9) & (HOURS.hour < 13) & (HOURS.day_of_week < 5)]
NETWORK = "trainer.max_epochs=1", "task.batches_per_epoch=2", "model.hidden_channels=8"


@pytest.fixture
def fit(tmp_path):
    def fit(table, *settings):
        quiet = "plot=false", "test=false", "trainer.progress_bar=false"
        settings += ("dataset.lookback=4",) * ("task=impute" not in settings)
        return graphmamba.fit(table, *quiet, *settings, run_dir=tmp_path / "run")

    return fit


def wide(times):
    values = 10.0 * np.asarray(times.hour)[:, None] + np.random.default_rng(0).normal(50, 1, (len(times), 2))
    return pd.DataFrame(values, times, ["a", "b"])


def assert_agrees(trained, table, first, tmp_path):
    """Feeds the rows from ``first`` on, with a restart after each."""
    stream = trained.stream(history=table[:first])
    for end in range(first, len(table)):
        row = table.iloc[end]
        streamed = stream.update(table.index[end], {row["node"]: row["value"]} if "node" in row else row)
        assert_frame_equal(streamed, trained.predict(table[: end + 1]), check_dtype=False, rtol=1e-4)
        stream.save(tmp_path / "state")
        stream = trained.stream(tmp_path / "state")
    return streamed


@pytest.mark.parametrize("rule", ["mean", "sum"])
def test_several_snapshots_within_a_step(fit, tmp_path, rule):
    table = wide(pd.date_range("2024-01-01 00:05", periods=300, freq="20min"))
    trained = fit(
        table, "model=last_value", "dataset.step=1h", f"dataset.step_rule={rule}", "dataset.missing_values=[-9]"
    )
    table.iloc[-5, 0] = -9
    forecast = assert_agrees(trained, table, 293, tmp_path)
    assert forecast["forecast"].tolist() == pytest.approx(table[-3:].agg(rule).tolist())


def test_transactions(fit, tmp_path):
    days = pd.date_range("2024-01-01", periods=90, name="time")[np.sort(np.random.default_rng(0).integers(0, 90, 120))]
    table = pd.DataFrame({"node": np.random.default_rng(1).choice(["a", "b"], 120), "value": 1.0}, days)
    trained = fit(table, "model=ridge", "dataset.step=1d", "dataset.step_rule=sum")
    assert_agrees(trained, table, 115, tmp_path)


def test_new_opening_hours_are_read_and_forecast(fit, tmp_path):
    trained = fit(wide(OFFICE), *NETWORK, "dataset.horizon=2")
    saturdays = pd.to_datetime([f"2024-02-{day} {hour}:00" for day in ("03", "10") for hour in (9, 10)])
    table = wide(OFFICE.union(saturdays))
    assert_agrees(trained, table, len(table) - 3, tmp_path)
    later = wide(table.index.union(OFFICE[-20:] + pd.Timedelta(weeks=1)))
    assert trained.predict(later)["time"].unique().astype(str).tolist() == [
        "2024-02-17 09:00:00",
        "2024-02-17 10:00:00",
    ]


def test_strays_and_empty_snapshots_and_a_mistyped_year_under_a_carried_state(fit, tmp_path):
    table = wide(HOURS[:100].union([HOURS[96] + pd.Timedelta("20min")]))
    trained = fit(table[:90], *NETWORK, "task.serving=state")
    table.iloc[-2] = np.nan
    expected = assert_agrees(trained, table, 96, tmp_path)

    stream = trained.stream(history=table[:-2])
    with pytest.raises(DataError, match="not after"):
        stream.update(HOURS[98] - pd.DateOffset(years=1), table.iloc[0])
    stream.update(HOURS[98] + pd.DateOffset(days=1), table.iloc[0])
    assert_frame_equal(stream.update(HOURS[99], table.iloc[-1]), expected, rtol=1e-4)


def test_a_bad_first_snapshot_shuts_out_none(fit, tmp_path, monkeypatch):
    trained = fit(wide(HOURS[:100]), "model=last_value")
    for bad in ("2025-01-05 04:00", "2094-01-05 04:00", "2004-01-05 04:00", "2024-01-05 04:20"):
        stream = trained.stream()
        stream.update(bad, {"a": 1, "b": 2})
        forecast = stream.update("2024-01-05 05:00", {"a": 3, "b": 4})
        assert (forecast["time"][0], forecast["forecast"].tolist()) == (HOURS[102], pytest.approx([3, 4], 1e-5))
    monkeypatch.setenv("HOME", str(tmp_path))
    stream.save("~/home.safetensors")
    assert trained.stream("~/home.safetensors").update(HOURS[102], {"a": 5})["forecast"].tolist() == pytest.approx(
        [5, 4], 1e-5
    )

    # The same model serves a table that ends in empty rows, and one of new nodes alone.
    table = wide(HOURS[:20])
    assert_frame_equal(trained.predict(table.reindex(HOURS[:30])), trained.predict(table))
    forecast = trained.predict(table.set_axis(["x", "y"], axis=1)).set_index("node")["forecast"]
    assert forecast[["x", "y"]].tolist() == pytest.approx(table.iloc[-1].tolist())


def test_a_model_trained_on_one_offset_follows_the_clock_change(fit, tmp_path):
    times = pd.date_range("2024-03-20", "2024-03-31 04:00", freq="h", tz="Europe/Berlin")
    table = wide(times).set_axis(pd.Index([time.isoformat() for time in times], name="time"))
    trained = fit(table[:200], "model=seasonal")
    forecast = assert_agrees(trained, table, len(table) - 3, tmp_path)
    assert str(forecast["time"][0]) == "2024-03-31 05:00:00+02:00"
    assert forecast["forecast"].tolist() == pytest.approx([100, 100], abs=3)
    # The same instants in UTC are no clock change.
    assert str(trained.predict(wide(times[:99].tz_convert("UTC")))["time"][0]) == "2024-03-24 03:00:00+01:00"


def test_the_levels_of_an_index_name_the_nodes_and_come_back(fit):
    index = pd.MultiIndex.from_product([HOURS[:60], [7, 12], ["tea"]], names=["date", "store", "item"])
    sold = pd.Series(np.arange(120.0), index, name="sold")
    trained = fit(sold, "model=last_value")
    expected = {"node": ["12/tea", "7/tea"], "store": [12, 7], "item": ["tea", "tea"], "forecast": [119, 118]}
    assert trained.predict(sold).drop(columns="time").round(3).to_dict("list") == expected
    for snapshot in ({(7, "tea"): 118, (12, "tea"): 119}, sold[-2:].reset_index()):
        assert trained.stream().update(HOURS[59], snapshot).drop(columns="time").round(3).to_dict("list") == expected


def test_a_filled_table_has_every_reading_at_its_own_time_and_no_hours_before_they_opened(fit):
    saturdays = pd.to_datetime(["2024-02-03 09:00", "2024-02-10 09:00"])
    table = wide(OFFICE.union(saturdays).union([OFFICE[5] + pd.Timedelta("20min")]))
    filled = fit(wide(OFFICE), "task=impute", "model=interpolation").predict(table)
    assert not filled["filled"].any()
    assert_frame_equal(filled.pivot(index="time", columns="node", values="value"), table, check_names=False)
