import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import AddRandomWalkPE, ToSparseTensor

import graphmamba
from data_pipelines.errors import DataError
from data_pipelines.graphs.pyg import graph_like, labelled_graphs, labelled_nodes
from tests.graphs import options

AUTO = options(edge_features=True, features="auto")
Y = torch.arange(20) % 2


def graph(**more):
    edges = (torch.rand(20, 20) < 0.1).nonzero().T
    return Data(**{"x": torch.randn(20, 2), "edge_index": edges, "y": Y} | more)


def listed(graph):
    return sorted(torch.column_stack([graph.edge_index.T, graph.edge_weight, graph.edge_attr]).tolist())


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.strided])
def test_adj_t_gives_the_edges_that_it_was_made_from(layout):
    data = graph()
    data.edge_weight, data.edge_attr = 1 + torch.rand(data.num_edges), torch.randn(data.num_edges, 2)
    sparse = ToSparseTensor(layout=torch.sparse_coo)(data)
    sparse.adj_t = sparse.adj_t.to_dense() if layout == torch.strided else sparse.adj_t.to_sparse(layout=layout)
    assert listed(labelled_nodes(sparse, AUTO)) == listed(labelled_nodes(data, AUTO)) and sparse.edge_index is None


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_heterodata_may_have_adj_t_and_encodings():
    data = HeteroData(user={"x": torch.ones(20, 1), "y": Y}, item={"pos": torch.eye(3)})
    data["item", "by", "user"].edge_index = torch.tensor([[2, 0], [5, 7]])
    read = labelled_nodes(ToSparseTensor(layout=torch.sparse_csr)(data), AUTO)
    assert read.edge_index.tolist() == [[22, 20], [5, 7]] and torch.equal(read.x[20:, 3:], torch.eye(3))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_encodings_positions_and_types_are_read_and_the_rest_is_named():
    data = AddRandomWalkPE(3)(graph(pos=torch.rand(20, 2), z=6 + 2 * Y, y_soft=torch.rand(20, 2), year=Y + 2000))
    data.edge_type = torch.arange(data.num_edges) % 2
    with pytest.warns(UserWarning, match="does not read y_soft, year"):
        read = labelled_nodes(data, AUTO)
    assert torch.equal(read.x, torch.column_stack([data.x, data.pos, data.random_walk_pe, 1 - Y, Y]))
    assert torch.equal(read.edge_attr.argmax(1), data.edge_type)
    assert torch.equal(labelled_nodes(data, options(features=["x", "year"])).x[:, 2], data.year.float())
    with pytest.raises(DataError, match=r"pos must be \[20, 2\]"):
        graph_like(graph(edge_index=data.edge_index, edge_type=data.edge_type), read.encoding)
    with pytest.raises(DataError, match="random_walk_pe was computed from all edges"):
        graphmamba.fit(AddRandomWalkPE(3)(graph()), "task=link")


def test_a_graph_without_x_keeps_its_degrees_beside_its_positions():
    data = graph(x=None, pos=torch.rand(20, 2))
    bare = labelled_nodes(Data(edge_index=data.edge_index, y=Y, num_nodes=20), AUTO)
    assert torch.equal(labelled_nodes(data, AUTO).x, torch.cat([bare.x, data.pos], 1))


def test_a_missing_mask_is_cut_from_the_training_nodes_or_takes_the_rest():
    train = torch.arange(20) < 10
    for masks in ({"train_mask": train, "test_mask": ~train}, {"train_mask": train}, {"test_mask": ~train}):
        parts = labelled_nodes(graph(**masks), AUTO).parts
        assert parts["test"].tolist() == [*range(10, 20)] and sorted(Y[parts["val"]].tolist()) == [0, 1]
        assert sorted([*parts["train"].tolist(), *parts["val"].tolist()]) == [*range(10)]


def test_graphs_with_labels_on_their_nodes_are_split_whole_and_are_no_flags():
    graphs = [graph() for _ in range(10)]
    union = labelled_nodes(graphs, AUTO)
    assert [union.owner[rows].bincount().unique().tolist()[-1] for rows in union.parts.values()] == [20] * 3
    assert [len(rows) for rows in union.parts.values()] == [120, 40, 40] and torch.equal(*union.owner[union.edge_index])
    with pytest.raises(DataError, match="a label on each node"):
        labelled_graphs(graphs, AUTO)
    assert labelled_graphs([graph(y=Y[None]) for _ in range(10)], AUTO).y.shape == (10, 20)
