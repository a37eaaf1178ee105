"""Small logs, and untrained tasks on them."""

from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import torch

from data_pipelines.events.generated import friendships
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.registry import task_spec

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
NAMES = np.array([f"n{number:02}" for number in range(16)])


def daily(seed=0, events=240):
    """Eight events a day, among them loops, repeats and replies."""
    random = np.random.default_rng(seed)
    source = random.integers(16, size=events)
    target = (source + random.choice([0, 1, 2, 5, 7, 15], events)) % 16
    amount = random.normal(50, 10, events).round(1)
    return pd.DataFrame(
        {"source": NAMES[source], "target": NAMES[target], "time": np.arange(events) // 8, "amount": amount}
    )


def friends(nodes, events, periods):
    """Nodes come and go, and write mostly to a few others. A period is one unit of time."""
    log = friendships(nodes, events, periods)
    names = np.array([f"n{name}" for name in log.nodes.names])[log.ends.numpy()]
    time, amount = log.time.numpy() - float(log.time[0]), np.random.default_rng(0).normal(size=events)
    return pd.DataFrame({"source": names[0], "target": names[1], "time": time, "amount": amount})


def listed(rows):
    return pd.DataFrame(rows, columns=["source", "target", "time"]).assign(amount=0)


@cache
def _config(*words):
    return compose_training(list(words))


def task_on(tables, *words):
    """``tables`` is a log, or several tables by their keys in the config."""
    torch.manual_seed(0)
    tables = tables if isinstance(tables, dict) else {"events": tables}
    start = ["dataset=events", "dataset.features=amount"] if "events" in tables else ["dataset=python"]
    return build_task(RunSettings(**deepcopy(_config(*start, *words))), given=tables).eval()


def stirred(task):
    """With no weight left at zero, as after training."""
    for weight in task.model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return task


def served(task, **reading):
    return task_spec(task.settings.name).predictor(task.model, reading)


LOG = daily()
READINGS = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 16)), pd.RangeIndex(30, name="time"), NAMES)
STICKY = LOG.assign(label=np.where(LOG["source"].isin(NAMES[::5]), "bad", "good"))
OF_NODES = STICKY.rename(columns={"source": "node"})[["node", "time", "label"]].drop_duplicates()
LABELLED = {
    "events": ({"events": LOG, "labels": STICKY}, ["task=temporal_node"]),
    "snapshots": ({"events": LOG, "labels": OF_NODES}, ["task=temporal_node", "dataset.period=2"]),
    "series": (
        {"series": READINGS, "labels": OF_NODES, "edges": LOG[["source", "target"]][:3]},
        ["task=temporal_node"],
    ),
}
NEXT, WEEKLY = ("task=next_event", "task.partners=3"), ("dataset.period=2", "task.partners=3")
TASKS = LABELLED | {"next_event": ({"events": LOG}, NEXT), "future_link": ({"events": LOG}, WEEKLY)}
