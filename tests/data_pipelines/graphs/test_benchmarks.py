import pytest
import torch

from data_pipelines.errors import DataError
from data_pipelines.graphs.benchmarks import heterophilous, planetoid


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
