"""Labels that change: over snapshots, on single events, and over a series."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphmamba
from graphmamba.data import DataError
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.events.labels.earlier_labels import earlier_shares
from tests.commands import QUICK, command, metrics, train
from tests.tasks.events.logs import (
    CLOSE,
    LABELLED,
    LOG,
    NAMES,
    READINGS,
    friends,
    served,
    task_on,
)


def test_earlier_shares_worked_by_hand():
    labelled = np.array(list("aab")), np.array([1, 2, 1]), torch.tensor([0, 1, 1])
    shares = earlier_shares(labelled, np.array(list("aac")), np.array([2, 3, 3]), torch.tensor([0.8, 0.2]))
    torch.testing.assert_close(shares, torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.8, 0.2]]))


@pytest.mark.parametrize("kind", LABELLED)
def test_labels_that_stick_to_their_nodes_are_served_with_the_earlier_ones(kind):
    tables, words = LABELLED[kind]
    task, history = task_on(tables, *words), next(iter(tables.values()))
    with torch.no_grad():
        task.calibrate()
        assert task.scores("val")["average_precision"] == pytest.approx(1)
        assert task.reference_scores("val")["without labels"]["average_precision"] < 0.99
    found = served(task).predict(history, labels=tables["labels"])[-16:]
    assert ((found["prediction"] == "bad") == found.iloc[:, 0].isin(NAMES[::5])).all()
    with pytest.warns(UserWarning, match="Give the labels so far"):
        assert not served(task).predict(history)[-16:].equals(found)


@pytest.mark.parametrize("kind", ["events", "series"])
def test_labels_with_decimals_are_quantities_and_a_ridge_that_wins_is_served(kind):
    if kind == "events":
        tables, expected = (
            {"events": LOG, "labels": LOG.assign(label=2 * LOG["amount"] + 0.25)},
            2 * LOG["amount"] + 0.25,
        )
    else:
        readings = pd.concat([READINGS] * 8, ignore_index=True).rename_axis("time")
        labels = (100 + 5 * readings).reset_index().melt("time", var_name="node", value_name="label")
        tables, expected = {"series": readings[NAMES[:1]], "labels": labels[:240]}, 100 + 5 * readings.iloc[-1, :1]
    task = task_on(tables, "task=temporal_node")
    with torch.no_grad():
        task.calibrate()
    found = served(task).predict(next(iter(tables.values())))
    assert found["prediction"].tolist() == pytest.approx(expected.tolist(), abs=1)


def test_a_rare_class_is_predicted_though_it_is_never_the_likeliest_and_the_test_period_lacks_it():
    is_rare = (LOG.index % 20 == 0) & (LOG["time"] < 25)
    task = task_on({"events": LOG, "labels": LOG.assign(label=np.where(is_rare, "fraud", "ok"))}, "task=temporal_node")
    task.outputs = lambda part, quick=False: torch.tensor([[0.01, 0.99], [0.3, 0.7]]).log()[
        1 - task.objective.y[task.objective.parts[part]]
    ]
    task.calibrate()
    assert task.scores("val")["macro_f1"] == task.scores("test")["accuracy"] == 1


def test_labels_over_events_are_learned_from_an_edge_feature_of_earlier_periods(tmp_path):
    events = friends(40, 900, 16)
    flagged = events["target"].str[1:].astype(int) % 5 == 0
    events["amount"] += 3 * flagged
    labels = pd.DataFrame({"node": events["target"], "time": events["time"], "label": np.where(flagged, "bad", "good")})
    labels[labels["time"] > 2][::2].to_csv(tmp_path / "labels.csv", index=False)
    words = (
        f"dataset.labels={tmp_path}/labels.csv",
        "task.activity_features=false",
        "task.steps=2",
        "task.calibrate=false",
        "model.num_layers=1",
    )
    trained = graphmamba.fit(
        events, *LABELLING, "dataset.period=1", *words, "trainer.max_epochs=4", run_dir=tmp_path / "run"
    )
    scores = metrics(tmp_path / "run")["test"]
    assert scores["average_precision"] > 0.8 > 2 * scores["share_rare"]
    predicted = trained.predict(events).set_index("node")["probability_bad"][events["target"][-30:].unique()]
    bad = predicted.index.str[1:].astype(int) % 5 == 0
    assert predicted[bad].mean() > 2 * predicted[~bad].mean()


def test_labels_over_a_series_read_the_readings_up_to_their_time_and_no_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times, values = pd.date_range("2024-01-01", periods=301, freq="h"), np.random.default_rng(0).normal(size=(301, 6))
    pd.DataFrame(values[:-1], times[:-1].rename("time"), list("abcdef")).mask(np.eye(300, 6) > 0).to_csv("s.csv")
    pd.DataFrame({"source": ["a"], "target": ["b"]}).to_csv("e.csv", index=False)
    words = "dataset=csv task=temporal_node dataset.series=s.csv dataset.edges=e.csv dataset.labels=l.csv"
    precision = {}
    for name, rows in {"next": values[1:], "now": values[:-1]}.items():
        labels = pd.DataFrame(rows > 1, times[:-1].rename("time"), pd.Index(list("abcdef"), name="node")).stack()
        labels.rename("label")[::5].to_csv("l.csv")
        small = "model.num_layers=1", "optimizer.lr=0.02"
        precision[name] = train(tmp_path / name, *words.split(), *QUICK, *small)["test"]["average_precision"]
    assert precision["now"] > 0.8 > 0.5 > precision["next"]
    command("predict", "run_dir=now", "series=s.csv")
    assert pd.read_csv("predictions.csv")["prediction"].tolist() == (values[-2] > 1).tolist()


LABELLING = ("dataset=events", "task=temporal_node", "dataset.features=amount", "trainer.progress_bar=false")


@pytest.fixture(scope="module")
def payments(tmp_path_factory):
    """A payment is a fraud if it is large, or if its source's previous one was."""
    log, folder = friends(30, 1200, 1200).assign(time=np.arange(1200)), tmp_path_factory.mktemp("payments") / "run"
    log["amount"] = np.where(log["amount"] > 1, 100, 1)
    log["label"] = np.where((log["amount"] > 1) | (log.groupby("source")["amount"].shift() > 1), "fraud", "fair")
    words = "trainer.max_epochs=8", "optimizer.lr=0.01", "model.num_layers=1"
    return log, graphmamba.fit(log, *LABELLING, *words, labels=log[150:], run_dir=folder), metrics(folder)


def test_a_label_is_learned_from_its_own_event_and_from_earlier_ones(payments):
    log, trained, found = payments
    assert found["test"]["accuracy"] > 0.9 > ((log["amount"] > 1) == (log["label"] == "fraud")).mean()
    test = log["time"] > log["time"][150:].quantile(0.85)
    assert (trained.predict(log)["prediction"] == log["label"])[test].mean() == pytest.approx(found["test"]["accuracy"])


def test_payments_are_scored_on_arrival_as_in_one_pass_and_see_no_simultaneous_one(payments, tmp_path):
    log, trained = payments[0][:100].assign(time=np.arange(100) // 3), payments[1]
    stream = trained.stream()
    scored = [stream.update(log[:94])]
    stream.save(tmp_path / "state.safetensors")
    stream = trained.stream(tmp_path / "state.safetensors")
    scored += [stream.update(event) for event in log[94:].to_dict("records")]
    whole = trained.predict(log[::-1])[::-1].reset_index(drop=True)
    assert_frame_equal(pd.concat(scored, ignore_index=True), whole, **CLOSE)
    alone = trained.predict(log.drop([96, 97]))
    assert_frame_equal(alone.iloc[[96]].set_axis([98]), whole.iloc[[98]], **CLOSE)


def test_a_label_without_an_event_is_refused(payments):
    labels = payments[0].rename(columns={"source": "node"})[["node", "time", "label"]]
    with pytest.raises(DataError, match=r"row 1: the log has no such event .* set dataset.period"):
        graphmamba.fit(payments[0], *LABELLING, labels=labels.assign(time=labels["time"] + 0.5))


@pytest.mark.real_data
def test_the_rule_of_bitcoin_otc_is_the_share_of_negative_ratings_so_far():
    task, found = (
        build_task(RunSettings(**compose_training(["dataset=bitcoin_otc", "task=temporal_node", "model=head"]))),
        [],
    )
    task.scores_of_rule = lambda shares, part: found.append(shares)
    task.reference_scores("val")
    labels, log = task.labels, task.labels.history
    for row in range(0, len(labels.y), 500):
        ratings = log.features[(log.ends[1] == labels.node[row]) & (log.step < labels.step[row]), 0]
        assert float(found[-1][row, 1]) == pytest.approx(int((ratings < 0).sum()) / max(len(ratings), 1))
