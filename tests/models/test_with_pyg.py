"""GraphMamba among PyG's layers, loaders and explainers, and under the compiler."""

import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer, PGExplainer
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler import BaseSampler, SamplerOutput
from torch_geometric.utils import k_hop_subgraph

from graphmamba import Graph, GraphMamba
from graphmamba.errors import SettingError
from tests.compare import assert_all_close, with_gradients

NODES = 10
CONVS = {
    **{name: {} for name in ("SAGEConv", "GCNConv", "GINConv", "GINEConv", "EdgeConv", "NNConv", "CGConv")},
    "GATv2Conv": {"heads": 2},
    "TransformerConv": {"heads": 2},
    "ChebConv": {"K": 2},
    "GCN2Conv": {"alpha": 0.1},
    "GatedGraphConv": {"num_layers": 1},
}
READING_EDGE_ATTR = ("GINEConv", "NNConv", "CGConv", "GATv2Conv", "TransformerConv")


@pytest.fixture
def edges():
    return torch.randint(NODES, (2, 25))


@pytest.mark.parametrize("name", CONVS)
def test_a_convolution_of_pygs_aggregates_each_step_as_it_does_by_itself(name, edges):
    options = {"history": "time", "update": "none", "aggr": getattr(pyg, name), "aggr_options": CONVS[name]}
    model, x, attr = GraphMamba(3, 4, 1, edge_dim=2, **options).eval(), torch.randn(NODES, 3, 3), torch.randn(25, 2)
    layer = model.layers[0]
    nn.init.zeros_(layer.edge_features.linear.weight)
    conv, more = layer.aggregate.module, {"edge_attr": attr} if name in READING_EDGE_ATTR else {}
    by_itself = [conv(*[h] * (1 + (name == "GCN2Conv")), edges, **more) for h in model.encoder(x).unbind(1)]
    assert_close(model(x, edges, edge_attr=attr), torch.stack(by_itself, 1))


def test_weights_that_a_convolution_cannot_read_and_arguments_that_it_lacks_are_named(edges):
    with pytest.warns(UserWarning, match="SAGEConv takes no weights"):
        GraphMamba(3, 4, aggr="torch_geometric.nn.SAGEConv")(torch.randn(NODES, 3), edges, torch.rand(25))
    with pytest.raises(SettingError, match=r"ChebConv cannot be built: .*'K'"):
        GraphMamba(3, 4, aggr=pyg.ChebConv)


class AllNeighbours(BaseSampler):
    """NeighborLoader's own sampler needs a compiled extension."""

    def __init__(self, edge_index, hops):
        self.edge_index, self.hops = edge_index, hops

    sample_from_edges = None

    def sample_from_nodes(self, seeds):
        nodes, _, _, kept = k_hop_subgraph(seeds.node, self.hops, self.edge_index, directed=True)
        nodes = torch.cat([seeds.node, nodes[~torch.isin(nodes, seeds.node)]])
        place = torch.zeros(60, dtype=torch.long).index_put((nodes,), torch.arange(len(nodes)))
        row, col = place[self.edge_index[:, kept]]
        return SamplerOutput(nodes, row, col, kept.nonzero()[:, 0], metadata=(seeds.input_id, seeds.time))


def test_the_seeds_of_a_loaders_batch_get_their_outputs_on_the_whole_graph():
    data = Data(torch.randn(60, 3), torch.randint(60, (2, 120)), torch.randn(120, 2))
    model = GraphMamba(3, 4, history="depth", aggr="mean", gate="per_node", num_nodes=60, edge_dim=2).eval()
    nn.init.normal_(model.residual.gate.tables[0])
    whole = model(data.x, data.edge_index, edge_attr=data.edge_attr)
    for batch in NeighborLoader(data, [-1, -1], batch_size=16, neighbor_sampler=AllNeighbours(data.edge_index, 2)):
        out = model(batch.x, batch.edge_index, edge_attr=batch.edge_attr, node_id=batch.n_id)
        assert_close(out[: batch.batch_size], whole[batch.n_id[: batch.batch_size]])


@pytest.mark.parametrize(
    ("options", "prebuilt"), [({"num_hops": 1}, False), ({"history": "time", "aggr": "attention"}, True)]
)
def test_compiles_as_one_graph(options, prebuilt, edges):
    model = GraphMamba(3, 4, 1, **options).eval()
    x, timing = (torch.randn(NODES, 3, 3), {"elapsed": torch.rand(3)}) if prebuilt else (torch.randn(NODES, 3), {})
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for index in (edges, edges.clamp(max=3))[: 2 - prebuilt]:  # the second has other loops, and so fewer entries
        graph = Graph(index, NODES) if prebuilt else index
        assert_all_close(*(with_gradients(call(x, graph, **timing), model.parameters()) for call in (compiled, model)))
    if not prebuilt:
        with pytest.raises(ValueError, match="names node 10"):
            compiled(x, edges.clamp(min=1) + 1)


@pytest.mark.parametrize("aggr", ["gcn", "attention", pyg.SAGEConv, pyg.GraphConv])
def test_pygs_explainer_finds_the_edge_that_brings_the_label(aggr):
    """Node 0 has four neighbours. Only one of them has a feature, and the model is made to pass that on."""
    edges, x = torch.tensor([[1, 2, 3, 4, 5], [0, 0, 0, 0, 6]]), torch.zeros(7, 2, 1).index_fill(0, torch.tensor(3), 5)
    model = GraphMamba(1, 2, 1, 1, history="time", aggr=aggr, zero_init=True)
    for name, weight in model.named_parameters():
        if "update" not in name:
            nn.init.constant_(weight, 0 if "bias" in name or "source" in name else 1)

    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x, edge_index):
            return self.model(x.view(7, 2, 1), edge_index)[:, -1, 0]

    keys, before = list(model.state_dict()), Last()(x, edges)
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(Last(), GNNExplainer(epochs=20, lr=0.3), "model", config, "object", "object")
    mask = explainer(x.flatten(1), edges, index=0).edge_mask
    assert mask.argmax() == 2 and mask[4] == 0
    assert_close(Last()(x, edges), before)
    assert list(model.state_dict()) == keys
    assert isinstance(aggr, type) or torch.equal(pickle.loads(pickle.dumps(model))(x, edges), model(x, edges))


def test_pgexplainer_masks_the_edges_as_far_as_the_model_sees():
    edges = torch.tensor([[1, 2, 5], [0, 1, 6]])
    model, x = GraphMamba(3, 4, 1, 2, num_hops=1), torch.randn(NODES, 3)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer, y = Explainer(model, PGExplainer(1), "phenomenon", config, None, "object"), torch.zeros(NODES).long()
    explainer.algorithm.train(0, model, x, edges, target=y, index=0)
    assert explainer(x, edges, target=y, index=0).edge_mask.gt(0).tolist() == [True, True, False]
