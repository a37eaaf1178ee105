from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.tasks.series.forecast.serving import forecast_after
from tests.commands import QUICK_SERIES, command, refusal

NAMES = list("abcdef")
ROADS = pd.DataFrame({"source": list("ace"), "target": list("bdf")})


def readings(steps=300):
    """b, d and f repeat a, c and e five steps later. Those are noise."""
    noise = np.random.default_rng(0).normal(size=(steps + 5, 3))
    values = np.stack([noise[5:], noise[:-5]], 2).reshape(steps, 6)
    return pd.DataFrame(50 + 4 * values, pd.date_range("2024-01-01", periods=steps, freq="h", name="time"), NAMES)


@pytest.mark.draws
def test_the_command_names_the_neighbour_that_is_copied_five_steps_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = readings(600)
    settings = "preset=look_back", "task.anchor=none", "task.calendar=false", "trainer.max_epochs=5", "plot=false"
    model = "model.num_layers=1", "model.hidden_channels=16", "model.d_conv=6", "optimizer.lr=0.02"
    graphmamba.fit(table, *settings, *model, "dataset.horizon=1", edges=ROADS, run_dir="run")
    table.iloc[-5, 2] = 56
    table.to_csv("latest.csv")
    given = "run_dir=run", "series=latest.csv", "explain=why.csv"
    command("predict", *given, "explain_nodes=[d,a]", "top=3")
    why = pd.read_csv("why.csv", parse_dates=["time"])
    assert list(why) == ["node", "source", "time", "influence"] and why["node"].tolist() == list("dddaaa")
    assert why.loc[0, ["source", "time"]].tolist() == ["c", table.index[-5]]
    assert why.loc[0, "influence"] == pytest.approx(6, rel=0.4)
    assert why.loc[0, "influence"] > 3 * abs(why.loc[1, "influence"])
    assert len(pd.read_csv("why_delta.csv")) == 2 * 12 and (tmp_path / "why.png").stat().st_size > 10_000

    assert "both name why.png" in refusal("predict", *given, "plot=why.png")
    assert 'no node "g"' in refusal("predict", *given, "explain_nodes=[g]")
    assert "goes with explain=" in refusal("predict", *given[:2], "top=3")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "settings",
    [
        ["task.seasons=[24,72]", "model.aggr=attention"],
        ["task.serving=state", "model.num_layers=2", "task.quantiles=[0.1,0.9]"],
        ["model=ridge"],
    ],
)
def test_influences_are_those_of_finite_differences_although_readings_are_missing(settings, tmp_path, monkeypatch):
    table = readings()
    trained = graphmamba.fit(table, *QUICK_SERIES, "dataset.horizon=2", *settings, edges=ROADS, run_dir=tmp_path)
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    table.iloc[-20:, 4] = np.nan
    found = trained.explain(table, nodes=["b"], top=4)

    model, series = trained.prepare(table)
    if model.reader is not None:  # an explanation holds each node's level and spread fixed
        read, origin = model.reader.read, torch.tensor([len(table) - 1])
        sample = read(series, origin, torch.arange(2)[None], None, None).sample
        monkeypatch.setattr(model.reader, "read", lambda *given: replace(read(*given), sample=sample))
    usual = table[-(len(table) if model.carries_state else model.history + 1) :].mean()
    assert len(found.influence) == 4
    for _, source, time, influence in found.influence.itertuples(index=False):
        nudge = torch.zeros_like(series.values)
        nudge[table.index.get_loc(time), NAMES.index(source)] = 0.01
        up, down = (forecast_after(model, replace(series, values=series.values + x)) for x in (nudge, -nudge))
        slope = (up - down)[:, 1, 0, 0].mean().item() / 0.02
        assert influence == pytest.approx(slope * (table.loc[time, source] - usual[source]), rel=0.05)

    assert found.delta["time"].nunique() == (len(table) if model.carries_state else 12 * (model.network is not None))
    if "model.aggr=attention" in settings:
        assert set(found.attention["source"]) == {"a", "b"} and found.attention["weight"].sum() == pytest.approx(1)


def test_a_model_without_a_gradient_is_refused(tmp_path):
    trained = graphmamba.fit(readings(), "model=seasonal", run_dir=tmp_path)
    with pytest.raises(SettingError, match="model=seasonal has none"):
        trained.explain(readings())


def followers():
    """Each of 150 followers has one leader, and its label is the leader's mood."""
    random, names = np.random.default_rng(0), [f"{kind}{number}" for kind in "fl" for number in range(150)]
    nodes = pd.DataFrame({"node": names, "mood": random.choice([-1, 1], 300), "age": random.normal(size=300)})
    nodes["team"] = random.choice(["red", "blue"], 300)
    nodes["label"] = [*np.where(nodes["mood"][150:] > 0, "glad", "sad"), *[None] * 150]
    return nodes, pd.DataFrame({"source": names[150:], "target": names[:150]})


def test_the_command_names_the_neighbours_feature_that_decides_a_label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes, edges = followers()
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    data = "dataset=graph_csv", "dataset.nodes=nodes.csv", "dataset.edges=edges.csv", "task.select_by=loss"
    model = "model.num_hops=1", "model.aggr=attention", "model.dropout=0"
    command("train", *data, *model, "trainer.max_epochs=35", "optimizer.lr=0.03", "run_dir=run")
    command("predict", "run_dir=run", "explain=why.csv", "explain_nodes=[f3,f7]", "top=8", "out=labels.csv")
    why, labels = pd.read_csv("why.csv"), pd.read_csv("labels.csv", index_col="node")["prediction"]
    first = why.groupby("node").first()
    assert first[["source", "feature"]].to_numpy().tolist() == [["l3", "mood"], ["l7", "mood"]]
    assert first["output"].tolist() == labels[["f3", "f7"]].tolist() == nodes["label"][[3, 7]].tolist()
    assert (first["influence"] > 0).all() and set(why["feature"]) == {"mood", "age", "team=red", "team=blue"}
    assert pd.read_csv("why_delta.csv")["step"].tolist() == [-2, -1] * 2
    assert pd.read_csv("why_attention.csv").groupby("node")["weight"].sum().tolist() == pytest.approx([1, 1])
    assert (tmp_path / "why.png").stat().st_size > 10_000
    assert "goes with explain=" in refusal("predict", "run_dir=run", "top=3")


@pytest.mark.parametrize("settings", [["model=gcn"], ["task.batch_size=64"], ["model.history=depth"]])
def test_the_influences_on_a_quantity_add_up_to_its_distance_from_that_among_average_nodes(settings, tmp_path):
    nodes, edges = followers()
    nodes = nodes.assign(label=1000 + 50 * nodes["age"]).drop(columns="team")
    words = "dataset=graph_csv", "task.objective=regression", "trainer.max_epochs=2", *settings
    trained = graphmamba.fit(nodes, *words, edges=edges, run_dir=tmp_path)
    found = trained.explain(nodes, edges, nodes=["f3"]).influence
    assert set(found["source"]) == {"f3", "l3"} and set(found["output"]) == {"label"}
    actual, usual = (
        trained.predict(table, edges).set_index("node")["prediction"]["f3"]
        for table in (nodes, nodes.assign(**nodes[["age", "mood"]].mean()))
    )
    assert found["influence"].sum() == pytest.approx(actual - usual, rel=0.05)
