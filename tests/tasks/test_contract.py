"""What every task promises, checked through the commands, ``fit`` and ``load``.

A new task joins by adding a function to ``EXAMPLES``. It writes a tiny data set into the current folder.
"""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch_geometric.data import Data

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.runs import run
from graphmamba.tasks.registry import TASKS
from tests.commands import command, metrics, refusal, train, weights

EPOCHS = 3
COMMON = f"trainer.max_epochs={EPOCHS} trainer.progress_bar=false model.hidden_channels=8 plot=false"
NAMES = np.array([f"n{number:02}" for number in range(40)])
OPPOSITE = dict(zip(NAMES.tolist(), NAMES[::-1].tolist(), strict=True))  # reverses the names' order, and undoes itself
ALL = len(NAMES)  # partners


def renamed(table):
    return table.rename(columns=OPPOSITE).replace(OPPOSITE)


def with_opposite_names(example, folder):
    """The nodes get other names, in the data and in a saved model that knows them."""
    description = folder / "model.json"
    description.write_text(re.sub(r"\bn\d\d\b", lambda name: OPPOSITE[name[0]], description.read_text()))
    tables = {key: renamed(table) for key, table in example.tables.items()}
    return renamed(example.predict(graphmamba.load(folder), tables))


@dataclass
class Example:
    """One task on one data set. Overrides are separated by spaces."""

    settings: str  # for the command and for fit
    files: str  # the overrides that give the command its data
    tables: dict  # the same data as the arguments of graphmamba.fit
    predict: Callable  # calls a loaded model on such tables
    predict_files: str  # asks the predict command for the same table
    columns: list[str]  # of that table
    wrong: str  # one of the task's own settings, with a value that it cannot take
    parts: Callable  # gives what a built task holds in each part, by names or positions that last as the data grow
    changed: Callable  # gives the tables with all that can differ in the test part, from those parts
    grown: dict  # the tables with further nodes, links, graphs or rows
    rearranged: Callable = with_opposite_names  # predicts with a model folder, after a change that must not count
    patches: dict = field(default_factory=dict)

    def fit(self, *settings, run_dir, tables=None):
        others = dict(tables or self.tables)
        return graphmamba.fit(others.pop("data"), *self.settings.split(), *settings, run_dir=run_dir, **others)


def saved(table, name):
    table.to_csv(name, index=False)
    return table


def graph_tables():
    """30 nodes and their edges, and the same among ten more, whose rows and names come before, between and after."""
    random, group = np.random.default_rng(0), np.arange(40) // 4 % 2
    nodes = {"node": NAMES, "label": np.array(["no", "yes"])[group], "size": (group + random.normal(size=40)).round(2)}
    ends, weight = NAMES[random.integers(40, size=(2, 140))], random.integers(1, 4, size=140)
    nodes, edges = pd.DataFrame(nodes), pd.DataFrame({"source": ends[0], "target": ends[1], "weight": weight})
    first = np.delete(NAMES, np.s_[::4])
    among = edges["source"].isin(first) & edges["target"].isin(first)
    tables = {"data": saved(nodes[nodes["node"].isin(first)], "nodes.csv"), "edges": saved(edges[among], "edges.csv")}
    return tables, {"data": nodes, "edges": edges}


def node():
    tables, grown = graph_tables()

    def changed(parts):
        """The features stay, as a test node sends messages in training too."""
        nodes = tables["data"]
        split = nodes["node"].map({name: part for part, names in parts.items() for name in names})
        label = nodes["label"].mask(split == "test", nodes["label"].map({"no": "yes", "yes": "no"}))
        return tables | {"data": nodes.assign(label=label, split=split)}

    return Example(
        settings="dataset=graph_csv",
        files="dataset.nodes=nodes.csv dataset.edges=edges.csv",
        tables=tables,
        predict=lambda model, tables: model.predict(tables["data"], tables["edges"]),
        predict_files="nodes=nodes.csv edges=edges.csv",
        columns=["node", "prediction", "probability_no", "probability_yes"],
        wrong="task.drop_edge=2",
        parts=lambda task: {part: [task.data.names[row] for row in rows] for part, rows in task.data.parts.items()},
        changed=changed,
        grown=grown,
    )


def link():
    example = node()

    def parts(task):
        names = np.array(task.data.names)
        return {part: list(map(frozenset, names[pairs.T.numpy()])) for part, pairs in task.links.joined.items()}

    def changed(parts):
        """Other links would be split otherwise, so the test links keep their ends."""
        edges = example.tables["edges"]
        tested = [frozenset(ends) in parts["test"] for ends in zip(edges["source"], edges["target"], strict=True)]
        return example.tables | {"edges": edges.assign(weight=edges["weight"].mask(tested, 1000))}

    return replace(
        example,
        predict=lambda model, tables: model.predict(tables["data"], tables["edges"], top=ALL),
        predict_files=f"nodes=nodes.csv edges=edges.csv top={ALL}",
        columns=["source", "target", "rank", "score"],
        wrong="task.hidden_share=2",
        parts=parts,
        changed=changed,
    )


def graph():
    """The commands read graphs from benchmarks only, so 40 paths of three nodes stand in for MUTAG's files."""
    random = np.random.default_rng(0)
    types, path, labels = (
        random.integers(2, size=(40, 3)),
        np.array([[0, 1], [1, 0], [1, 2], [2, 1]]),
        np.arange(40) % 2,
    )
    files = {
        "A": np.concatenate([path + 3 * number + 1 for number in range(40)]),
        "graph_indicator": np.arange(120) // 3 + 1,
        "graph_labels": labels,
        "node_labels": types.ravel(),
    }
    for kind, numbers in files.items():
        np.savetxt(f"MUTAG_{kind}.txt", numbers, "%d", ",")
    graphs = [
        Data(torch.eye(2)[kinds], torch.tensor(path.T), y=torch.tensor([label]))
        for kinds, label in zip(types, labels, strict=True)
    ]

    def stranger(label, size=100):
        x = torch.tensor(size * random.random((7, 2)), dtype=torch.float32)
        return Data(x, torch.tensor(random.integers(7, size=(2, 20))), y=torch.tensor([label]))

    def changed(parts):
        others = [stranger(1 - labels[row]) if row in parts["test"] else graphs[row] for row in range(40)]
        return {"data": others, "splits": parts}

    def among_strangers(example, folder):
        """Each graph has other companions in its batch. Its nodes keep their order, from which its walks are drawn."""
        turned = [Data(each.x, each.edge_index) for each in graphs]
        table = graphmamba.load(folder).predict([x for each in turned[::-1] for x in (stranger(0), each)])
        return table[::-2].assign(graph=range(40))

    return Example(
        settings="task.batch_size=16",
        files="dataset=mutag",
        tables={"data": graphs},
        predict=lambda model, tables: model.predict(tables["data"]),
        predict_files="",
        columns=["graph", "prediction", "probability_0", "probability_1"],
        wrong="task.batch_size=0",
        parts=lambda task: {part: rows.tolist() for part, rows in task.data.parts.items()},
        changed=changed,
        grown={"data": graphs + [stranger(label % 2, 1) for label in range(7)]},
        rearranged=among_strangers,
        patches={"data_pipelines.graphs.benchmarks.fetch": lambda *_: Path()},
    )


def recording():
    """Four nodes, of which some recordings lack one, with 5 to 8 steps and gaps. Two recordings make a group."""
    random, names = np.random.default_rng(0), [f"r{number:02}" for number in range(40)]
    cells = [(x, step, node) for k, x in enumerate(names) for step in range(5 + k % 4) for node in NAMES[k % 9 < 1 : 4]]
    series = pd.DataFrame(cells, columns=["recording", "time", "node"]).sample(frac=0.9, random_state=0)
    series["value"] = random.normal(size=len(series)).round(2)
    labels = pd.DataFrame({"recording": names, "label": ["a", "b"] * 20, "group": np.arange(40) // 2})
    edges = saved(pd.DataFrame({"source": NAMES[:3], "target": NAMES[1:4]}), "edges.csv")
    first = saved(series[series["recording"] < "r30"], "series.csv")
    tables = {"data": first, "edges": edges, "labels": saved(labels[:30], "labels.csv")}

    def changed(parts):
        tested, own = first["recording"].isin(parts["test"]), tables["labels"]
        others = first.assign(value=first["value"].mask(tested, -5 * first["value"]), time=first["time"] * (1 + tested))
        return tables | {
            "data": others,
            "labels": own.assign(label=own["label"].mask(own["recording"].isin(parts["test"]), "a")),
        }

    return Example(
        settings="task.batch_size=8 task.embedding=8",
        files="dataset=recordings dataset.series=series.csv dataset.edges=edges.csv dataset.labels=labels.csv",
        tables=tables,
        predict=lambda model, tables: model.predict(tables["data"]),
        predict_files="series=series.csv edges=edges.csv",
        columns=["recording", "prediction", "probability_a", "probability_b"],
        wrong="task.patch=0",
        parts=lambda task: {part: [task.data.graphs.names[x] for x in rows] for part, rows in task.data.parts.items()},
        changed=changed,
        grown={"data": series, "edges": edges, "labels": labels},
    )


def forecast():
    hours = np.arange(120)[:, None]
    values = 20 + 5 * np.sin(hours / 4 + np.arange(3)) + np.random.default_rng(0).normal(size=(120, 3))
    longer = pd.DataFrame(values.round(2), columns=NAMES[:3])
    longer.insert(0, "time", pd.date_range("2024-01-01", periods=120, freq="h"))
    series = saved(longer[:96], "series.csv")
    edges = saved(pd.DataFrame({"source": NAMES[:2], "target": NAMES[1:3]}), "edges.csv")
    return Example(
        settings="dataset.lookback=4 dataset.horizon=2 task.batches_per_epoch=2",
        files="dataset=csv dataset.series=series.csv dataset.edges=edges.csv",
        tables={"data": series, "edges": edges},
        predict=lambda model, tables: model.predict(tables["data"]),
        predict_files="series=series.csv",
        columns=["time", "node", "forecast"],
        wrong="task.loss=hinge",
        parts=lambda task: task.parts,
        changed=lambda parts: {"data": with_other_readings(series, parts["test"][0]), "edges": edges},
        grown={"data": longer, "edges": edges},
    )


def with_other_readings(series, start):
    """From ``start`` on, one node is far higher, one is negative, and one has gaps."""
    series = series.copy()
    series.iloc[start:, 1:] *= [1000, -1, 1]
    series.iloc[start::2, 3] = np.nan
    return series


def impute():
    example = forecast()
    longer, edges = example.grown["data"].copy(), example.tables["edges"]
    longer.iloc[20:30, 1] = longer.iloc[50:52, 2] = np.nan
    series = saved(longer[:96], "series.csv")
    return replace(
        example,
        settings="task.steps=12 task.batches_per_epoch=2",
        tables={"data": series, "edges": edges},
        columns=["time", "node", "value", "filled"],
        parts=lambda task: {part: np.flatnonzero(steps).tolist() for part, steps in task.parts.items()},
        changed=lambda parts: {"data": with_other_readings(series, parts["test"][0]), "edges": edges},
        grown={"data": longer, "edges": edges},
    )


def event_tables():
    """200 events, and the same followed by 60 more, some with new nodes. Three at a time have the same time."""
    random = np.random.default_rng(0)
    source = random.integers(12, size=260)
    target = (source + random.integers(1, 4, size=260)) % 12
    target[200::5] += 12
    time = pd.date_range("2024-01-01", periods=87, freq="6h").repeat(3)[:260]
    log = {
        "source": NAMES[1 + source],
        "target": NAMES[1 + target],
        "time": time,
        "amount": random.integers(9, size=260),
    }
    longer = pd.DataFrame(log)
    return saved(longer[:200], "events.csv"), longer


def with_other_events(events, start):
    """From row ``start`` on, the amounts are far larger, and most targets are new, one with the first name."""
    events = events.copy()
    events.loc[start:, "amount"] = 1000 * events["amount"] + 1000
    events.loc[start::2, "target"] = np.resize(NAMES[[0, 30, 31, 32, 33]], len(events[start::2]))
    events.loc[start + 1 :: 4, "target"] = NAMES[34]
    return events


def future_link():
    events, longer = event_tables()
    return Example(
        settings="dataset=events dataset.features=amount dataset.period=1d task.steps=8",
        files="dataset.events=events.csv",
        tables={"data": events},
        predict=lambda model, tables: model.predict(tables["data"], top=ALL),
        predict_files=f"events=events.csv top={ALL}",
        columns=["source", "target", "rank", "score"],
        wrong="task.negatives=0",
        parts=lambda task: {
            x: np.flatnonzero(np.isin(task.data.step, steps)).tolist() for x, steps in task.parts.items()
        },
        changed=lambda parts: {"data": with_other_events(events, parts["test"][0])},
        grown={"data": longer},
    )


def next_event():
    return replace(
        future_link(),
        settings="dataset=events dataset.features=amount task.calibrate=false",
        wrong="task.chunk=0",
        parts=lambda task: {part: task.data.rows(part).tolist() for part in ("train", "val", "test")},
    )


def labelled_parts(task):
    """The labels are in the order of their times, and none is repeated."""
    return {part: np.flatnonzero(rows).tolist() for part, rows in task.objective.parts.items()}


def with_other_labels(labels, start):
    swapped = labels["label"].map({"a": "b", "b": "a"})
    return labels.assign(label=labels["label"].mask(np.arange(len(labels)) >= start, swapped))


def temporal_node():
    events, longer = event_tables()

    def labels_of(events):
        labels = events[24:].rename(columns={"source": "node"})[["node", "time"]].drop_duplicates(ignore_index=True)
        return labels.assign(label=np.where(labels["node"] < "n05", "a", "b"))

    def changed(parts):
        start = parts["test"][0]
        others = with_other_events(events, events["time"].searchsorted(labels["time"][start]))
        return {"data": others, "labels": with_other_labels(labels, start)}

    labels = saved(labels_of(events), "labels.csv")
    return Example(
        settings="dataset=events dataset.features=amount dataset.period=1d",
        files="dataset.events=events.csv dataset.labels=labels.csv",
        tables={"data": events, "labels": labels},
        predict=lambda model, tables: model.predict(tables["data"]),
        predict_files="events=events.csv",
        columns=["node", "prediction", "probability_a", "probability_b"],
        wrong="task.steps=0",
        parts=labelled_parts,
        changed=changed,
        grown={"data": longer, "labels": labels_of(longer)},
    )


def event_labels():
    example = temporal_node()
    events, longer = example.tables["data"], example.grown["data"]

    def labels_of(events):
        return events.assign(label=np.where(events["source"] < "n05", "a", "b"))[60:]

    def changed(parts):
        others = with_other_events(events, 60 + parts["test"][0])
        return {"data": others, "labels": with_other_labels(labels_of(others), parts["test"][0])}

    return replace(
        example,
        settings="dataset=events dataset.features=amount",
        tables={"data": events, "labels": saved(labels_of(events), "labels.csv")},
        columns=["source", "target", "time", "prediction", "probability_a", "probability_b"],
        wrong="task.chunk=0",
        changed=changed,
        grown={"data": longer, "labels": labels_of(longer)},
    )


def series_labels():
    example = forecast()
    series, longer = example.tables["data"], example.grown["data"]

    def labels_of(series):
        readings = series[4::3].melt("time", var_name="node").sort_values(["time", "node"], ignore_index=True)
        return readings.assign(label=np.where(readings.pop("value") < 20, "a", "b"))

    def changed(parts):
        start = parts["test"][0]
        others = with_other_readings(series, series["time"].searchsorted(labels["time"][start]))
        return example.tables | {"data": others, "labels": with_other_labels(labels, start)}

    labels = saved(labels_of(series), "labels.csv")
    return replace(
        example,
        settings="task.steps=32",
        files=f"{example.files} dataset.labels=labels.csv",
        tables=example.tables | {"labels": labels},
        columns=["node", "prediction", "probability_a", "probability_b"],
        wrong="task.steps=0",
        parts=labelled_parts,
        changed=changed,
        grown=example.grown | {"labels": labels_of(longer)},
    )


EXAMPLES = {
    make.__name__: make
    for make in (node, link, graph, recording, forecast, impute, future_link, temporal_node, next_event)
}
VARIANTS = dict.fromkeys((event_labels, series_labels), "temporal_node")  # a task's other kinds of data


@pytest.fixture(scope="module", params=[*TASKS, *VARIANTS])
def example(request, tmp_path_factory):
    """The task's example, in a current folder that holds its data and its finished run, ``whole``."""
    task = VARIANTS.get(request.param, request.param)
    assert task in EXAMPLES, f"task={task} is registered, so it needs an example in this file"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp(task))
        example = EXAMPLES.get(request.param, request.param)()
        example.settings = f"task={task} {COMMON} {example.settings}"
        for target, value in example.patches.items():
            patch.setattr(target, value)
        train(Path("whole"), *overrides(example))
        yield example


@pytest.fixture(scope="module")
def fitted(example):
    return fit_with_parts(example, run_dir="fitted")


def fit_with_parts(example, *settings, **options):
    """What ``fit`` returns, and how it split the data."""
    with mock.patch.object(run, "_score", wraps=run._score) as score:
        return example.fit(*settings, **options), example.parts(score.call_args.args[0])


def overrides(example):
    return f"{example.files} {example.settings}".split()


class Stopped(BaseException):
    pass


def test_a_stopped_run_resumes_to_the_numbers_of_an_unbroken_one(example):
    whole, stopped, steps = Path("whole"), Path("stopped"), []

    def stop_in_the_second_epoch(*_):
        steps.append(None)
        if (stopped / "checkpoint.ckpt").exists():
            raise Stopped

    with register_optimizer_step_post_hook(stop_in_the_second_epoch), pytest.raises(Stopped):
        train(stopped, *overrides(example))
    assert not (stopped / "metrics.json").exists()
    steps_per_epoch, steps = len(steps) - 1, []

    with register_optimizer_step_post_hook(lambda *_: steps.append(None)):
        resumed = train(stopped, *overrides(example), "resume=true")
    assert len(steps) == (EPOCHS - 1) * steps_per_epoch  # it did not start anew
    assert (resumed["val"], resumed["test"]) == (metrics(whole)["val"], metrics(whole)["test"])
    torch.testing.assert_close(weights(stopped), weights(whole), atol=0, rtol=0)
    logs = [pd.read_csv(folder / "epochs.csv").drop(columns="seconds") for folder in (stopped, whole)]
    pd.testing.assert_frame_equal(*logs, check_exact=True)
    assert logs[0]["train/loss"].nunique() == EPOCHS


def test_a_copy_of_the_model_predicts_from_python_what_the_command_writes(example, tmp_path):
    shutil.copytree("whole/model", tmp_path / "copy")
    table = example.predict(graphmamba.load(tmp_path / "copy"), example.tables)
    assert list(table.columns) == example.columns
    assert table.notna().all(axis=None) and table.select_dtypes("floating").nunique().min() > 1

    command("predict", "run_dir=whole", "out=predicted.csv", *example.predict_files.split())
    written = pd.read_csv("predicted.csv", parse_dates=["time"] if "time" in table else None)
    pd.testing.assert_frame_equal(written, table, check_dtype=False, rtol=1e-5)


def test_fit_trains_the_model_that_the_command_trains(example, fitted):
    tables = (example.predict(model, example.tables) for model in (fitted[0], graphmamba.load("fitted")))
    pd.testing.assert_frame_equal(*tables)
    if "dataset=mutag" not in example.files:  # a benchmark has its own split
        torch.testing.assert_close(weights(Path("fitted")), weights(Path("whole")), atol=0, rtol=0)
        assert metrics(Path("fitted"))["test"] == metrics(Path("whole"))["test"]


def test_a_loop_of_ones_own_trains_a_model_that_is_saved_and_served(example):
    tables, words = dict(example.tables), [x for x in example.settings.split() if not x.startswith(("trainer", "plot"))]
    task = graphmamba.build(tables.pop("data"), *words, **tables)
    assert type(task.model).__name__ in graphmamba.tasks.__all__ or isinstance(task.model, graphmamba.tasks.Forecaster)
    optimizer, before = torch.optim.Adam(task.model.parameters(), 0.01), task.eval().scores("val")
    for step in [*range(task.steps_per_epoch)] * 2:
        optimizer.zero_grad()
        task.train().loss(step).backward()
        optimizer.step()
    assert task.eval().scores("val") != before
    graphmamba.save(task, "looped")
    served = graphmamba.load("looped")
    torch.testing.assert_close(dict(served.model.named_parameters()), dict(task.model.named_parameters()))
    assert list(example.predict(served, example.tables).columns) == example.columns


def test_a_users_update_with_a_nested_state_trains_and_is_served(example):
    table = example.predict(example.fit("model.update=examples.mamba2.Mamba2", run_dir="own"), example.tables)
    assert table.select_dtypes("floating").nunique().min() > 1 and metrics(Path("own"))["update_share"] > 0
    assert not table.equals(example.predict(graphmamba.load("whole"), example.tables))


def test_init_from_starts_with_the_settings_and_the_weights_of_a_saved_model(example):
    data = [x for x in example.settings.split() if x.startswith(("dataset", "trainer.progress", "plot"))]
    still = "init_from=whole", "optimizer.lr=1e-12", "optimizer.update_lr=null", "trainer.max_epochs=1", "seed=0"
    train(Path("further"), *example.files.split(), *data, *still)
    further, whole = map(graphmamba.load, ("further", "whole"))
    running = {key: x for key, x in whole.model.state_dict().items() if ".running_" in key or "pooled_norm." in key}
    further.model.load_state_dict(running, strict=False)  # a batch norm's statistics move at any learning rate
    pd.testing.assert_frame_equal(*(example.predict(x, example.tables) for x in (further, whole)), rtol=1e-4)


def test_a_wrong_setting_is_refused_by_name_before_anything_is_written(example):
    key = example.wrong.partition("=")[0]
    assert key in refusal("train", *overrides(example), example.wrong, "run_dir=refused")
    with pytest.raises(SettingError, match="no_such_setting"):
        example.fit("+task.no_such_setting=1", run_dir="refused")
    assert not Path("refused").exists()


def test_the_test_part_changes_neither_the_weights_nor_the_validation_scores(example, fitted):
    example.fit(tables=example.changed(fitted[1]), run_dir="changed")
    before, after = metrics(Path("fitted")), metrics(Path("changed"))
    assert len({json.loads(Path(name, "run.json").read_text())["details"] for name in ("fitted", "changed")}) == 2
    assert after["val"] == before["val"] and after["references"]["val"] == before["references"]["val"]
    learned = [
        {key: x for key, x in weights(Path(name)).items() if x.is_floating_point()} for name in ("fitted", "changed")
    ]
    torch.testing.assert_close(*learned, atol=0, rtol=0, equal_nan=True)


def test_init_from_on_grown_data_tests_nothing_that_the_model_has_learned_from(example, fitted):
    again = "init_from=fitted", "seed=1", "trainer.max_epochs=1"
    before, after = fitted[1], fit_with_parts(example, *again, tables=example.grown, run_dir="grown")[1]
    assert sum(map(len, after.values())) > sum(map(len, before.values()))
    assert set(before["train"]) <= set(after["train"])
    assert after["test"] and set(after["test"]).isdisjoint([*before["train"], *before["val"]])


def assert_same_predictions(*tables):
    keys = [key for key in ("time", "graph", "recording", "node", "source", "target") if key in tables[0]]
    # Names may decide the ranks of equal scores.
    tables = (x.drop(columns="rank", errors="ignore").sort_values(keys, ignore_index=True) for x in tables)
    pd.testing.assert_frame_equal(*tables, rtol=1e-4, atol=1e-5)


def test_names_and_companions_change_no_prediction(example, fitted, tmp_path):
    shutil.copytree("whole/model", tmp_path / "copy")
    before = example.predict(graphmamba.load("whole"), example.tables)
    assert_same_predictions(before, example.rearranged(example, tmp_path / "copy"))
    if "graph" not in example.columns:  # a list of graphs has no names, and others are trained again under new ones
        tables = {key: renamed(table) for key, table in example.tables.items()}
        after = renamed(example.predict(example.fit(tables=tables, run_dir="renamed"), tables))
        assert_same_predictions(example.predict(fitted[0], example.tables), after)
