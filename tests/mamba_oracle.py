"""mamba-ssm's own scan and block, made to run on a CPU so that tests can compare against them."""

import runpy
import sys
import tempfile
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import torch.nn.functional as F

PACKAGES = ("mamba_ssm", "selective_scan_cuda", "causal_conv1d", "huggingface_hub")


UNUSED = (
    "distributed.tensor_parallel",
    "distributed.distributed_utils",
    "ops.triton.ssd_combined",
    "ops.tilelang.mamba3.mamba3_mimo",
    "ops.cute.mamba3.mamba3_step_fn",
    "ops.triton.mamba3.mamba3_siso_combined",
    "ops.triton.mamba3.mamba3_mimo_rotary_step",
)


class GatedNorm(torch.nn.RMSNorm):
    """Stands in for their Triton norm, which gates first."""

    def __init__(self, channels, eps, **_):
        super().__init__(channels, eps)

    def forward(self, x, z=None):
        return super().forward(x if z is None else x * F.silu(z))


def _mamba3_by_steps(Q, K, V, ADT, DT, Trap, Q_bias, K_bias, Angles, D, Z, **_):
    """Their Triton kernel of one step, under the interpreter, with exact functions in place of the GPU's own."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpretedFunction

    def sigmoid(x):
        return 1 / (1 + tl.exp(-x))

    exact = SimpleNamespace(
        cos_approx=lambda x: tl.cos(x),
        sin_approx=lambda x: tl.sin(x),
        tanh_approx=lambda x: 2 * sigmoid(2 * x) - 1,
        sigmoid_approx=sigmoid,
        silu=lambda x: x * sigmoid(x),
    )
    source = Path(PathFinder.find_spec("mamba_ssm").origin).parent / "ops/triton/mamba3/mamba3_siso_step.py"
    (batch, steps, heads, width), states, outputs = V.shape, Q.shape[-1], []
    carried = [V.new_zeros(batch, heads, *x) for x in ([Angles.shape[-1]], [width, states], [states], [width])]
    with (
        mock.patch.dict(sys.modules, {"mamba_ssm.ops.triton.mamba3.utils": exact}),
        mock.patch.multiple("triton", jit=InterpretedFunction, autotune=lambda **_: lambda x: x, set_allocator=id),
        tempfile.TemporaryDirectory() as folder,
    ):
        # Its last product rounds to bfloat16, which the interpreter lacks.
        Path(folder, "step.py").write_text(source.read_text().replace("tl.bfloat16", "tl.float32"))
        step = runpy.run_path(f"{folder}/step.py")["mamba3_siso_step"]
        for t in range(steps):
            q, k, v, angles, z = (x[:, t] for x in (Q, K, V, Angles, Z))
            out, state = step(q, k, v, ADT[..., t], DT[..., t], Trap[..., t], Q_bias, K_bias, angles, D, z, carried)
            carried = [*state[:3], v.contiguous()]
            outputs.append(out)
    return torch.stack(outputs, 1)


def _take_modules():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in PACKAGES}


@cache
def load():
    """A namespace with ``selective_scan_ref`` and the three blocks, all of which compute in float32.

    They are private copies: ``sys.modules`` is left as it was, so an install with CUDA still works.
    """
    spec = PathFinder.find_spec("mamba_ssm")
    if spec is None:
        raise ModuleNotFoundError("The tests compare against mamba-ssm. `make setup` installs it.")
    before = _take_modules()
    try:
        sys.modules.update(
            {
                "mamba_ssm": module_from_spec(spec),  # Not executed: its __init__ imports every GPU kernel.
                "selective_scan_cuda": SimpleNamespace(),
                "mamba_ssm.ops.triton.layer_norm": SimpleNamespace(_layer_norm_fwd=None),
                # None makes an import fail, and without these two the block takes its plain path.
                "causal_conv1d": None,
                "mamba_ssm.ops.triton.selective_state_update": None,
                # The later blocks import these for paths that are not taken here.
                **{f"mamba_ssm.{name}": mock.Mock() for name in UNUSED},
                "mamba_ssm.ops.triton.layernorm_gated": SimpleNamespace(RMSNorm=GatedNorm),
                "huggingface_hub": SimpleNamespace(PyTorchModelHubMixin=type("Mixin", (), {})),
            }
        )
        reference = import_module("mamba_ssm.ops.selective_scan_interface").selective_scan_ref
        block = import_module("mamba_ssm.modules.mamba_simple")
        second, third = (import_module(f"mamba_ssm.modules.mamba{number}") for number in (2, 3))
    finally:
        _take_modules()
        sys.modules.update(before)
    block.selective_scan_fn, third.mamba3_siso_combined = reference, _mamba3_by_steps
    return SimpleNamespace(selective_scan_ref=reference, Mamba=block.Mamba, Mamba2=second.Mamba2, Mamba3=third.Mamba3)
