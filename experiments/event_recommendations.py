"""The top ten on bipartite logs, beside popularity. Sent again, it goes on, and it writes results/event_lists.csv.

python -m experiments.event_recommendations ml-100k/u.data

MovieLens 100K is by GroupLens (Harper and Konstan, 2015). Its licence lets no one else pass it on, so download
ml-100k.zip from https://grouplens.org/datasets/movielens/100k/ and unpack it. The ratings' values are not read.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import graphmamba
from data_pipelines.events.benchmarks import WIKIPEDIA, dyglib
from data_pipelines.events.generated import tastes
from data_pipelines.events.log import EventLog
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute

RESULTS = Path(__file__).parent / "results/event_lists.csv"
MOVIELENS = (
    "dataset=events dataset.bipartite=true dataset.source_column=1 dataset.target_column=2 dataset.time_column=4"
)
CONTROLS, WITHOUT = ("model.update=mamba_reset", "model.update=gru"), "task.cooccurrence=0"
RUNS = [  # the most important first
    ("movielens", "next_event", ""),
    ("wikipedia", "next_event", ""),
    ("movielens", "future_link", ""),
    *(("tastes", task, "") for task in ("next_event", "future_link")),
    *(("movielens", "next_event", arm) for arm in (*CONTROLS, WITHOUT)),
    *(("wikipedia", "next_event", arm) for arm in CONTROLS),
    *(("tastes", task, arm) for task in ("future_link", "next_event") for arm in (WITHOUT, *CONTROLS)),
    *(("movielens", "future_link", arm) for arm in (WITHOUT, *CONTROLS)),
    ("wikipedia", "next_event", WITHOUT),
]
SCORES = [
    *("hits_at_10_new_only", "coverage_at_10", "lists", "targets", "mrr", "mrr_new", "mrr_new_only"),
    *(f"average_precision{kind}" for kind in ("", "_historical", "_inductive")),
]
CUTS = {"val": (0.7, 0.75, 0.8, 0.85), "test": (0.85, 0.9, 0.95, 1.0)}  # shares of the log
MEMORIES = (100, 300, 1000, 3000, 10_000, 30_000, np.inf)  # the events over which a count falls to 1/e
TOP, MOST_USERS = 10, 1000


def _table(log: EventLog) -> pd.DataFrame:
    source, target = np.array(log.nodes.names)[log.ends.numpy()]
    return pd.DataFrame({"source": source, "target": target, "time": log.time.numpy()})


def _cuts(log: pd.DataFrame, part: str) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, list[str]]]:
    """The log so far, what its users then take that is new to them, and the users who get a list."""
    firsts = log.drop_duplicates(["source", "target"])
    for start, end in pairwise(log["time"].quantile(CUTS[part])):
        past, later = log[log["time"] <= start], firsts[firsts["time"].between(start, end, "right")]
        later = later[later["source"].isin(past["source"])]
        users = pd.concat([x["source"].drop_duplicates().sample(frac=1, random_state=0) for x in (later, past)])
        users = users.drop_duplicates()[:MOST_USERS].tolist()
        yield past, later[later["source"].isin(users)], users


def _popular(past: pd.DataFrame, users: list[str], memory: float) -> pd.DataFrame:
    weights = pd.Series(np.exp((np.arange(len(past)) - len(past)) / memory))
    ranked = weights.groupby(past["target"].to_numpy()).sum().sort_values(ascending=False).index
    met = past.groupby("source")["target"].agg(set)
    rows = [(user, x) for user in users for x in ranked[: TOP + len(met[user])] if x not in met[user]]
    return pd.DataFrame(rows, columns=["source", "target"]).groupby("source").head(TOP)


def _judged(lists: list[pd.DataFrame], later: list[pd.DataFrame]) -> dict[str, float]:
    """The share of a list that its user takes before the next cut, and that is among the first ten that they take."""
    pairs, users = list(zip(lists, later, strict=True)), sum(x["source"].nunique() for x in later)
    return {
        "precision": sum(len(x.merge(y)) for x, y in pairs) / (TOP * users),
        "precision_of_next_ten": sum(len(x.merge(y.groupby("source").head(TOP))) for x, y in pairs) / (TOP * users),
        "listed_targets": float(np.mean([x["target"].nunique() for x in lists])),
        "returning_users": users,
    }


def lists_of_popularity(log: pd.DataFrame) -> dict[str, float]:
    """On the test period, with the memory that is best for such lists on validation."""

    def scores(part: str, memory: float) -> dict[str, float]:
        cuts = list(_cuts(log, part))
        return _judged([_popular(past, users, memory) for past, _, users in cuts], [x[1] for x in cuts])

    return scores("test", max(MEMORIES, key=lambda memory: scores("val", memory)["precision"]))


def lists_of_model(log: pd.DataFrame, folder: Path) -> dict[str, float]:
    """Those of ``predict top=10 new_only=true`` at each cut of the test period, and the recall of the last."""
    trained, cuts = graphmamba.load(folder), list(_cuts(log, "test"))
    lists = [trained.predict(past, top=TOP, new_only=True, sources=users) for past, _, users in cuts]
    exact = trained.predict(cuts[-1][0], top=TOP, new_only=True, exact=True, sources=cuts[-1][2][:200])
    recall = len(exact.merge(lists[-1], on=["source", "target"])) / len(exact)
    return _judged(lists, [x[1] for x in cuts]) | {"recall": recall}


def main(movielens: Path, runs: Path) -> None:
    ratings = pd.read_csv(movielens, sep="\t", names=["source", "target", "rating", "time"], dtype={0: str, 1: str})
    logs = {
        "movielens": ratings.drop(columns="rating").sort_values("time", kind="stable"),
        "tastes": _table(tastes()),
        "wikipedia": _table(dyglib(WIKIPEDIA).log),
    }
    words = {"movielens": [*MOVIELENS.split(), f"dataset.events='{movielens}'"]}
    words |= {"tastes": ["dataset=generated_tastes"], "wikipedia": ["dataset=wikipedia"]}
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}
    for name, task, arm in RUNS:
        folder = runs / f"{name}_{task}_{arm.replace('=', '_') or 'default'}"
        if not (folder / "metrics.json").exists():
            period = ["dataset.period=7d"] * ((name, task) == ("movielens", "future_link"))
            own = f"task={task}", *arm.split(), *period, "trainer.progress_bar=false", f"resume={folder.exists()}"
            execute(compose_training([*words[name], *own]) | {"run_dir": str(folder)})
        if not (file := folder.with_name(folder.name + ".json")).exists():
            # Such lists for a period need cuts at the ends of periods, which the run's own scores have.
            file.write_text(json.dumps(lists_of_model(logs[name], folder) if task == "next_event" else {}))
        metrics = json.loads((folder / "metrics.json").read_text())
        if (name, task, "popularity") not in rows:
            rule = {part: scores["popularity"] for part, scores in metrics["references"].items()}
            rows[name, task, "popularity"] = _scores(rule) | (
                lists_of_popularity(logs[name]) if task == "next_event" else {}
            )
        rows[name, task, arm or "default"] = _scores(metrics) | json.loads(file.read_text())
        table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["log", "task", "arm"]))
        table.sort_index().to_csv(RESULTS, float_format="%.5g")


def _scores(metrics: dict[str, Any]) -> dict[str, Any]:
    return {f"{part}_{name}": metrics[part].get(name) for part in ("val", "test") for name in SCORES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movielens", type=Path, help="the file u.data")
    parser.add_argument("--runs", type=Path, default=Path("runs/event_recommendations"))
    torch.set_num_threads(1)
    main(**vars(parser.parse_args()))
