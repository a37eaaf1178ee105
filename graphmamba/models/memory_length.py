"""Measures how far back a trained scan reads."""

from collections.abc import Callable

from torch import Tensor, nn

from graphmamba.models.watching import watch
from graphmamba.nn.mamba import Scan
from graphmamba.ops.scan.inputs import ScanInputs

MAX_SEQUENCES = 512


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
        size, aged, reader = _sizes_and_ages(x, before and before[:2])
        if total := float((reader * size).sum()):
            lengths.append(float((reader * aged).sum()) / total)
        if final is not None:
            by_final_state[final.data_ptr()] = size, aged, final

    watch(model, Scan, measure, call)
    return max(lengths, default=None)


def _sizes_and_ages(x: ScanInputs, before: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor, Tensor]:
    """For the first sequences' last step: the summed sizes of the state's terms, the same times age, and ``|C|``."""
    offsets = x.offsets[: MAX_SEQUENCES + 1]
    starts, steps = offsets[:-1], offsets.diff()
    dt = x.step_sizes().double()
    span = dt if x.elapsed is None else dt * x.elapsed[:, None]
    zeros = dt.new_zeros(len(starts), *x.state_shape)
    size, aged = (zeros, zeros) if before is None else (part[: len(starts)] for part in before)
    reader = zeros
    for step in range(max(steps.tolist(), default=0)):
        running, rows = (step < steps)[:, None, None], (starts + step).clamp(max=len(dt) - 1)
        decay = (span[rows, :, None] * x.A).exp()
        new_size = decay * size + ((dt[rows] * x.u[rows])[:, :, None] * x.B[rows, None]).abs()
        size, aged = new_size.where(running, size), (decay * aged + new_size).where(running, aged)
        reader = x.C[rows, None].abs().double().where(running, reader)
    return size, aged, reader
