"""The selective scan on a GPU: the Triton kernels as torch operators."""

from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.ops.backends import refuse_second_derivative
from graphmamba.ops.scan import triton_kernels as kernels
from graphmamba.ops.scan.inputs import ScanInputs

# The backward pass recomputes states this many steps at a time.
CHUNK = 16
# A longer sequence is cut into pieces of this many steps, which run side by side.
PIECE = 128
# How many state values the backward pass works on at once, which bounds its scratch memory. It does not
# depend on the device, so neither does the order of the partial sums.
VALUES_IN_FLIGHT = 2**20

# Triton reads TRITON_INTERPRET when a kernel is defined, so the variable's present value proves nothing.
_INTERPRETED = not isinstance(kernels.forward, triton.JITFunction)


class _Floats(NamedTuple):
    """The differentiable inputs, in the order of the operators' and kernels' arguments."""

    u: Tensor
    delta: Tensor
    A: Tensor
    B: Tensor
    C: Tensor
    D: Tensor | None
    initial_state: Tensor | None
    elapsed: Tensor | None
    gate: Tensor | None
    bias: Tensor | None


_FLOATS = (
    "Tensor u, Tensor delta, Tensor A, Tensor B, Tensor C, Tensor? D, Tensor? initial_state, "
    "Tensor? elapsed, Tensor? gate, Tensor? bias"
)
_ROWS = ("u", "delta", "B", "C", "gate")


def scan(x: ScanInputs) -> tuple[Tensor, Tensor | None]:
    if not (x.u.is_cuda or _INTERPRETED):
        raise SettingError(
            f"backend=triton needs tensors on a GPU, but they are on {x.u.device}. Use "
            "trainer.accelerator=gpu or backend=auto. To debug the kernels on a CPU, start Python with "
            "TRITON_INTERPRET=1."
        )
    A = x.A.expand(x.state_shape)
    floats = _Floats(x.u, x.projected_delta(), A, x.B, x.C, x.D, x.initial_state, x.elapsed, x.gate, x.delta_bias)
    # Cutting reads the steps twice, which does not pay where equal sequences fill the device already.
    is_full = (len(x.offsets) - 1) * A.numel() >= VALUES_IN_FLIGHT
    cut = len(x.u) > PIECE if x.steps is None else x.steps > PIECE and not is_full
    y, state, _ = scan_forward(x.offsets, x.rule, x.return_state, cut, *floats)
    return y, state if x.return_state else None


@torch.library.custom_op(
    "graphmamba::triton_scan",
    mutates_args=(),
    schema=f"(Tensor offsets, int rule, bool return_state, bool cut, {_FLOATS}) -> (Tensor, Tensor, Tensor)",
)
def scan_forward(offsets: Tensor, rule: int, return_state: bool, cut: bool, *floats: Any) -> tuple[Tensor, ...]:
    """``y``, the final states if ``return_state``, and the states at the cuts if ``cut``."""
    y, state, carried = _empty_outputs(offsets, rule, return_state, cut, *floats)
    x, sequences = _Floats(*floats), len(offsets) - 1
    owners = _owners(offsets, len(carried))
    _carry(carried, x, offsets, owners, rule, None, None)
    rest = owners, None if owners is None else carried, y, state if return_state else None, sequences, PIECE
    _launch(kernels.forward, sequences + len(carried), x, offsets, rule, *rest)
    return y, state, carried


@torch.library.custom_op(
    "graphmamba::triton_scan_backward",
    mutates_args=(),
    schema=f"(Tensor offsets, int rule, Tensor carried, Tensor dy, Tensor? dstate, {_FLOATS}) -> Tensor[]",
)
def scan_backward(
    offsets: Tensor, rule: int, carried: Tensor, dy: Tensor, dstate: Tensor | None, *floats: Any
) -> list[Tensor]:
    """The gradient of each of ``floats`` that is not None."""
    x = _Floats(*floats)
    sequences, cells = len(offsets) - 1, len(x.u)
    pieces, (blocks, block_d, block_n) = sequences + len(carried), _tiling(x.A)
    workers = min(pieces, triton.cdiv(VALUES_IN_FLIGHT, blocks * block_d * block_n))
    parts = dict.fromkeys(("A", "D", "bias"), (workers,)) | dict.fromkeys(("B", "C", "elapsed"), (blocks,))
    grads = {
        name: value.new_empty(parts.get(name, ()) + value.shape)
        for name, value in x._asdict().items()
        if value is not None
    }
    checkpoints = x.u.new_empty(triton.cdiv(cells, CHUNK), *x.A.shape)
    scratch = x.u.new_empty(workers, CHUNK, *x.A.shape)
    incoming = dy.contiguous(), None if dstate is None else dstate.contiguous()
    owners, dcarried = _owners(offsets, len(carried)), torch.empty_like(carried)
    _carry(dcarried, x, offsets, owners, rule, *incoming)
    cuts = (None, None, None) if owners is None else (owners, carried, dcarried)
    rest = *cuts, *map(grads.get, x._fields), *incoming, checkpoints, scratch, sequences, pieces, cells, PIECE, CHUNK
    _launch(kernels.backward, workers, x, offsets, rule, *rest)
    return [grad.sum(0) if name in parts else grad for name, grad in grads.items()]


def _owners(offsets: Tensor, slots: int) -> Tensor | None:
    """The sequence that holds each slot's first row. The host need not know where the cuts are."""
    if not slots:
        return None
    return torch.searchsorted(offsets, torch.arange(0, slots * PIECE, PIECE, device=offsets.device), right=True) - 1


def _carry(
    carried: Tensor, x: _Floats, offsets: Tensor, owners: Tensor | None, rule: int,
    dy: Tensor | None, dstate: Tensor | None,
) -> None:  # fmt: skip
    """Fills ``carried`` with the state at each cut or, given ``dy``, with its gradient."""
    if owners is None:
        return
    local, spans = torch.empty_like(carried), carried.new_empty(carried.shape[:2])
    rest = owners, local, spans, dy, dstate, len(offsets) - 1, PIECE
    _launch(kernels.summarise, len(owners), x, offsets, rule, *rest)
    blocks, block_d, block_n = _tiling(x.A)
    with torch.cuda.device_of(x.u):
        kernels.join[len(owners), blocks](
            x.A.contiguous(), offsets.contiguous(), owners, local, spans, carried,
            PIECE, dy is not None, *x.A.shape, block_d, block_n,
        )  # fmt: skip


def _tiling(A: Tensor) -> tuple[int, int, int]:
    """The number of blocks of channels, and the channels and states of one block."""
    channels, states = (max(size, 1) for size in A.shape)
    block_d = min(triton.next_power_of_2(channels), 32)
    return triton.cdiv(channels, block_d), block_d, triton.next_power_of_2(states)


def _launch(kernel: Any, programs: int, x: _Floats, offsets: Tensor, rule: int, *rest: Any) -> None:
    if programs == 0:
        return
    # Rows keep their stride, so that slices of one projection are read where they lie.
    given = {
        name: value if value is None or (name in _ROWS and value.stride(1) == 1) else value.contiguous()
        for name, value in x._asdict().items()
    }
    strides = (0 if given[name] is None else given[name].stride(0) for name in _ROWS)
    blocks, block_d, block_n = _tiling(x.A)
    # Eight state values a thread leave the backward pass room for its tiles in registers.
    warps = min(max(block_d * block_n // (8 * 32), 1), 16)
    # Triton launches on the current device, wherever the tensors are.
    with torch.cuda.device_of(x.u):
        kernel[programs, blocks](
            *given.values(), offsets.contiguous(), *rest, *strides, *x.A.shape, block_d, block_n, rule,
            num_warps=warps, enable_fp_fusion=True,
        )  # fmt: skip


@scan_forward.register_fake
def _empty_outputs(offsets: Tensor, rule: int, return_state: bool, cut: bool, *floats: Any) -> tuple[Tensor, ...]:
    x = _Floats(*floats)
    sequences = offsets.shape[0] - 1 if return_state else 0
    slots = (x.u.shape[0] + PIECE - 1) // PIECE if cut else 0
    return x.u.new_empty(x.u.shape), x.u.new_empty(sequences, *x.A.shape), x.u.new_zeros(slots, *x.A.shape)


@scan_backward.register_fake
def _empty_gradients(
    offsets: Tensor, rule: int, carried: Tensor, dy: Tensor, dstate: Tensor | None, *floats: Any
) -> list[Tensor]:
    return [value.new_empty(value.shape) for value in floats if value is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    offsets, ctx.rule, ctx.return_state, _, *floats = inputs
    ctx.save_for_backward(offsets, output[2], *floats)
    ctx.mark_non_differentiable(output[2])
    # Zeros for a final state that nothing reads would be the largest tensor of a short scan.
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, dy: Tensor | None, dstate: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    offsets, carried, *floats = ctx.saved_tensors
    dy = torch.zeros_like(floats[0]) if dy is None else dy
    grads = iter(scan_backward(offsets, ctx.rule, carried, dy, dstate if ctx.return_state else None, *floats))
    return None, None, None, None, *(None if value is None else next(grads) for value in floats)


scan_forward.register_autograd(_differentiate, setup_context=_save)
scan_backward.register_autograd(refuse_second_derivative)
