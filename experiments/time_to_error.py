"""How soon GraphMamba reaches the best validation error of PyG Temporal's DCRNN on Los-loop.

    python -m experiments.time_to_error runs/results

It reads the runs that ``experiments/results.sh`` leaves. Times include the validation after each epoch.
"""

import argparse

import pandas as pd

from graphmamba.studies.reports.records import find_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", help="a folder of runs")
    curves = {
        (record.settings["model.name"], record.seed): record.curves()
        for record in find_records([parser.parse_args().runs])
        if record.metrics and record.settings["dataset.name"] == "losloop"
    }
    rows = {}
    for seed in sorted(seed or 0 for name, seed in curves if name == "dcrnn"):
        ours, theirs = curves["graphmamba", seed], curves["dcrnn", seed]
        goal = theirs["val/mae"].min()
        reached = ours.loc[ours["val/mae"] <= goal, "seconds"].min()  # NaN if it never is
        rows[seed] = {"dcrnn val/mae": goal, "dcrnn seconds": theirs["seconds"].max(), "our seconds": reached}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("seed")
    print(table.round(3))
    print(f"DCRNN's time / ours: {table['dcrnn seconds'].sum() / table['our seconds'].sum(skipna=False):.1f}")


if __name__ == "__main__":
    main()
