"""Checks of the Triton kernels. Triton chooses between interpreter and compiler once per process, so
``python -m tests.ops.triton_checks interpret`` and ``... compile`` run them without a GPU.
"""

import sys
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from graphmamba.ops import selective_scan
from graphmamba.ops.conv import reference as plain_conv, triton as conv
from graphmamba.ops.scan import triton as backend
from tests.compare import assert_all_close, with_gradients
from tests.ops.gpu_scan_cases import assert_equals_reference, floats, make_inputs


def equals_reference(*case, through=("y", "state"), **options):
    return lambda device: assert_equals_reference(make_inputs(*case, **options, device=device), "triton", through)


def workers_take_several_sequences(device):
    with patch.object(backend, "VALUES_IN_FLIGHT", 2 * 4 * 4), patch.object(backend, "CHUNK", 2):
        assert_equals_reference(make_inputs([3, 5, 0, 1, 4, 3], 3, 3, device=device), "triton")


def in_pieces(*case, **options):
    def check(device):
        with patch.object(backend, "PIECE", 4), patch.object(backend, "CHUNK", 3):
            x = make_inputs(*case, **options, device=device)
            assert_equals_reference(x._replace(A=x.A / 4), "triton")  # slow decays reach across several cuts

    return check


def shared_decay_equals_the_reference(device):
    x = make_inputs([3, 1], 3, 4, device=device)
    assert_equals_reference(x._replace(A=x.A[:, :1]), "triton")


def convex_gate_equals_the_reference(device):
    with patch.object(backend, "PIECE", 4), patch.object(backend, "CHUNK", 3):
        assert_equals_reference(make_inputs([10, 0, 2], 3, 2, device=device)._replace(convex=True), "triton")


def _convolution(lengths, channels, width, has_state, device):
    shapes = (sum(lengths), 2 * channels), (channels, width), (channels,), (len(lengths), width - 1, channels)
    x, weight, bias, state = (torch.randn(shape, device=device, requires_grad=True) for shape in shapes)
    offsets = torch.tensor([0, *lengths], device=device).cumsum(0)
    return (x[:, :channels], weight, bias, offsets, state if has_state else None), (x, weight, bias, state)


def convolution_equals_the_reference(device):
    for case in ([2, 0, 37, 1], 35, 4, True), ([5, 3], 3, 2, False), ([2], 1, 1, True), ([0], 3, 4, True):
        arguments, leaves = _convolution(*case, device)
        assert_all_close(*(with_gradients(x.causal_conv(*arguments).cpu(), leaves) for x in (conv, plain_conv)))


def tiny_time_steps_keep_their_precision(device):
    x = make_inputs([3], 3, 2, ["softplus"], device=device)
    assert_equals_reference(x._replace(delta=x.delta - 18), "triton")


def large_inputs_stay_finite(device):
    x = make_inputs([3], 8, 2, device=device)
    assert_equals_reference(x._replace(delta=x.delta * 100, gate=x.gate * 100), "triton")


def nan_stays_in_its_sequence_and_channel(device):
    x = make_inputs([2, 2], 3, 3, ["softplus"], device=device)
    x.delta[0, 1] = torch.nan
    assert backend.scan(x)[0].isnan().nonzero().tolist() == [[0, 1], [1, 1]]


def halving_state_matches_a_sum_by_hand(device):
    ones = torch.ones(1, 3, 1, device=device)
    A = torch.tensor([[0.5]], device=device).log()
    y, state = selective_scan(ones, ones, A, ones, ones, backend="triton")
    torch.testing.assert_close([*y.flatten().tolist(), state.item()], [1.0, 1.5, 1.75, 1.75], rtol=1e-6, atol=0)


def _arguments(x):
    x = x._replace(delta=x.projected_delta())
    x = x._replace(**{name: value.detach().requires_grad_() for name, value in floats(x).items()})
    given = *x[:5], x.D, x.initial_state, x.elapsed, x.gate, x.delta_bias
    return x.offsets, x.rule, x.return_state, len(x.u) > 2, *given


def operators_pass_opcheck(device):
    for x in make_inputs([2, 1], 3, 2, device=device), make_inputs([2], 3, 2, [], device=device):
        torch.library.opcheck(backend.scan_forward, _arguments(x))
        given = (None if value is None else value.detach() for value in _arguments(x)[4:])
        torch.library.opcheck(
            backend.scan_backward,
            (x.offsets, x.rule, x.u.new_zeros(0, *x.A.shape), x.u, x.initial_state, *given),
            test_utils=("test_schema", "test_faketensor"),
        )


CHECKS = {
    "lengths around the checkpoints": equals_reference([17, 0, 33, 1, 16], 3, 5),
    "two blocks of channels": equals_reference([2, 18], 33, 3, dtype=torch.float64),
    "no optional input": equals_reference([3, 3], 4, 16, []),
    "one channel and one state": equals_reference([1, 2], 1, 1),
    "one step, where A drops out": equals_reference([1, 1], 3, 4, ["D", "return_state"], through=["y"]),
    "a loss on the final state alone": equals_reference([2, 3], 3, 2, through=["state"]),
    "only empty sequences": equals_reference([0, 0], 3, 2),
    "pieces that end before, at and after a cut": in_pieces([0, 4, 5, 0, 14, 1, 8, 3], 3, 2),
    "pieces with no optional input": in_pieces([13], 33, 2, []),
    "no sequences": equals_reference([], 3, 2),
} | {
    check.__name__.replace("_", " "): check
    for check in (
        workers_take_several_sequences,
        shared_decay_equals_the_reference,
        convex_gate_equals_the_reference,
        convolution_equals_the_reference,
        tiny_time_steps_keep_their_precision,
        large_inputs_stay_finite,
        nan_stays_in_its_sequence_and_channel,
        halving_state_matches_a_sum_by_hand,
        operators_pass_opcheck,
    )
}


def interpret_all():
    # Fills new tensors with NaN, which shows any read of memory that no kernel wrote.
    torch.use_deterministic_algorithms(True)
    for name, check in CHECKS.items():
        print(name, flush=True)
        torch.manual_seed(0)
        check("cpu")


def compile_for(capability, x):
    """The kernels as Triton specialises them for the operators' own arguments, built but not launched."""
    driver = SimpleNamespace(
        get_current_device=lambda: capability,  # Triton keeps one target per device.
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(driver)
    built = []

    def build(kernel, grid, *args, **options):
        built.append(kernel.warmup(*args, grid=grid, **options))

    with patch.object(triton.JITFunction, "__getitem__", lambda kernel, grid: partial(build, kernel, grid)):
        y, state, _ = backend.scan_forward(*_arguments(x))
        convolved = conv.causal_conv(*_convolution([len(x.u)], *x.A.shape[:1], 4, x.return_state, "cpu")[0])
        (y.sum() + state.sum() + convolved.sum()).backward()
    return built


def compile_all():
    # Triton turns a size or stride of 1 into a constant, which is a different program.
    for capability, x in (
        (90, make_inputs([2, 2], 64, 16)._replace(convex=True)),
        (80, make_inputs([1], 1, 1, [])),
        (80, make_inputs([3], 3, 5, dtype=torch.float64)),
    ):
        for kernel in compile_for(capability, x):
            assert kernel.asm["cubin"]
            assert f".target sm_{capability}" in kernel.asm["ptx"]
            assert "tt.atomic" not in kernel.asm["ttir"]
            print(kernel.name, f"sm_{capability}", flush=True)


if __name__ == "__main__":
    {"interpret": interpret_all, "compile": compile_all}[sys.argv[1]]()
