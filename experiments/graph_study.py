"""Puts ``study=graph`` to generated data whose answer is known, and collects its answers.

python -m experiments.graph_study [case ...] [--folder runs/graph_study]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.recordings.generated import waves

RESULTS = Path(__file__).parent / "results/graph_study.csv"
COLUMNS = ["against", "metric", "score", "against_score", "pairs", "gain", "low", "high", "seeds_low", "seeds_high"]
NODES, STEPS = 12, 600  # of a series


def sensors(folder: Path, linked: bool) -> str:
    """Hourly sensors on a ring. A disturbance fades as it travels along the edges, or else where it arose."""
    random = np.random.default_rng(0)
    values = random.normal(size=(STEPS, NODES))
    for step in range(1, STEPS):
        values[step] += 0.9 * np.roll(values[step - 1], linked)
    values += 20 + 5 * np.sin(2 * np.pi * (np.arange(STEPS)[:, None] / 24 + random.random(NODES)))
    times = pd.date_range("2024-01-01", periods=STEPS, freq="h", name="time")
    names = [f"s{node}" for node in range(NODES)]
    pd.DataFrame(values, times, names).to_csv(folder / "series.csv")
    pd.DataFrame({"source": names, "target": np.roll(names, -1)}).to_csv(folder / "edges.csv", index=False)
    return "dataset=csv dataset.series=series.csv dataset.edges=edges.csv"


def field(folder: Path, linked: bool, late: bool = True) -> str:
    """Sensors on a ring, each of which moves with its neighbours, or else by itself.

    With ``late``, every third is installed after the training period, so that only its edges tell what it is like.
    """
    random, count = np.random.default_rng(0), 2 * NODES
    values = random.normal(size=(STEPS, count))
    for step in range(1, STEPS):
        values[step] += 0.8 * values[step - 1]
    values = np.sum([np.roll(values, shift, 1) for shift in range(-2, 3)], 0) if linked else values
    values[: late * STEPS * 7 // 10, ::3] = np.nan
    names = [f"s{node}" for node in range(count)]
    pd.DataFrame(values, columns=names).rename_axis("time").to_csv(folder / "series.csv")
    pd.DataFrame({"source": names, "target": np.roll(names, -1)}).to_csv(folder / "edges.csv", index=False)
    return "dataset=csv task=impute dataset.series=series.csv dataset.edges=edges.csv"


def accounts(folder: Path, linked: bool) -> str:
    """Two classes with noisy features. Edges stay within a class, or else are drawn at random."""
    random, count = np.random.default_rng(0), 4000
    label, source = np.arange(count) % 2, np.arange(3 * count) % count
    features = {f"x{k}": 0.6 * label + random.normal(size=count) for k in range(8)}
    pd.DataFrame({"node": range(count), "label": label, **features}).to_csv(folder / "nodes.csv", index=False)
    target = (source + (1 + linked) * random.integers(1, count // 2, len(source))) % count
    pd.DataFrame({"source": source, "target": target}).to_csv(folder / "edges.csv", index=False)
    return "dataset=graph_csv dataset.nodes=nodes.csv dataset.edges=edges.csv"


def chains(folder: Path, linked: bool) -> str:
    """Chains of C, N and S atoms. The label counts the bonds between N and S, or else the N atoms, plus noise."""
    random = np.random.default_rng(0)
    smiles = list(dict.fromkeys("".join(random.choice(list("CNS"), 10)) for _ in range(1500)))
    counts = [sum(x[k : k + 2] in ("NS", "SN") for k in range(9)) if linked else x.count("N") for x in smiles]
    table = pd.DataFrame({"smiles": smiles, "label": counts + 0.5 * random.normal(size=len(smiles))})
    table.to_csv(folder / "molecules.csv", index=False)
    return "dataset=smiles dataset.molecules=molecules.csv task.objective=regression"


def trials(folder: Path, linked: bool) -> str:
    """Recordings of a wave. The label says whether it runs with the edges, or else whether it is the stronger kind."""
    made = waves(300, 12, 30, 0.5, 0)
    labels = np.asarray(made.y) if linked else np.random.default_rng(0).integers(2, size=len(made.y))
    series, edges = [], []
    for number, (recording, label) in enumerate(zip(made.recordings, labels, strict=True)):
        values = pd.DataFrame(recording.values[..., 0] * (1 if linked else 1 + label))
        series.append(values.rename_axis(index="node", columns="time").stack().rename("value").reset_index())
        edges.append(pd.DataFrame(recording.graph["edge_index"].T.numpy(), columns=["source", "target"]))
        series[-1]["recording"] = edges[-1]["recording"] = number
    for name, table in (("series", pd.concat(series)), ("edges", pd.concat(edges))):
        table.to_csv(folder / f"{name}.csv", index=False)
    pd.Series(labels, name="label").rename_axis("recording").to_csv(folder / "labels.csv")
    return "dataset=recordings dataset.series=series.csv dataset.edges=edges.csv dataset.labels=labels.csv"


# What writes the tables, and the further settings, which keep the runs short.
GENERATED: dict[str, tuple[Callable[[Path, bool], str], str]] = {
    "forecast": (sensors, "trainer.max_epochs=1 task.batches_per_epoch=5 seeds=3"),
    "gaps": (field, "trainer.max_epochs=2 seeds=3"),
    "nodes": (accounts, "trainer.max_epochs=40"),
    "graphs": (chains, "trainer.max_epochs=8 model.hidden_channels=32 seeds=3"),
    "recordings": (trials, "trainer.max_epochs=10 dataset.node_identity=false seeds=3"),
}
CASES: dict[str, tuple[Callable[[Path], str], str]] = {
    f"{name}_{'linked' if linked else 'unlinked'}": (partial(write, linked=linked), more)  # type: ignore[call-arg]
    for name, (write, more) in GENERATED.items()
    for linked in (True, False)
}
CASES["graphs_unlinked_more_seeds"] = CASES["graphs_unlinked"][0], f"{GENERATED['graphs'][1]} seeds=9"
CASES["gaps_unlinked_from_the_start"] = partial(field, linked=False, late=False), "trainer.max_epochs=2 seeds=3"
CASES["gaps_linked_from_the_start"] = partial(field, linked=True, late=False), "trainer.max_epochs=2"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--folder", type=Path, default=Path("runs/graph_study"))
    arguments = parser.parse_args()
    for name in arguments.cases:
        (folder := arguments.folder / name).mkdir(parents=True, exist_ok=True)
        write, more = CASES[name]
        settings = f"{write(folder)} {more}".split()
        subprocess.run(
            [sys.executable, "-m", "graphmamba.study", "study=graph", "jobs=1", *settings], cwd=folder, check=True
        )
        found = pd.read_csv(folder / "runs/graph/report/verdicts.csv")[["answer", *COLUMNS]].round(4)
        found.insert(0, "case", name)
        earlier = [pd.read_csv(RESULTS).query("case != @name")] if RESULTS.exists() else []
        pd.concat([*earlier, found]).sort_values("case", kind="stable").to_csv(RESULTS, index=False)


if __name__ == "__main__":
    main()
