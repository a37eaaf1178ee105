"""Adds generated faults to real readings, and measures how well ``suspects`` finds them.

python -m experiments.suspects <run of task=impute on a built-in data set>... [--part val]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional.classification import binary_average_precision

import graphmamba
from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.splits import split_by_date
from data_pipelines.series.withheld import WithheldSeries
from graphmamba.runs.folder import RunFolder
from graphmamba.tasks import task_spec
from graphmamba.tasks.series.impute.predictor import ImputePredictor

KINDS = ("spike", "stuck", "offset", "drift")
SPACING, SHORTEST, LONGEST = 600, 12, 48  # steps: each node gets one fault in so many; the lengths of a lasting one
SIZES = {"spike": 2, "offset": 1, "drift": 2}  # in deviations of the node; a drift ends at that size
FALSE_ALARMS = 0.005


def with_faults(table: pd.DataFrame, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and each cell's fault as a number whose remainder is its place in ``KINDS``; -1 is none."""
    values, fault, count = table.to_numpy(copy=True), np.full(table.shape, -1), 0
    deviations, spacing = table.std().to_numpy(), min(SPACING, len(table))
    for first in range(0, len(table) - spacing + 1, spacing):
        for node in random.permutation(table.shape[1]):
            kind = KINDS[count % len(KINDS)]
            length = 1 if kind == "spike" else random.integers(SHORTEST, LONGEST + 1)
            starts = first + np.flatnonzero(np.isfinite(values[first : first + spacing - length, node]))
            if not len(starts):
                continue
            span = slice(start := random.choice(starts), start + length)
            true = values[span, node].copy()
            if kind == "stuck":
                faulty = true * 0 + true[0]
            else:
                ramp = np.arange(1, length + 1) / length if kind == "drift" else 1
                size = SIZES[kind] * deviations[node]
                # Readings here are never negative, so a fault goes down only where there is room.
                faulty = (true + size * ramp * (random.choice([-1, 1]) if np.nanmean(true) > size else 1)).clip(0)
            values[span, node], fault[span, node] = faulty, np.where(np.abs(faulty - true) > 0, count, -1)
            count += 1
    return pd.DataFrame(values, table.index, table.columns), fault


def measured(score: np.ndarray, fault: np.ndarray) -> dict[str, float]:
    """A fault is found if one of its readings scores above all but ``FALSE_ALARMS`` of the untouched ones."""
    score, fault = score[np.isfinite(score)], fault[np.isfinite(score)]
    found = pd.Series(score).groupby(fault).max().drop(-1) > np.quantile(score[fault < 0], 1 - FALSE_ALARMS)
    shares = {kind: found[found.index % len(KINDS) == place].mean() for place, kind in enumerate(KINDS)}
    precision = float(
        binary_average_precision(torch.from_numpy(score / (1 + score)), torch.from_numpy(fault >= 0).long())
    )
    return {"faults": len(found), "faulty_share": (fault >= 0).mean(), "average_precision": precision, **shares}


def evaluate(run: Path, part: str) -> dict[str, object]:
    config, trained, random = RunFolder(run).read_config(), graphmamba.load(run), np.random.default_rng(0)
    assert isinstance(trained, ImputePredictor)
    series = task_spec("impute").load_data(config)
    whole = pd.DataFrame(series.values[:, :, 0].double().numpy(), series.times.rename("time"), list(series.nodes))
    steps, scores, faults = np.array(split_by_date(series, None, None)[part]), [], []
    if isinstance(series, WithheldSeries):
        steps = np.flatnonzero(series.part == PARTS.index(part))
    for place, stretch in enumerate(np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)):
        table, fault = with_faults(whole.iloc[stretch], random)
        with warnings.catch_warnings(action="ignore"):
            suspects = trained.suspects(table)
        score = suspects.pivot(index="time", columns="node", values="score").reindex_like(table)
        scores.append(score.to_numpy().ravel())
        faults.append(np.where(fault < 0, -1, fault + place * len(KINDS) * table.size).ravel())
    names = {"dataset": config["dataset"]["name"], "model": config["model"]["name"], "seed": config["seed"]}
    return names | measured(np.concatenate(scores), np.concatenate(faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--part", choices=("val", "test"), default="test")
    arguments = parser.parse_args()
    rows = [evaluate(run, arguments.part) for run in arguments.runs]
    print(pd.DataFrame(rows).round(3).to_csv(index=False), end="")
