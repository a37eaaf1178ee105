"""What each update costs by the length of the history: ``python -m experiments.history_costs``.

One forward and backward pass over the same 16,384 cells, cut into sequences of each length, on one thread.
"""

from functools import partial

import pandas as pd
import torch
from torch import Tensor, nn

from experiments.measure import milliseconds, peak_tensor_megabytes, threads
from graphmamba.nn.updates import BlockOptions, UpdateSettings, build_update
from graphmamba.ops.packing import Packing
from graphmamba.runs.allocator import keep_freed_memory

CELLS, LENGTHS = 16_384, (1, 8, 64, 512, 4096)
UPDATES = "mamba", "mamba_fixed", "mamba_reset", "gru", "attention"
# The block of the study's series.
SETTINGS = UpdateSettings(
    16,
    BlockOptions(block="s6", d_state=8, d_conv=1, expand=1, memory=(0.5, 64), rotate=True, running_mean=True),
    False,
    "auto",
)


def both_passes(update: nn.Module, x: Tensor, length: int) -> None:
    update(x, Packing.equal(CELLS // length, length, x.device), {}, False, False)[0].sum().backward()


def main() -> None:
    keep_freed_memory()
    torch.set_flush_denormal(True)
    x, rows = torch.randn(CELLS, SETTINGS.channels, requires_grad=True), []
    updates = {name: update for name in UPDATES if (update := build_update(name, SETTINGS, {}))}
    with threads(1):
        for length in LENGTHS:
            works = {name: partial(both_passes, update, x, length) for name, update in updates.items()}
            for name, taken in milliseconds(works, budget=2).items():
                rows.append({"update": name, "length": length, "ms": taken, "MiB": peak_tensor_megabytes(works[name])})
    print(pd.DataFrame(rows).pivot_table(index="update", columns="length", sort=False).round(1).to_string())


if __name__ == "__main__":
    main()
