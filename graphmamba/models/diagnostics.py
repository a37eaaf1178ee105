"""Measures whether a trained model uses its updates: how much they change their input, and how far back they read."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.models.hooks import forward_hook, parts_of
from graphmamba.nn.block import Scan
from graphmamba.nn.layer import Join
from graphmamba.ops.scan import packed_scan
from graphmamba.ops.scan.inputs import ScanInputs

MAX_SEQUENCES = 512


@torch.no_grad()
def update_share(model: nn.Module, call: Callable[[], object]) -> float | None:
    """The norm of each update over that of its input while ``call`` runs, averaged; None if there is no update."""
    shares: list[float] = []

    def weigh(module: nn.Module, arguments: tuple[Tensor, ...], result: Tensor) -> None:
        h, change = arguments
        shares.append(float(change.norm() / h.norm().clamp(min=1e-30)))

    with forward_hook(parts_of(model, Join), weigh):
        call()
    return sum(shares) / len(shares) if shares else None


@torch.no_grad()
def memory_length(model: nn.Module, call: Callable[[], object]) -> float | None:
    """The mean age of what a scan puts out at its last step while ``call`` runs; None if there is no scan.

    The scan's output is a sum of one term per input step. Each term's age, with the current step as 1, is weighted
    by the term's size. So it is 1 without memory, and ``(L + 1) / 2`` if ``L`` steps count alike. The result is
    that of the layer which reads furthest back.
    """
    lengths: list[float] = []
    # By the address of a final state, which is kept alive here: what a scan that continues from it starts with.
    by_final_state: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def measure(module: nn.Module, arguments: tuple[ScanInputs, str], result: tuple[Tensor, Tensor | None]) -> None:
        x, final = arguments[0], result[1]
        before = None if x.initial_state is None else by_final_state.get(x.initial_state.data_ptr())
        size, aged, reader = _sizes_and_ages(x, before and before[:2], arguments[1])
        if total := float((reader * size).sum()):
            lengths.append(float((reader * aged).sum()) / total)
        if final is not None:
            by_final_state[final.data_ptr()] = size, aged, final

    with forward_hook(parts_of(model, Scan), measure):
        call()
    return max(lengths, default=None)


def _sizes_and_ages(x: ScanInputs, before: tuple[Tensor, Tensor] | None, backend: str) -> tuple[Tensor, Tensor, Tensor]:
    """For the first sequences' last step: the summed sizes of the state's terms, the same times age, and ``|C|``.

    Each sum is the final state of the same scan, on the sizes of its inputs.
    """
    offsets = x.offsets[: MAX_SEQUENCES + 1]
    steps, cells = offsets.diff(), int(offsets[-1])
    u, delta, B, C = x.u[:cells].float().abs(), x.delta[:cells], x.B[:cells].abs(), x.C[:cells]
    elapsed = None if x.elapsed is None else x.elapsed[:cells]
    first = x._replace(delta=delta, B=B, C=C, offsets=offsets, elapsed=elapsed, gate=None, return_state=True)

    def final(u: Tensor, initial: Tensor | None) -> Tensor:
        inputs = first._replace(u=u, initial_state=initial)
        _, state = packed_scan(inputs, backend if backend == "reference" else "auto")
        assert state is not None
        return state

    age = offsets[1:].repeat_interleave(steps) - torch.arange(cells, device=u.device)
    size, aged = (None, None) if before is None else (part[: len(steps)] for part in before)
    older = None if size is None or aged is None else aged + steps[:, None, None] * size
    reader = F.pad(C, (0, 0, 1, 0))[offsets[1:] * (steps > 0), None].abs().double()
    return final(u, size), final(u * age[:, None], older), reader
