"""Alerts on series whose faults are known."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from safetensors.torch import load_file
from scipy.signal import lfilter

import graphmamba
from data_pipelines.errors import DataError
from graphmamba.errors import SettingError
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.forecast.alerts.thresholds import rate_of, thresholds_for
from tests.commands import command, refusal

pytestmark = pytest.mark.filterwarnings("ignore")
NETWORK = "trainer.max_epochs=1", "task.batches_per_epoch=2", "model.hidden_channels=8"


def field(steps, nodes=6, seed=0):
    """Sensors that read one daily wave and one weather, each with noise of its own."""
    rng, times = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=steps, freq="h", name="time")
    shared = 10 * np.sin(np.arange(steps) * np.pi / 12) + lfilter([1], [1, -0.95], rng.standard_normal(steps))
    values = 50 + shared[:, None] * np.linspace(0.8, 1.2, nodes) + rng.standard_normal((steps, nodes))
    return pd.DataFrame(values, times, list("abcdefghijkl"[:nodes]))


def fit(table, folder, *settings):
    quiet = "plot=false", "test=false", "trainer.progress_bar=false"
    return graphmamba.fit(table, *quiet, *settings, run_dir=folder / "run")


@pytest.fixture(scope="module")
def ridge(tmp_path_factory):
    return fit(field(400), tmp_path_factory.mktemp("ridge"), "model=ridge")


def pairs(alerts, kind):
    chosen = alerts[alerts["kind"] == kind]
    return [
        (node, (time - pd.Timestamp("2024")) // pd.Timedelta("1h")) for node, time in chosen[["node", "time"]].values
    ]


def test_each_fault_raises_one_alert_while_it_lasts_and_a_shared_change_blames_no_sensor(ridge):
    table = field(800)
    table.iloc[420, 0] += 20
    table.iloc[470:500, 1] = table.iloc[470, 1]
    table.iloc[540:570, 2] += np.linspace(0, 20, 30)
    table.iloc[620:640, 3] = -999
    table.iloc[720:740] += 25
    alerts = ridge.suspects(table, false_alarms=0.1, start=table.index[400])
    (a, spike), (b, stuck), (c, drift), (d, code) = pairs(alerts, "sensor")
    assert (a, b, c, d, spike, code) == (*"abcd", 420, 620) and 470 < stuck < 480 and 540 < drift < 560
    assert {node for node, step in pairs(alerts, "area") if 720 <= step < 723} == set(table.columns)
    assert alerts["value"].tolist() == [table.at[x.time, x.node] for x in alerts.itertuples()]


def test_a_sensor_that_has_read_nonsense_is_soon_judged_as_before(ridge):
    table = field(520)
    table.iloc[420:440, 0] = -999
    table.iloc[510, 0] += 25
    alerts = pairs(ridge.suspects(table, false_alarms=1, start=table.index[400]), "sensor")
    assert [step for node, step in alerts if node == "a"] == [420, 510]


def test_sound_sensors_raise_alerts_at_the_set_rate(ridge):
    table = field(400 + 720, 12, seed=1)
    alerts = ridge.suspects(table, false_alarms=4, start=table.index[400])
    assert 0.5 < len(pairs(alerts, "sensor")) / (4 * 12) < 1.5


@pytest.mark.parametrize(
    "settings", [None, (*NETWORK, "task.serving=state", "dataset.horizon=2")], ids=["zero", "state"]
)
def test_a_stream_that_restarts_at_each_step_raises_the_alerts_of_the_file_and_forecasts_as_without(settings, tmp_path):
    table, path = field(117, 4), tmp_path / "state"
    model = graphmamba.pretrained() if settings is None else fit(table, tmp_path, *settings)
    table.iloc[111:, 0] += 60
    table.iloc[112], table.iloc[115, 1], table.iloc[116, 2] = np.nan, np.nan, -50
    table = table.drop(table.index[113])
    stream, plain = (model.stream(history=table[:110], false_alarms=x) for x in (1, None))
    alerts = [stream.alerts]
    for time, readings in table[110:].iterrows():
        assert_frame_equal(stream.update(time, readings), plain.update(time, readings))
        assert stream.scores["value"].tolist() == readings.dropna().tolist() or readings.isna().all()
        alerts.append(stream.alerts)
        stream.save(path)
        stream = model.stream(path)
    expected = model.suspects(table, false_alarms=1, start=table.index[110])
    assert {("a", 111), ("c", 116)} <= set(pairs(expected, "sensor"))
    assert_frame_equal(pd.concat(alerts, ignore_index=True), expected, atol=2e-3, check_dtype=False)


def test_a_stream_keeps_no_more_of_ten_times_the_history(ridge, tmp_path, monkeypatch):
    monkeypatch.setattr("graphmamba.tasks.series.forecast.alerts.monitor.CALIBRATED_STEPS", (100, 100))
    table, shapes = field(3000), []
    for history in (table[-300:], table):
        ridge.stream(history=history, false_alarms=1).save(tmp_path / "state")
        shapes.append({name: x.shape for name, x in load_file(tmp_path / "state").items()})
    assert shapes[0] == shapes[1]


def test_a_fault_stays_in_the_scores_and_is_not_raised_again_by_a_steps_later_snapshots(ridge):
    table = field(203)
    table.iloc[200:, 0] += 40
    stream = ridge.stream(history=table[:200], false_alarms=0.1)
    stream.update(table.index[200], table.iloc[200, :5])
    assert pairs(stream.alerts, "sensor") == [("a", 200)]
    for time, readings in ((table.index[200], table.iloc[200, 5:]), *table[201:].iterrows()):
        stream.update(time, readings)
        assert stream.alerts.empty and stream.scores["kind"].tolist() == ["sensor", *["sound"] * 5]


def test_a_slight_alert_does_not_hide_a_gross_fault_soon_after_it(ridge):
    table = field(230)
    table.iloc[[220, 226], 0] += [6, 200]
    alerts = ridge.suspects(table, false_alarms=2, start=table.index[200])
    assert [step for node, step in pairs(alerts, "sensor") if node == "a"] == [220, 226]


def test_an_alert_at_a_mistyped_time_silences_no_earlier_one_and_a_refused_snapshot_changes_nothing(ridge):
    table = field(201)
    table.iloc[200, 0] += 100
    stream, untouched = (ridge.stream(history=table[:200], false_alarms=1) for _ in range(2))
    stream.update(table.index[200] + pd.Timedelta(days=1), table.iloc[200])
    assert pairs(stream.alerts, "sensor") == [("a", 224)]
    with pytest.raises(DataError):
        stream.update(table.index[200], {"a": "high", "b": 1})
    for each in (stream, untouched):
        each.update(table.index[200], table.iloc[200])
    assert pairs(stream.alerts, "sensor") == [("a", 200)]
    assert_frame_equal(stream.scores, untouched.scores, atol=2e-3)


def test_a_new_sensor_is_judged_once_it_has_shown_what_is_usual(ridge, monkeypatch):
    table = field(300, 7)
    table.iloc[:200, 6] = np.nan
    table.iloc[[205, 290], 6] += 100
    assert pairs(ridge.suspects(table, false_alarms=0.2, start=table.index[200]), "sensor") == [("g", 290)]

    monkeypatch.setattr("graphmamba.tasks.series.forecast.alerts.scanner.WARM_UP", 2)
    stream, judged = ridge.stream(history=table.iloc[:200, :6], false_alarms=1), []
    for time, readings in table[200:203].iterrows():
        stream.update(time, readings)
        judged.append(stream.scores["sensor_score"].notna().sum())
    assert judged == [6, 6, 7]


def test_each_variable_is_compared_with_its_own_kind(tmp_path):
    speed, flow = field(240, 4), 100 * field(240, 4, seed=1)
    trained = fit(pd.concat({"speed": speed.stack(), "flow": flow.stack()}, axis=1).rename_axis(["time", "node"])
                  .reset_index(), tmp_path, "model=ridge", "dataset.targets=[speed,flow]")  # fmt: skip
    flow.iloc[220, 1] += 4000
    speed.iloc[230:] += 40
    table = pd.concat({"speed": speed.stack(), "flow": flow.stack()}, axis=1).rename_axis(["time", "node"])
    alerts = trained.suspects(table.reset_index(), false_alarms=0.1, start=speed.index[200])
    assert alerts[["node", "variable", "kind"]].values.tolist() == [
        ["b", "flow", "sensor"],
        *([node, "speed", "area"] for node in "abcd"),
    ]


def test_the_command_writes_the_alerts_of_the_whole_file_and_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = field(110, 3)
    table.iloc[100, 1] += 100
    table.to_csv("readings.csv")
    command("predict", "series=readings.csv", "suspects=alerts.csv", "false_alarms=0.1")
    assert pairs(pd.read_csv("alerts.csv", parse_dates=["time"]), "sensor") == [("b", 100)]
    assert (tmp_path / "alerts.png").read_bytes().startswith(b"\x89PNG") and (tmp_path / "forecast.csv").exists()

    for words, cause in {
        "false_alarms=1": "are for suspects=",
        "suspects=b.csv false_alarms=0": "greater than 0",
        "suspects=b.csv false_alarms=100": "Choose less than 28.8",
        "suspects=b.csv start=2025-01-01": "must be after",
        "suspects=b.csv start=soon": "not a time",
        "suspects=b.csv start=2024-01-03": "the history has 40",
        "suspects=b.csv plot=b.png": "both name",
        "suspects=readings.csv": "would overwrite an input",
    }.items():
        assert cause in refusal("predict", "series=readings.csv", "out=c.csv", *words.split())
    assert not list(tmp_path.glob("[bc].*"))


def test_alerts_need_a_rate_and_a_history(ridge):
    with pytest.raises(SettingError, match="needs history"):
        ridge.stream(false_alarms=1)
    with pytest.raises(SettingError, match="raises no alerts"):
        ridge.stream().alerts  # noqa: B018


@pytest.mark.parametrize(
    ("period", "given", "rate"),
    [("h", 1, 1 / 720), ("5min", None, 1 / 8640), ("D", None, 1 / 200), ("D", 1, 1 / 30), (1.0, 2, 1 / 500)],
)
def test_a_month_has_thirty_days_or_a_thousand_numbered_steps(period, given, rate):
    assert rate_of(given, Clock(period, None, True, 0, False, False)) == pytest.approx(rate)


def test_exponential_log_odds_get_the_threshold_of_their_closed_form_also_among_faults():
    odds = torch.empty(5000, 20, 2).exponential_()
    assert thresholds_for(odds, 1 / 720).tolist() == pytest.approx([math.log(720), math.log(4 * 720)], abs=0.25)
    odds[::720, :, 0] = 50  # as many faults as false alarms
    assert thresholds_for(odds, 1 / 720)[0] == pytest.approx(math.log(720), abs=0.6)
