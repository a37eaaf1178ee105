"""Prints a CSV of the test scores of the runs of ``task=impute`` under a folder, and of the rules that they report.

python -m experiments.gap_scores runs/gaps
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from graphmamba.runs.folder import RunFolder


def rows_of(run: Path) -> Iterator[dict[str, Any]]:
    config = RunFolder(run).read_config()
    metrics = json.loads((run / "metrics.json").read_text(encoding="utf-8"))
    data = {"dataset": config["dataset"]["name"], "left_out": len(config["task"]["left_out"] or ())}
    if "update" in config["model"]:
        own = {"model": config["model"]["update"], "preset": config["applied_preset"], "seed": config["seed"]}
        yield data | own | {"seconds": metrics["seconds"], "val_mae": metrics["val"]["mae"]} | metrics["test"]
    for rule, scores in metrics["references"]["test"].items():
        yield data | {"model": rule, "val_mae": metrics["references"]["val"][rule]["mae"]} | scores


if __name__ == "__main__":
    keys = ["dataset", "left_out", "model", "preset", "seed"]
    runs = sorted(path.parent for path in Path(sys.argv[1]).rglob("metrics.json"))
    table = pd.DataFrame([row for run in runs for row in rows_of(run)]).drop_duplicates(keys).sort_values(keys)
    print(table.to_csv(index=False, float_format="%.5g"), end="")
