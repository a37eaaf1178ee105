import pytest
import torch
from hypothesis import given, strategies as st
from torch_geometric.utils import k_hop_subgraph, subgraph

from data_pipelines.errors import DataError
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.planetoid import planetoid
from graphmamba.tasks.graphs.sampling import NeighbourSampler


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("Cora", (2708, 1433, 10556, 7)), ("CiteSeer", (3327, 3703, 9104, 6)), ("PubMed", (19717, 500, 88648, 3))],
)
def test_planetoid_has_its_published_sizes_and_split(name, sizes):
    graph = planetoid(name)
    assert (*graph.x.shape, graph.edge_index.shape[1], graph.num_classes) == sizes
    assert [len(nodes) for nodes in graph.parts.values()] == [20 * graph.num_classes, 500, 1000]


@pytest.mark.real_data
def test_minesweeper_has_its_published_sizes_and_a_split_for_each_seed():
    graph = heterophilous("minesweeper", seed=13)
    assert (*graph.x.shape, graph.edge_index.shape[1], int(graph.y.sum())) == (10_000, 7, 2 * 39_402, 2000)
    assert [len(nodes) for nodes in graph.parts.values()] == [5000, 2500, 2500]
    assert len(torch.cat(list(graph.parts.values())).unique()) == 10_000
    tests = [heterophilous("minesweeper", split, seed=13).parts["test"] for split in (3, 4)]
    assert [torch.equal(nodes, graph.parts["test"]) for nodes in tests] == [True, False]
    with pytest.raises(DataError, match="0 to 9"):
        heterophilous("minesweeper", 10)


@given(edges=st.integers(0, 200), fanout=st.sampled_from([1, 2, 200]))
def test_a_sample_is_the_graph_that_its_nodes_induce(edges, fanout):
    index, seeds = torch.randint(50, (2, edges)), torch.tensor([7, 3])
    sample = NeighbourSampler(index, 50, [fanout, fanout])
    sample(torch.tensor([1]))
    nodes, sampled, chosen = sample(seeds)
    assert torch.equal(nodes[sampled], index[:, chosen])
    reachable = set(k_hop_subgraph(seeds, 2, index, num_nodes=50)[0].tolist())
    assert nodes[:2].tolist() == [7, 3]
    assert len(nodes) == len(set(nodes.tolist())) <= 2 * (1 + fanout + fanout**2)
    assert set(nodes.tolist()) == reachable if fanout == 200 else set(nodes.tolist()) <= reachable
    assert sorted(nodes[sampled].T.tolist()) == sorted(subgraph(nodes, index, num_nodes=50)[0].T.tolist())


def test_every_neighbour_is_equally_likely():
    sample = NeighbourSampler(torch.stack([torch.arange(1, 8), torch.zeros(7, dtype=torch.long)]), 8, [3])
    counts = torch.cat([sample(torch.tensor([0]))[0] for _ in range(700)]).bincount()
    assert counts[1:].tolist() == pytest.approx([300] * 7, abs=45)
