import pytest
import torch

from graphmamba import GraphMamba
from graphmamba.errors import SettingError
from graphmamba.models.building import build_network
from tests import own_layers

EDGES = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])


def build(update="mamba", history="time"):
    model = GraphMamba(3, 8, 2, 2, history=history, update=update, both_ways=True, d_state=4, residual="res")
    for part in model.modules():
        if isinstance(part, torch.nn.Conv1d):  # it starts as the identity, which has no direction
            part.reset_parameters()
    return model.eval()


@pytest.mark.parametrize("update", ["mamba", "mamba_reset", "gru", own_layers.Average])
@pytest.mark.parametrize("uneven", [False, True])
def test_swapping_the_two_updates_reverses_time(update, uneven):
    model, x = build(update), torch.randn(4, 7, 3)
    mask, gaps = torch.rand(4, 7) < 0.7, 0.5 + 3 * torch.rand(6)
    given = {"mask": mask, "elapsed": torch.cat([torch.ones(1), gaps])} if uneven else {}
    mirrored = {"mask": mask.flip(1), "elapsed": torch.cat([torch.ones(1), gaps.flip(0)])} if uneven else {}
    out = model(x, EDGES, **given)
    assert not torch.allclose(model(x.flip(1), EDGES, **mirrored).flip(1), out, atol=1e-4)
    for layer in model.layers:
        layer.update.onwards, layer.update.backwards = layer.update.backwards, layer.update.onwards
    torch.testing.assert_close(model(x.flip(1), EDGES, **mirrored).flip(1), out)


def test_the_first_output_depends_on_the_last_step():
    x = torch.randn(4, 12, 3, requires_grad=True)
    build()(x, EDGES)[:, 0].sum().backward()
    assert x.grad[:, -1].abs().min() > 0


def test_hops_are_read_both_ways_too():
    model = build(history="hops")
    model(torch.randn(4, 3), EDGES).square().sum().backward()
    assert model.layers[0].update.backwards.block.frequency.grad.any()


def test_what_must_be_causal_refuses_it():
    with pytest.raises(ValueError, match="both ways"):
        build().scan(torch.randn(4, 7, 3), EDGES)
    with pytest.raises(SettingError, match=r"model\.both_ways"):
        build_network({"name": "graphmamba", "history": "time", "both_ways": True}, causal=True, in_channels=3)
    with pytest.raises(SettingError, match="one step"):
        build(history="depth")
