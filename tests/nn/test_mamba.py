import pytest
import torch

from graphmamba.nn import Mamba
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
def test_chunks_with_a_carried_state_equal_one_pass(backend, length):
    block, x = Mamba(6, backend=backend), torch.randn(2, 70, 6, requires_grad=True)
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
