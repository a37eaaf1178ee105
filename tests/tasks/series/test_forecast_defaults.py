"""The default forecaster on data as it comes: floods, peaks, rare sales, short series, and rules that win."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st
from pandas.testing import assert_frame_equal

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.tasks.series.forecast.local_scale import LocalScale, excess
from tests.commands import QUICK_SERIES, metrics, weights

pytestmark = pytest.mark.filterwarnings("ignore:.*(far outside|stuck)")
HOURS = pd.date_range("2024-01-01", periods=600, freq="h", name="time")
SMALL = (*QUICK_SERIES, "model.hidden_channels=8")


def noise(times, nodes=3):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(len(times), nodes)), times).add_prefix("n")


def fit(table, *words, run="run"):
    return graphmamba.fit(table, "plot=false", *words, run_dir=run)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def river(tmp_path_factory):
    table = (0.02 * noise(HOURS)).add(2 + 0.3 * np.sin(np.arange(600) / 40), axis=0)
    words = "dataset.horizon=3", "model.hidden_channels=16", "trainer.max_epochs=4", "trainer.progress_bar=false"
    return table, fit(table, *words, "test=false", run=tmp_path_factory.mktemp("river"))


@pytest.mark.parametrize("rise", [[0.2, 0.6, 1.5, 3.5, 7], [-7] * 4, [500] * 300])
def test_a_flood_a_fall_and_a_new_level_are_followed(river, rise):
    table, trained = river[0].copy(), river[1]
    table.iloc[-len(rise) :] += np.array(rise)[:, None]
    assert trained.predict(table)["forecast"][:3].tolist() == pytest.approx(table.iloc[-1], abs=0.4 * abs(rise[-1]))


def test_an_outage_that_is_marked_by_a_number_and_over_hardly_moves_a_forecast(river):
    table, trained = river[0].copy(), river[1]
    table.iloc[-60:-36] = -999
    assert trained.predict(table)["forecast"].tolist() == pytest.approx([table.iloc[-1].mean()] * 9, abs=1)


@pytest.mark.parametrize("model", [SMALL, ["model=seasonal"], ["model=ridge"]])
@pytest.mark.parametrize("exact", [False, True])
def test_a_daily_peak_is_forecast_at_its_height(model, exact):
    table = (20 + noise(HOURS)).mask(np.repeat(HOURS.hour == 8, 3).reshape(-1, 3), 2000 + noise(HOURS) * (not exact))
    ahead = fit(table, "dataset.horizon=24", *model).predict(table)
    expected = np.where(ahead["time"].dt.hour == 8, 2000, 20)
    assert ahead["forecast"].tolist() == pytest.approx(expected, abs=100)


@given(st.floats(-1e6, 1e6), st.booleans())
def test_any_reading_comes_back_from_the_local_scale(value, multiplicative):
    training = torch.full((1, 1), 50.0), torch.full((1, 1), 20.0), torch.ones(1, 1) > 0, torch.tensor([multiplicative])
    scale = LocalScale.of(torch.linspace(10, 90, 56).view(1, -1, 1, 1), *training)
    z = scale.scaled(torch.full((1, 1, 1, 1), value, dtype=torch.float64))
    assert z.abs() < 30
    assert float(scale.restored(z + excess(z))[0]) == pytest.approx(value, rel=1e-4, abs=1e-3)


def test_counts_that_now_turn_negative_each_evening_are_forecast_so_in_the_morning():
    table = (40 + 3 * noise(HOURS)).round()
    trained = fit(table, "model=yesterday", "dataset.horizon=24")
    table.loc[(HOURS.hour == 18) & (HOURS[500] < HOURS), "n0"] = -30
    assert trained.predict(table[:-14])["forecast"].min() == -30


@pytest.mark.parametrize("steady", [0, 8])
def test_items_that_seldom_sell_are_forecast_by_their_mean_also_beside_steady_ones(steady, capsys):
    random, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=400, name="time")
    rare = (random.random((400, 6)) < 0.08) * (1 + random.poisson(3, (400, 6)))
    table = pd.DataFrame(np.hstack([rare, random.poisson(30, (400, steady))]), days).add_prefix("item")
    ahead = fit(table, *SMALL, "dataset.horizon=14", "task.quantiles=[0.1,0.9]").predict(table)
    assert ahead["forecast"][ahead["node"].isin(table.columns[:6])].mean() == pytest.approx(0.08 * 4, rel=0.35)
    assert "6 series are often zero" in capsys.readouterr().out


def test_zeros_that_the_season_explains_are_not_intermittent():
    fit((50 + noise(HOURS)).mul(HOURS.hour > 14, axis=0), "model=seasonal")
    assert (metrics(Path("run"))["intermittent"], metrics(Path("run"))["selected_by"]) == (0, "mae")


@pytest.mark.parametrize("years", [3, 5])
def test_a_few_years_of_months_give_a_year_and_the_test_period_changes_nothing(years):
    months = pd.date_range("2016-01-01", periods=12 * years, freq="MS", name="time")
    shape = 100 + 20 * np.sin(np.arange(12 * years) * np.pi / 6)
    table, words = noise(months, 1).add(shape, axis=0), (*SMALL, "dataset.horizon=12", "task.quantiles=[0.1,0.9]")
    ahead = fit(table, *words).predict(table)
    assert ahead["forecast"].tolist() == pytest.approx(shape[:12], abs=6)
    assert (ahead["q0.9"] > ahead["q0.1"]).all()
    fit(table.mul(np.where(np.arange(len(table)) < int(0.8 * len(table)), 1, 1000), axis=0), *words, run="other")
    assert metrics(Path("other"))["val"] == metrics(Path("run"))["val"]
    torch.testing.assert_close(weights(Path("other")), weights(Path("run")), atol=0, rtol=0)


def test_a_rule_that_wins_on_validation_is_served_and_named_and_hides_no_new_level(capsys):
    table = noise(HOURS).add(50 + 10 * np.sin(HOURS.hour.to_numpy() * np.pi / 12), axis=0)
    trained = fit(table, *SMALL, "dataset.horizon=2", "optimizer.lr=1e-9")
    result, (blend,) = metrics(Path("run")), metrics(Path("run"))["blend"]
    assert f"Served: {blend['share']:.0%} {blend['rule']}" in capsys.readouterr().out
    scores = {name: x["mae"] for name, x in result["references"]["val"].items()}
    assert result["val"]["mae"] <= min(scores.values()) * (1 + 1e-6) < scores["model_alone"]
    fit(table, *SMALL, "dataset.horizon=2", "optimizer.lr=1e-9", "task.blend=false", run="alone")
    assert metrics(Path("alone"))["val"]["mae"] == pytest.approx(scores["model_alone"])

    streamed = trained.stream(history=table[:-1]).update(HOURS[-1], table.iloc[-1])
    assert_frame_equal(streamed, trained.predict(table[-trained.history :]))
    assert trained.predict(table + 500)["forecast"].tolist() == pytest.approx(streamed["forecast"] + 500, abs=15)


@pytest.mark.parametrize(("name", "lag"), [("yesterday", 24), ("last_season", 24), ("last_week", 168)])
def test_a_printed_rule_is_a_model_too(name, lag):
    table = noise(HOURS)
    ahead = fit(table, f"model={name}", "dataset.horizon=3").predict(table)
    assert ahead["forecast"].tolist() == pytest.approx(table[-lag:][:3].to_numpy().ravel(), abs=1e-5)


@pytest.mark.parametrize("end", ["2024-03-30 12:00", "2024-04-02 23:00", "2024-10-28 05:00"])
def test_a_rule_keeps_to_the_local_clock(end):
    times = pd.date_range(end=end, periods=600, freq="h", tz="Europe/Berlin", name="time")
    table = pd.DataFrame({"hour": times.hour}, times)
    ahead = fit(table, "model=yesterday", "dataset.horizon=24").predict(table)
    assert ahead["forecast"].tolist() == pytest.approx(ahead["time"].dt.hour.tolist(), abs=1e-4)


def test_the_best_rule_is_served_as_it_is_scored_and_needs_a_season():
    fit(noise(HOURS), "model=seasonal_rule", "dataset.horizon=3")
    result = metrics(Path("run"))
    assert result["test"]["mae"] == pytest.approx(result["references"]["test"]["seasonal_rule"]["mae"])
    with pytest.raises(SettingError, match="repeats a season that this series does not have"):
        fit(noise(pd.RangeIndex(600, name="time")), "model=seasonal_rule", run="none")


@pytest.mark.parametrize("factor", [4, 0.6])
@pytest.mark.parametrize("levels", ["[0.1,0.9]", "[0.8]"])
def test_an_interval_follows_a_change_of_the_noise_after_validation(factor, levels):
    table = noise(HOURS, 12).mul(np.where(np.arange(600) < 480, 1, factor), axis=0)
    words = "model=seasonal", "dataset.horizon=2", f"task.quantiles={levels}"
    fit(table, *words), fit(table, *words, "task.adaptation=0", run="fixed")
    adapted, fixed = (abs(metrics(Path(name))["test"]["coverage"] - 0.8) for name in ("run", "fixed"))
    assert adapted < 0.6 * fixed and fixed > 0.09


@pytest.mark.parametrize(("words", "states"), [([], [6] * 3), (["task.season_blocks=small"], [4, 4, 6])])
def test_the_blocks_along_the_seasons_follow_the_models_keys(words, states):
    fit(noise(HOURS), *SMALL, "model.d_state=6", "model.rotate=false", *words)
    assert sorted(x.shape[1] for name, x in weights(Path("run")).items() if name.endswith("A_log")) == states


def test_the_test_of_a_continued_run_starts_after_all_that_the_first_has_seen():
    table = noise(HOURS)
    table.iloc[500:560] += 100  # would show in the test score
    fit(table[:560], "model=seasonal", "refit=true")
    fit(table.mask(table > 50, 1e4), "init_from=run", run="next")
    assert metrics(Path("next"))["test"]["mae"] < 50
