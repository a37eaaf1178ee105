"""Far, stuck and huge readings, impossible forecasts, and data that does not match the model."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st

import graphmamba
from data_pipelines.series.faults import is_far, ordinary_range
from graphmamba.errors import DataError, RunError
from tests.commands import QUICK_SERIES, command, metrics, refusal

HOURS = pd.date_range("2024-03-20", periods=200, freq="h", name="time")
SMALL = (*QUICK_SERIES, "dataset.lookback=4", "model.hidden_channels=8", "plot=false")
EDGES = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})


def waves(times=HOURS):
    values = 70 + 8 * np.sin(np.arange(len(times)) * np.pi / 12)[:, None]
    return pd.DataFrame(values + np.random.default_rng(0).normal(size=(len(times), 3)), times, list("abc"))


def changed(table, row, node, value):
    table = table.copy()
    table.loc[table.index[row], node] = value
    return table


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphmamba.backtesting.command.plot_backtest", lambda *_: None)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return graphmamba.fit(waves(), *SMALL, edges=EDGES, run_dir=tmp_path_factory.mktemp("waves"))


@given(st.integers(0, 99), st.sampled_from([-999, 65535, 1e30]), st.integers(1, 150))
def test_a_marker_is_far_however_often_it_comes_and_ordinary_values_never_are(seed, marker, count):
    random = np.random.default_rng(seed)
    kinds = [
        random.normal(20, 2, 300),
        random.poisson(0.1, 300),
        random.lognormal(0, 1, 300),
        random.random(300) < 0.01,
    ]
    values = torch.tensor(np.stack(kinds, 1))[:, None]
    assert not is_far(values, ordinary_range(values)).any()
    values[:count, 0, 0] = marker
    assert torch.equal(is_far(values, ordinary_range(values)), values == marker)


def test_peaks_that_recur_are_not_far():
    hours = pd.date_range("2024-01-01", periods=1000, freq="h")
    values = torch.tensor(waves(hours).to_numpy())[..., None] + 1000 * torch.tensor(hours.hour == 8)[:, None, None]
    assert not is_far(values, ordinary_range(values)).any()


@pytest.mark.parametrize("far", [-999, 1e6, 1e30])
@pytest.mark.parametrize("row", [-1, -5, -24])
def test_a_far_reading_is_named_and_moves_no_forecast_far_in_predict_or_a_stream(trained, far, row):
    table = changed(waves(), row, "a", far)
    with warnings.catch_warnings(record=True, action="always") as warned:
        streamed = trained.stream(history=table[:-1]).update(table.index[-1], table.iloc[-1])
        predicted = trained.predict(table)
    assert f'"a" at {HOURS[row]}: {far:.10g}' in str(warned[0].message)
    pd.testing.assert_frame_equal(streamed, predicted, rtol=1e-4)
    moved = (predicted["forecast"] - trained.predict(waves())["forecast"]).abs()
    assert moved[0] < (8 if row == -1 else 2) * np.log(abs(far)) * 2 and (moved[1:] < 16).all()


@pytest.mark.parametrize("words", [["model=ridge"], ["model=seasonal"], [*SMALL, "task.loss=mse"]])
def test_an_overflow_does_not_wreck_training_and_one_in_the_test_period_stays_in_the_score(words):
    graphmamba.fit(waves(), *words, "plot=false", run_dir="clean")
    with pytest.warns(UserWarning, match='"b" at 2024-03-22 02:00:00: 4294967295'):
        table = changed(changed(waves(), 50, "b", 2**32 - 1), 199, "c", 1.2e6)
        graphmamba.fit(table, *words, "plot=false", run_dir="far")
    assert metrics(Path("far"))["val"]["mae"] < 1.3 * metrics(Path("clean"))["val"]["mae"]
    assert metrics(Path("far"))["test"]["mae"] == pytest.approx(1.2e6 / (3 * 40), rel=1e-3)


@pytest.mark.parametrize("latest", [[5000], [5000, np.nan], [5000, 5000, 5000]])
def test_a_new_level_is_believed_from_its_first_reading(latest):
    trained = graphmamba.fit(waves(), "model=last_value", "plot=false", run_dir="run")
    table = waves()
    table.iloc[-len(latest) :, 0] = latest
    with pytest.warns(UserWarning, match="5000"):
        assert trained.predict(table)["forecast"][0] == pytest.approx(5000)


def test_a_constant_sensor_keeps_a_narrow_interval_and_a_stuck_one_is_named():
    table = (1000 * waves()).assign(valve=0.5)
    with pytest.warns(UserWarning, match='"valve" reads 0.5 for 200 steps from 2024-03-20'):
        trained = graphmamba.fit(table, *SMALL, "task.quantiles=[0.1,0.9]", run_dir="run")
    table.iloc[-15:, 1] = 7e4
    with pytest.warns(UserWarning, match='"b" reads 70000 for 15 steps from 2024-03-27 17:00'):
        valve = trained.predict(table).set_index("node").loc["valve", ["forecast", "q0.1", "q0.9"]]
    assert valve.tolist() == pytest.approx([0.5] * 3, abs=0.01)


@pytest.mark.parametrize("words", [["model=ridge"], SMALL])
def test_an_offset_of_a_billion_changes_no_error_and_comes_back(words):
    small, large = (graphmamba.fit(waves() + x, *words, run_dir=name) for name, x in (("a", 0), ("b", 1e9)))
    assert metrics(Path("b"))["test"]["mae"] == pytest.approx(metrics(Path("a"))["test"]["mae"], rel=1e-3)
    difference = large.predict(waves() + 1e9)["forecast"] - small.predict(waves())["forecast"]
    assert difference.tolist() == pytest.approx([1e9] * 3, abs=0.01)


@pytest.mark.filterwarnings("ignore:.*stuck")
def test_counts_are_never_forecast_below_zero_and_stated_bounds_hold():
    rate = np.where((HOURS.hour > 6) & (HOURS.hour < 22), 80, 0.05)[:, None]
    counts = pd.DataFrame(np.random.default_rng(0).poisson(rate, (200, 3)), HOURS, list("abc"))
    words = "model=ridge", "dataset.horizon=16", "task.quantiles=[0.1,0.9]", "plot=false"
    free, natural, stated = (
        graphmamba.fit(counts[:-9], *words, f"task.bounds={bounds}", run_dir=name).predict(counts[:-9]).iloc[:, 2:]
        for name, bounds in (("free", "null"), ("natural", "auto"), ("stated", "[5,60]"))
    )
    assert free.min(axis=None) < 0 == natural.min(axis=None)
    assert (stated.min(axis=None), stated.max(axis=None)) == (5, 60)


def test_whole_degrees_of_a_summer_may_fall_below_zero_in_winter():
    trained = graphmamba.fit((waves() - 55).round(), "model=last_value", "plot=false", run_dir="run")
    winter = (waves() - 55).round()
    winter.iloc[-3:, 0] = -5, -6, -7
    with pytest.warns(UserWarning, match="-5"):
        assert trained.predict(winter)["forecast"][0] == pytest.approx(-7)


def test_a_forecast_lies_within_its_interval_when_all_errors_are_on_one_side():
    rising = waves() / 100 + np.arange(200)[:, None]
    table = graphmamba.fit(rising, "model=last_value", "task.quantiles=[0.1,0.9]", run_dir="run").predict(rising)
    assert table["forecast"].between(table["q0.1"], table["q0.9"]).all()
    assert (table["q0.1"].to_numpy() > rising.iloc[-1].to_numpy() + 0.9).all()


def test_the_same_instants_in_another_zone_give_the_same_forecast_and_training():
    tokyo = waves(HOURS.tz_localize("Asia/Tokyo"))
    trained, utc = graphmamba.fit(tokyo, *SMALL, run_dir="first"), tokyo.tz_convert("UTC")
    for table, reading in ((utc, {}), (utc.tz_localize(None), {"timezone": "UTC"})):
        pd.testing.assert_frame_equal(trained.predict(table, **reading), trained.predict(tokyo))
    for table, name in ((tokyo, "same"), (utc, "other")):
        with warnings.catch_warnings(action="ignore"):
            graphmamba.fit(table, "init_from=first", *QUICK_SERIES, "plot=false", run_dir=name)
    assert metrics(Path("other"))["test"] == metrics(Path("same"))["test"]


def test_rows_of_another_step_length_are_refused_on_every_path():
    trained = graphmamba.fit(waves(), "model=ridge", "plot=false", run_dir="run")
    coarse = waves(pd.date_range("2024-03-20", periods=200, freq="3h", name="time"))
    coarse.to_csv("coarse.csv")
    for call in (lambda: trained.predict(coarse), lambda: graphmamba.fit(coarse, "init_from=run", run_dir="next")):
        with pytest.raises(DataError, match="every 3h, not every h"):
            call()
    for more in ([], ["refit_every=5"]):
        assert "every 3h, not every h" in refusal("backtest", "run_dir=run", "series=coarse.csv", *more)


@pytest.mark.parametrize(
    "change", [lambda x: x.rename(columns={"c": "d"}), lambda x: changed(x, 9, "a", x["a"].iloc[9] + 1e-9)]
)
def test_a_run_is_not_reused_for_other_names_or_digits(change):
    graphmamba.fit(waves(), "model=ridge", "plot=false", run_dir="run")
    with pytest.raises(RunError, match="other data"):
        graphmamba.fit(change(waves()), "model=ridge", "plot=false", "resume=true", run_dir="run")


def test_a_backtest_with_a_carried_state_equals_predict_and_keeps_other_outputs():
    waves().to_csv("s.csv")
    trained = graphmamba.fit(waves(), *SMALL, "task.serving=state", run_dir="run")
    for version, every in (("v1", 10), ("v2", 20)):
        command("backtest", "run_dir=run", "series=s.csv", f"every={every}", f"out=b.{version}.csv")
    for origin, rows in pd.read_csv("b.v1.csv", parse_dates=["origin"]).groupby("origin"):
        served = trained.predict(waves()[:origin])["forecast"]
        assert rows["forecast"].tolist() == pytest.approx(served.tolist(), abs=1e-4)
    assert [pd.read_csv(f"b.{version}_by_step.csv")["count"][0] for version in ("v1", "v2")] == [12, 6]
    assert "run's own forecast.png" in refusal("backtest", "run_dir=run", "series=s.csv", "out=run/forecast.csv")


def test_a_stream_remembers_that_the_day_comes_first():
    table = waves().set_axis(HOURS.strftime("%d/%m/%Y %H:%M").rename("time"))
    stream = graphmamba.fit(table, "model=last_value", "plot=false", run_dir="run").stream()
    assert stream.update("03/04/2024 23:00", table.iloc[-1])["time"][0] == pd.Timestamp("2024-04-04")


def test_a_dataframe_takes_the_options_of_its_file():
    table = waves().stack().rename_axis(["time", "node"]).to_frame("speed").assign(flow=1.5).reset_index()
    table["flow"] *= table["speed"].mask(table.index % 7 == 0, -666)
    table["time"] = table["time"].dt.as_unit("s").astype(int)
    table.to_csv("long.csv", index=False)
    options = "date_format=unix", "timezone=Asia/Tokyo", "targets=flow", "missing_values=[-999]"
    words = "model=ridge", "plot=false", *(f"dataset.{option}" for option in options)
    forecast = graphmamba.fit(table, *words, run_dir="frame").predict(table)
    command("train", "dataset=csv", "dataset.series=long.csv", *words, "run_dir=file")
    assert metrics(Path("frame"))["test"] == pytest.approx(metrics(Path("file"))["test"])
    assert metrics(Path("frame"))["test"]["mae"] < 5
    assert (len(forecast), str(forecast["time"][0])) == (3, "2024-03-28 17:00:00+09:00")
