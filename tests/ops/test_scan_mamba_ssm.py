import sys

import pytest
import torch

from graphmamba.errors import SettingError
from graphmamba.ops.scan import mamba_ssm, packed_scan
from graphmamba.ops.scan.inputs import ScanInputs
from tests import mamba_oracle
from tests.ops.gpu_scan_cases import assert_equals_reference, make_inputs

SUPPORTED = ["D", "gate", "delta_weight", "delta_bias", "softplus", "return_state"]
CASES = [
    pytest.param([5, 5, 5], 4, 7, SUPPORTED, id="every supported input"),
    pytest.param([4, 4], 33, 3, [], id="no optional input"),
    pytest.param([1, 1], 1, 1, SUPPORTED, id="sizes of one"),
    pytest.param([0, 0], 3, 2, SUPPORTED, id="empty sequences"),
    pytest.param([], 3, 2, SUPPORTED, id="no sequences"),
]


@pytest.fixture
def stand_in(monkeypatch):
    """Puts mamba-ssm's reference in its kernel's place, with the kernel's demands on its inputs."""

    def kernel(*tensors, **options):
        for tensor in (*tensors, options["z"], options["delta_bias"]):
            assert tensor is None or (tensor.numel() > 0 and tensor.stride(-1) == 1)
        return mamba_oracle.load().selective_scan_ref(*tensors, **options)

    monkeypatch.setattr(mamba_ssm, "load_kernel", lambda device: kernel)


@pytest.mark.parametrize(("lengths", "channels", "states", "extras"), CASES)
def test_translated_layout_equals_the_reference(stand_in, lengths, channels, states, extras):
    assert_equals_reference(make_inputs(lengths, channels, states, extras), "mamba_ssm", through=["y"])


def test_a_convex_gate_is_translated_into_step_sizes(stand_in):
    assert_equals_reference(make_inputs([5, 5], 4, 3, SUPPORTED)._replace(convex=True), "mamba_ssm", through=["y"])


def test_gradient_through_the_final_state_is_refused(stand_in):
    with pytest.raises(SettingError, match=r"gradient through the final state.*backend=auto"):
        assert_equals_reference(make_inputs([2, 2], 3, 2, SUPPORTED), "mamba_ssm", through=["y", "state"])


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("tensors on cpu", {}),
        ("initial state", {"extras": ["initial_state"]}),
        ("elapsed time", {"extras": ["elapsed"]}),
        ("unequal lengths", {"lengths": [1, 3]}),
        ("unequal lengths", {"lengths": [0, 1]}),
        ("float64", {"dtype": torch.float64}),
        ("257 states", {"states": 257}),
        ("65,536 channels", {"channels": 65_536}),
    ],
)
def test_refusal_names_the_cause_and_the_alternative(cause, changes):
    x = make_inputs(**{"lengths": [2, 2], "channels": 3, "states": 2, "extras": []} | changes)
    with pytest.raises(SettingError, match=f"{cause}.*backend=auto"):
        packed_scan(x, "mamba_ssm")


@pytest.mark.parametrize(("sequences", "steps"), [(2**14, 2**10), (2**19, 1)])
def test_inputs_or_saved_states_beyond_32_bit_indices_are_refused(sequences, steps):
    u, B = (torch.zeros(()).expand(sequences * steps, width) for width in (128, 16))
    x = ScanInputs(u, u, -torch.ones(128, 16), B, B, torch.arange(sequences + 1) * steps, steps)
    with pytest.raises(SettingError, match="2,147,483,648 values"):
        packed_scan(x, "mamba_ssm")


def test_missing_package_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", None)
    with pytest.raises(SettingError, match=r"backend=auto.*docs/gpu.md"):
        mamba_ssm.load_kernel(torch.device("cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("lengths", "channels", "states", "extras"),
    [
        *CASES,
        pytest.param([2] * 70_000, 3, 4, SUPPORTED, id="70,000 sequences"),
        pytest.param([2500] * 2, 33, 16, SUPPORTED, id="more than one chunk"),
    ],
)
def test_cuda_kernel_equals_the_reference(lengths, channels, states, extras):
    pytest.importorskip("selective_scan_cuda", reason="needs mamba-ssm built with CUDA")
    x = make_inputs(lengths, channels, states, extras, device="cuda")
    assert_equals_reference(x, "mamba_ssm", through=["y"])
