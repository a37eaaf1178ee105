import pytest
import torch
from torch_geometric.nn import GCNConv

from graphmamba.models.baselines.conv_stack import ConvStack


@pytest.mark.parametrize("inputs", [3, 20])
@pytest.mark.parametrize("residual", ["none", "res", "sdf"])
def test_gcn_equals_a_stack_of_pyg_layers(inputs, residual):
    model = ConvStack(inputs, 8, 3, 2, residual=residual, num_nodes=10).eval()
    x, edges = torch.randn(10, inputs), torch.randint(10, (2, 25))
    edges = edges[:, edges[0] != edges[1]]
    h, outputs = x, []
    for ours in model.convs:
        conv = GCNConv(h.shape[1], 8)
        conv.lin.weight.data, conv.bias.data = ours.linear.weight.data, ours.linear.bias.data.normal_()
        g = conv(h, edges).relu()
        h = {"none": g, "res": h + g, "sdf": outputs[0] + (outputs[0] - g) / 2}[residual] if outputs else g
        outputs.append(h)
    torch.testing.assert_close(model(x, edges), model.head(h))
