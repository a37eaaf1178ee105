import math

import pytest
import torch
import torch_geometric.nn as pyg

from graphmamba import Graph
from graphmamba.nn import SDFResidual
from graphmamba.nn.histories import HistorySettings, Hops
from graphmamba.nn.norms import MixedNorm
from graphmamba.nn.receptive_field import rounds_of
from graphmamba.nn.residuals import SDFSettings

EDGES = torch.tensor([[0, 1, 2], [1, 2, 0]])


@pytest.mark.parametrize("gate", ["per_node", "encoder", "unsampled"])
@pytest.mark.parametrize(("form", "expected"), [("contrast", 2 + 0.75 * (2 - 6)), ("blend", 2 - 0.75 * (2 - 6))])
def test_both_forms_worked_by_hand(gate, form, expected):
    residual = SDFResidual(1, 2, form=form, gate=gate, num_nodes=3, gate_mean=math.log(3)).eval()
    first = torch.full((3, 1), 2.0)
    assert residual(first, first, 3 * first, 1, EDGES).flatten().tolist() == pytest.approx([expected] * 3)


@pytest.mark.parametrize(
    ("gate", "training", "sample_in_eval", "deviation"),
    [
        ("per_node", True, False, 0.5),
        ("encoder", True, False, 0.5),
        ("unsampled", True, True, 0),
        ("per_node", False, False, 0),
        ("per_node", False, True, 0.5),
    ],
)
def test_one_normal_draw_per_node(gate, training, sample_in_eval, deviation):
    residual = SDFResidual(
        2, 2, form="blend", gate=gate, num_nodes=9000, gate_mean=1, gate_std=0.5, sample_in_eval=sample_in_eval
    )
    zeros = torch.zeros(9000, 2)
    logits = residual.train(training)(zeros, zeros, zeros + 1, 1, EDGES).logit().detach()
    assert torch.equal(logits[:, 0], logits[:, 1])
    assert (float(logits.mean()), float(logits.std())) == pytest.approx((1, deviation), abs=0.02)


@pytest.mark.parametrize("gate", ["per_node", "encoder"])
def test_mean_and_deviation_learn_around_a_pyg_layer(gate):
    residual, conv, h = SDFResidual(4, 2, gate=gate, num_nodes=3), pyg.SAGEConv(4, 4), torch.randn(3, 4)
    residual(h, h, conv(h, EDGES), 1, EDGES).square().sum().backward()
    assert all((parameter.grad != 0).all() for parameter in residual.parameters())


def test_the_encoder_reads_the_difference_through_a_gcn_layer():
    residual, conv = SDFResidual(4, 3, form="blend").eval(), pyg.GCNConv(4, 2)
    residual.gate.weight.data, residual.gate.by_layer.data[1] = conv.lin.weight.T.detach(), 0.3
    first, update = torch.randn(2, 3, 4)
    p = (conv(first - update, EDGES)[:, :1] + 0.3).sigmoid()
    torch.testing.assert_close(residual(first, first, update, 2, EDGES), first - p * (first - update))


@pytest.mark.parametrize("gate", ["per_node", "encoder"])
def test_hops_with_a_constant_gate_are_appnp(gate):
    sdf = SDFSettings(5, "contrast", gate, 20, math.log(9), 1.0, False, "auto")  # the hops take a blend all the same
    x, edges = torch.randn(20, 5), torch.randint(10, (2, 30)) + torch.tensor([[0], [10]])
    edges = torch.cat([edges, edges.flip(0)], 1)
    hops, steps = Hops(HistorySettings(5, 4, None, 1, None, sdf, "auto")).eval()(
        x, 1, rounds_of(Graph(edges, 20)), None
    )
    expected = torch.stack([pyg.APPNP(K=k, alpha=0.1)(x, edges) for k in range(5)], 1)
    torch.testing.assert_close(hops.view(20, steps, 5), expected)


def test_mixed_norm_starts_halfway():
    x = torch.randn(30, 6) * 3 + 1
    by_column, by_row = ((x - x.mean(d, keepdim=True)) / x.std(d, correction=0, keepdim=True) for d in (0, 1))
    torch.testing.assert_close(MixedNorm(6)(x), (by_column + by_row) / 2, atol=1e-4, rtol=0)
