import pytest
import torch
import torch.nn.functional as F

from graphmamba.errors import SettingError
from graphmamba.nn import Mamba
from graphmamba.ops.packing import Packing
from tests import mamba_oracle
from tests.compare import assert_all_close, with_gradients


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    "options",
    [
        {"d_model": 32},
        {"d_model": 5, "d_state": 3, "d_conv": 1, "expand": 1},
        {"d_model": 9, "bias": True, "conv_bias": False, "dt_rank": 3},
    ],
)
def test_loads_mamba_ssm_weights_and_gives_its_outputs_and_gradients(backend, options):
    theirs, ours = mamba_oracle.load().Mamba(**options, use_fast_path=False), Mamba(**options, backend=backend)
    ours.load_state_dict(theirs.state_dict(), strict=True)
    x = torch.randn(3, 37, options["d_model"], requires_grad=True)
    names = [name for name, _ in theirs.named_parameters()]
    assert_all_close(*(with_gradients(block(x), [x, *map(block.get_parameter, names)]) for block in (ours, theirs)))


def test_starts_as_mamba_ssm_does():
    theirs, ours = mamba_oracle.load().Mamba(256).state_dict(), Mamba(256).state_dict()
    for name, expected in theirs.items():
        assert ours[name].std() == pytest.approx(float(expected.std()), rel=0.1), name
        assert abs(ours[name].mean() - expected.mean()) <= 0.2 * expected.std(), name


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("length", [1, 3, 64])
@pytest.mark.parametrize("rotate", [False, True])
def test_chunks_with_a_carried_state_equal_one_pass(backend, length, rotate):
    block, x = Mamba(6, rotate=rotate, backend=backend), torch.randn(2, 70, 6, requires_grad=True)
    state, outputs = None, []
    for chunk in x.split(length, 1):
        y, state = block.scan(chunk, state)
        outputs.append(y)
    inputs = [x, *block.parameters()]
    assert_all_close(with_gradients(torch.cat(outputs, 1), inputs), with_gradients(block(x), inputs))


def test_a_state_can_be_used_twice():
    block, x = Mamba(6), torch.randn(2, 5, 6)
    _, state = block.scan(x)
    first, second = (block.scan(x, state)[0] for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.allclose(first, block(x))


def test_a_state_of_other_sequences_is_refused():
    block = Mamba(6)
    with pytest.raises(ValueError, match="state does not come from this block on 3 sequences"):
        block.scan(torch.randn(3, 5, 6), block.scan(torch.randn(2, 5, 6))[1])


@pytest.mark.parametrize("shape", [(0, 4, 6), (2, 0, 6)])
def test_empty_input_gives_empty_output(shape):
    assert Mamba(6).scan(torch.randn(shape))[0].shape == shape


def test_float64_gradients_match_finite_differences():
    block = Mamba(2, d_state=2, d_conv=3).double()
    names = dict(block.named_parameters())

    def function(x, *parameters):
        return torch.func.functional_call(block, dict(zip(names, parameters, strict=True)), x)

    assert torch.autograd.gradcheck(function, (torch.randn(2, 4, 2).double().requires_grad_(), *names.values()))


def test_compiles_as_one_graph_for_any_size():
    block = Mamba(8)
    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in ((3, 5, 8), (7, 9, 8)):
        x = torch.randn(shape)
        assert_all_close(*(with_gradients(function(x), block.parameters()) for function in (compiled, block)))


@pytest.mark.parametrize("rotate", [False, True])
def test_a_shared_decay_is_the_full_block_with_equal_rates(rotate):
    shared, full, x = Mamba(6, rotate=rotate, shared_decay=True), Mamba(6, rotate=rotate), torch.randn(2, 40, 6)
    full.load_state_dict(shared.state_dict() | {"A_log": shared.A_log.expand_as(full.A_log)})
    first, state = shared.scan(x[:, :9])
    y = torch.cat([first, shared.scan(x[:, 9:], state)[0]], 1)
    expected, d_rates = with_gradients(full(x), [full.A_log])
    assert_all_close(with_gradients(y, [shared.A_log]), [expected, d_rates.sum(1, keepdim=True)])


@pytest.mark.parametrize("options", [{}, {"rotate": True}, {"shared_decay": True}])
@pytest.mark.parametrize("memory", [(1, 2000), (2, 12), (5, 5)])
def test_time_scales_start_spread_over_the_memory(memory, options):
    block = Mamba(8, memory=memory, **options)
    scales = 1 / (F.softplus(block.dt_proj.bias)[:, None] * block.A_log.exp()).detach()
    assert [float(scales.min()), float(scales.max())] == pytest.approx(memory, rel=1e-3)


@pytest.mark.parametrize("options", [{"memory": (9, 1)}, {"memory": (0, 5)}, {"rotate": True, "d_state": 3}])
def test_impossible_memory_or_rotation_is_refused(options):
    with pytest.raises(SettingError):
        Mamba(4, **options)


def test_turning_states_are_a_scan_with_complex_rates():
    block, x = Mamba(3, d_state=4, d_conv=1, expand=1, memory=(1, 9), rotate=True).double(), torch.randn(9, 3).double()
    torch.nn.init.normal_(block.rotation.weight)
    packing = Packing(torch.tensor([0, 4, 4, 9]), None, 3 * torch.rand(9).double())

    u, z = block.in_proj(x).chunk(2, 1)
    u = F.silu(u * block.conv1d.weight[:, 0, 0] + block.conv1d.bias)
    delta, *parts = block.x_proj(u).split([1, 2, 2, 2, 2], 1)
    delta, B, C = F.softplus(block.dt_proj(delta)), torch.complex(*parts[:2]), torch.complex(*parts[2:])
    angle, outputs = block.rotation.frequency + u @ block.rotation.weight.T, []
    for t in range(9):
        if t in (0, 4):
            h = torch.zeros(3, 2)
        rate = -delta[t, :, None] * block.A_log.exp() + 1j * angle[t]
        h = (packing.elapsed[t] * rate).exp() * h + (delta[t] * u[t])[:, None] * B[t]
        outputs.append((h * C[t].conj()).real.sum(1) + block.D * u[t])
    expected = block.out_proj(torch.stack(outputs) * F.silu(z))
    found = block.forward_packed(x, packing, {}, False)[0]
    assert_all_close(*(with_gradients(y, block.parameters()) for y in (found, expected)))


def test_a_block_can_start_as_a_running_mean():
    block, x = Mamba(3, d_state=1, expand=1, memory=(5, 5), running_mean=True), torch.randn(2, 9, 3)
    torch.nn.init.zeros_(block.x_proj.weight)
    u, z = block.in_proj(x).chunk(2, 2)
    age = torch.arange(9.0)[:, None] - torch.arange(9.0)
    y = ((-age / 5).exp().tril() / 5) @ F.silu(u) * F.silu(z)
    torch.testing.assert_close(block(x), block.out_proj(y / (y.square().mean(2, keepdim=True) + 1e-5).sqrt()))


@pytest.mark.parametrize("selective", [False, True])
def test_only_a_selective_scan_is_steered_by_its_input(selective):
    block, seen = Mamba(4, selective=selective), []
    block._scan.register_forward_hook(lambda module, arguments, result: seen.append(arguments[0]))
    block(torch.randn(2, 5, 4))
    varies = [bool(x.std(0).max() > 1e-6) for x in (seen[0].step_sizes(), seen[0].B, seen[0].C)]
    assert varies == [selective] * 3


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_elapsed_time_scales_the_decay_alone(backend):
    block, x = Mamba(6, d_conv=1, backend=backend), torch.randn(2, 5, 6)
    doubled, after_a_long_gap = block(x, elapsed=torch.full((5,), 2.0)), torch.tensor([1, 1, 1e9, 1, 1]).expand(2, 5)
    torch.testing.assert_close(block.scan(x, elapsed=after_a_long_gap)[0][:, 2:], block(x[:, 2:]))
    with torch.no_grad():
        block.A_log += torch.tensor(2.0).log()
    torch.testing.assert_close(doubled, block(x))
    with pytest.raises(ValueError, match="not negative"):
        block(x, elapsed=-torch.ones(5))
