"""Times the scan's GPU back ends, forward and backward: ``python -m experiments.gpu_benchmark``."""

import sys
from collections.abc import Callable
from importlib.metadata import version

import torch
from torch import Tensor
from torch.utils.benchmark import Timer

from experiments.kernel_benchmarks import SHAPES
from graphmamba.errors import SettingError
from graphmamba.ops import selective_scan
from graphmamba.ops.scan.mamba_ssm import load_kernel

Shape = tuple[int, int, int, int]  # sequences, steps, channels, states


def workloads(shape: Shape, device: torch.device, with_mamba_ssm: bool) -> dict[str, Callable[[], object]]:
    """One forward and backward pass per contender, all on the same numbers."""
    sequences, steps, channels, states = shape
    u, delta, dy = torch.randn(3, sequences, steps, channels, device=device)
    B, C = torch.randn(2, sequences, steps, states, device=device)
    A = -torch.arange(1.0, states + 1, device=device).repeat(channels, 1)
    inputs = [u, delta.sigmoid() / 10, A, B, C, torch.ones(channels, device=device)]

    def both_passes(scan: Callable[..., Tensor], tensors: list[Tensor], dy: Tensor) -> Callable[[], object]:
        leaves = [x.clone(memory_format=torch.contiguous_format).requires_grad_() for x in tensors]
        return lambda: torch.autograd.grad(scan(*leaves), leaves, dy)

    def through(backend: str) -> Callable[[], object]:
        return both_passes(lambda *x: selective_scan(*x, backend=backend)[0], inputs, dy)  # type: ignore[misc]

    work = {"triton": through("triton"), "reference": through("reference")}
    if with_mamba_ssm:
        work["mamba_ssm"] = through("mamba_ssm")
        # In its own layout too, so that the comparison does not charge it for our transposes.
        steps_last = [x.mT if x.dim() == 3 else x for x in inputs]
        work["mamba_ssm kernel alone"] = both_passes(load_kernel(device), steps_last, dy.mT.contiguous())
    return work


def median_seconds(work: Callable[[], object]) -> float:
    work()  # The first call compiles.
    return Timer("work()", globals={"work": work}).blocked_autorange(min_run_time=1).median


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("The GPU benchmark needs a CUDA device, and torch sees none. See docs/gpu.md.")
    torch.manual_seed(0)
    device = torch.device("cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, triton {version('triton')}, float32")
    try:
        load_kernel(device)
        with_mamba_ssm = True
    except SettingError as error:
        print(f"Leaving out mamba_ssm. {error}")
        with_mamba_ssm = False
    for shape in SHAPES:
        print("\n{} sequences × {} steps × {} channels × {} states".format(*shape))
        work = workloads(shape, device, with_mamba_ssm)
        seconds = {name: median_seconds(run) for name, run in work.items()}
        for name, time in seconds.items():
            print(f"  {name:<24}{time * 1e3:9.3f} ms{time / seconds['triton']:8.2f}× triton's time")


if __name__ == "__main__":
    main()
