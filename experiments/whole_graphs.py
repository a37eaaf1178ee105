"""The scores on molecules and other whole graphs that docs/results.md shows, with the controls and the rivals.

    python -m experiments.whole_graphs                       # all of them, on one thread
    python -m experiments.whole_graphs --sets zinc --seeds 3 --full

The sets named ``*_file`` are read as a user's table, from ``GRAPHMAMBA_DATA``. A run that the table holds already is
not made again.
"""

import argparse
import os
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from experiments.measure import timed_run
from graphmamba.runs.allocator import keep_freed_memory

ARMS = {
    "graphmamba": "",
    "mamba_reset": "model.update=mamba_reset",
    "gru": "model.update=gru",
    "no scan": "model.update=none",
    "depth": "model.history=depth",
    **{name: f"model={name}" for name in ("gine", "gps", "gcn")},
}
CONTROLS = ("mamba_reset", "gru", "no scan", "gine", "gps")
FILE = "dataset=smiles task.objective=regression dataset.molecules={data}/moleculenet"


class Set(NamedTuple):
    """``arms`` holds each arm's number of seeds and of epochs. None is the default number, which ``--full`` takes."""

    overrides: str
    score: str
    arms: dict[str, tuple[int, int | None]]


SETS = {
    "csl": Set("dataset=csl", "accuracy", {"graphmamba": (5, None)} | dict.fromkeys(CONTROLS, (1, None))),
    "sr25": Set("dataset=sr25", "accuracy", {"graphmamba": (3, None)} | dict.fromkeys(CONTROLS, (1, None))),
    "proteins": Set("dataset=proteins", "accuracy", {"graphmamba": (10, None)}),
    "esol_file": Set(
        f"{FILE}/ESOL_delaney-processed.csv dataset.label=9",
        "rmse",
        dict.fromkeys(("graphmamba", "gcn"), (3, 20)) | dict.fromkeys(("no scan", "depth"), (1, 20)),
    ),
    "lipophilicity_file": Set(f"{FILE}/Lipophilicity.csv dataset.label=exp", "rmse", {"graphmamba": (1, 15)}),
    "zinc": Set("dataset=zinc", "mae", {"graphmamba": (1, 60)}),
    # The epochs give each arm about the same time, but for the GRU, which takes longer.
    "zinc_short": Set(
        "dataset=zinc",
        "mae",
        dict.fromkeys(("graphmamba", "mamba_reset", "gru", "depth"), (1, 5))
        | {"no scan": (1, 7), "gine": (1, 7), "gps": (1, 4)},
    ),
    "molhiv_short": Set("dataset=molhiv", "auroc", {"graphmamba": (1, 8)}),
    "molhiv": Set("dataset=molhiv", "auroc", {"graphmamba": (1, 16)}),
    "peptides_func": Set("dataset=peptides_func", "average_precision", {"graphmamba": (1, 18)}),
}


def scored(name: str, arm: str, seed: int, epochs: int | None, runs: Path) -> dict[str, Any]:
    overrides, score, _ = SETS[name]
    folder = runs / f"{name}_{arm.replace(' ', '_')}_{epochs}_{seed}"
    words = [word.format(data=os.environ.get("GRAPHMAMBA_DATA")) for word in f"{overrides} {ARMS[arm]}".split()]
    words += [f"trainer.max_epochs={epochs}"] * (epochs is not None)
    found, seconds = timed_run([*words, f"seed={seed}"], folder)
    scores = {"score": score} | {part: round(found[part][score], 4) for part in ("val", "test")}
    return scores | {"parameters": found["parameters"], "cpu_seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--arms", nargs="+", choices=ARMS, help="by default, those that each set lists")
    parser.add_argument("--seeds", type=int, help="for every arm; by default each has its own number")
    parser.add_argument("--full", action="store_true", help="train for the default number of epochs")
    parser.add_argument("--runs", type=Path, default=Path("runs/whole_graphs"))
    parser.add_argument("--table", type=Path, help="by default, scores.csv among the runs")
    given = parser.parse_args()
    keep_freed_memory()
    path = given.table or given.runs / "scores.csv"
    for name in given.sets:
        arms = SETS[name].arms
        for arm in given.arms or arms:
            seeds, epochs = arms.get(arm, arms["graphmamba"])
            epochs = None if given.full else epochs
            for seed in range(given.seeds or seeds):
                run = {"set": name, "arm": arm, "epochs": str(epochs or "default"), "seed": str(seed)}
                if not (path.exists() and run in pd.read_csv(path, dtype=str)[list(run)].to_dict("records")):
                    row = pd.DataFrame([run | scored(name, arm, seed, epochs, given.runs)])
                    row.to_csv(path, mode="a", header=not path.exists(), index=False)
    groups = pd.read_csv(path).groupby(["set", "arm", "epochs"], sort=False)
    means = groups[["val", "test", "cpu_seconds"]].mean()
    print(means.assign(std=groups["test"].std(), seeds=groups.size()).round(4).to_string())


if __name__ == "__main__":
    main()
