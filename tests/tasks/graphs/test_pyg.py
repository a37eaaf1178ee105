"""PyG's objects as researchers have them. Each label can be read from the part under test alone."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import global_mean_pool

import graphmamba
from data_pipelines.errors import DataError
from data_pipelines.graphs.pyg import labelled_graphs, labelled_nodes
from graphmamba.errors import RunError, SettingError
from tests.commands import QUICK, metrics, weights
from tests.graphs import options, task_of

LEARN = (
    "trainer.progress_bar=false",
    "trainer.max_epochs=15",
    "optimizer.lr=0.04",
    "model.dropout=0",
    "model.hidden_channels=16",
)
NODES = 150


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accuracy(tmp_path, run="run"):
    return metrics(tmp_path / run)["test"]["accuracy"]


def pairs():
    """Node ``2i + 1`` sends to node ``2i``."""
    return torch.arange(2 * NODES).view(-1, 2).T.flip(0)


def small_graphs(count=40):
    return [Data(torch.randn(3, 2), torch.tensor([[0, 1], [1, 2]]), y=torch.tensor([k % 2])) for k in range(count)]


@pytest.mark.parametrize("sampled", [[], ["task.batch_size=50"]])
def test_a_class_is_read_from_the_features_of_an_edge_in_any_unit(sampled, tmp_path):
    y = torch.arange(NODES) % 2
    attr = torch.stack([1e6 + 50 * y, torch.randn(NODES)], 1)
    data = Data(torch.randn(2 * NODES, 2), pairs(), attr, torch.stack([y, -torch.ones_like(y)], 1).flatten() + 0)
    data.y[1::2] = -2
    fitted = graphmamba.fit(data, *LEARN, *sampled, run_dir="run")
    assert accuracy(tmp_path) > 0.9 and (fitted.predict(data)["prediction"][::2] == y.numpy()).mean() > 0.9
    with pytest.raises(DataError, match=r"edge_attr of \[edges, 2\]; it is None"):
        fitted.predict(Data(data.x, data.edge_index))
    with pytest.warns(UserWarning, match="does not read edge_attr"):
        graphmamba.fit(data, "model=gcn", *QUICK)


def test_graphs_and_links_read_edge_features_too(tmp_path):
    graphs = [*small_graphs(100), Data(torch.ones(1, 2), torch.zeros(2, 0).long(), y=torch.tensor([0]))]
    for graph in graphs[:-1]:
        graph.edge_attr = graph.y.expand(2) + 0.0
    fitted = graphmamba.fit(graphs, *LEARN, "trainer.max_epochs=6", run_dir="run")
    assert accuracy(tmp_path) > 0.9 and len(fitted.predict(graphs[-1])) == 1

    data = Data(torch.randn(40, 2), torch.randint(40, (2, 100)), torch.randn(100, 3))
    linker = graphmamba.fit(data, "task=link", *QUICK)
    before, data.edge_attr = linker.embed(data), data.edge_attr.flip(0)
    assert not before.equals(linker.embed(data))


@pytest.mark.parametrize("model", ["graphmamba", "gcn"])
def test_a_class_is_read_from_the_order_of_a_nodes_steps(model, tmp_path):
    x, y = torch.randn(NODES, 6, 1).sort(1).values, torch.arange(NODES) % 2
    data = Data(x.where(y[:, None, None] > 0, x.flip(1)), torch.zeros(2, 0).long(), y=y)
    fitted = graphmamba.fit(data, f"model={model}", *LEARN, "task.node_dropout=0.1", run_dir="run")
    assert accuracy(tmp_path) > 0.9 and len(fitted.embed(data)) == NODES
    assert fitted.model.network.carries_state == (model == "graphmamba")
    with pytest.raises(DataError, match=r"must be \[nodes, 6, 1\]"):
        fitted.predict(Data(x[:, :5], data.edge_index))


def test_a_list_of_graphs_may_have_a_time_axis():
    graphs = [Data(torch.randn(3, 4, 2), graph.edge_index, y=graph.y) for graph in small_graphs()]
    assert graphmamba.fit(graphs, *QUICK, task="graph").predict(graphs)["probability_0"].nunique() == 40


def shop():
    """A user's class is whether the item that they bought, and not the one that they saw, is dear."""
    data, y, users = HeteroData(), torch.arange(NODES) % 2, torch.arange(NODES)
    data["item"].x = 1000 + 200 * torch.tensor([[0.0], [1.0]]).repeat(10, 1) + torch.randn(20, 1)
    data["user"].num_nodes, data["user"].y = NODES, y
    for name, dear in (("bought by", y), ("seen by", 1 - y)):
        data["item", name, "user"].edge_index = torch.stack([2 * torch.randint(10, (NODES,)) + dear, users])
    return data


def test_types_become_flags_and_blocks_of_features():
    data = shop()
    data["item", "seen by", "user"].edge_attr = torch.full((NODES,), 3.0)
    graph = labelled_nodes(data, options(edge_features=True))
    assert graph.x[0].tolist() == [1, 0, 0] and graph.x[NODES:, :2].eq(torch.tensor([0, 1])).all()
    assert graph.x[NODES:, 2].tolist() == pytest.approx([-1, 1] * 10, abs=0.05)
    assert graph.edge_attr[[0, NODES]].tolist() == [[1, 0, 0], [0, 1, 3]]
    assert torch.equal(graph.edge_index[:, :NODES], data["bought by"].edge_index + torch.tensor([[NODES], [0]]))


def test_a_class_is_read_through_the_types_of_the_edges(tmp_path):
    data = shop()
    relational = "model.aggr=torch_geometric.nn.RGCNConv", "+model.aggr_options.num_relations=2"
    fitted = graphmamba.fit(data, *LEARN, *relational, "model.history=single", run_dir="run")
    assert accuracy(tmp_path) == 1 and fitted.predict(data)["prediction"].tolist() == data["user"].y.tolist()
    first = fitted.explain(data, nodes=[3]).influence.iloc[0]
    items = [int(store.edge_index[0, 3]) for store in data.edge_stores]
    assert (first["source_type"], first["feature"]) == ("item", 0) and first["source"] in items
    data["shop"].num_nodes = 1
    with pytest.raises(DataError, match="type 'shop', which the model was not trained on"):
        fitted.predict(data)
    with pytest.raises(DataError, match="no HeteroData"):
        graphmamba.fit(data, "task=link")


def test_a_list_of_heterogeneous_graphs_may_lack_types():
    graphs = [HeteroData(atom={"x": torch.randn(2, 1)}, y=torch.tensor([k % 2])) for k in range(30)]
    for graph in graphs[::2]:
        graph["ring"].num_nodes, graph["ring", "holds", "atom"].edge_index = 1, torch.tensor([[0, 0], [0, 1]])
    table = graphmamba.fit(graphs, *LEARN, "trainer.max_epochs=10").predict(graphs)
    assert table["prediction"].tolist() == [0, 1] * 15


def test_folds_test_every_graph_once_and_own_splits_are_taken_as_given():
    graphs = small_graphs()
    folds = [labelled_graphs(graphs, options(split, folds=4)).parts for split in range(4)]
    assert sorted(torch.cat([parts["test"] for parts in folds]).tolist()) == list(range(40))
    assert all(sorted(torch.cat(list(parts.values())).tolist()) == list(range(40)) for parts in folds)

    named = {"train": range(20), "valid": np.arange(20, 30), "test": torch.arange(40) >= 30}
    for splits, number in ((named, 0), ([(range(20, 40), range(20)), tuple(named.values())], 1)):
        parts = labelled_graphs(graphs, options(number, splits=splits)).parts
        assert [rows.tolist() for rows in parts.values()] == [[*range(20)], [*range(20, 30)], [*range(30, 40)]]
    parts = labelled_graphs(graphs, options(splits=([*range(20)], [39]))).parts
    assert (len(parts["train"]), len(parts["val"]), parts["test"].tolist()) == (18, 2, [39]) and parts["val"].max() < 20


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (options(splits={"train": range(30), "test": [29]}), "a position twice"),
        (options(splits={"train": range(30), "test": [40]}), "from 0 to 39"),
        (options(splits={"train": range(30), "dev": [31]}), "'dev'"),
        (options(splits={"train": range(30), "test": []}), "no label in the test part"),
        (options(1, splits={"train": range(30), "test": [31]}), "cannot be 1"),
        (options(4, folds=4), "0 to 3, not 4"),
    ],
)
def test_a_faulty_split_is_refused(given, message):
    with pytest.raises(DataError, match=message):
        labelled_graphs(small_graphs(), given)


def test_a_run_is_not_resumed_on_another_split():
    graphs = small_graphs()
    graphmamba.fit(graphs, *QUICK, splits=(range(30), range(30, 40)), run_dir="run")
    with pytest.raises(RunError, match="data"):
        graphmamba.fit(graphs, *QUICK, "resume=true", splits=(range(10, 40), range(10)), run_dir="run")


def test_init_from_keeps_the_scaling_and_gives_other_labels_a_new_output_layer(tmp_path):
    nodes = pd.DataFrame({"node": range(60), "size": np.arange(60.0), "label": ["a", "b"] * 30})
    edges, table = pd.DataFrame({"source": range(59), "target": range(1, 60)}), "dataset=graph_csv"
    first = graphmamba.fit(nodes, table, *QUICK, "model.gate=per_node", edges=edges, run_dir="first")
    other = nodes.assign(size=nodes["size"] + 20, label=["a", "b", "c"] * 20)[:45]
    with pytest.warns(UserWarning, match="output layer starts anew"):
        still = "optimizer.lr=1e-12", "optimizer.update_lr=null"
        second = graphmamba.fit(other, table, *QUICK, "init_from=first", *still, edges=edges[:44], run_dir="second")
    assert second.model.metadata.columns == first.model.metadata.columns
    old, new = weights(tmp_path / "first"), weights(tmp_path / "second")
    changed = {key for key in new if new[key].shape != old[key].shape or not new[key].allclose(old[key])}
    assert {key.split(".")[1] for key in changed} == {"head", "history"} and all("layers" not in x for x in changed)
    with pytest.raises(SettingError, match="do not fit"):
        graphmamba.fit(nodes, table, "init_from=first", "model.hidden_channels=5", edges=edges)
    with pytest.raises(SettingError, match="not for task=link"):
        graphmamba.fit(nodes, table, "init_from=first", "task=link", edges=edges)


def test_a_batch_may_be_one_graph_of_one_node(tmp_path):
    atoms = [Data(torch.eye(2)[[k % 2]], torch.zeros(2, 0).long(), y=torch.tensor([k % 2])) for k in range(20)]
    trained = graphmamba.fit(atoms, *QUICK, "task.batch_size=1", "model.num_layers=1", run_dir=tmp_path)
    assert trained.predict(atoms)["prediction"].tolist() == [0, 1] * 10


class Pooled(torch.nn.Module):
    """Gives each node the mean of its graph."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index, batch):
        return self.linear(global_mean_pool(x, batch)[batch])


@pytest.mark.parametrize(
    "model",
    [
        "model=tests.tasks.graphs.test_pyg.Pooled",
        "model.aggr=torch_geometric.nn.GPSConv +model.aggr_options.conv=null model.history=hops",
    ],
)
def test_a_layer_that_takes_batch_keeps_the_graphs_of_a_batch_apart(model):
    data = labelled_graphs(small_graphs(10), options())
    classifier = task_of("dataset=pyg", "task=graph", *model.split(), data=data).model.eval()
    alone = torch.cat([classifier(data.graphs.batch(member)) for member in torch.arange(10).split(1)])
    torch.testing.assert_close(classifier(data.graphs.batch(torch.arange(10))), alone)


def test_the_nodes_of_many_graphs_are_labelled_by_their_own_classes(tmp_path):
    features = [torch.randn(4 + k % 3, 1) for k in range(30)]
    graphs = [Data(x, torch.tensor([[0], [1]]), y=torch.where(x[:, 0] > 0, 7, 3)) for x in features]
    trained = graphmamba.fit(graphs, *LEARN, "model=mlp", run_dir="run")
    table = trained.predict(graphs[:2])
    assert list(table) == ["graph", "node", "prediction", "probability_3", "probability_7"]
    assert table[["graph", "node"]].to_numpy().T.tolist() == [[0] * 4 + [1] * 5, [*range(4), *range(5)]]
    assert accuracy(tmp_path) > 0.85
    trained.model.may_mix = True
    pd.testing.assert_frame_equal(trained.predict(graphs[:2]), table, atol=1e-6)
