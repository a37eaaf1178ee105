"""Quantities as labels, on data whose answer is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torchmetrics.functional import r2_score

import graphmamba
from graphmamba.errors import SettingError
from tests.commands import QUICK, TINY, command, metrics, refusal, train

REGRESSION = "task.objective=regression", "trainer.progress_bar=false"


@pytest.fixture
def town(tmp_path, monkeypatch):
    """A price is a sum over a house and its two neighbours, on top of a billion. A rent is not linear in the age."""
    monkeypatch.chdir(tmp_path)
    size, age = np.random.default_rng(0).normal(size=(2, 200))
    names = [f"h{k:03}" for k in range(200)]
    price, rent = 1e9 + size + np.roll(size, 1) + np.roll(size, -1), 0.01 * age**2
    split = np.array(["train", "train", "train", "val", "test"])[np.arange(200) % 5]
    houses = pd.DataFrame({"node": names, "size": size, "age": age, "price": price, "rent": rent, "split": split})
    houses.loc[:19, "rent"] = np.nan
    return houses, pd.DataFrame({"source": names, "target": np.roll(names, 1)})


def test_two_targets_come_back_in_their_units_beside_the_baselines(town, tmp_path):
    houses, streets = town
    houses.to_csv("houses.csv", index=False, sep=";", decimal=",")
    streets.to_csv("streets.csv", index=False)
    files = "dataset=graph_csv", "dataset.nodes=houses.csv", "dataset.edges=streets.csv", "dataset.label=[price,rent]"
    model = "model.history=single", "model.self_path=true", "model.head_blocks=1", "model.dropout=0"
    result = train(tmp_path / "run", *files, *model, *REGRESSION, "trainer.max_epochs=50", "optimizer.lr=0.02")
    command("predict", "run_dir=run", "out=out.csv")
    table, tested = pd.read_csv("out.csv"), houses["split"] == "test"
    assert (
        list(table.columns) == ["node", "prediction_price", "prediction_rent"] and table["prediction_rent"].min() >= 0
    )

    test, references = result["test"], result["references"]["test"]
    for name in ("price", "rent"):
        rows = tested & houses[name].notna()
        predicted, true = table[f"prediction_{name}"][rows], houses[name][rows]
        assert test[f"mae_{name}"] == pytest.approx((predicted - true).abs().mean(), rel=1e-3, abs=1e-6)
        centred = (torch.tensor(x.to_numpy() - true.mean()) / true.std() for x in (predicted, true))
        assert 0.8 < test[f"r2_{name}"] == pytest.approx(float(r2_score(*centred)), rel=1e-3)
        mean = houses[name][houses["split"] == "train"].mean()
        assert references["mean"][f"rmse_{name}"] == pytest.approx(((true - mean) ** 2).mean() ** 0.5, rel=1e-4)
    assert test["mae"] == pytest.approx((test["mae_price"] + test["mae_rent"]) / 2)
    assert references["ridge"]["r2_price"] > 0.999 and references["ridge"]["r2_rent"] < 0.2
    assert result["targets"]["rent"] == {"train": 108, "val": 36, "test": 36}


def test_a_far_label_is_named_and_a_listed_one_is_unknown(town, tmp_path):
    houses, streets = town
    houses.loc[30, "price"] = -999
    settings = "dataset=graph_csv", "dataset.label=price", "task.select_by=r2", *REGRESSION, *QUICK
    with pytest.warns(UserWarning, match='Node "h030" has the label -999 for "price"'):
        fitted = graphmamba.fit(houses, *settings, edges=streets)
    assert fitted.predict(houses, streets)["prediction"].sub(1e9).abs().max() < 10
    graphmamba.fit(houses, *settings, "dataset.missing_labels=[-999]", edges=streets, run_dir="listed")
    assert metrics(tmp_path / "listed")["targets"]["price"]["train"] == 119


def test_a_graphs_quantity_is_learned_and_compared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    xs = [torch.randn(4 + k % 3, 1) for k in range(100)]
    graphs = [Data(x, torch.randint(4, (2, 5)), y=500 + 100 * x.abs().mean()) for x in xs]
    table = graphmamba.fit(graphs, *REGRESSION, "trainer.max_epochs=25", run_dir="runs/a").predict(graphs)
    result = metrics(tmp_path / "runs/a")
    assert result["test"]["rmse"] < 0.7 * min(scores["rmse"] for scores in result["references"]["test"].values())
    assert list(table.columns) == ["graph", "prediction"]
    assert np.corrcoef(table["prediction"], [graph.y for graph in graphs])[0, 1] > 0.8
    command("compare", "runs=runs")
    assert pd.read_csv("report/summary.csv").loc[0, ["metric", "better"]].tolist() == ["mae", "lower"]


def test_the_labels_decide_the_objective_unless_it_is_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = Data(torch.randn(200, 2), torch.randint(200, (2, 300)), y=torch.randint(1000, 1040, (200,)))
    assert graphmamba.fit(data, *QUICK, "task.objective=classification").predict(data).shape[1] > 30
    table = graphmamba.fit(data, *QUICK, "task.batch_size=64", run_dir="run").predict(data)
    assert list(table) == ["node", "prediction"] and table["prediction"].between(1000, 1040).all()
    assert metrics(tmp_path / "run")["selected_by"] == "loss"
    with pytest.raises(SettingError, match="are for classes"):
        graphmamba.fit(data, *REGRESSION, "task.consistency=1")
    assert "are classes" in refusal("train", *TINY, "task.objective=regression")
    assert "needs task.objective=regression" in refusal("train", *TINY, "task.select_by=r2")


def test_changing_quantities_over_a_series_are_learned_from_its_readings(tmp_path):
    readings = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=list("abcd"))
    readings.insert(0, "time", pd.date_range("2024-01-01", periods=200, freq="h"))
    long = readings.melt("time", var_name="node")
    labels = long[["node", "time"]].assign(load=300 + 20 * long["value"], wear=long["value"].abs())
    settings = (
        "task=temporal_node",
        "dataset.label=[load,wear]",
        "trainer.max_epochs=4",
        "task.dropout=0",
        "model.num_layers=1",
        "optimizer.lr=0.01",
    )
    fitted = graphmamba.fit(readings, *settings, *REGRESSION, labels=labels, run_dir=tmp_path)
    result = metrics(tmp_path)
    assert result["test"]["r2_load"] > 0.8 and result["test"]["r2_wear"] > 0.5
    # Each node is standardised by its own 140 readings, whose mean and deviation err by 1/140 + 1/280 of the variance.
    assert result["references"]["test"]["ridge"]["r2_load"] > 0.97
    latest = readings.iloc[-1, 1:].to_numpy(float)
    assert fitted.predict(readings)["prediction_load"].to_numpy() == pytest.approx(300 + 20 * latest, abs=15)


def test_changing_quantities_over_events_are_scored_and_streamed(tmp_path):
    source = np.random.default_rng(0).geometric(0.3, 600).clip(max=6)
    events = pd.DataFrame({"source": source, "target": source + 10, "time": np.arange(600) / 20})
    labels = events.groupby(["source", events["time"] // 1]).size().rename("label").rename_axis(["node", "time"])
    settings = "dataset=events", "task=temporal_node", *REGRESSION, "trainer.max_epochs=20", "optimizer.lr=0.02"
    fitted = graphmamba.fit(events, *settings, "dataset.period=1", labels=labels.reset_index(), run_dir=tmp_path)
    assert metrics(tmp_path)["test"]["mae"] < metrics(tmp_path)["references"]["test"]["mean"]["mae"]
    predicted = fitted.predict(events).set_index("node")["prediction"]
    assert predicted["1"] > 4 > predicted["5"] >= 0
