"""The selective scan of Mamba (Gu and Dao, 2023)."""

from functools import partial

import torch
from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.ops.backends import (
    as_real,
    full_precision,
    holds_integers,
    is_transformed,
    like_input,
    resolve_backend,
    triton_or_reference,
    working_dtype,
)
from graphmamba.ops.scan import reference
from graphmamba.ops.scan.inputs import ScanInputs
from graphmamba.ops.uncompiled import uncompiled


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    initial_state: Tensor | None = None,
    backend: str = "auto",
    *,
    offsets: Tensor | None = None,
    elapsed: Tensor | None = None,
    gate: Tensor | None = None,
    softplus: bool = False,
) -> tuple[Tensor, Tensor]:
    """Runs ``h[t] = exp(delta[t]·A)·h[t-1] + delta[t]·B[t]·u[t]`` and ``y[t] = C[t]·h[t] + D·u[t]``.

    Gradients reach every floating-point tensor, both states included. Nothing is changed in place. Complex
    tensors are refused. Forward-mode derivatives and ``torch.func`` transforms run on the reference, whatever
    ``backend`` says. Second derivatives by ``create_graph=True`` need ``backend="reference"``.

    Args:
        u: ``[sequences, steps, channels]``.
        delta: Like ``u``, and positive.
        A: ``[channels, states]``, negative. ``[channels, 1]`` gives all states of a channel one decay, which is faster.
        B: ``[sequences, steps, states]``.
        C: Like ``B``.
        D: ``[channels]``.
        initial_state: ``[sequences, channels, states]``; zero if left out.
        backend: ``auto``, ``reference``, ``cpu``, ``triton`` or ``mamba_ssm``.
        offsets: ``[sequences + 1]``, rising from 0 to the number of cells. With it, sequences are packed:
            ``[sequences, steps]`` becomes ``[cells]`` in every shape.
        elapsed: ``[sequences, steps]``, the time since the step before. It multiplies ``delta`` in the decay.
        gate: Like ``u``. The output is multiplied by its SiLU.
        softplus: Whether ``delta`` goes through a softplus first.

    Returns:
        ``y``, like ``u``, and the final state ``[sequences, channels, states]`` in float32 or float64.
    """
    if u.dim() != (3 if offsets is None else 2) or A.dim() != 2:
        raise ValueError(
            "u must be [sequences, steps, channels], or [cells, channels] with offsets, and A "
            f"[channels, states], but they are {list(u.shape)} and {list(A.shape)}."
        )
    *rows, channels = u.shape
    states = B.shape[-1] if A.shape[1] == 1 and B.dim() else A.shape[1]
    if offsets is None:
        sequences, steps = rows[0], rows[1]
        offsets = torch.arange(sequences + 1, device=u.device) * steps
    else:
        sequences, steps = len(offsets) - 1, None
        offsets = _checked_offsets(offsets, len(u)).to(u.device)
    for name, tensor, shape in (
        ("delta", delta, [*rows, channels]),
        ("A", A, [channels, A.shape[1]]),
        ("B", B, [*rows, states]),
        ("C", C, [*rows, states]),
        ("D", D, [channels]),
        ("initial_state", initial_state, [sequences, channels, states]),
        ("elapsed", elapsed, rows),
        ("gate", gate, [*rows, channels]),
    ):
        if tensor is not None and list(tensor.shape) != shape:
            raise ValueError(f"{name} must be {shape} for u of {list(u.shape)}, not {list(tensor.shape)}.")

    inputs = ScanInputs(
        u.flatten(0, -2),
        delta.flatten(0, -2),
        A,
        B.flatten(0, -2),
        C.flatten(0, -2),
        offsets,
        steps,
        D,
        initial_state,
        elapsed=None if elapsed is None else elapsed.flatten(),
        gate=None if gate is None else gate.flatten(0, -2),
        softplus=softplus,
    )
    y, state = packed_scan(inputs, backend)
    assert state is not None
    return y.view(u.shape), state


def packed_scan(inputs: ScanInputs, backend: str) -> tuple[Tensor, Tensor | None]:
    """Hands packed rows, whose shapes the caller vouches for, to a back end."""
    u = inputs.u
    dtype = working_dtype(u)
    for name, value in zip(inputs._fields, inputs, strict=True):
        if isinstance(value, Tensor) and value.device != u.device:
            raise ValueError(f"{name} is on {value.device}, but u is on {u.device}.")
        if isinstance(value, Tensor) and name != "offsets" and value.dtype != dtype:
            inputs = inputs._replace(**{name: as_real(value, dtype, name)})  # type: ignore[arg-type]

    chosen = resolve_backend(backend, u.device)
    match "reference" if is_transformed() else chosen:
        case "cpu":
            from graphmamba.ops.scan.cpu import scan
        case "triton":
            scan = partial(_triton_scan, backend=backend)
        case "mamba_ssm":
            from graphmamba.ops.scan.mamba_ssm import scan
        case _:
            scan = reference.scan
    with full_precision(u):
        y, state = scan(inputs)
    return like_input(y, u), state


def _triton_scan(x: ScanInputs, backend: str) -> tuple[Tensor, Tensor | None]:
    def kernel() -> tuple[Tensor, Tensor | None]:
        try:
            from graphmamba.ops.scan.triton import scan
        except ModuleNotFoundError as error:
            raise SettingError("backend=triton needs Triton: pip install triton") from error
        return scan(x)

    return triton_or_reference(backend, x.u, kernel, lambda: reference.scan(x))


@uncompiled
def _checked_offsets(offsets: Tensor, cells: int) -> Tensor:
    if holds_integers(offsets) and offsets.dim() == 1 and len(offsets) > 0:
        # Widened, and compared rather than subtracted: differences wrap around, in every integer type.
        offsets = offsets.long().contiguous()
        if offsets[0] == 0 and offsets[-1] == cells and (offsets[1:] >= offsets[:-1]).all():
            return offsets
    raise ValueError(f"offsets must be whole numbers that rise from 0 to the number of cells, {cells}.")
