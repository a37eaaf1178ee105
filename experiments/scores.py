"""Runs some settings over seeds, and prints the mean and deviation of their scores.

    python -m experiments.scores --seeds 5 "dataset=cora" "dataset=cora model=gcn"

Finished runs are skipped and broken ones resumed. Add ``test=false`` to settings that are still being chosen.
"""

import argparse
import contextlib
import io
import json
from pathlib import Path

import pandas as pd

from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute


def run_seeds(settings: str, seeds: int, runs: str) -> list[Path]:
    """The run folders of seeds 0 to ``seeds`` − 1."""
    configs = [compose_training([*settings.split(), f"seed={x}", "trainer.progress_bar=false"]) for x in range(seeds)]
    with contextlib.redirect_stdout(io.StringIO()):
        return [execute(config, sweep_dir=runs) for config in configs]


def summarise(settings: str, folders: list[Path]) -> dict[str, object]:
    runs = pd.json_normalize([json.loads((folder / "metrics.json").read_text()) for folder in folders])
    task = compose_training(settings.split())["task"]
    metric = task.get("loss", "accuracy")
    row: dict[str, object] = {"settings": settings, "metric": metric, "seeds": len(runs)}
    for part in ("val", "test"):
        if f"{part}.{metric}" in runs:
            row |= {part: runs[f"{part}.{metric}"].mean(), f"{part}_std": runs[f"{part}.{metric}"].std()}
    row |= {"least_update_share": runs["update_share"].astype(float).min(), "best_epoch": runs["best_epoch"].mean()}
    return row | {"seconds": runs["seconds"].mean(), "threads": runs["threads"].max()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="+", help="the words of a training command, in quotes")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", default="runs/scores", help="where the run folders go")
    parser.add_argument("--out", help="a CSV file for the table")
    arguments = parser.parse_args()
    keep_freed_memory()
    rows = []
    for settings in arguments.settings:
        rows.append(summarise(settings, run_seeds(settings, arguments.seeds, arguments.runs)))
        shown = {key: f"{x:.4g}" if isinstance(x, float) else x for key, x in rows[-1].items() if pd.notna([x])[0]}
        print(shown.pop("settings"), "|", ", ".join(f"{key} {x}" for key, x in shown.items()), flush=True)
    if arguments.out:
        pd.DataFrame(rows).to_csv(arguments.out, index=False, float_format="%.4f")


if __name__ == "__main__":
    main()
