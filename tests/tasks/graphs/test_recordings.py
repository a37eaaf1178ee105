"""``task=recording``. What every task promises is in ``test_contract.py``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import graphmamba
from data_pipelines.errors import DataError
from graphmamba.tasks import RecordingPredictor
from tests.commands import QUICK, command, metrics, refusal, train

SMALL = (*QUICK, "model.hidden_channels=8", "task.embedding=8", "plot=false")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def uneven(count=20, label=lambda k: torch.tensor([k % 2])):
    """They differ in their nodes, edges and steps, and have gaps. Every third has uneven times."""
    torch.manual_seed(0)
    found = []
    for k in range(count):
        nodes, steps = 1 + k % 5, 1 + k % 7 * 2
        x = torch.randn(nodes, steps, 2)
        x[1:][torch.rand(nodes - 1, steps, 2) < 0.2] = torch.nan
        time = (torch.rand(steps) + 0.5).cumsum(0) if k % 3 == 0 else torch.arange(steps)
        found.append(Data(x, torch.randint(nodes, (2, k % 6)), torch.rand(k % 6, 1), label(k), time=time))
    return found


def as_tables(graphs):
    series = pd.concat(
        pd.DataFrame(data.x.flatten(0, 1), columns=["u", "v"][: data.x.shape[2]]).assign(
            recording=f"r{k:03}",
            node=np.arange(len(data.x)).repeat(data.x.shape[1]),
            time=np.tile(data.time, len(data.x)),
        )
        for k, data in enumerate(graphs)
    )
    ends = [(f"r{k:03}", *pair) for k, data in enumerate(graphs) for pair in data.edge_index.T.tolist()]
    labels = pd.DataFrame({"recording": series["recording"].unique(), "label": [data.y.item() for data in graphs]})
    return series.reset_index(drop=True), pd.DataFrame(ends, columns=["recording", "source", "target"]), labels


def chance(model, data):
    return model.predict(data)["probability_1"].to_numpy()


def ring_waves(count):
    """A wave runs round four nodes, with their edges or against them. Which node is where is drawn anew each time."""
    random, found = np.random.default_rng(0), []
    for k in range(count):
        order, steps = torch.tensor(random.permutation(4)), torch.arange(8 + k // 2 % 3)
        phase = steps / 6 + (-1) ** k * order.argsort()[:, None] / 4 + random.random()
        edges = torch.stack([order, order.roll(-1)])
        found.append(Data(torch.sin(2 * torch.pi * phase)[..., None], edges, y=torch.tensor([k % 2]), time=steps))
    return found


def test_the_direction_of_a_wave_is_learned_from_files_and_from_the_edges_alone():
    graphs, labels = ring_waves(120), np.arange(40) % 2
    new_series, new_edges, _ = as_tables(graphs[80:])
    for name, table in zip(
        ("s", "e", "l", "new_s", "new_e"), (*as_tables(graphs[:80]), new_series, new_edges), strict=True
    ):
        table.to_csv(f"{name}.csv", index=False)
    files = "dataset=recordings", "dataset.series=s.csv", "dataset.edges=e.csv", "dataset.labels=l.csv"
    train(Path("run"), *files, "trainer.max_epochs=12", "trainer.progress_bar=false", "plot=false")
    command("predict", "run_dir=run", "series=new_s.csv", "edges=new_e.csv", "out=scores.csv")
    assert (pd.read_csv("scores.csv")["prediction"] == labels).mean() > 0.9
    turned = new_edges.rename(columns={"source": "target", "target": "source"})
    assert (graphmamba.load("run").predict(new_series, turned)["prediction"] == labels).mean() < 0.1
    assert "Give these their edges too" in refusal("predict", "run_dir=run", "series=new_s.csv", "out=none.csv")
    assert not Path("none.csv").exists()


def untrained(graphs, *settings):
    """A predictor with random weights."""
    return RecordingPredictor(graphmamba.build(graphs, *settings).model.eval(), {})


@pytest.mark.filterwarnings("ignore:These steps are usually", "ignore:This model does not read edge_attr")
@pytest.mark.parametrize("settings", ["", "model.update=gru task.patch=3", "model.both_ways=true", "model=gcn"])
def test_no_companion_no_padding_and_no_order_of_nodes_changes_a_score(settings):
    graphs = uneven()
    model = untrained(graphs, *settings.split())
    together = chance(model, graphs)
    assert len(set(together)) == len(graphs)
    np.testing.assert_allclose([chance(model, data)[0] for data in graphs], together, atol=1e-5)

    def padded_and_renumbered(data):
        x = torch.cat([data.x.flip(0), torch.full((len(data.x), 2, 2), torch.nan)], 1)
        time = torch.cat([data.time, data.time[-1] + torch.tensor([1, 2])]) + 100.0
        return Data(x, len(x) - 1 - data.edge_index, data.edge_attr, time=time)

    np.testing.assert_allclose(chance(model, list(map(padded_and_renumbered, graphs))), together, atol=1e-4)


def test_times_count_and_even_ones_equal_none():
    model, data = untrained(uneven()), uneven()[4]
    even, untimed, paused = (
        data.clone().update({"time": x}) for x in (data.time, None, data.time + 9 * (data.time > 4))
    )
    assert chance(model, even) == chance(model, untimed) != pytest.approx(chance(model, paused))
    with pytest.warns(UserWarning, match="usually 1000 apart"):
        model.predict(data.clone().update({"time": 1000 * data.time}))
    with pytest.warns(UserWarning, match="Recording 0 has .* far outside"):
        assert np.isfinite(chance(model, data.clone().update({"x": 1e30 * data.x})))


def test_tables_and_a_list_train_the_same_model():
    graphs = [Data(data.x, data.edge_index, y=data.y, time=data.time.double()) for data in uneven()]
    series, edges, labels = as_tables(graphs)
    with pytest.warns(UserWarning, match="has no edges"):
        of_tables = graphmamba.fit(series.sample(frac=1), *SMALL, task="recording", edges=edges, labels=labels)
        scores = of_tables.predict(series[series.columns[::-1]], edges)["probability_1"]
    np.testing.assert_allclose(scores, chance(graphmamba.fit(graphs, *SMALL), graphs), atol=1e-4)
    with pytest.raises(DataError, match='no column "v", which the model reads'):
        of_tables.predict(series.drop(columns="v"), edges)


def test_a_label_that_says_which_node_is_active_is_learned_by_name():
    random, names = np.random.default_rng(0), list("abc")
    values = random.normal(size=(60, 5, 3)) + 3 * np.eye(3)[np.arange(60) % 3, None]
    series = pd.DataFrame(values.reshape(-1, 3), columns=names).assign(recording=np.arange(300) // 5, time=range(300))
    labels = pd.DataFrame({"recording": range(60), "label": names * 20, "patient": range(60)})
    series["patient"] = series["recording"]
    model = graphmamba.fit(
        series, "dataset.group=patient", task="recording", labels=labels, run_dir="run", max_epochs=6
    )
    assert metrics(Path("run"))["test"]["accuracy"] > 0.9
    swapped = model.predict(series[:5].rename(columns={"a": "c", "c": "a"}))
    assert swapped["prediction"].tolist() == ["c"]
    with pytest.warns(UserWarning, match='knows its nodes by name, and not "A"'):
        model.predict(series[:5].rename(columns={"a": "A"}))
    with pytest.raises(DataError, match="trained without edges"):
        model.predict(series[:5], pd.DataFrame({"source": ["a"], "target": ["b"]}))

    # Training had one length and no gap. Neither a far longer recording nor its gaps may unsettle the model.
    longer = pd.concat([series[10:15]] * 8).assign(time=range(40)).assign(a=lambda x: x["a"].where(x["time"] % 3 > 0))
    assert model.predict(longer.assign(patient="new"))["prediction"].tolist() == ["c"]


@pytest.mark.parametrize(
    ("label", "columns"),
    [
        (lambda k: torch.tensor([[k % 2, k % 3 > 0]]).float(), ["probability_0", "probability_1"]),
        (lambda k: torch.tensor([1000 + k / 7]), ["prediction"]),
    ],
)
def test_labels_may_be_flags_or_quantities(label, columns):
    graphs = uneven(30, label)
    table = graphmamba.fit(graphs, *SMALL).predict(graphs).drop(columns="graph")
    assert list(table.columns) == columns
    assert table.stack().between(*((990, 1015) if columns == ["prediction"] else (0, 1))).all()


def test_new_recordings_of_a_known_patient_stay_in_that_patients_part():
    graphs = [data.update({"group": f"p{k // 2 % 10}"}) for k, data in enumerate(uneven(40))]
    graphmamba.fit(graphs[:20], *SMALL, run_dir="first")
    graphmamba.fit(graphs[20:], *QUICK, "dataset.split=1", init_from="first", run_dir="second")
    first, second = (metrics(Path(name))["groups"] for name in ("first", "second"))
    assert first == second and list(map(len, first.values())) == [6, 2, 2]
    with pytest.raises(DataError, match='group "p7" has recordings in train and in test'):
        graphmamba.fit(graphs[:20], splits=(range(15), range(15, 20)))


def test_long_recordings_are_read_in_patches():
    graphs = [Data(torch.randn(2, 500 + k, 1), torch.tensor([[0], [1]]), y=torch.tensor([k % 2])) for k in range(10)]
    task = graphmamba.build(graphs)
    assert task.model.metadata.patch == 8 and task.eval().inputs(torch.tensor([0])).values.shape == (2 * 63, 8, 1)
    cut = [task.train().inputs(torch.tensor([0])).values.flatten() for _ in range(20)]
    assert len({int(x.isfinite().int().argmax()) for x in cut}) > 3  # training starts them at several places
    assert all(x[x.isfinite()].equal(task.data.graphs.values[:1000, 0]) for x in cut)
