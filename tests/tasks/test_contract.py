"""What every task promises, checked through the commands, ``fit`` and ``load`` alone.

A new task joins by adding a function to ``EXAMPLES``. It writes a tiny data set into the current folder.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch_geometric.data import Data

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.tasks.registry import TASKS
from tests.commands import command, metrics, refusal, train, weights

EPOCHS = 3
COMMON = f"trainer.max_epochs={EPOCHS} trainer.progress_bar=false model.hidden_channels=8 plot=false"
NAMES = np.array([f"n{number:02}" for number in range(30)])


@dataclass
class Example:
    """One task on one data set. Overrides are separated by spaces."""

    settings: str  # for the command and for fit
    files: str  # the overrides that give the command its data
    fit: Callable  # calls graphmamba.fit with the same data and the given arguments
    predict: Callable  # calls a loaded model
    predict_files: str  # asks the predict command for the same table
    columns: list[str]  # of that table
    wrong: str  # one of the task's own settings, with a value that it cannot take
    patches: dict = field(default_factory=dict)


def saved(table, name):
    table.to_csv(name, index=False)
    return table


def graph_tables():
    random, group = np.random.default_rng(0), np.arange(30) % 2
    nodes = {"node": NAMES, "label": np.array(["no", "yes"])[group], "size": (group + random.normal(size=30)).round(2)}
    ends = NAMES[random.integers(30, size=(2, 80))]
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    return saved(pd.DataFrame(nodes), "nodes.csv"), saved(edges, "edges.csv")


def event_table():
    random = np.random.default_rng(0)
    source = random.integers(12, size=200)
    target = (source + random.integers(1, 4, size=200)) % 12
    time = pd.date_range("2024-01-01", periods=200, freq="2h")
    return saved(pd.DataFrame({"source": NAMES[source], "target": NAMES[target], "time": time}), "events.csv")


def node():
    nodes, edges = graph_tables()
    return Example(
        settings="dataset=graph_csv",
        files="dataset.nodes=nodes.csv dataset.edges=edges.csv",
        fit=lambda *settings, **options: graphmamba.fit(nodes, *settings, edges=edges, **options),
        predict=lambda model: model.predict(nodes, edges),
        predict_files="nodes=nodes.csv edges=edges.csv",
        columns=["node", "prediction", "probability_no", "probability_yes"],
        wrong="task.drop_edge=2",
    )


def link():
    nodes, edges = graph_tables()
    return Example(
        settings="dataset=graph_csv",
        files="dataset.nodes=nodes.csv dataset.edges=edges.csv",
        fit=lambda *settings, **options: graphmamba.fit(nodes, *settings, edges=edges, **options),
        predict=lambda model: model.predict(nodes, edges, top=2),
        predict_files="nodes=nodes.csv edges=edges.csv top=2",
        columns=["source", "target", "rank", "score"],
        wrong="task.hidden_share=2",
    )


def graph():
    """The commands read graphs from benchmarks only, so 40 paths of three nodes stand in for MUTAG's files."""
    types = np.random.default_rng(0).integers(2, size=(40, 3))
    path, labels = np.array([[0, 1], [1, 0], [1, 2], [2, 1]]), np.arange(40) % 2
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
    return Example(
        settings="task.batch_size=16",
        files="dataset=mutag",
        fit=lambda *settings, **options: graphmamba.fit(graphs, *settings, **options),
        predict=lambda model: model.predict(graphs),
        predict_files="",
        columns=["graph", "prediction", "probability_0", "probability_1"],
        wrong="task.batch_size=0",
        patches={"data_pipelines.graphs.tu.fetch": lambda *_: Path()},
    )


def forecast():
    hours = np.arange(96)[:, None]
    values = 20 + 5 * np.sin(hours / 4 + np.arange(3)) + np.random.default_rng(0).normal(size=(96, 3))
    series = pd.DataFrame(values.round(2), columns=NAMES[:3])
    series.insert(0, "time", pd.date_range("2024-01-01", periods=96, freq="h"))
    saved(series, "series.csv")
    edges = saved(pd.DataFrame({"source": NAMES[:2], "target": NAMES[1:3]}), "edges.csv")
    return Example(
        settings="dataset.lookback=4 dataset.horizon=2 task.batches_per_epoch=2",
        files="dataset=csv dataset.series=series.csv dataset.edges=edges.csv",
        fit=lambda *settings, **options: graphmamba.fit(series, *settings, edges=edges, **options),
        predict=lambda model: model.predict(series),
        predict_files="series=series.csv",
        columns=["time", "node", "forecast"],
        wrong="task.loss=hinge",
    )


def impute():
    example, series = forecast(), pd.read_csv("series.csv", parse_dates=["time"])
    series.iloc[20:30, 1] = series.iloc[50:52, 2] = np.nan
    saved(series, "series.csv")
    return replace(
        example,
        settings="task.steps=12 task.batches_per_epoch=2",
        fit=lambda *settings, **options: graphmamba.fit(series, *settings, edges="edges.csv", **options),
        predict=lambda model: model.predict(series),
        columns=["time", "node", "value", "filled"],
    )


def future_link():
    events = event_table()
    return Example(
        settings="dataset=events dataset.period=1d task.steps=8",
        files="dataset.events=events.csv",
        fit=lambda *settings, **options: graphmamba.fit(events, *settings, **options),
        predict=lambda model: model.predict(events, top=2),
        predict_files="events=events.csv top=2",
        columns=["source", "target", "rank", "score"],
        wrong="task.negatives=0",
    )


def temporal_node():
    events = event_table()
    labels = {"node": events["source"], "time": events["time"], "label": np.where(events["source"] < "n04", "a", "b")}
    saved(pd.DataFrame(labels)[24:], "labels.csv")
    return Example(
        settings="dataset=events dataset.period=1d dataset.labels=labels.csv",
        files="dataset.events=events.csv",
        fit=lambda *settings, **options: graphmamba.fit(events, *settings, **options),
        predict=lambda model: model.predict(events),
        predict_files="events=events.csv",
        columns=["node", "prediction", "probability_a", "probability_b"],
        wrong="task.steps=0",
    )


def next_event():
    events = event_table()
    return Example(
        settings="dataset=events",
        files="dataset.events=events.csv",
        fit=lambda *settings, **options: graphmamba.fit(events, *settings, **options),
        predict=lambda model: model.predict(events, top=2),
        predict_files="events=events.csv top=2",
        columns=["source", "target", "rank", "score"],
        wrong="task.chunk=0",
    )


def event_labels():
    events = event_table()
    saved(events.assign(label=np.where(events["source"] < "n04", "a", "b"))[60:], "labels.csv")
    return Example(
        settings="dataset=events dataset.labels=labels.csv",
        files="dataset.events=events.csv",
        fit=lambda *settings, **options: graphmamba.fit(events, *settings, **options),
        predict=lambda model: model.predict(events),
        predict_files="events=events.csv",
        columns=["source", "target", "time", "prediction", "probability_a", "probability_b"],
        wrong="task.chunk=0",
    )


EXAMPLES = {
    make.__name__: make for make in (node, link, graph, forecast, impute, future_link, temporal_node, next_event)
}
VARIANTS = {event_labels: "temporal_node"}  # a task's other kinds of data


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
    table = example.predict(graphmamba.load(tmp_path / "copy"))
    assert list(table.columns) == example.columns
    assert table.notna().all(axis=None) and table.select_dtypes("floating").nunique().min() > 1

    command("predict", "run_dir=whole", "out=predicted.csv", *example.predict_files.split())
    written = pd.read_csv("predicted.csv", parse_dates=["time"] if "time" in table else None)
    pd.testing.assert_frame_equal(written, table, check_dtype=False, rtol=1e-5)


def test_fit_trains_the_model_that_the_command_trains(example):
    fitted = example.predict(example.fit(*example.settings.split(), run_dir="fitted"))
    pd.testing.assert_frame_equal(fitted, example.predict(graphmamba.load("fitted")))
    if "dataset=mutag" not in example.files:  # a benchmark has its own split
        torch.testing.assert_close(weights(Path("fitted")), weights(Path("whole")), atol=0, rtol=0)
        assert metrics(Path("fitted"))["test"] == metrics(Path("whole"))["test"]


def test_a_users_update_with_a_nested_state_trains_and_is_served(example):
    fitted = example.fit(*example.settings.split(), "model.update=examples.mamba2.Mamba2", run_dir="own")
    table = example.predict(fitted)
    assert table.select_dtypes("floating").nunique().min() > 1 and metrics(Path("own"))["update_share"] > 0
    assert not table.equals(example.predict(graphmamba.load("whole")))


def test_init_from_starts_with_the_settings_and_the_weights_of_a_saved_model(example):
    data = [x for x in example.settings.split() if x.startswith(("dataset", "trainer.progress", "plot"))]
    still = "init_from=whole", "optimizer.lr=1e-12", "optimizer.update_lr=null", "trainer.max_epochs=1", "seed=0"
    train(Path("further"), *example.files.split(), *data, *still)
    further, whole = map(graphmamba.load, ("further", "whole"))
    running = {key: x for key, x in whole.model.state_dict().items() if ".running_" in key}
    further.model.load_state_dict(running, strict=False)  # a batch norm's statistics move at any learning rate
    pd.testing.assert_frame_equal(example.predict(further), example.predict(whole), rtol=1e-4)


def test_a_wrong_setting_is_refused_by_name_before_anything_is_written(example):
    key = example.wrong.partition("=")[0]
    assert key in refusal("train", *overrides(example), example.wrong, "run_dir=refused")
    with pytest.raises(SettingError, match="no_such_setting"):
        example.fit(*example.settings.split(), "+task.no_such_setting=1", run_dir="refused")
    assert not Path("refused").exists()
