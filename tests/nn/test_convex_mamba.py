import pytest
import torch
import torch.nn.functional as F

from graphmamba.nn import ConvexMamba
from graphmamba.ops.packing import Packing
from tests.compare import assert_all_close, with_gradients

BACKENDS = pytest.mark.parametrize("backend", ["reference", "cpu"])


@torch.no_grad()
def shaken(block):
    for parameter in block.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    return block.double()


@BACKENDS
@pytest.mark.parametrize(
    "packing", [Packing(torch.tensor([0, 4, 4, 40]), None, 3 * torch.rand(40)), Packing.equal(2, 20, "cpu")]
)
def test_it_is_the_recurrence_of_its_docstring_in_complex_numbers(backend, packing):
    block, x = shaken(ConvexMamba(3, d_state=4, d_conv=1, expand=1, backend=backend)), torch.randn(40, 3).double()
    u, z = block.in_proj(x).chunk(2, 1)
    u = F.silu(u * block.conv1d.weight[:, 0, 0] + block.conv1d.bias)
    parts = (block.bc_proj(u) + block.bc_bias).chunk(4, 1)
    B, C, outputs = torch.complex(*parts[:2]), torch.complex(*parts[2:]), []
    for t in range(40):
        if t in packing.offsets:
            h, mean = torch.zeros(3, 2), 0
        elapsed = 1 if packing.elapsed is None else packing.elapsed[t].double()
        first = (block.gate_proj(u[t]) - 1).sigmoid()
        mean = (1 - first) ** elapsed * mean + first * u[t]
        gate = (block.gate_proj(u[t]) + block.surprise_proj((u[t] - mean).abs()) + block.gate_bias).sigmoid()
        kept = (1 - gate[:, None]) ** elapsed * (1j * elapsed * block.frequency).exp()
        h = kept * h + (gate * u[t])[:, None] * B[t]
        outputs.append((h * C[t].conj()).real.sum(1) / 4 + block.D * u[t])
    y = torch.stack(outputs) * F.silu(z + 1.3)
    expected = block.out_proj(y / (y.square().mean(1, keepdim=True) + 1e-5).sqrt())
    found = block.forward_packed(x, packing, {}, False)[0]
    assert_all_close(*(with_gradients(y, block.parameters()) for y in (found, expected)))


@BACKENDS
@pytest.mark.parametrize("length", [1, 3, 64])
@pytest.mark.parametrize("states", [3, 4])
def test_chunks_with_a_carried_state_equal_one_pass(backend, length, states):
    block, x = shaken(ConvexMamba(5, states, backend=backend)), torch.randn(2, 70, 5).double().requires_grad_()
    state, outputs = None, []
    for chunk in x.split(length, 1):
        y, state = block.scan(chunk, state)
        outputs.append(y)
    inputs = [x, *block.parameters()]
    assert_all_close(with_gradients(torch.cat(outputs, 1), inputs), with_gradients(block(x), inputs))


@pytest.mark.parametrize("gate", [-30.0, 0.0, 30.0])
def test_a_state_stays_within_its_inputs_whatever_the_gate(gate):
    """In S6, whose input grows with its step size, the last case would give 30 times as much."""
    block, x = ConvexMamba(2, d_state=1, d_conv=1, expand=1, selective=False), torch.ones(1, 200, 2)
    torch.nn.init.constant_(block.gate_bias, gate)
    u = F.silu(block.in_proj(x[0, 0])[:2])
    torch.testing.assert_close(block.scan(x)[1]["scan"][0, :, 0], u * (gate >= 0))


def test_time_scales_start_spread_over_the_memory():
    scales = -1 / (1 - ConvexMamba(8, memory=(2, 300)).gate_bias.detach().sigmoid()).log()
    assert [float(scales.min()), float(scales.max())] == pytest.approx([2, 300], rel=1e-3)


def test_compiles_as_one_graph_for_any_size():
    block = ConvexMamba(8)
    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in ((3, 5, 8), (7, 9, 8)):
        x = torch.randn(shape)
        assert_all_close(*(with_gradients(function(x), block.parameters()) for function in (compiled, block)))
