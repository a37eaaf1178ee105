import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from graphmamba.errors import SettingError
from graphmamba.ops import selective_scan
from graphmamba.ops.scan import packed_scan
from tests.ops.gpu_scan_cases import assert_equals_reference, make_inputs, outputs_and_gradients

if sys.platform != "linux":
    pytest.skip("Triton is built for Linux only", allow_module_level=True)

from tests.ops.triton_checks import CHECKS


def run_module(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def test_interpreted_kernels_equal_the_reference():
    assert run_module("tests.ops.triton_checks", "interpret", TRITON_INTERPRET="1") == list(CHECKS)


def test_kernels_compile_for_ampere_and_hopper(tmp_path):
    built = run_module("tests.ops.triton_checks", "compile", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))
    kernels = "summarise", "join", "forward", "backward", "conv_forward", "conv_backward"
    assert set(built) == {f"{kernel} sm_{capability}" for kernel in kernels for capability in (80, 90)}


def test_cpu_tensors_are_refused_outside_the_interpreter():
    with pytest.raises(SettingError, match=r"on cpu.*backend=auto.*TRITON_INTERPRET=1"):
        packed_scan(make_inputs([2], 3, 2), "triton")


@pytest.mark.gpu
@pytest.mark.parametrize("name", CHECKS)
def test_interpreter_checks_hold_on_a_gpu(name):
    CHECKS[name]("cuda")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("lengths", "channels", "states"),
    [
        pytest.param([1, 2] * 35_000, 3, 4, id="70,000 sequences"),
        pytest.param([5000, 63], 33, 16, id="5,000 steps"),
        pytest.param([12] * 3312, 64, 16, id="short and many"),
        pytest.param([288] * 207, 64, 16, id="long and few"),
        pytest.param([7 * i % 50 for i in range(3000)], 128, 16, id="unequal lengths"),
        pytest.param([20] * 40, 70, 200, id="many states"),
    ],
)
def test_large_scans_equal_the_reference(lengths, channels, states):
    assert_equals_reference(make_inputs(lengths, channels, states, device="cuda"), "triton")


@pytest.mark.gpu
def test_repeated_scans_give_the_same_bits():
    x = make_inputs([7 * i % 50 for i in range(5000)], 64, 16, device="cuda")
    first = outputs_and_gradients(x, "triton")
    for _ in range(5):
        torch.testing.assert_close(outputs_and_gradients(x, "triton"), first, rtol=0, atol=0)


@pytest.mark.gpu
def test_rows_beyond_32_bit_offsets_are_read():
    if torch.cuda.mem_get_info()[0] < 10 * 2**30:
        pytest.skip("needs 10 GiB of free GPU memory")
    x = make_inputs([3], 4, 2, device="cuda")
    far_apart = torch.empty_strided((3, 4), (2**30, 1), device="cuda").copy_(x.u)
    assert_equals_reference(x._replace(u=far_apart), "triton")


@pytest.mark.gpu
def test_tensors_need_not_be_on_the_current_device():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    with torch.cuda.device(0):
        assert_equals_reference(make_inputs([5, 20], 33, 4, device="cuda:1"), "triton")


@pytest.mark.gpu
def test_states_of_all_steps_are_never_in_memory():
    sequences, steps, channels, states = 2000, 128, 64, 32
    u, delta = torch.rand(2, sequences, steps, channels, device="cuda")
    B, C = torch.randn(2, sequences, steps, states, device="cuda")
    A = -torch.rand(channels, states, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    selective_scan(u.requires_grad_(), delta, A, B, C, backend="triton")[0].sum().backward()
    assert torch.cuda.max_memory_allocated() - before < u.nbytes * states / 2


@pytest.mark.gpu
def test_training_on_a_gpu_uses_triton(tmp_path):
    run_dir = tmp_path / "run"
    run_module("graphmamba.train", "trainer.accelerator=gpu", "trainer.max_epochs=3", f"run_dir={run_dir}")
    assert json.loads((run_dir / "metrics.json").read_text())["backend"] == "triton"
