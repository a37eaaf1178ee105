"""Measures speed and memory as ratios within one run. Keep the machine otherwise idle.

python -m experiments.benchmark [SECTION ...] [--out FOLDER]
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from matplotlib.figure import Figure

from experiments.kernel_benchmarks import block, gru, lengths, narrow, scan
from experiments.training_benchmarks import epochs, events, growth, large, startup
from graphmamba.runs.allocator import keep_freed_memory

SECTIONS = {
    section.__name__: section for section in (scan, block, narrow, gru, lengths, startup, epochs, growth, large, events)
}


def plot(table: pd.DataFrame, path: Path) -> None:
    rivals = table[table["comparison"].str.endswith("/ ours") & ~table["comparison"].str.startswith("one thread")]
    if rivals.empty:
        return
    labels = rivals["case"] + "  vs  " + rivals["comparison"].str.removesuffix(" / ours")
    figure = Figure(figsize=(9, 1 + 0.32 * len(rivals)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(labels, rivals["ratio"] - 1, left=1, log=True, color="tab:blue")
    axes.bar_label(bars, [f"{ratio:.1f}×" for ratio in rivals["ratio"]], padding=3)
    axes.set(
        xlabel="times faster, forward and backward", xlim=(min(1, rivals["ratio"].min() / 2), 2 * rivals["ratio"].max())
    )
    axes.invert_yaxis()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--out", type=Path, help="a folder for benchmark.csv and benchmark.png")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    keep_freed_memory()
    torch.manual_seed(0)
    cpu, vectors = torch.cpu.get_capabilities()["cpu_name"], torch.backends.cpu.get_cpu_capability()
    print(f"{cpu}, {vectors}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    rows = []
    for name in arguments.sections or SECTIONS:
        for row in SECTIONS[name]():
            rows.append(row._asdict() | {"ratio": row.ratio})
            print(
                f"{row.case:<42}{row.comparison:<36}{row.first:9.1f} /{row.second:7.1f} {row.unit:<4}= {row.ratio:.2f}",
                flush=True,
            )
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).to_csv(arguments.out / "benchmark.csv", index=False, float_format="%.2f")
        plot(pd.DataFrame(rows), arguments.out / "benchmark.png")


if __name__ == "__main__":
    main()
