"""Filling gaps and finding faults, as a user meets them."""

import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import graphmamba
from data_pipelines.series.generated import ring
from data_pipelines.series.withheld import WithheldSeries
from graphmamba.errors import DataError, SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute
from graphmamba.tasks.series.impute import evaluation, serving
from tests.commands import command, metrics, refusal, weights

pytestmark = pytest.mark.filterwarnings("ignore:.*(no readings|stuck|not trained on|far outside)")

NAMES = list("abcdef")
QUIET = ("task=impute", "trainer.progress_bar=false", "plot=false", "task.steps=16", "task.batch_cells=800")
QUIET += ("test=false",)  # scoring takes longer than a small run trains
SMALL = (*QUIET, "model.hidden_channels=8", "trainer.max_epochs=1", "task.batches_per_epoch=3")
PLACES = pd.DataFrame({"node": NAMES, "x": np.arange(6.0), "y": 0.0})


def air(steps=720, seed=0):
    """Stations on a line. They share a daily wave, and weather whose effect grows along the line. The noise is 0.5."""
    random, hours = np.random.default_rng(seed), np.arange(steps)[:, None]
    weather = pd.Series(random.normal(size=steps)).ewm(alpha=0.2).mean().to_numpy()[:, None]
    values = 100 + 8 * np.sin(hours * np.pi / 12) + weather * (15 + np.arange(6)) + random.normal(0, 0.5, (steps, 6))
    return pd.DataFrame(values, pd.date_range("2024-01-01", periods=steps, freq="h", name="time"), NAMES)


def without(table, rows, nodes):
    table = table.copy()
    table.loc[table.index[rows], nodes] = np.nan
    return table


def wide(table, column="value"):
    return table.pivot(index="time", columns="node", values=column)


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def fewer_draws():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphmamba.tasks.series.impute.evaluation.MAX_DRAWS", 1)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("air"), without(air(), slice(100, 130), ["a", "b"])
    settings = "task.batches_per_epoch=40", "task.quantiles=[0.1,0.9]"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "MAX_DRAWS", 2)  # for the intervals
        graphmamba.fit(table, *SMALL, *settings, "test=true", nodes=PLACES, run_dir=folder)
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    return graphmamba.load(folder)


def test_a_run_beats_the_simple_rules_that_it_reports(folder):
    result = metrics(folder)
    for rule in ("interpolation", "seasonal", "neighbours", "ridge"):
        assert result["test"]["mae"] < result["references"]["test"][rule]["mae"]


def test_a_file_without_gaps_comes_back_unchanged(folder):
    air(50).to_csv("air.csv")
    command("predict", f"run_dir={folder}", "series=air.csv")
    table = pd.read_csv("filled.csv", dtype=str)
    assert list(table.columns) == ["time", "node", "value", "filled", "q0.1", "q0.9"]
    assert set(table["filled"]) == {"False"}
    assert (wide(table).to_numpy() == pd.read_csv("air.csv", dtype=str)[NAMES].to_numpy()).all()


def test_a_long_outage_follows_the_other_stations_inside_an_interval(trained):
    truth = air(seed=1)
    gappy = without(truth, slice(200, 500), "c")
    table = trained.predict(gappy[NAMES[::-1]].drop(index=truth.index[50]))
    filled, value = wide(table, "filled").to_numpy(), wide(table).to_numpy()
    assert (filled == without(gappy, [50], NAMES).isna()).all(axis=None)
    assert (value[~filled] == truth.to_numpy()[~filled]).all()
    assert np.abs(value - truth.to_numpy())[200:500, 2].mean() < 0.7  # the noise alone makes 0.4
    inside = (wide(table, "q0.1").to_numpy() <= truth) & (truth <= wide(table, "q0.9").to_numpy())
    assert 0.6 < inside["c"][200:500].mean() < 0.95


def test_a_week_without_any_reading_gets_the_daily_shape(trained):
    value = wide(trained.predict(without(air(seed=1), slice(300, 468), NAMES)))[300:468]
    by_hour = value["a"].groupby(value.index.hour).mean()
    assert (by_hour - 100 - 8 * np.sin(np.arange(24) * np.pi / 12)).abs().mean() < 2  # a flat line would have 5


def filled_errors(trained, truth, gaps):
    """``[steps, nodes]``, NaN outside ``gaps``: the errors of the fills, and whether their intervals hold."""
    table = trained.predict(truth.mask(gaps))
    value, low, high = (wide(table, name)[truth.columns].to_numpy() for name in ("value", "q0.1", "q0.9"))
    true = truth.to_numpy()
    return np.where(gaps, np.abs(value - true), np.nan), np.where(gaps, (low <= true) & (true <= high), np.nan)


def scattered(steps, share=0.08):
    return np.random.default_rng(0).random((steps, 6)) < share


@pytest.mark.parametrize(("shift", "nodes"), [(8, 1), (-130, 1), (40, 2), (1e5, 2), (60, 6)])
def test_after_a_change_of_level_the_fills_beat_a_line_and_keep_their_coverage(trained, shift, nodes):
    truth, gaps = air(seed=1), scattered(720)
    truth.iloc[300:, :nodes] += shift
    errors, inside = (x[310:] for x in filled_errors(trained, truth, gaps))
    line = (truth.mask(gaps).interpolate() - truth).abs().where(gaps).to_numpy()[310:]
    for some in (slice(nodes), slice(None)):
        assert np.nanmean(errors[:, some]) < 1.2 * np.nanmean(line[:, some])
    assert 0.68 < np.nanmean(inside) < 0.93


def test_intervals_widen_with_the_noise(trained):
    truth = air(seed=1)
    truth.iloc[360:] += np.random.default_rng(1).normal(0, 3, (360, 6))
    inside = filled_errors(trained, truth, scattered(720))[1]
    assert [np.nanmean(inside[:300]), np.nanmean(inside[400:])] == pytest.approx([0.8, 0.8], abs=0.12)


def test_a_new_sensor_gets_intervals_as_wide_as_its_errors(trained):
    inside = filled_errors(trained, air(seed=1).rename(columns={"c": "new"}), scattered(720))[1]
    assert np.nanmean(inside[:, 2]) == pytest.approx(0.8, abs=0.15)


@pytest.mark.parametrize("hours", [[2], [0], [0, 1, 2, 3, 4]])
def test_a_gap_in_a_flood_is_filled_with_the_flood_and_no_other_day_is(trained, hours):
    truth, gaps = air(300, seed=1), np.zeros((300, 6), bool)
    truth.iloc[100:105] += 1000
    gaps[np.add(hours, 100), 2] = gaps[[78, 126], 2] = True
    errors = filled_errors(trained, truth, gaps)[0]
    assert np.nanmax(errors[100:105]) < 100 and errors[[78, 126], 2].max() < 2


def test_a_daily_peak_that_training_never_saw_is_filled_from_the_other_days(trained):
    truth, gaps = air(300, seed=1), np.zeros((300, 6), bool)
    truth.iloc[18::24, 0] += 2000
    gaps[[18 + 5 * 24, 19 + 7 * 24], 0] = gaps[18 + 9 * 24, 1] = True
    assert np.nanmax(filled_errors(trained, truth, gaps)[0]) < 3


@pytest.mark.parametrize("stray", [-999, 1e9])
def test_one_stray_value_is_kept_and_moves_no_fill(trained, stray):
    clean = air(200, seed=1).mask(scattered(200))
    clean.iloc[100, 1] = clean.iloc[[76, 101, 124], 0] = np.nan
    dirty = clean.copy()
    dirty.iloc[100, 0] = stray
    before, after = (wide(trained.predict(table)).to_numpy(copy=True) for table in (clean, dirty))
    assert after[100, 0] == stray
    after[100, 0] = before[100, 0]
    assert after == pytest.approx(before, abs=1)


def test_a_model_of_format_3_fills_a_new_level_and_negative_readings():
    sample = Path(__file__).parents[2] / "formats" / "3"
    table = pd.read_csv(sample / "inputs" / "gaps.csv", index_col="time").interpolate(limit_direction="both")
    table["Bridge"] -= 300
    table["Tunnel"] += 50
    gaps = scattered(len(table))
    errors = np.abs(
        wide(graphmamba.load(sample / "impute").predict(table.mask(gaps))).to_numpy() - table[sorted(table)].to_numpy()
    )
    line = (table.mask(gaps).interpolate(limit_direction="both") - table).abs()
    assert errors.sum() < 1.5 * line.to_numpy().sum()


def test_stray_values_in_training_spoil_no_fill_and_come_first_among_the_suspects():
    clean, gaps = air(300), scattered(300)
    dirty = clean.copy()
    dirty.iloc[50, 0], dirty.iloc[100:110, 1] = 1e9, -999
    models = [graphmamba.fit(x, *QUIET, "model=autoregression", "task.quantiles=[0.1,0.9]") for x in (clean, dirty)]
    before, after = (np.nanmean(filled_errors(x, air(300, seed=1), gaps)[0]) for x in models)
    assert after < 1.1 * before
    assert models[1].suspects(dirty[30:130])["value"][:11].tolist() == [1e9] + [-999] * 10


def test_a_rule_that_wins_on_validation_is_served_and_named(capsys, monkeypatch):
    """Between two readings on a straight line, nothing beats interpolation."""
    monkeypatch.setattr(evaluation, "MAX_DRAWS", 2)  # the first draw's gaps alone do not show that
    steps = np.arange(60.0)[:, None]
    table = pd.DataFrame(np.abs(steps - [20, 15]), air(60).index, ["a", "b"])
    trained = graphmamba.fit(table, *SMALL, "task.bounds=null", run_dir="run")
    result = metrics(Path("run"))
    assert result["blend"] == {"value": {"rule": "interpolation", "share": 1}}
    assert result["val"]["mae"] == pytest.approx(min(x["mae"] for x in result["references"]["val"].values()))
    assert "by interpolation alone" in capsys.readouterr().out
    gappy = without(air(60)[["a", "b"]], slice(30, 34), "a")
    assert wide(trained.predict(gappy)).to_numpy() == pytest.approx(gappy.interpolate().to_numpy(), abs=0.01)


TABLE = air(200).mask(scattered(200))
WIND = pd.DataFrame({"wind": np.random.default_rng(0).normal(size=200)}, TABLE.index)
ROADS = pd.DataFrame({"source": NAMES[:-1], "target": NAMES[1:]})


def fit_without_c(folder, *settings, table=TABLE, known=WIND, edges=ROADS, c="c"):
    return graphmamba.fit(table, *SMALL, f"task.left_out=[{c}]", *settings, known=known, edges=edges, run_dir=folder)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    fit_without_c(folder := tmp_path_factory.mktemp("plain"))
    return folder


def test_training_under_other_names_gives_the_same_fills(plain):
    names = dict(zip(NAMES, "zxvuwy", strict=True))
    first, other = graphmamba.load(plain).predict(TABLE, known=WIND), TABLE.rename(columns=names)
    second = fit_without_c("run", table=other, edges=ROADS.replace(names), c="v").predict(other, known=WIND)
    assert first["node"][:6].tolist() == NAMES and second["node"][:6].tolist() == sorted(names.values())
    assert (wide(second)[list(names.values())].to_numpy() == wide(first).to_numpy()).all()


def test_neither_the_test_period_nor_a_station_that_is_left_out_changes_a_weight_or_a_validation_score(plain):
    table, known = TABLE.assign(c=TABLE["c"] + 1000), WIND.copy()
    table.iloc[160:] *= 1000
    known.iloc[160:] += 5
    with pytest.warns(UserWarning, match="far outside"):
        fit_without_c("changed", table=table, known=known)
    torch.testing.assert_close(weights(plain), weights(Path("changed")), atol=0, rtol=0)
    before, after = metrics(plain), metrics(Path("changed"))
    assert before["val"]["mae_left_out"] < 1
    assert after["val"] == before["val"] | {"mae_left_out": pytest.approx(1000, abs=1)}


def test_mixed_precision_leaves_the_linear_estimates_exact(plain):
    fit_without_c("mixed", "trainer.precision=bf16-mixed")
    assert metrics(Path("mixed"))["val"] == pytest.approx(metrics(plain)["val"], rel=0.05)


def test_a_long_file_is_filled_in_chunks_as_it_is_at_once(plain, monkeypatch):
    """Two outages reach across the borders of chunks. The fills are rounded to 0.001.

    A chunk has 768 steps and margins of 384, so the network's windows lie where they do in the whole file.
    """
    table, trained = air(2400).mask(scattered(2400, 0.01)).drop(columns="c"), graphmamba.load(plain)
    table.iloc[0, 0] = table.iloc[760:775, 1] = table.iloc[1530:1545, 2] = np.nan
    known, spans, at = pd.DataFrame({"wind": 0.0}, table.index), [], serving.Query.at
    whole = trained.predict(table, known=known)
    monkeypatch.setattr(serving, "CHUNK_CELLS", 1)
    monkeypatch.setattr(serving.Query, "at", lambda query, span: spans.append(span) or at(query, span))
    chunked = trained.predict(table, known=known)
    assert chunked["value"].to_numpy() == pytest.approx(whole["value"].to_numpy(), abs=0.003)
    assert [span.stop for span in spans[:2]] == [768 + 384, 1536 + 384]


def test_the_model_learns_in_a_loop_of_ones_own():
    task = graphmamba.build(
        air(200), "task.readings_only=true", "task.steps=16", "task.batch_cells=800", task="impute", hidden_channels=8
    )
    optimizer, before = torch.optim.Adam(task.model.parameters(), lr=0.02), task.eval().scores("val", quick=True)
    task.train()
    for batch in islice(task.batches(), 40):
        optimizer.zero_grad()
        F.smooth_l1_loss(task.model(batch).value, batch.actual).backward()
        optimizer.step()
    assert task.eval().scores("val", quick=True)["mae"] < 0.6 * before["mae"]


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_a_file_of_a_few_rows_is_filled(trained, steps):
    assert wide(trained.predict(without(air(steps), [0], "c")))["c"].iloc[0] == pytest.approx(
        air(steps)["c"].iloc[0], abs=3
    )


def test_a_new_place_is_estimated_from_its_neighbours_and_changes_no_other(trained):
    table = without(air(100), slice(20, 30), "a")
    place = pd.DataFrame({"node": ["park"], "x": [2.5], "y": [0.0]})
    value = wide(trained.predict(table, nodes=place))
    assert (value["park"] - (table["c"] + table["d"]) / 2).abs().mean() < 1
    pd.testing.assert_frame_equal(value[NAMES], wide(trained.predict(table)), atol=0.01)
    by_edges = wide(trained.predict(table, pd.DataFrame({"source": ["f"], "target": ["park"]}), nodes=place[["node"]]))
    assert (by_edges["park"] - table["f"]).abs().mean() < 1


def test_the_true_value_of_a_hidden_reading_changes_no_output_and_no_weight(monkeypatch):
    """The second run has other values wherever the first is scored: in validation, and in the test."""
    series, step = ring(nodes=4, steps=200), torch.arange(200)
    part, tested = (step >= 120).long() + (step >= 160), ((step >= 160) & (step % 5 == 0))[:, None, None]
    values, withheld = series.values.masked_fill(tested, torch.nan), series.values.masked_fill(~tested, torch.nan)
    data, outputs, asked = WithheldSeries(**vars(series), part=part, withheld=withheld), [], []

    def recorded(methods, model, query, estimates_by=serving.estimates_by):
        found = estimates_by(methods, model, query)
        asked.append(F.pad(query.wanted, (0, 200 - len(query.readings))).permute(2, 0, 1))
        outputs.append(torch.stack([y for x in found.values() for y in (x.value, x.down, x.up, x.nearby)]))
        return found

    for module in (serving, evaluation):
        monkeypatch.setattr(module, "estimates_by", recorded)
    monkeypatch.setattr(
        "graphmamba.tasks.series.impute.calibration.best_blend", lambda *_: []
    )  # validation chooses that
    config = compose_training(["dataset=generated_series", *SMALL, "test=true"])
    execute(config | {"run_dir": "first"}, data=replace(data, values=values))
    execute(config | {"run_dir": "second"}, data=replace(data, values=values + 50 * asked[0], withheld=withheld + 50))
    count = len(outputs) // 2
    compared = [place for place in range(count) if torch.equal(asked[place], asked[0])]
    assert sum(len(outputs[place]) for place in compared) >= 4 * 6  # the network and the five rules
    assert all(torch.equal(outputs[place], outputs[count + place]) for place in compared)
    first, second = weights(Path("first")), weights(Path("second"))
    assert [key for key in first if not torch.equal(first[key], second[key])] == ["typical"]  # the validation errors


@pytest.mark.parametrize(("words", "remembers"), [("model.history_length=1", False), ("model.d_conv=1", True)])
def test_with_readings_only_a_model_knows_of_other_steps_only_through_its_scan(words, remembers):
    gappy = without(air(150), slice(100, 101), "a")
    trained = graphmamba.fit(gappy, *SMALL, "task.readings_only=true", "model.running_mean=true", words)
    changed = gappy.copy()
    changed.iloc[[99, 102]] += 5
    first, second = (wide(trained.predict(table))["a"].iloc[100] for table in (gappy, changed))
    assert (abs(first - second) > 1e-6) == remembers


@pytest.mark.draws
def test_a_spike_and_an_offset_of_two_days_come_first_among_the_suspects(folder):
    truth = air(300, seed=1)
    table = without(truth, slice(10, 20), "a")
    table.iloc[60, 1] += 30
    table.iloc[150:198, 4] += 10
    table.to_csv("air.csv")
    command("predict", f"run_dir={folder}", "series=air.csv", "suspects=suspects.csv", "top=49", "plot=filled.png")
    found = pd.read_csv("suspects.csv", parse_dates=["time"])
    assert list(found.columns) == ["time", "node", "value", "expected", "score"]
    faults = [(truth.index[60], "b"), *((time, "e") for time in truth.index[150:198])]
    assert (found["time"][0], found["node"][0]) == faults[0] and found["score"].is_monotonic_decreasing
    assert sorted(zip(found["time"], found["node"], strict=True)) == faults
    assert found["expected"].tolist() == pytest.approx(
        [truth.at[x] for x in zip(found["time"], found["node"], strict=True)], abs=3
    )
    assert Path("filled.png").stat().st_size > 10_000


def test_several_variables_and_covariates_are_read_and_a_place_joins_from_the_table_of_nodes():
    random, table = np.random.default_rng(0), air(200).stack().rename("pm").rename_axis(["time", "node"]).reset_index()
    table["ozone"] = random.normal(50, 10, len(table))
    table["smog"] = 2 * table["ozone"] + random.normal(size=len(table))
    known = pd.DataFrame({"time": air(200).index, "wind": random.normal(size=200)})
    past = pd.DataFrame({"time": air(200).index, "rain": random.normal(size=200)})
    places = pd.concat([PLACES, pd.DataFrame({"node": ["park"], "x": [2.5], "y": [0.0]})])
    with pytest.warns(UserWarning, match="park.*estimated from the neighbours"):
        model = graphmamba.fit(table, *SMALL, "dataset.targets=[pm,smog]", nodes=places, known=known, past=past)
    filled = model.predict(without(table, slice(300, 420), "smog"), known=known, past=past)
    assert filled["value"].notna().all() and len(filled) == 200 * 7 * 2
    smog = filled.query("variable == 'smog' and node != 'park'")["value"].to_numpy()
    assert np.abs(smog - table["smog"])[300:420].mean() < 5  # it varies by 20, and only ozone tells how
    with pytest.raises(DataError, match="known=<file>"):
        model.predict(table, past=past)


def test_awkward_sensors_on_uneven_steps_get_finite_values():
    table = air(120).assign(a=5.0, b=np.nan, c=np.arange(120) % 7 == 0).astype(float).mask(np.eye(120, 6, -40) > 0)
    table.index = pd.Index(np.random.default_rng(0).uniform(0.1, 3, 120).cumsum(), name="time")
    with warnings.catch_warnings(action="ignore"):
        value = wide(graphmamba.fit(table, *SMALL, "refit=true", "model.update=gru").predict(table))
    assert np.isfinite(value).all(axis=None) and value["a"].to_numpy() == pytest.approx(5, abs=0.01)


def test_a_model_goes_on_with_other_nodes_and_a_shorter_file(folder, trained):
    table, places = air(100).rename(columns={"a": "z"}), PLACES.replace("a", "z")
    further = graphmamba.fit(table, *SMALL, f"init_from={folder}", "optimizer.lr=1e-12", nodes=places).model
    assert further.metadata.seasons == trained.model.metadata.seasons
    torch.testing.assert_close(further.head.state_dict(), trained.model.head.state_dict())
    new, old = (x.node_embedding[[x.metadata.nodes.index(name) for name in "bcdef"]] for x in (further, trained.model))
    torch.testing.assert_close(new, old)


def test_interpolation_by_the_same_command_is_that_of_pandas():
    table = without(air(60)[["a"]], slice(10, 20), "a")
    with warnings.catch_warnings(action="ignore"):
        value = wide(graphmamba.fit(table, *QUIET, "model=interpolation").predict(table))
    assert value.to_numpy() == pytest.approx(table.interpolate().to_numpy(), abs=1e-3)


def test_wrong_input_is_refused_with_its_cause(folder, trained):
    air(30).to_csv("air.csv")
    words = "predict", f"run_dir={folder}", "series=air.csv"
    assert "suspects=<file>" in refusal(*words, "top=3")
    assert "air.csv" in refusal(*words, "suspects=air.csv")
    assert not Path("filled.csv").exists()
    with pytest.raises(DataError, match="which were not linked"):
        graphmamba.fit(air(30), *QUIET, "model=neighbours", "dataset.neighbours=1", nodes=PLACES).predict(
            air(30), pd.DataFrame({"source": ["a"], "target": ["f"]})
        )
    with pytest.raises(SettingError, match=r"ridge does not read dataset\.known"):
        graphmamba.fit(air(30), *QUIET, "model=ridge", known=air(30)[["a"]].rename(columns={"a": "wind"}))
    with pytest.raises(SettingError, match="seasons has 24"):
        graphmamba.fit(air(30), *SMALL, "task.seasons=[4,24]")
    with pytest.raises(SettingError, match='left_out names "z"'):
        graphmamba.fit(air(30), *SMALL, "task.left_out=[z]")
    with pytest.raises(DataError, match="too few"):
        graphmamba.fit(air(10), *SMALL)
