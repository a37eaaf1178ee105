"""Far values, large offsets and units in the features of nodes and graphs."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.data import Data

import graphmamba
from data_pipelines.graphs.pyg import graph_like, labelled_graphs, labelled_nodes
from graphmamba.data import DataError
from tests.commands import QUICK
from tests.graphs import from_tables, options

ONE_EPOCH = *QUICK, "trainer.max_epochs=1"
VALUES = np.random.default_rng(0).permutation(np.arange(60.0, 90))
NODES = pd.DataFrame({"node": [f"n{k:02}" for k in range(30)], "speed": VALUES, "label": np.arange(30) % 2})
EDGES = pd.DataFrame({"source": NODES["node"], "target": np.roll(NODES["node"], 1)})
RING = torch.stack([torch.arange(30), torch.arange(30).roll(1)])


def with_speed(value):
    return NODES.assign(speed=NODES["speed"].mask(NODES["node"] == "n07", value))


def pyg(*channels):
    return Data(torch.from_numpy(np.stack(channels, 1)), RING, y=torch.arange(30) % 2)


@pytest.mark.parametrize("far", [-999, 1e30])
def test_a_far_feature_spares_the_scale_of_the_others_and_stays_far_from_them(far):
    with pytest.warns(UserWarning, match='node "n07" has .* for "speed".* used as it is'):
        x = from_tables(with_speed(far), EDGES, robust=True).x[:, 0].numpy()
    others = np.delete(VALUES, 7)
    assert np.delete(x, 7) == pytest.approx((others - others.mean()) / others.std(), abs=1e-6)
    assert 10 < x[7] * np.sign(far) < 100


def test_heavy_tails_and_rare_flags_are_not_far():
    random = np.random.default_rng(0)
    nodes = NODES.assign(amount=random.lognormal(5, 1.5, 30), flag=np.arange(30) == 3, empty=np.nan)
    with warnings.catch_warnings(action="error"):
        assert torch.equal(from_tables(nodes, EDGES, robust=True).x, from_tables(nodes, EDGES).x)


def test_a_far_feature_at_prediction_is_named_and_still_counts(tmp_path):
    trained = graphmamba.fit(NODES, "dataset=graph_csv", "model=gcn", *ONE_EPOCH, edges=EDGES, run_dir=tmp_path)
    with pytest.warns(UserWarning, match='node "n07" has -999 for "speed"'):
        bounded = trained.predict(with_speed(-999), EDGES)
        assert not bounded.equals(trained.predict(with_speed(-9999), EDGES))
    with pytest.warns(UserWarning, match="trained on tables"):
        trained.predict(pyg(VALUES))


def test_channels_of_an_unusual_size_are_standardised_in_float64_and_the_others_are_kept():
    standard, rare = (VALUES - VALUES.mean()) / VALUES.std(), 1.0 * (VALUES > 87)
    x = labelled_nodes(pyg(1e9 + VALUES, 1e-6 * VALUES, 500 * rare, VALUES / 32, rare / 1024), options(robust=True)).x
    np.testing.assert_allclose(x, np.stack([standard, standard, rare, VALUES / 32, rare / 1024], 1), atol=1e-6)


def test_graphs_are_scaled_by_the_training_graphs_and_served_so(tmp_path):
    graphs = [Data(torch.tensor([[0.0], [x]]), RING[:, 1:2], y=torch.tensor([k % 2])) for k, x in enumerate(VALUES)]
    data = labelled_graphs(graphs, options(robust=True))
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
            graph_like(given, labelled_nodes(trained_on, options(robust=True)).encoding)
    trained = graphmamba.fit(bare, "model=gcn", *ONE_EPOCH, run_dir=tmp_path)
    with pytest.warns(UserWarning, match="trained without edge_weight"):
        trained.predict(Data(edge_index=RING, num_nodes=30, edge_weight=torch.rand(30)))


def test_a_declared_code_is_an_empty_cell_in_training_and_for_the_saved_model(tmp_path):
    words = "dataset=graph_csv", "task.calibrate=false", *ONE_EPOCH
    empty = graphmamba.fit(with_speed(np.nan), *words, edges=EDGES, run_dir=tmp_path / "empty")
    graphmamba.fit(with_speed(75.5), *words, "dataset.missing_values=[75.5]", edges=EDGES, run_dir=tmp_path / "code")
    coded = graphmamba.load(tmp_path / "code").predict(with_speed(75.5), EDGES)
    assert_frame_equal(coded, empty.predict(with_speed(np.nan), EDGES))
