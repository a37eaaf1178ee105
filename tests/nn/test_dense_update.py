import copy
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from examples.mamba2 import Mamba2
from graphmamba import GraphMamba
from graphmamba.errors import SettingError

EDGES = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])


class Cell(NamedTuple):
    hidden: torch.Tensor
    cell: torch.Tensor


class Nested(nn.Module):
    """An LSTM that also counts its steps."""

    def __init__(self, channels):
        super().__init__()
        self.lstm = nn.LSTM(channels, channels, batch_first=True)

    def forward(self, x, state):
        start = state and (state["lstm"].hidden[None], state["lstm"].cell[None])
        count = state["more"][1] if state else torch.zeros(len(x), dtype=torch.long)
        y, (hidden, cell) = self.lstm(x, start)
        place = count[:, None] + torch.arange(x.shape[1])
        return y + place[:, :, None].sin(), {"lstm": Cell(hidden[0], cell[0]), "more": [None, count + x.shape[1]]}


def build(update):
    return GraphMamba(3, 4, 2, history="time", update=update).eval()


@pytest.mark.parametrize("update", [Nested, Mamba2])
@pytest.mark.parametrize("masked", [False, True])
def test_a_nested_state_carries_a_sequence_on_also_in_a_new_copy_of_the_model(update, masked):
    model, x, elapsed = build(update), torch.randn(4, 9, 3), torch.rand(9) * 3
    mask = torch.rand(4, 9) < 0.6

    def timing(steps):
        return {"elapsed": elapsed[steps], "mask": mask[:, steps] if masked else None}

    whole = model(x, EDGES, **timing(slice(9)))
    early, state = model.scan(x[:, :4], EDGES, **timing(slice(4)))
    assert all(len(rows) == 4 for rows in state.values())
    late, _ = copy.deepcopy(model).scan(x[:, 4:], EDGES, state=state, **timing(slice(4, 9)))
    assert_close(torch.cat([early, late], 1), whole)


@pytest.mark.parametrize(
    ("state_of", "message"),
    [
        (lambda x: (x[None, :, -1],) * 2, r"holds a tensor of \[1, "),
        (lambda x: {"steps": 3}, "holds a int"),
        (lambda x: [x], "changes its shape"),
    ],
)
def test_a_state_that_cannot_be_cut_by_sequence_is_refused_where_it_is_kept(state_of, message):
    class Odd(Nested):
        def forward(self, x, state):
            return x, state_of(x)

    model, x, mask = build(Odd), torch.randn(4, 3, 3), torch.tensor([[1, 1, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1]]) > 0
    assert model(x, EDGES, mask=mask).isfinite().all()
    with pytest.raises(SettingError, match=message):
        model.scan(x, EDGES, mask=mask)


def test_the_example_block_follows_its_recurrence():
    block, x, elapsed = Mamba2(6, heads=3, d_state=2), torch.randn(2, 7, 6), torch.rand(2, 7) * 5
    z, mixed, delta = block.in_proj(x).split([6, 10, 3], 2)
    u, B, C = F.silu(block.conv(F.pad(mixed.mT, (3, 0))).mT).split([6, 2, 2], 2)
    delta = F.softplus(delta + block.delta_bias).repeat_interleave(2, 2)
    rate, D = block.log_rate.exp().repeat_interleave(2), block.D[:, 0].repeat_interleave(2)
    h, outputs = torch.zeros(2, 6, 2), []
    for t in range(7):
        decay = (-rate * delta[:, t] * elapsed[:, t, None]).exp()
        h = decay[:, :, None] * h + (delta[:, t] * u[:, t])[:, :, None] * B[:, t, None]
        outputs.append((h * C[:, t, None]).sum(2) + D * u[:, t])
    y, state = block(x, None, elapsed)
    assert_close(y, block.out_proj(block.norm(torch.stack(outputs, 1) * F.silu(z))))
    assert_close(state["scan"].flatten(1, 2), h)
