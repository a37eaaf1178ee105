"""The accuracy on recordings that docs/results.md shows, with the controls and MiniRocket.

    python -m venv aeon-env && aeon-env/bin/pip install aeon==1.6.0
    python -m experiments.recordings --aeon aeon-env/bin/python

A seed also draws the split: of ``waves`` all parts, and of ``japanese_vowels`` the validation part. A run that the
table holds already is not made again.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.measure import timed_run
from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.config import compose_training
from graphmamba.tasks import task_spec

SEEDS, SETS = 3, ("waves", "japanese_vowels")
ARMS = {
    "graphmamba": [],
    "mamba_reset": ["model.update=mamba_reset"],
    "gru": ["model.update=gru"],
    "aggr=none": ["model.aggr=none"],
    "no scan": ["model.update=none"],
}
COLUMNS = ["set", "seed", "arm", "val", "test", "cpu_seconds"]


def overrides_of(name: str, seed: int) -> list[str]:
    return [f"dataset={name}", f"seed={seed}", f"dataset.split={seed}"]


def trained(name: str, seed: int, arm: str, runs: Path) -> list[list[Any]]:
    folder = runs / f"{name}_{arm.replace(' ', '_').replace('=', '_')}_{seed}"
    found, seconds = timed_run([*overrides_of(name, seed), *ARMS[arm]], folder)
    return [[arm, found["val"]["accuracy"], found["test"]["accuracy"], seconds]]


def minirocket(name: str, seed: int, python: str, runs: Path) -> list[list[Any]]:
    """It gets the same scaled readings and the same split, with each node as a channel. It reads no edges."""
    data = task_spec("recording").load_data(compose_training(overrides_of(name, seed)))
    nodes, steps = data.graphs.node_offsets.diff(), data.graphs.step_offsets.diff()
    x = np.full((len(nodes), int(nodes.max()), int(steps.max())), np.nan)
    for row, values, size, length in zip(x, data.graphs.blocks(), nodes, steps, strict=True):
        row[:size, :length] = values.view(size, length)
    runs.mkdir(parents=True, exist_ok=True)
    np.savez(path := runs / "arrays.npz", x=x, lengths=steps, y=data.y, **data.parts)
    script = Path(__file__).with_name("minirocket.py")
    printed = subprocess.run([python, "-P", script, path, str(seed)], check=True, stdout=subprocess.PIPE).stdout
    return [[arm, *scores, None] for arm, scores in json.loads(printed).items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS))
    parser.add_argument("--aeon", help="a Python that has aeon; without it, MiniRocket is left out")
    parser.add_argument("--runs", type=Path, default=Path("runs/recordings"))
    parser.add_argument("--table", type=Path, help="by default, scores.csv among the runs")
    given = parser.parse_args()
    keep_freed_memory()
    path = given.table or given.runs / "scores.csv"
    for name in given.sets:
        for seed in range(SEEDS):
            for arm in [*given.arms, *["minirocket"] * bool(given.aeon)]:
                if path.exists() and [name, seed, arm] in pd.read_csv(path)[COLUMNS[:3]].to_numpy().tolist():
                    continue
                found = (
                    trained(name, seed, arm, given.runs)
                    if arm in ARMS
                    else minirocket(name, seed, given.aeon, given.runs)
                )
                rows = pd.DataFrame([[name, seed, *row] for row in found], columns=COLUMNS).round(4)
                rows.to_csv(path, mode="a", header=not path.exists(), index=False)
    groups = pd.read_csv(path).groupby(["set", "arm"], sort=False)
    means = groups[["val", "test", "cpu_seconds"]].mean()
    print(means.assign(std=groups["test"].std(), seeds=groups.size()).round(4).to_string())


if __name__ == "__main__":
    main()
