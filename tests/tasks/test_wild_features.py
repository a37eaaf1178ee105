"""Wild values, large offsets and units in the features of nodes, graphs, events and labelled series."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.data import Data

import graphmamba
from data_pipelines.events.log import new_log
from data_pipelines.events.user_files import read_events
from data_pipelines.graphs.pyg import Options, from_data, from_graphs, graph_like
from data_pipelines.graphs.user_files import read_graph
from data_pipelines.tables.format import AS_FOUND
from graphmamba.data import DataError
from graphmamba.tasks.snapshots.metadata import EventMetadata
from tests.commands import QUICK

ONE_EPOCH = *QUICK, "trainer.max_epochs=1"
VALUES = np.random.default_rng(0).permutation(np.arange(60.0, 90))
NODES = pd.DataFrame({"node": [f"n{k:02}" for k in range(30)], "speed": VALUES, "label": np.arange(30) % 2})
EDGES = pd.DataFrame({"source": NODES["node"], "target": np.roll(NODES["node"], 1)})
RING = torch.stack([torch.arange(30), torch.arange(30).roll(1)])


def with_speed(value):
    return NODES.assign(speed=NODES["speed"].mask(NODES["node"] == "n07", value))


def pyg(*channels):
    return Data(torch.from_numpy(np.stack(channels, 1)), RING, y=torch.arange(30) % 2)


@pytest.mark.parametrize(("wild", "end"), [(-999, 60), (1e30, 89)])
def test_a_wild_feature_in_training_has_no_part_in_the_scaling(wild, end):
    with pytest.warns(UserWarning, match=f'node "n07" has .* for "speed".* read as {end},'):
        x = read_graph(with_speed(wild), EDGES, robust=True).x[:, 0]
    others = np.delete(VALUES, 7)
    assert x.tolist() == pytest.approx((with_speed(end)["speed"] - others.mean()) / others.std(), abs=1e-6)


def test_heavy_tails_and_rare_flags_are_not_wild():
    random = np.random.default_rng(0)
    nodes = NODES.assign(amount=random.lognormal(5, 1.5, 30), flag=np.arange(30) == 3, empty=np.nan)
    with warnings.catch_warnings(action="error"):
        assert torch.equal(read_graph(nodes, EDGES, robust=True).x, read_graph(nodes, EDGES).x)


def test_a_wild_feature_at_prediction_is_named_and_bounded_where_the_model_knows_its_range(tmp_path):
    trained = graphmamba.fit(NODES, "dataset=graph_csv", "model=gcn", *ONE_EPOCH, edges=EDGES, run_dir=tmp_path)
    with pytest.warns(UserWarning, match='node "n07" has -999 for "speed"'):
        bounded = trained.predict(with_speed(-999), EDGES)
    assert_frame_equal(bounded, trained.predict(with_speed(60), EDGES))
    with pytest.warns(UserWarning, match="trained on tables"):
        trained.predict(pyg(VALUES))

    described = json.loads((tmp_path / "model/model.json").read_text())
    described["data"]["columns"] = [
        {key: x[key] for key in ("name", "mean", "deviation")} for x in described["data"]["columns"]
    ]
    (tmp_path / "model/model.json").write_text(json.dumps(described))  # as formats 1 and 2 have it
    with pytest.warns(UserWarning, match='node "n07" has -999 .* read as it is'):
        assert not graphmamba.load(tmp_path).predict(with_speed(-999), EDGES).equals(bounded)


def test_channels_of_an_unusual_size_are_standardised_in_float64_and_the_others_are_kept():
    standard, rare = (VALUES - VALUES.mean()) / VALUES.std(), 1.0 * (VALUES > 87)
    x = from_data(pyg(1e9 + VALUES, 1e-6 * VALUES, 500 * rare, VALUES / 32, rare / 1024), Options(robust=True)).x
    np.testing.assert_allclose(x, np.stack([standard, standard, rare, VALUES / 32, rare / 1024], 1), atol=1e-6)


def test_graphs_are_scaled_by_the_training_graphs_and_served_so(tmp_path):
    graphs = [Data(torch.tensor([[0.0], [x]]), RING[:, 1:2], y=torch.tensor([k % 2])) for k, x in enumerate(VALUES)]
    data = from_graphs(graphs, Options(robust=True))
    assert data.encoding.channels[0].mean == pytest.approx(VALUES[data.parts["train"]].mean() / 2)

    large = [Data(1e9 + 1000 * graph.x.double(), graph.edge_index, y=graph.y) for graph in graphs]
    usual, other = (graphmamba.fit(x, "model=gcn", *ONE_EPOCH, run_dir=tmp_path / str(id(x))) for x in (graphs, large))
    assert_frame_equal(other.predict(large), usual.predict(graphs), atol=1e-5)
    with pytest.warns(UserWarning, match=r'Node 0 of graph 1 has 1000000000 for "x\[:, 0\]"'):
        usual.predict([graphs[0], large[1]])


def test_a_graph_that_lacks_what_training_had_is_refused_or_named(tmp_path):
    bare, three = Data(edge_index=RING, num_nodes=30, y=torch.arange(30) % 2), pyg(VALUES, VALUES, VALUES)
    for trained_on, given in ((bare, three), (three, bare)):  # degrees make three channels too
        with pytest.raises(DataError, match=r"Leave x out|there is none"):
            graph_like(given, from_data(trained_on, Options(robust=True)).encoding)
    trained = graphmamba.fit(bare, "model=gcn", *ONE_EPOCH, run_dir=tmp_path)
    with pytest.warns(UserWarning, match="trained without edge_weight"):
        trained.predict(Data(edge_index=RING, num_nodes=30, edge_weight=torch.rand(30)))


def events_with(amount):
    return EDGES.assign(time=np.arange(30), amount=amount)


def test_the_features_of_events_keep_their_digits_and_a_wild_one_spares_the_scaler():
    amount = 1e9 + with_speed(1e12)["speed"]
    log = new_log(read_events(events_with(amount), None, None, ["amount"], AS_FOUND), 1, None)
    metadata, others = EventMetadata.of(log, 30, robust=True), np.delete(VALUES, 7)
    expected = ((with_speed(1e12)["speed"] - others.mean()) / others.std()).clip(upper=10)
    assert metadata.timeline(log).features[:, 0].tolist() == pytest.approx(expected, abs=1e-5)


def test_a_wild_feature_of_an_event_is_named_in_training_and_in_a_stream(tmp_path):
    words = "dataset=events", "dataset.period=1", "dataset.features=amount", "model=activity"
    with pytest.warns(UserWarning, match='from "n07" to "n06" at 7.0 has -999 for "amount"'):
        trained = graphmamba.fit(events_with(with_speed(-999)["speed"]), *words, run_dir=tmp_path)
    with pytest.warns(UserWarning, match='from "n29" to "n28" at 29.0 has 1000000 for "amount"'):
        trained.stream().update(events_with(1e6)[-1:])


def test_a_labelled_series_keeps_its_digits_and_its_wild_readings_are_named(tmp_path):
    series = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=30, freq="h"), "a": VALUES, "b": VALUES[::-1]})
    pd.DataFrame({"node": "a", "time": series["time"], "label": np.arange(30) % 2}).to_csv(
        tmp_path / "l.csv", index=False
    )
    words = "task=temporal_node", f"dataset.labels={tmp_path}/l.csv", *ONE_EPOCH
    large = series.assign(a=1e9 + series["a"])
    usual, other = (graphmamba.fit(x, *words, run_dir=tmp_path / str(id(x))) for x in (series, large))
    assert_frame_equal(other.predict(large), usual.predict(series), atol=1e-5)
    with pytest.warns(UserWarning, match='"a" at 2024-01-01 07:00:00: -999'):
        usual.predict(series.assign(a=with_speed(-999)["speed"]))
    with pytest.raises(DataError, match="step"):
        usual.predict(series[::2])
