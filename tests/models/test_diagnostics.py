import math

import pytest
import torch

from graphmamba import GraphMamba
from graphmamba.models.diagnostics import memory_length
from graphmamba.nn import Mamba

STEPS = 6


def fix_decay(model, decay):
    """Makes every state keep the share ``decay`` of itself at each step."""
    for block in (part for part in model.modules() if isinstance(part, Mamba)):
        block.dt_proj.weight.data.zero_()
        block.dt_proj.bias.data.fill_(math.log(math.e - 1))  # a step of 1
        block.A_log.data.fill_(math.log(-math.log(decay)))
    return model


def mean_age(decay, steps):
    weights = [decay**age for age in range(steps)]
    return sum(age * weight for age, weight in enumerate(weights, 1)) / sum(weights)


@pytest.mark.parametrize("decay", [1e-9, 0.5, 1 - 1e-9])
def test_a_constant_input_gives_the_mean_of_a_cut_geometric_series(decay):
    block, x = fix_decay(Mamba(4, d_conv=1), decay), torch.randn(3, 1, 4).expand(-1, STEPS, -1)
    assert memory_length(block, lambda: block(x)) == pytest.approx(mean_age(decay, STEPS), rel=1e-4)


@pytest.mark.parametrize("length", [1, 3, 6])
def test_ages_go_on_from_layer_to_layer_under_depth(length):
    options = {"share_weights": True, "aggr": "none", "residual": "none", "zero_init": True, "d_conv": 1}
    model = fix_decay(GraphMamba(3, 4, STEPS, history="depth", block="s6", history_length=length, **options), 0.5)
    found = memory_length(model, lambda: model(torch.randn(5, 3), torch.zeros(2, 0, dtype=torch.long)))
    assert found == pytest.approx(mean_age(0.5, length), rel=1e-4)


@pytest.mark.parametrize(("update", "expected"), [("mamba_reset", 1), ("gru", None), ("none", None)])
def test_other_updates(update, expected):
    model = GraphMamba(3, 4, 1, history="time", update=update)
    assert memory_length(model, lambda: model(torch.randn(5, STEPS, 3), torch.randint(5, (2, 9)))) == expected
