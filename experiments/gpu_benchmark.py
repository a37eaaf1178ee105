"""Times the scan, the block and an epoch on a GPU: ``python -m experiments.gpu_benchmark``."""

import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version

import pandas as pd
import torch
from torch import Tensor
from torch.utils.benchmark import Timer

from experiments.kernel_benchmarks import GRU, SHAPES, both_passes
from graphmamba.errors import SettingError
from graphmamba.nn import Mamba
from graphmamba.ops import selective_scan
from graphmamba.ops.scan.mamba_ssm import load_kernel
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute

Shape = tuple[int, int, int, int]  # sequences, steps, channels, states
LONG_SHAPES = ((2000, 32, 64, 16), (55, 2016, 64, 16))


def workloads(shape: Shape, device: torch.device, with_mamba_ssm: bool) -> dict[str, Callable[[], object]]:
    """One forward and backward pass per contender, all on the same numbers."""
    sequences, steps, channels, states = shape
    u, delta, dy = torch.randn(3, sequences, steps, channels, device=device)
    B, C = torch.randn(2, sequences, steps, states, device=device)
    A = -torch.arange(1.0, states + 1, device=device).repeat(channels, 1)
    inputs = [u, delta.sigmoid() / 10, A, B, C, torch.ones(channels, device=device)]

    def on_copies(scan: Callable[..., Tensor], tensors: list[Tensor], dy: Tensor) -> Callable[[], object]:
        leaves = [x.clone(memory_format=torch.contiguous_format).requires_grad_() for x in tensors]
        return lambda: torch.autograd.grad(scan(*leaves), leaves, dy)

    def through(backend: str) -> Callable[[], object]:
        return on_copies(lambda *x: selective_scan(*x, backend=backend)[0], inputs, dy)  # type: ignore[misc]

    work = {"triton": through("triton"), "reference": through("reference")}
    if with_mamba_ssm:
        work["mamba_ssm"] = through("mamba_ssm")
        # In its own layout too, so that the comparison does not charge it for our transposes.
        steps_last = [x.mT if x.dim() == 3 else x for x in inputs]
        work["mamba_ssm kernel alone"] = on_copies(load_kernel(device), steps_last, dy.mT.contiguous())
    return work


def blocks(shape: Shape, device: torch.device, with_mamba_ssm: bool) -> dict[str, Callable[[], object]]:
    """The same for a block of that width, beside cuDNN's GRU."""
    *rows, width, states = shape
    modules = {"triton": Mamba(width, states), "cuDNN's GRU": GRU(width, width, batch_first=True)}
    if with_mamba_ssm:
        modules["mamba_ssm"] = Mamba(width, states, backend="mamba_ssm")
    x = torch.randn(*rows, width, device=device, requires_grad=True)
    return {name: both_passes(module.to(device), [x]) for name, module in modules.items()}


def epoch_seconds(accelerator: str) -> float:
    """The second epoch of a forecaster, since the first compiles."""
    words = "dataset=generated_series dataset.nodes=200 trainer.max_epochs=2 trainer.progress_bar=false test=false"
    with tempfile.TemporaryDirectory() as folder:
        config = compose_training([*words.split(), f"trainer.accelerator={accelerator}"]) | {"run_dir": folder}
        return float(pd.read_csv(execute(config) / "epochs.csv")["seconds"].diff().iloc[-1])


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
    for shape in (*SHAPES, *LONG_SHAPES):
        for part, contenders in (("The scan", workloads), ("The block", blocks)):
            print("\n{} on {} sequences × {} steps × {} channels × {} states".format(part, *shape))
            seconds = {name: median_seconds(run) for name, run in contenders(shape, device, with_mamba_ssm).items()}
            for name, time in seconds.items():
                print(f"  {name:<24}{time * 1e3:9.3f} ms{time / seconds['triton']:8.2f}× triton's time")
    gpu, cpu = epoch_seconds("gpu"), epoch_seconds("cpu")
    print(f"\nAn epoch of forecasting takes {gpu:.2f} s, and {cpu:.2f} s on {torch.get_num_threads()} CPU threads.")


if __name__ == "__main__":
    main()
