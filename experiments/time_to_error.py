"""How soon GraphMamba reaches the best validation error of PyG Temporal's DCRNN on Los-loop.

    python -m experiments.time_to_error

It shares its runs with ``experiments.scores``. Times include the validation after each epoch.
"""

import argparse

import pandas as pd

from experiments.scores import run_seeds
from graphmamba.runs.allocator import keep_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", default="runs/scores", help="where the run folders go")
    arguments = parser.parse_args()
    keep_freed_memory()
    arms = [run_seeds(f"dataset=losloop model={x}", arguments.seeds, arguments.runs) for x in ("graphmamba", "dcrnn")]
    rows = []
    for folders in zip(*arms, strict=True):
        ours, theirs = (pd.read_csv(folder / "epochs.csv") for folder in folders)
        goal = theirs["val/mae"].min()
        reached = ours.loc[ours["val/mae"] <= goal, "seconds"].min()  # NaN if it never is
        rows.append({"dcrnn val/mae": goal, "dcrnn seconds": theirs["seconds"].max(), "our seconds": reached})
    table = pd.DataFrame(rows).rename_axis("seed")
    print(table.round(3))
    print(f"DCRNN's time / ours: {table['dcrnn seconds'].sum() / table['our seconds'].sum(skipna=False):.1f}")


if __name__ == "__main__":
    main()
