"""Scores the defaults, with ``preset=none``, on static benchmarks and on generated data.

    python -m experiments.defaults                      # all sets; docs/results.md shows most of them
    python -m experiments.defaults --validation --sets proteins small_graphs --arms "" "model.update=none"

An arm is a list of overrides. Finished runs are kept, so the command goes on where it stopped.
"""

import argparse
import contextlib
import hashlib
import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from graphmamba import fit
from graphmamba.files import read_json, write_json
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute

ARMS = ["", "model=gcn", "model=mlp"]
CONTROLS = ["model.update=mamba_reset", "model.update=gru"]  # on whole graphs


def small_graphs() -> list[Data]:
    """600 graphs of 6 classes. The class shifts the features, whose units differ, and each graph has its own offset."""
    centres, units, graphs = 0.3 * torch.randn(6, 3, 18), 10 ** (3 * torch.rand(18) - 1), []
    for label in torch.arange(600) % 6:
        nodes = int(torch.randint(10, 30, ()))
        x = centres[label, torch.randint(3, (nodes,))] + 0.4 * torch.randn(18) + torch.randn(nodes, 18)
        edges = to_undirected(torch.randint(nodes, (2, 2 * nodes)))
        graphs.append(Data((x + 2) * units, edges, y=label[None]))
    return graphs


def wired_graphs() -> list[Data]:
    """400 graphs of 2 classes, which differ only in whether edges prefer nodes that are alike in one feature."""
    graphs = []
    for label in torch.arange(400) % 2:
        x, pairs = torch.randn(20, 4), torch.randint(20, (2, 60))
        distance = (x[pairs[0], 0] - x[pairs[1], 0]).abs() * label + 2 * torch.randn(60)
        graphs.append(Data(x, to_undirected(pairs[:, distance.argsort()[:30]]), y=label[None]))
    return graphs


def random_edges() -> Data:
    """2,000 nodes of 4 classes, whose features tell the class and whose edges tell nothing."""
    y = torch.arange(2000) % 4
    return Data(torch.randn(2000, 16) + 0.5 * torch.randn(4, 16)[y], to_undirected(torch.randint(2000, (2, 6000))), y=y)


# Each set's overrides or its generator, its score, and its number of seeds. A seed takes the next split, if any.
Sets = dict[str, tuple[str | Callable[[], Any], str, int]]
COLLECTIONS: Sets = {
    "mutag": ("dataset=mutag", "accuracy", 10),
    "proteins": ("dataset=proteins", "accuracy", 10),
    "small_graphs": (small_graphs, "accuracy", 10),
    "wired_graphs": (wired_graphs, "accuracy", 3),
}
SETS: Sets = {
    **COLLECTIONS,
    **{name: (f"dataset={name}", "accuracy", 3) for name in ("cora", "citeseer", "pubmed", "generated")},
    "random_edges": (random_edges, "accuracy", 5),
    "coauthor_cs": ("dataset=coauthor_cs", "accuracy", 1),
    **{name: (f"dataset={name}", "auroc", 1) for name in ("minesweeper", "tolokers")},
    **{f"{name}_links": (f"dataset={name} task=link", "auroc", 1) for name in ("cora", "citeseer", "pubmed")},
}


def scored(name: str, arm: str, seed: int, test: bool, runs: Path) -> dict[str, Any]:
    source, score, _ = SETS[name]
    overrides = ["preset=none", f"seed={seed}", f"test={test}", "trainer.progress_bar=false", *arm.split()]
    folder = runs / name / hashlib.sha256(repr(overrides).encode()).hexdigest()[:12]
    if not (row := folder.with_suffix(".json")).exists():
        started = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            if isinstance(source, str):
                execute(compose_training([*source.split(), *overrides, f"run_dir={folder}", "overwrite=true"]))
            else:
                torch.manual_seed(0)
                fit(source(), *overrides, f"dataset.split={seed}", "overwrite=true", run_dir=folder)
        found = read_json(folder / "metrics.json")
        scores = {part: 100 * found[part][score] for part in ("val", "test")[: 1 + test]}
        more = {key: found.get(key) for key in ("best_epoch", "update_share")}
        write_json(row, scores | more | {"val_loss": found["val"]["loss"], "seconds": time.process_time() - started})
    return {"set": name, "arm": arm or "graphmamba", "seed": seed, **read_json(row)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--arms", nargs="+")
    parser.add_argument("--seeds", type=int, help="for every set; by default each has its own number")
    parser.add_argument("--validation", action="store_true", help="never score the test part")
    parser.add_argument("--runs", type=Path, default=Path("runs/defaults"))
    given = parser.parse_args()
    table = pd.DataFrame(
        scored(name, arm, seed, not given.validation, given.runs)
        for name in given.sets
        for arm in given.arms or ARMS + CONTROLS * (name in COLLECTIONS)
        for seed in range(given.seeds or SETS[name][2])
    )
    table = table.drop(columns="format")
    table.round(3).to_csv(given.runs / "defaults.csv", index=False)
    groups, part = table.drop(columns="seed").groupby(["set", "arm"], sort=False), "val" if given.validation else "test"
    print(groups.mean().assign(std=groups[part].std()).round(3).to_string())


if __name__ == "__main__":
    main()
