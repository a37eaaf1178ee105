"""Adds generated faults and changes of whole areas to real readings, and measures a stream's alerts.

    python -m experiments.alerts runs/alerts [--part val] [--speed]

The thresholds are set on the steps before the part, at one false alarm a sensor-month. The shipped detector's twins are
trained by its recipe, and get the same forecasts. --speed times one step in place of all that.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import graphmamba
from data_pipelines.series import benchmarks
from data_pipelines.series.series import Series
from data_pipelines.series.splits import split_steps
from experiments.measure import milliseconds
from experiments.series_sets import edges_of, table_of
from experiments.suspects import KINDS, LONGEST, SHORTEST, with_faults
from graphmamba.models.detector.network import Detector
from graphmamba.pretraining.detector import DetectorRecipe, pretrain_detector
from graphmamba.tasks.series.edges import edges_by_distance
from graphmamba.tasks.series.forecast.alerts.monitor import Monitor, Verdicts
from graphmamba.tasks.series.forecast.alerts.thresholds import QUIET
from graphmamba.tasks.series.forecast.predictor import ForecastPredictor

NETWORKS = {"aqi36": (benchmarks.aqi36, 8), "melbourne": (benchmarks.melbourne, 5)}  # with their nearest neighbours
MONTH, CHANGES, SPACING = 720, 12, 72  # in steps; how many areas change, and one in so many steps


def with_changes(table: pd.DataFrame, edges: pd.DataFrame, random: np.random.Generator) -> tuple[pd.DataFrame, Any]:
    """A node with its neighbours, or all nodes, rise by two deviations or fall to 0.3. Also each change's number."""
    changed = table[: CHANGES * SPACING].copy()
    number = np.full(changed.shape, -1)
    for place in range(CHANGES):
        centre = random.choice(table.columns)
        near = [centre, *edges["source"][edges["target"] == centre], *edges["target"][edges["source"] == centre]]
        nodes = np.flatnonzero(table.columns.isin(near) | bool(place % 2))
        start = place * SPACING + random.integers(SPACING - LONGEST - QUIET)
        span = slice(start, start + random.integers(SHORTEST, LONGEST + 1))
        true = changed.iloc[span, nodes]
        changed.iloc[span, nodes] = true + 2 * table.std().iloc[nodes] if place % 4 < 2 else 0.3 * true
        number[span, nodes] = np.where(true.notna(), place * table.shape[1] + nodes, -1)
    return changed, number


def hit(raised: np.ndarray, number: np.ndarray) -> pd.Series:
    """For each fault or change, whether an alert was raised while it lasted."""
    return pd.Series(raised.ravel()).groupby(number.ravel()).max().drop(-1)


def measured(faulty: Verdicts, fault: np.ndarray, changed: Verdicts, change: np.ndarray) -> dict[str, float]:
    """Any alert outside a sensor's faults and the ``QUIET`` steps after them is false, also on a real fault."""
    (sensor, area), (blamed, told) = (x.raised.permute(2, 0, 1).numpy() for x in (faulty, changed))
    found, is_sound = hit(sensor, fault), pd.DataFrame(fault).rolling(1 + QUIET, min_periods=1).max().to_numpy() < 0
    months = (is_sound & faulty.readings.isfinite().numpy()).sum() / MONTH
    shares = {kind: found[found.index % len(KINDS) == place].mean() for place, kind in enumerate(KINDS)}
    return {"faults": len(found), "found": found[found.index % len(KINDS) != KINDS.index("offset")].mean()} | {
        **shares,
        "false_alarms": (sensor & is_sound).sum() / months,
        "area_alerts": (area & is_sound).sum() / months,
        "blamed": hit(blamed, change).mean(),
        "told": hit(told, change).mean(),
        "areas_told": hit(told, np.where(change < 0, -1, change // change.shape[1])).mean(),
    }


def twin(folder: Path, update: str) -> Detector:
    if not (folder / "weights.safetensors").exists():
        pretrain_detector(folder, print, DetectorRecipe.model_validate({"update": update}))
    return Detector.read(folder / "weights.safetensors")


def forecaster(name: str, history: pd.DataFrame, edges: pd.DataFrame, folder: Path) -> ForecastPredictor:
    if name == "trained":
        settings = "model=graphmamba", "test=false", "plot=false", "resume=true", "trainer.progress_bar=false"
        return graphmamba.fit(history, *settings, task="forecast", edges=edges, horizon=1, run_dir=folder)
    model = graphmamba.pretrained()
    seen, reading = model.read(history, 1, edges, None, None, {})
    return model.predictor_for(seen, "The history", reading, 1, None)


def scores(folder: Path, part: str, detectors: list[Detector]) -> Iterator[dict[str, object]]:
    for name, (dataset, (load, nearest)) in product(("pretrained", "trained"), NETWORKS.items()):
        series, random = load(), np.random.default_rng(0)
        table, edges = table_of(series), edges_of(series, edges_by_distance(series.places, nearest, None))
        steps, table = split_steps(len(table))[part], table.sort_index(axis=1)
        history, later = table[: steps.start], table[steps.start : steps.stop]
        (faulty, fault), (changed, change) = with_faults(later, random), with_changes(later, edges, random)
        predictor = forecaster(name, history, edges, folder / f"{dataset}_{part}")
        model, seen = predictor.prepare(history)
        assert list(seen.nodes) == list(table.columns)
        runs: list[Series] = [predictor.prepare(pd.concat([history, x]))[1] for x in (faulty, changed)]
        expected: list[Any] = [None] * 3
        for detector in detectors:
            monitor, *verdicts = Monitor.calibrated(model, seen, 1, steps.start, detector, expected[0])
            for run, known in zip(runs, expected[1:], strict=True):
                ready = monitor if known is None else replace(monitor, basis=run.values[steps.start :], expected=known)
                verdicts.append(ready.after(model, run, steps.start, len(run.times))[1])
            expected = [x.expected for x in verdicts]
            names = {"dataset": dataset, "part": part, "forecaster": name, "update": detector.options["update"]}
            yield names | measured(verdicts[1], fault, verdicts[2], change)


def speed() -> pd.DataFrame:
    """Milliseconds for a step on Melbourne's sensors, whose weeks are repeated to make the longer history."""
    table, works = table_of(benchmarks.melbourne())[-20 * 168 :], {}
    for repeats, false_alarms in ((1, None), (1, 1), (10, 1)):
        times = pd.date_range(end=table.index[-1], periods=repeats * len(table), freq="h", name="time")
        whole = pd.concat([table] * repeats).set_axis(times)
        stream = graphmamba.pretrained().stream(history=whole[:-48], false_alarms=false_alarms)
        works[f"{repeats}x history, false_alarms={false_alarms}"] = partial(
            lambda stream, rows: stream.update(*next(rows)), stream, whole[-48:].iterrows()
        )
    return pd.Series(milliseconds(works, rounds=40, budget=30), name="ms").round(1).rename_axis("stream").reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/alerts"))
    parser.add_argument("--part", choices=("val", "test"), default="test")
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.speed:
        print(speed().to_csv(index=False), end="")
    else:
        chosen = [Detector.read(), *(twin(arguments.folder / x, x) for x in ("mamba_reset", "gru"))]
        rows = []
        for row in scores(arguments.folder, arguments.part, chosen):
            rows.append(row)
            pd.DataFrame(rows).round(3).to_csv(arguments.folder / f"{arguments.part}.csv", index=False)
