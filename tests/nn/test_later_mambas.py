"""Mamba-2 and Mamba-3."""

import pytest
import torch

from graphmamba.errors import SettingError
from graphmamba.nn import Mamba2, Mamba3
from graphmamba.ops.packing import Packing
from tests import mamba_oracle
from tests.compare import assert_all_close, with_gradients

EACH = pytest.mark.parametrize("kind", [Mamba2, Mamba3])
BACKENDS = pytest.mark.parametrize("backend", ["reference", "cpu"])


@torch.no_grad()
def shaken(block):
    """So that no parameter hides behind its initial 0 or 1, and the states turn and decay visibly."""
    for parameter in block.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    block.dt_bias += 3
    return block


@BACKENDS
@torch.no_grad()
def test_mamba2_loads_the_authors_weights_and_gives_the_outputs_of_their_steps(backend):
    options, x = {"d_model": 6, "d_state": 5, "headdim": 4}, torch.randn(3, 40, 6)
    theirs, ours = shaken(mamba_oracle.load().Mamba2(**options)), Mamba2(**options, backend=backend)
    ours.load_state_dict(theirs.state_dict(), strict=True)
    state = theirs.allocate_inference_cache(3, 40)
    torch.testing.assert_close(ours(x), torch.cat([theirs.step(step, *state)[0] for step in x.split(1, 1)], 1))


@torch.no_grad()
def test_mamba3_loads_the_authors_weights_and_gives_the_outputs_of_their_kernel():
    pytest.importorskip("triton")
    options, x = {"d_model": 16, "d_state": 16, "headdim": 16}, torch.randn(1, 7, 16)
    theirs = shaken(mamba_oracle.load().Mamba3(**options))
    expected = theirs(x)
    for backend in ("reference", "cpu"):
        ours = Mamba3(**options, backend=backend)
        ours.load_state_dict(theirs.state_dict(), strict=True)
        torch.testing.assert_close(ours(x), expected, rtol=1e-4, atol=1e-4)


@EACH
def test_float64_gradients_match_finite_differences(kind):
    block = shaken(kind(2, d_state=4, headdim=2)).double()
    names = dict(block.named_parameters())

    def function(x, *parameters):
        return torch.func.functional_call(block, dict(zip(names, parameters, strict=True)), x)

    x = torch.randn(2, 4, 2).double().requires_grad_()
    assert torch.autograd.gradcheck(function, (x, *names.values()), fast_mode=True)


@EACH
@BACKENDS
def test_uneven_sequences_in_chunks_equal_each_alone_in_one_pass(kind, backend):
    block, x, elapsed = shaken(kind(6, backend=backend)).double(), torch.randn(3, 40, 6).double(), 2 * torch.rand(3, 40)
    state, outputs, done = {}, [[], [], []], torch.zeros(3, dtype=torch.long)
    for lengths in torch.tensor([[1, 0, 35], [0, 0, 0], [39, 2, 1], [0, 38, 4]]):
        taken = (torch.arange(40) >= done[:, None]) & (torch.arange(40) < (done := done + lengths)[:, None])
        packing = Packing(torch.tensor([0, *lengths.cumsum(0)]), None, elapsed[taken].double())
        y, state = block.forward_packed(x[taken], packing, state, keep_state=True)
        for own, part in zip(outputs, y.split(lengths.tolist()), strict=True):
            own.append(part)
    found, expected = torch.stack(list(map(torch.cat, outputs))), block(x, elapsed=elapsed.double())
    assert_all_close(*(with_gradients(y, block.parameters()) for y in (found, expected)))


@EACH
def test_heads_must_divide_the_channels(kind):
    with pytest.raises(SettingError, match="must divide the 12 inner channels"):
        kind(6, headdim=5)
