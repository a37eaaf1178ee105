import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from graphmamba import Graph, GraphMamba, explain


def test_the_cause_is_found_in_a_series_that_copies_a_neighbour_five_steps_later():
    """Node ``2i`` repeats node ``2i + 1``, and the model learns that from noise."""
    edges = torch.arange(32).view(-1, 2).T.flip(0)
    options = {"history": "time", "aggr": "sum", "residual": "none", "self_path": True, "norm": "none"}
    model, graph = GraphMamba(1, 8, 1, 1, d_state=2, d_conv=6, **options), Graph(edges, 32)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(250):
        x = torch.randn(32, 16, 1)
        loss = F.mse_loss(model(x, graph)[::2, 5:], x[1::2, :-5])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.1

    x[5, 7] = 1.5
    found = explain(model, x, edges, node=4, step=12)
    for measure in (found.influence, found.gradient):
        assert divmod(int(measure.abs().argmax()), 16) == (5, 12 - 5)
        assert not measure[:, 13:].any() and not measure[6:].any()
    assert found.influence[5, 7].item() == pytest.approx(1.5, abs=0.4)
    at_baseline = model.eval()(torch.zeros_like(x), edges)[4, 12, 0].item()
    assert found.influence.sum().item() == pytest.approx(found.output - at_baseline, abs=0.02)


@pytest.mark.parametrize("masked", [False, True])
def test_step_sizes_and_attention_are_those_that_the_layer_uses(masked):
    model = GraphMamba(3, 4, 1, history="time", aggr="attention", heads=2, block="s6", d_conv=1)
    x, edges = torch.randn(5, 4, 3), torch.randint(5, (2, 12))
    mask = torch.rand(5, 4) < (0.7 if masked else 2)
    found = explain(model, x, edges, node=0, **({"mask": mask} if masked else {}))
    assert model.training and all(weight.grad is None for weight in model.parameters())

    layer, block = model.eval().layers[0], model.layers[0].update.block
    inner = block.in_proj(F.layer_norm(model.encoder(x), [4]))[:, :, :8]
    u = F.silu(inner * block.conv1d.weight[:, 0, 0] + block.conv1d.bias)
    assert_close(found.delta[0], F.softplus(block.dt_proj(block.x_proj(u)[:, :, :1])) * mask[:, :, None])

    updated = []
    with layer.join.register_forward_hook(lambda *given: updated.append(given[2])):
        out = model(x, edges, mask=mask)
    sent = torch.zeros(5, 4, 4).index_put((mask,), updated[0])
    ((source, target), step, weight) = found.attention[0]
    messages = sent[source, step] * weight.repeat_interleave(2, 1)
    assert_close(torch.zeros(5, 4, 4).index_put((target, step), messages, accumulate=True), out)


def test_on_a_static_graph_the_steps_are_the_hops():
    model, edges = GraphMamba(3, 4, 2, 2, num_hops=2, aggr="attention"), torch.tensor([[1], [0]])
    found = explain(model, torch.randn(3, 3), edges, node=0)
    assert [list(delta.shape) for delta in found.delta] == [[3, 3, 8]] * 2
    assert [weights.step.unique().tolist() for weights in found.attention] == [[-3, -2, -1], [-1]]
    assert found.influence.abs().sum(1).gt(0).tolist() == [True, True, False]
