"""``history_length`` under ``history=time``, and attention as an update."""

from itertools import pairwise

import pytest
import torch

from graphmamba import GraphMamba
from graphmamba.errors import SettingError
from graphmamba.nn.step_attention import StepAttention
from graphmamba.ops.packing import Packing

NODES, STEPS, LENGTH = 3, 12, 4
EDGES = torch.tensor([[0, 1], [1, 2]])
UPDATES = ["mamba", "gru", "attention"]


def build(update, length, aggr="gcn"):
    torch.manual_seed(0)
    options = {"d_state": 2, "rotate": True, "aggr": aggr, "backend": "reference"}
    return GraphMamba(2, 4, 2, history="time", update=update, history_length=length, **options).double().eval()


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("steps", [STEPS, STEPS - 1])
def test_each_piece_is_read_as_an_unlimited_model_reads_it_alone(update, steps):
    x, whole = torch.randn(NODES, steps, 2).double(), build(update, None)
    apart = torch.cat([whole(piece, EDGES) for piece in x.split(LENGTH, 1)], 1)
    torch.testing.assert_close(build(update, LENGTH)(x, EDGES), apart)
    assert not torch.allclose(whole(x, EDGES), apart)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("absent", [0, 0.4])
def test_calls_may_end_anywhere(update, absent):
    model = build(update, LENGTH)
    x, mask = torch.randn(NODES, STEPS, 2).double(), torch.rand(NODES, STEPS) >= absent
    outputs, state = [], None
    for start, stop in pairwise([0, 1, 4, 5, 6, 11, STEPS]):
        out, state = model.scan(x[:, start:stop], EDGES, state=state, mask=mask[:, start:stop] if absent else None)
        outputs.append(out)
    torch.testing.assert_close(torch.cat(outputs, 1), model(x, EDGES, mask=mask if absent else None))


def test_attention_is_a_softmax_over_earlier_steps_that_sees_only_their_distance():
    torch.manual_seed(0)
    update, x = StepAttention(8, 2, None).double(), torch.randn(7, 8).double()
    y = update(x, Packing(torch.tensor([0, 2, 2, 7])), {}, False, False)[0]
    query, key, value = update.projection(x[2:]).chunk(3, 1)
    query, key = (torch.complex(*part.chunk(2, 1)) for part in (query, key))
    ago = torch.arange(5)[:, None] - torch.arange(5)
    scores = (query[:, None] * key.conj() * (1j * ago[..., None] * update.turns).exp()).real.sum(2) / 4
    torch.testing.assert_close(y[2:], update.output(scores.masked_fill(ago < 0, -torch.inf).softmax(1) @ value))


def test_attention_carries_no_state_of_unlimited_length():
    with pytest.raises(SettingError, match="history_length"):
        build("attention", None).scan(torch.zeros(NODES, 2, 2).double(), EDGES)
