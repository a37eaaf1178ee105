"""Small runs that together pass through every task, its options and its baselines.

The samples in tests/formats were written with these words, so add a case rather than change one.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).parents[1] / "examples"


class Case(NamedTuple):
    """Words for ``train`` and for ``predict``, the table that a stream is fed, and the labels of generated graphs."""

    train: str
    predict: str | None = None
    stream: str | None = None
    backtest: bool = False
    graphs: str | None = None
    alerts: bool = False


def write_inputs(folder: Path) -> None:
    """The examples, cut short, with gaps, covariates and labels of each kind."""
    random = np.random.default_rng(0)
    speeds, log, nodes = (pd.read_csv(EXAMPLES / f"{name}.csv") for name in ("speeds", "messages", "accounts"))
    speeds, log = speeds.iloc[:240, :5], log[:300]
    roads = pd.DataFrame({"source": speeds.columns[1:4], "target": speeds.columns[2:5], "weight": [1, 2, 0.5]})
    gaps = speeds.mask((random.random(speeds.shape) < 0.1) & (speeds.columns != "time"))
    gaps.iloc[100:130, 2] = np.nan
    hours = pd.date_range(speeds["time"][0], periods=250, freq="h")
    long = speeds.melt("time", var_name="node", value_name="speed")
    marks = long[::5].dropna().rename(columns={"speed": "label"})
    senders = log[40:].rename(columns={"source": "node"}).drop_duplicates(["node", "time"])
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(random.integers(90 * 24, size=150)), "h")
    shops = {"store": random.choice(["north", "south"], 150), "item": random.choice(["tea", "milk"], 150)}
    tables = {
        "series": speeds,
        "gaps": gaps,
        "roads": roads,
        "long": long.assign(flow=(200 - long["speed"] + random.normal(size=len(long))).round(1)),
        "known": pd.DataFrame({"time": hours, "rain": random.random(250).round(2)}),
        "past": pd.DataFrame({"time": hours[:240], "wind": random.random(240).round(2)}),
        "places": pd.DataFrame({"node": speeds.columns[1:], "x": [0, 1, 2, 4], "y": [0, 1, 0, 1]}),
        "sales": pd.DataFrame({"time": days, **shops, "units": random.integers(1, 4, size=150)}),
        "series_classes": marks.assign(label=np.where(marks["label"] < marks["label"].median(), "slow", "fast")),
        "series_amounts": marks,
        "nodes": nodes,
        "edges": pd.read_csv(EXAMPLES / "payments.csv"),
        "molecules": pd.read_csv(EXAMPLES / "molecules.csv")[::2],
        "events": log,
        "node_classes": senders[["node", "time"]].assign(label=np.where(senders["node"] < "user10", "a", "b")),
        "node_amounts": senders[["node", "time"]].assign(label=senders["words"] / 7),
        "event_classes": log[40:].iloc[:, :3].assign(label=np.where(log["words"][40:] > 20, "long", "short")),
        "event_amounts": log[40:].iloc[:, :3].assign(label=log["words"][40:] / 7),
    }
    trials, labels = (pd.read_csv(EXAMPLES / f"{name}.csv") for name in ("trials", "trial_labels"))
    tables["trial_labels"], tables["electrodes"] = labels[:18], pd.read_csv(EXAMPLES / "electrodes.csv")
    tables["trials"] = trials[trials["recording"].isin(labels["recording"][:18])]
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def _files(prefix: str = "", **tables: str) -> str:
    return " ".join(f"{prefix}{key}=inputs/{name}.csv" for key, name in tables.items())


def _data(**tables: str) -> str:
    return _files("dataset.", **tables)


SMALL = "model.hidden_channels=4"
GRAPH, NODES = f"dataset=graph_csv {_data(nodes='nodes', edges='edges')}", _files(nodes="nodes", edges="edges")
AMOUNTS = f"{GRAPH} task.objective=regression dataset.label=balance"
ROADS = f"dataset=csv {_data(edges='roads')}"
FORECAST = f"{ROADS} dataset.horizon=3 task.batches_per_epoch=3"
SPEEDS, LATEST = f"{FORECAST} {_data(series='series')}", _files(series="series")
GAPS = f"task=impute {ROADS} {_data(series='gaps')} task.steps=12 task.batches_per_epoch=2"
BESIDE = {"known": "known", "past": "past"}
LOG, EVENTS = f"dataset=events {_data(events='events')} dataset.features=words", _files(events="events")
WEEKS, NEXT = f"{LOG} dataset.period=7d", f"{LOG} task=next_event"
LABELS = f"task=temporal_node {SMALL} task.embedding=4"
ON_SERIES = f"{LABELS} {ROADS} {_data(series='series')} task.steps=64"
QUANTITIES = "task.objective=regression"
MOLECULES = f"dataset=smiles {_data(molecules='molecules')} dataset.label=logp"
TRIALS = f"dataset=recordings {_data(series='trials', edges='electrodes', labels='trial_labels')}"
BIPARTITE = f"dataset.bipartite=true {SMALL} task.embedding=4"

CASES = {
    "node": Case(f"{GRAPH} {SMALL}", f"{NODES} explain=OUT/why.csv explain_nodes=[A000] top=3"),
    "node_sampled": Case(f"{GRAPH} {SMALL} task.batch_size=32 model.aggr=attention", f"{NODES} embedding=true"),
    "node_regularised": Case(f"{GRAPH} {SMALL} task.consistency=1 task.drop_edge=0.2 model.num_layers=2", NODES),
    "node_generated": Case(f"{SMALL} dataset.nodes=40 dataset.edges=160 model.history=depth", ""),
    **{f"node_{x}": Case(f"{GRAPH} {SMALL} model={x}", NODES) for x in ("gcn", "appnp", "gcnii", "ggsnn")},
    "node_gat": Case(f"{GRAPH} model=gat model.hidden_channels=8", NODES),
    **{f"node_{x}": Case(f"{GRAPH} {SMALL} model={x}", NODES) for x in ("gesn", "original")},
    "node_amounts": Case(f"{AMOUNTS} {SMALL}", NODES),
    "node_two_amounts": Case(f"{GRAPH} {SMALL} {QUANTITIES} dataset.label=[balance,age_days]", NODES),
    "node_paths": Case(f"{SMALL} dataset=distances dataset.graphs=30 dataset.diameters=[2,3] model.num_hops=3", ""),
    "link": Case(f"{GRAPH} {SMALL} task=link task.embedding=4", f"{NODES} top=2"),
    "link_sampled": Case(f"{GRAPH} {SMALL} task=link task.batch_size=64", f"{NODES} pairs=inputs/edges.csv"),
    "graph": Case(f"{SMALL} task.embedding=4", graphs="classes"),
    "graph_encoded": Case(
        f"{SMALL} task.embedding=4 task.pooling=attention task.random_walk_steps=3 model.virtual_node=true",
        graphs="classes",
    ),
    "graph_gps": Case(f"model=gps {SMALL} task.embedding=4 model.num_layers=1", graphs="classes"),
    "graph_flags": Case(f"{SMALL} task.embedding=4", graphs="flags"),
    "graph_amounts": Case(f"{SMALL} task.embedding=4 {QUANTITIES}", graphs="amounts"),
    "recording": Case(f"{TRIALS} {SMALL} task.embedding=4 task.patch=2", _files(series="trials")),
    "molecules": Case(f"{MOLECULES} {SMALL} task.embedding=4", _files(molecules="molecules")),
    "molecules_lightgbm": Case(f"{MOLECULES} model=lightgbm model.max_trees=5", _files(molecules="molecules")),
    "forecast": Case(f"{SPEEDS} {SMALL}", f"{LATEST} explain=OUT/why.csv top=3", "series", backtest=True),
    "forecast_intervals": Case(
        f"{FORECAST} {SMALL} {_data(series='gaps', nodes='places', **BESIDE)} task.quantiles=[0.1,0.9]",
        _files(series="gaps", **BESIDE),
        backtest=True,
    ),
    "forecast_pretrained": Case(f"{SPEEDS} task.quantiles=[0.1,0.9]", LATEST, "series", backtest=True),
    "forecast_variables": Case(f"{FORECAST} {SMALL} {_data(series='long')} refit=true", _files(series="long")),
    "forecast_state": Case(f"{SPEEDS} {SMALL} task.serving=state task.quantiles=[0.2,0.8]", LATEST, "series"),
    "forecast_ridge_anchor": Case(f"{SPEEDS} {SMALL} task.anchor=ridge model.update=gru", LATEST, "series"),
    "forecast_sales": Case(
        f"dataset=csv {_data(series='sales')} dataset.node_column=[store,item] dataset.step=1d dataset.step_rule=sum "
        f"task.batches_per_epoch=3 {SMALL}",
        _files(series="sales"),
    ),
    "forecast_generated": Case(f"dataset=generated_series dataset.steps=200 dataset.nodes=4 {SMALL}"),
    **{f"forecast_{x}": Case(f"{SPEEDS} {SMALL} model={x}", LATEST) for x in ("stid", "tgcn", "dyngesn")},
    **{f"forecast_{x}": Case(f"{SPEEDS} model={x}", LATEST) for x in ("ridge", "seasonal", "yesterday")},
    "forecast_alerts": Case(f"{SPEEDS} model=last_value", None, "series", alerts=True),
    "forecast_lightgbm": Case(f"{SPEEDS} model=lightgbm model.max_trees=5", LATEST),
    "impute": Case(f"{GAPS} {SMALL}", f"{_files(series='gaps')} suspects=OUT/suspects.csv top=20"),
    "impute_pretrained": Case(
        f"task=impute {ROADS} {_data(series='gaps')} model=pretrained task.batches_per_epoch=2", _files(series="gaps")
    ),
    "impute_intervals": Case(
        f"{GAPS} {SMALL} {_data(nodes='places', known='known')} task.quantiles=[0.1,0.9] task.left_out=[Bridge]",
        _files(series="gaps", known="known"),
    ),
    **{f"impute_{x}": Case(f"{GAPS} model={x}", _files(series="gaps")) for x in ("autoregression", "neighbours")},
    "series_classes": Case(f"{ON_SERIES} {_data(labels='series_classes')}", LATEST),
    "series_amounts": Case(f"{ON_SERIES} {_data(labels='series_amounts')} {QUANTITIES}", LATEST),
    "future_link": Case(f"{WEEKS} {SMALL} task.embedding=4", f"{EVENTS} top=2", "events"),
    "future_link_gcn": Case(f"{WEEKS} {SMALL} model=gcn", f"{EVENTS} top=2 new_only=true"),
    "future_link_counts": Case(f"{WEEKS} model=pair_counts", f"{EVENTS} top=2", "events"),
    "next_event": Case(f"{NEXT} {SMALL} task.embedding=4 task.pair_channels=4", f"{EVENTS} top=2", "events"),
    **{f"next_event_{x}": Case(f"{NEXT} model={x}", f"{EVENTS} top=2") for x in ("head", "edgebank")},
    "future_link_tastes": Case(f"{WEEKS} {BIPARTITE}", f"{EVENTS} top=2 new_only=true", "events"),
    "next_event_tastes": Case(f"{NEXT} {BIPARTITE} task.pair_channels=4", f"{EVENTS} top=2 new_only=true", "events"),
    "next_event_tgn": Case(f"{NEXT} model=tgn"),
    "node_classes_in_time": Case(f"{LABELS} {WEEKS} {_data(labels='node_classes')}", EVENTS, "events"),
    "node_amounts_in_time": Case(f"{LABELS} {WEEKS} {_data(labels='node_amounts')} {QUANTITIES}", EVENTS, "events"),
    "event_classes": Case(f"{LABELS} {LOG} {_data(labels='event_classes')}", EVENTS, "events"),
    "event_amounts": Case(f"{LABELS} {LOG} {_data(labels='event_amounts')} {QUANTITIES}", EVENTS),
}
