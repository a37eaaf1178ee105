"""The scan and the block, forward and backward, against plain torch, mambapy and a GRU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from mambapy.mamba import MambaBlock, MambaConfig
from torch import Tensor, nn

from experiments.measure import Row, Work, milliseconds, peak_tensor_megabytes, threads
from graphmamba.nn import ConvexMamba, Mamba, Mamba2, Mamba3
from graphmamba.ops import selective_scan
from graphmamba.ops.packing import Packing

SHAPES = ((2708, 8, 128, 16), (3312, 12, 64, 16), (207, 288, 64, 16))
# Three ways to divide 90,000 cells.
LENGTHS = {
    "even": [12] * 7500,
    "one sequence of 90,000 steps": [90_000],
    "72,000 steps among 1,500 × 12": [12] * 750 + [72_000] + [12] * 750,
}


def _step(h: Tensor, A: Tensor, delta: Tensor, drive: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    h = torch.addcmul(drive[:, :, None] * B[:, None], (delta[:, :, None] * A).exp_(), h)
    return h, torch.bmm(h, C[:, :, None])[:, :, 0]


def torch_loop(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, step: Callable = _step) -> Tensor:
    """One step of all sequences at a time, with no tensor of all steps' states and no slicing to differentiate."""
    h, outputs = u.new_zeros(len(u), *A.shape), []
    for inputs in zip(*(x.transpose(0, 1).contiguous() for x in (delta, delta * u, B, C)), strict=True):
        h, y = step(h, A, *inputs)
        outputs.append(y)
    return torch.stack(outputs, 1) + D * u


def fused(*inputs: Tensor) -> Tensor:
    return selective_scan(*inputs)[0]  # type: ignore[arg-type]


def scan_inputs(sequences: int, steps: int, channels: int, states: int) -> list[Tensor]:
    u, (B, C) = torch.randn(sequences, steps, channels), torch.randn(2, sequences, steps, states)
    delta, A = 0.1 * torch.rand_like(u) + 1e-3, -torch.arange(1.0, states + 1).repeat(channels, 1)
    return [x.clone().requires_grad_() for x in (u, delta, A, B, C, torch.ones(channels))]


def both_passes(function: Callable[..., Tensor], inputs: list[Tensor]) -> Work:
    d_y = torch.randn_like(inputs[0])
    weights = list(function.parameters()) if isinstance(function, nn.Module) else []
    return lambda: torch.autograd.grad(function(*inputs), inputs + weights, d_y)


def _on_one_thread(work: Work) -> None:
    with threads(1):
        work()


def scan() -> Iterator[Row]:
    # What a second thread can give on this machine: little, if the two share a core.
    square = torch.randn(1024, 1024)
    product = partial(torch.mm, square, square)
    times = milliseconds({"all": product, "one": partial(_on_one_thread, product)})
    yield Row("scan", "control: a matrix product", "one thread / all", times["one"], times["all"], "ms")
    for shape in SHAPES:
        inputs, case = scan_inputs(*shape), " × ".join(map(str, shape))
        # Compiling unrolls the loop, which at 288 steps takes too long, so there the step alone is compiled.
        compiled = (
            torch.compile(torch_loop, dynamic=False)
            if shape[1] <= 12
            else partial(torch_loop, step=torch.compile(_step, dynamic=False))
        )
        rivals: dict[str, Any] = {
            "torch loop": torch_loop,
            "compiled loop": compiled,
            "mambapy": partial(MambaBlock.selective_scan, None),
        }
        for rival in rivals.values():
            torch.testing.assert_close(rival(*inputs), fused(*inputs), atol=1e-4, rtol=1e-4)
        ours, works = both_passes(fused, inputs), {name: both_passes(x, inputs) for name, x in rivals.items()}
        times = milliseconds({"ours": ours, "one thread": partial(_on_one_thread, ours), **works})
        for name in (*rivals, "one thread"):
            yield Row("scan", case, f"{name} / ours", times[name], times["ours"], "ms")
        peaks = peak_tensor_megabytes(ours), peak_tensor_megabytes(works["torch loop"])
        yield Row("scan", case, "memory: ours / torch loop", *peaks, "MiB")


def products_of(module: nn.Module, cells: int) -> Work:
    """The matrix products of its linear layers, forward and backward."""
    weights = [part.weight.detach() for part in module.children() if isinstance(part, nn.Linear)]
    operands = [(*(torch.randn(cells, size) for size in weight.shape[::-1]), weight) for weight in weights]

    def products() -> None:
        for inputs, d_outputs, weight in operands:
            _ = inputs @ weight.T, d_outputs @ weight, d_outputs.T @ inputs

    return products


def block(sequences: int = 3312, steps: int = 12, width: int = 64) -> Iterator[Row]:
    ours, theirs = Mamba(width), MambaBlock(MambaConfig(d_model=width, n_layers=1))
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(sequences, steps, width, requires_grad=True)
    torch.testing.assert_close(ours(x[:9]), theirs(x[:9]), atol=1e-4, rtol=1e-4)

    products = products_of(ours, sequences * steps)
    blocks = {"ours": ours, "shared": Mamba(width, shared_decay=True), "mambapy": theirs}
    times = milliseconds({"products": products} | {name: both_passes(each, [x]) for name, each in blocks.items()})
    case = f"Mamba({width}) on {sequences} × {steps}"
    yield Row("block", case, "ours / its matrix products", times["ours"], times["products"], "ms")
    yield Row("block", case, "shared decay / its matrix products", times["shared"], times["products"], "ms")
    yield Row("block", case, "mambapy / ours", times["mambapy"], times["ours"], "ms")


class GRU(nn.GRU):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x)[0]


def narrow(sequences: int = 700, steps: int = 60) -> Iterator[Row]:
    """Every block with 8 states at the widths that series use, against its own matrix products and against a GRU."""
    for width in (24, 48):
        x, rival = torch.randn(sequences, steps, width, requires_grad=True), GRU(width, width, batch_first=True)
        for each in (kind(width, 8) for kind in (Mamba, ConvexMamba, Mamba2, Mamba3)):
            works = {"ours": both_passes(each, [x]), "gru": both_passes(rival, [x])}
            times = milliseconds(works | {"products": products_of(each, sequences * steps)})
            case = f"{type(each).__name__}({width}, 8) on {sequences} × {steps}"
            yield Row("narrow", case, "ours / its matrix products", times["ours"], times["products"], "ms")
            yield Row("narrow", case, "GRU / ours", times["gru"], times["ours"], "ms")


def gru(sequences: int = 55, steps: int = 2016, width: int = 64) -> Iterator[Row]:
    """The default block has twice the GRU's inner width. The tasks' smaller one has the same."""
    blocks = {
        f"Mamba({width})": Mamba(width),
        "with a shared decay": Mamba(width, shared_decay=True),
        "with d_state=8, expand=1": Mamba(width, d_state=8, expand=1),
    }
    x, rival = torch.randn(sequences, steps, width, requires_grad=True), GRU(width, width, batch_first=True)
    times = milliseconds({name: both_passes(each, [x]) for name, each in (blocks | {"gru": rival}).items()})
    for name in blocks:
        yield Row("gru", f"{name} on {sequences} × {steps}", "GRU / ours", times["gru"], times[name], "ms")


def lengths(width: int = 64) -> Iterator[Row]:
    """Long and uneven sequences, against as many cells in short and even ones."""
    cells, module = sum(LENGTHS["even"]), Mamba(width)
    inputs = [x[0].detach().requires_grad_() if x.dim() == 3 else x for x in scan_inputs(1, cells, width, 16)]

    def of_scan(offsets: Tensor) -> Work:
        return both_passes(lambda *x: selective_scan(*x, offsets=offsets)[0], inputs)

    def of_block(offsets: Tensor) -> Work:
        def output(x: Tensor, *_: Tensor) -> Tensor:
            return module.forward_packed(x, Packing(offsets), {}, False)[0]

        return both_passes(output, [inputs[0], *module.parameters()])

    for part, work in (("scan", of_scan), ("block", of_block)):
        times = milliseconds({case: work(torch.tensor([0, *each]).cumsum(0)) for case, each in LENGTHS.items()})
        for case in list(LENGTHS)[1:]:
            yield Row("lengths", case, f"{part}: these / even ones", times[case], times["even"], "ms")
