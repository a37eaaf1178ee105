"""The selective scan through the CUDA kernel of mamba-ssm, for the inputs that it can take."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.ops.backends import refuse_second_derivative
from graphmamba.ops.scan import reference
from graphmamba.ops.scan.inputs import ScanInputs
from graphmamba.ops.uncompiled import uncompiled

MAX_STATES = 256
MAX_CHANNELS = 65_535  # They lie on the second axis of its grid.
MAX_VALUES = 2**31 - 1  # Some of its indices have 32 bits.
STEPS_PER_SAVED_STATE = 2048


@uncompiled
def scan(x: ScanInputs) -> tuple[Tensor, Tensor | None]:
    _check_supported(x)
    kernel = load_kernel(x.u.device)
    if x.u.numel() == 0:  # CUDA cannot launch an empty grid.
        return reference.scan(x)

    if x.convex:  # Its kernel weighs an input by the step size, so the input makes up the difference.
        step = x.step_sizes()
        u = x.u * x.input_weights(step) / step.clamp(min=1e-20)
        y, state = scan(x._replace(u=u, D=None, gate=None, convex=False))
        y = y if x.D is None else y + x.D * x.u
        return y if x.gate is None else y * F.silu(x.gate), state

    def steps_last(rows: Tensor) -> Tensor:
        # Always a fresh copy: the kernel's vector loads need aligned memory, which a slice may not be.
        return rows.unflatten(0, (len(x.offsets) - 1, -1)).mT.clone(memory_format=torch.contiguous_format)

    y, state = kernel(
        steps_last(x.u),  # [sequences, channels, steps]
        steps_last(x.projected_delta()),
        x.A.expand(x.state_shape).contiguous(),
        steps_last(x.B),  # [sequences, states, steps]
        steps_last(x.C),
        D=x.D,
        z=None if x.gate is None else steps_last(x.gate),
        delta_bias=None if x.delta_bias is None else x.delta_bias.contiguous(),
        delta_softplus=x.softplus,
        return_last_state=True,
    )
    y = _FirstDerivativeOnly.apply(y.mT.contiguous().flatten(0, 1))
    return y, _RefuseGradient.apply(state) if x.return_state else None


def load_kernel(device: torch.device) -> Callable[..., Any]:
    """mamba-ssm's ``selective_scan_fn``, if it can run on ``device``."""
    if device.type != "cuda":
        _refuse(f"read tensors on {device}, because its kernel runs only on a GPU")
    try:
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
    except ImportError as error:
        raise SettingError(
            f"backend=mamba_ssm needs mamba-ssm with its CUDA kernel, which failed to load ({error}). "
            "Use backend=auto, or build it as docs/gpu.md describes."
        ) from error
    return selective_scan_fn


def _check_supported(x: ScanInputs) -> None:
    (channels, states), sequences, cells = x.state_shape, len(x.offsets) - 1, len(x.u)
    steps = cells // max(sequences, 1)
    if x.initial_state is not None:
        _refuse("start from an initial state, as history=depth and streaming do")
    if x.elapsed is not None:
        _refuse("scale the decay by elapsed time")
    if x.u.dtype == torch.float64:
        _refuse("compute in float64")
    if states > MAX_STATES:
        _refuse(f"hold {states} states: its limit is {MAX_STATES}")
    if channels > MAX_CHANNELS:
        _refuse(f"scan {channels:,} channels: its limit is {MAX_CHANNELS:,}")
    saved = sequences * channels * 2 * states * -(-steps // STEPS_PER_SAVED_STATE)
    if (values := max(cells * channels, cells * states, saved)) > MAX_VALUES:
        _refuse(f"index a tensor of {values:,} values: its limit is {MAX_VALUES:,}")
    if x.steps is None and (x.offsets.diff() != steps).any():
        _refuse("scan sequences of unequal lengths")


def _refuse(what: str) -> NoReturn:
    raise SettingError(f"backend=mamba_ssm cannot {what}. Use backend=auto.")


class _RefuseGradient(torch.autograd.Function):
    """mamba-ssm drops the gradient of the final state in silence. This makes it an error."""

    @staticmethod
    def forward(ctx: Any, state: Tensor) -> Tensor:
        return state.clone(memory_format=torch.contiguous_format)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> NoReturn:
        _refuse("pass a gradient through the final state")


class _FirstDerivativeOnly(torch.autograd.Function):
    """mamba-ssm's gradients are constants to torch, so a second derivative would lack terms in silence."""

    @staticmethod
    def forward(ctx: Any, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            refuse_second_derivative()
        return grads[0]
