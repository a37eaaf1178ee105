import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.utils import add_remaining_self_loops, scatter

from graphmamba import Graph
from graphmamba.nn.aggregators import AggregateSettings, build_aggregate
from tests.compare import assert_all_close, with_gradients

NODES, CHANNELS = 12, 8
BOTH = pytest.mark.parametrize("backend", ["reference", "cpu"])


@pytest.fixture
def x():
    return torch.randn(NODES, CHANNELS, requires_grad=True)


@pytest.fixture
def edges():
    """With a duplicate edge, a self-loop and an isolated node."""
    index = torch.randint(NODES - 1, (2, 30))
    index = index[:, index[0] != index[1]]
    index = torch.cat([index, index[:, :1], torch.tensor([[3], [3]])], 1)
    return index, torch.rand(index.shape[1]) * 0.9 + 0.1


def build(name, backend="auto", heads=1):
    return build_aggregate(name, AggregateSettings(CHANNELS, heads, None, backend), {})


@BOTH
def test_gcn_equals_pygs_and_so_does_its_gradient_by_the_weights(backend, x, edges):
    conv = pyg.GCNConv(CHANNELS, CHANNELS, bias=False)
    torch.nn.init.eye_(conv.lin.weight)
    for inputs in ([x], [x, edges[1]]):
        inputs[-1].requires_grad_()
        ours = build("gcn", backend)(x, Graph(edges[0], NODES, edges[1]))
        assert_all_close(with_gradients(ours, inputs), with_gradients(conv(x, *edges), inputs))


@BOTH
@pytest.mark.parametrize("name", ["sum", "mean", "max"])
def test_fixed_aggregators_equal_pygs_scatter(backend, name, x, edges):
    (sources, targets), weight = add_remaining_self_loops(*edges, num_nodes=NODES)
    expected = scatter(x[sources] * weight[:, None], targets, reduce="max" if name == "max" else "sum")
    if name == "mean":
        expected = expected / scatter(weight, targets)[:, None]
    ours = build(name, backend)(x, Graph(edges[0], NODES, edges[1]))
    assert_all_close(with_gradients(ours, [x]), with_gradients(expected, [x]))


@BOTH
@pytest.mark.parametrize("heads", [1, 4])
def test_attention_equals_pygs_gat(backend, heads, x, edges):
    ours, conv = build("attention", backend, heads), pyg.GATConv(CHANNELS, CHANNELS // heads, heads, bias=False)
    torch.nn.init.eye_(conv.lin.weight)
    conv.att_src.data[0], conv.att_dst.data[0] = ours.source.data, ours.target.data
    expected = with_gradients(conv(x, edges[0]), [x, conv.att_src, conv.att_dst])
    actual = with_gradients(ours(x, Graph(edges[0], NODES)), [x, ours.source, ours.target])
    assert_all_close(actual, [tensor.squeeze(0) for tensor in expected])


@pytest.mark.parametrize("name", ["gcn", "mean", "sum", "attention"])
def test_a_duplicate_edge_adds_up_and_a_weight_of_zero_is_no_edge(name, x):
    aggregate = build(name)
    twice = Graph(torch.tensor([[0, 0, 2], [1, 1, 1]]), NODES, torch.tensor([0.25, 0.25, 0.0]))
    once = Graph(torch.tensor([[0], [1]]), NODES, torch.tensor([0.5]))
    torch.testing.assert_close(aggregate(x, twice), aggregate(x, once))


def test_weights_above_one_are_relative_to_a_nodes_largest():
    graph = Graph(torch.tensor([[0, 1], [2, 2]]), 3, torch.tensor([10.0, 5.0]))
    assert build("sum")(torch.eye(3), graph)[2].tolist() == pytest.approx([1, 0.5, 0.1])


@pytest.mark.parametrize("name", ["gcn", "mean", "sum", "max", "attention"])
def test_all_steps_at_once_equal_each_step_alone(name, edges):
    aggregate, graph, x = build(name, heads=2), Graph(edges[0], NODES, edges[1]), torch.randn(NODES, 3, CHANNELS)
    expected = torch.stack([aggregate(step, graph) for step in x.unbind(1)], 1)
    torch.testing.assert_close(aggregate(x.flatten(0, 1), graph).view_as(x), expected)


@pytest.mark.parametrize(
    ("index", "weight", "message"),
    [
        ([[0], [5]], None, "names node 5, but there are 3"),
        ([[-1], [0]], None, "names node -1"),
        ([[0, 1, 2]], None, r"must be \[2, edges\]"),
        ([[0], [1]], [-1.0], "not negative"),
        ([[0], [1]], [float("nan")], "finite"),
        ([[0], [1]], [1.0, 1.0], "one per edge"),
    ],
)
def test_bad_edges_are_refused(index, weight, message):
    with pytest.raises(ValueError, match=message):
        Graph(torch.tensor(index), 3, weight and torch.tensor(weight))


def test_edges_of_any_integer_type_are_checked_and_other_types_are_refused():
    index = torch.tensor([[0, 250], [1, 2]])
    assert Graph(index.to(torch.uint8), 300).edge_index.equal(index)
    for wrong in (index.bool(), index.cfloat(), index.to(torch.uint16)):
        with pytest.raises(ValueError, match="edge_index"):
            Graph(wrong, 3)
