"""The residuals and the classic networks, against PyG and against closed forms."""

from math import comb

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.utils import to_dense_adj, to_undirected

from graphmamba import Graph, GraphMamba
from graphmamba.models.baselines.conv_stack import ConvStack
from graphmamba.models.baselines.convs import FusedGATConv
from graphmamba.models.baselines.echo_state import GESN
from graphmamba.models.baselines.pagerank import APPNP, GCNII
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.receptive_field import ReceptiveField, rounds_of

NODES, LAYERS = 12, 5
RESIDUALS = ["none", "res", "initial", "dense", "jk", "sdf"]


@pytest.fixture
def edges():
    pairs = torch.randint(NODES, (2, 20))
    return to_undirected(pairs[:, pairs[0] != pairs[1]])


def normalised(edges):
    adjacency = to_dense_adj(edges, max_num_nodes=NODES)[0].fill_diagonal_(1)
    scale = adjacency.sum(1).rsqrt()
    return scale[:, None] * adjacency * scale


def weight_free(kind, residual, **options):
    """A stack whose every layer is ``Â·h``. On the input ``I`` its output is its polynomial in ``Â``."""
    options |= {"residual": residual, "num_nodes": NODES, "gate": "per_node"}
    if kind == "gcn":
        model = ConvStack(NODES, NODES, LAYERS, **options)
        linears = [conv.linear for conv in model.convs]
    else:
        model = GraphMamba(NODES, NODES, LAYERS, history="single", update="none", **options)
        linears = [model.encoder]
    for linear in linears:
        linear.weight.data, linear.bias.data = torch.eye(NODES), torch.zeros(NODES)
    return model.eval()


def powers(edges):
    return [torch.linalg.matrix_power(normalised(edges), k) for k in range(LAYERS + 1)]


@pytest.mark.parametrize("kind", ["gcn", "graphmamba"])
class TestHopPolynomials:
    """The coefficients of ``Â, Â², …`` follow from each recurrence, with ``h_1 = Â``."""

    @pytest.mark.parametrize(
        ("residual", "coefficients"),
        [
            ("none", [0, 0, 0, 0, 1]),
            ("res", [comb(LAYERS - 1, k) for k in range(LAYERS)]),
            ("initial", [*(0.3 * 0.7**k for k in range(LAYERS - 1)), 0.7 ** (LAYERS - 1)]),
        ],
    )
    def test_fixed_residuals(self, kind, residual, coefficients, edges):
        expected = sum(c * power for c, power in zip(coefficients, powers(edges)[1:], strict=True))
        torch.testing.assert_close(weight_free(kind, residual, alpha=0.3)(torch.eye(NODES), edges), expected)

    @pytest.mark.parametrize(("residual", "coefficients"), [("jk", [1] * 5), ("dense", [1, 4, 6, 4, 1])])
    def test_joining_by_sums(self, kind, residual, coefficients, edges):
        model = weight_free(kind, residual)
        for linear in model.residual.modules():
            if isinstance(linear, torch.nn.Linear):
                linear.weight.data = torch.eye(NODES).repeat(1, linear.in_features // NODES)
                linear.bias.data.zero_()
        expected = sum(c * power for c, power in zip(coefficients, powers(edges)[1:], strict=True))
        torch.testing.assert_close(model(torch.eye(NODES), edges), expected)

    def test_sdf_has_coefficients_for_each_node(self, kind, edges):
        """``h_K = Σ_k (P_K·Â ⋯ P_{k+1}·Â)·(I − P_k)·Â``, with ``P_1 = 0``."""
        model, spread = weight_free(kind, "sdf", form="blend", gate_mean=0), normalised(edges)
        gates = [torch.zeros(NODES), *(table.data.normal_()[0].sigmoid() for table in model.residual.gate.tables)]
        expected, product = 0, torch.eye(NODES)
        for gate in reversed(gates):
            expected = expected + product @ torch.diag(1 - gate) @ spread
            product = product @ torch.diag(gate) @ spread
        torch.testing.assert_close(model(torch.eye(NODES), edges), expected)


def test_contrast_alternates_the_signs_of_its_polynomial(edges):
    model = weight_free("graphmamba", "sdf", form="contrast", gate_mean=0)
    coefficients = [*(1.5 * (-0.5) ** k for k in range(LAYERS - 1)), (-0.5) ** (LAYERS - 1)]
    expected = sum(c * power for c, power in zip(coefficients, powers(edges)[1:], strict=True))
    torch.testing.assert_close(model(torch.eye(NODES), edges), expected)


@pytest.mark.parametrize("residual", RESIDUALS)
@pytest.mark.parametrize("kind", ["gcn", "gat", "hops", "depth"])
def test_every_residual_trains_every_stack_and_prunes_exactly(kind, residual):
    options = {"residual": residual, "num_nodes": 60, "dropout": 0, "input_dropout": 0, "gate": "encoder"}
    if kind in ("gcn", "gat"):
        model = ConvStack(3, 8, 3, 2, conv=kind, heads=2, **options)
    else:
        model = GraphMamba(3, 8, 3, 2, history=kind, num_hops=1, d_state=2, **options)
    x, graph, wanted = torch.randn(60, 3), Graph(torch.randint(60, (2, 70)), 60), torch.tensor([4, 9])
    model(x, graph).square().sum().backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []
    field = ReceptiveField(graph, wanted, model.reach)
    pruned = model.eval().run(Inputs(x[field.nodes], Edges(field), node_id=field.nodes))[0]
    torch.testing.assert_close(pruned, model(x, graph)[wanted])


def test_the_fused_gat_layer_equals_pygs_with_repeated_edges_and_loops():
    layer, x = FusedGATConv(5, 8, 2, "auto"), torch.randn(NODES, 5)
    edges = torch.cat([torch.randint(NODES, (2, 40)), torch.tensor([[3, 3, 1, 1], [3, 3, 2, 2]])], 1)
    results = []
    for y in (layer(x, rounds_of(Graph(edges, NODES))), layer.conv(x, edges)):
        results.append([y, *torch.autograd.grad(y.square().sum(), list(layer.parameters()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_appnp_gcnii_and_the_reservoir_are_their_equations(edges):
    x, spread = torch.randn(NODES, 3), normalised(edges)

    model = APPNP(3, 8, 200, 2, alpha=0.2)
    limit = 0.2 * torch.linalg.solve(torch.eye(NODES) - 0.8 * spread, model.head(model.encoder(x).relu()))
    torch.testing.assert_close(model.eval()(x, edges), limit)

    model = GCNII(3, 8, 3, 2, alpha=0.2, theta=0.7)
    h = first = model.encoder(x).relu()
    for layer, conv in enumerate(model.convs, 1):
        beta = torch.tensor(0.7 / layer).log1p()
        h = ((0.8 * spread @ h + 0.2 * first) @ ((1 - beta) * torch.eye(8) + beta * conv.weight1)).relu()
    torch.testing.assert_close(model.eval()(x, edges), model.head(h))

    model = GESN(3, 8, 100, spectral_radius=0.5)
    h = model(x, edges)
    torch.testing.assert_close(h, (x @ model.input_weight + spread @ h @ model.weight).tanh())  # its fixed point


@pytest.mark.parametrize(("norm", "kind"), [("pair", pyg.PairNorm), ("group", pyg.DiffGroupNorm)])
def test_the_norms_against_smoothing_are_pygs_and_see_the_whole_graph(norm, kind):
    for model in (ConvStack(3, 8, 2, norm=norm), GraphMamba(3, 8, 2, aggr_norm=norm)):
        assert sum(isinstance(part, kind) for part in model.modules()) == 2
        assert model.reach is None
    with pytest.raises(ValueError, match="see the future"):
        GraphMamba(3, history="time", aggr_norm=norm)


def test_deleting_layers_leaves_the_shorter_stack(edges):
    model = weight_free("gcn", "none")
    model.deleted_layers = range(1, 3)
    torch.testing.assert_close(model(torch.eye(NODES), edges), powers(edges)[LAYERS - 2])
