"""wandb, offline."""

import json
import shutil
import struct
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import wandb
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record

import graphmamba
from graphmamba.cli.sweeps import grid_of, swept_keys
from graphmamba.runs.labels import fitted, sweep_label
from graphmamba.studies.reports.plots import Picture
from tests.commands import TINY, command, metrics, refusal, train
from tests.test_docs import commands_of

RUN = (*TINY, "model=mlp", "logger=wandb", "logger.offline=true")


@pytest.fixture(scope="module", autouse=True)
def one_service(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_DATA_DIR", str(tmp_path_factory.mktemp("staged")))  # where artifacts await their upload
        yield
        wandb.teardown()


@pytest.fixture
def started(tmp_path, monkeypatch):
    """The id, the group and the ``resume`` of each wandb run that is started."""
    monkeypatch.chdir(tmp_path)
    runs, init = [], wandb.init

    def recording(**options):
        run = init(**options)
        runs.append((run.id, run.group, options.get("resume")))
        return run

    monkeypatch.setattr(wandb, "init", recording)
    return runs


def test_a_callers_run_gets_the_scores_and_stays_open_even_after_a_failure(started, monkeypatch):
    with wandb.init(config={"seed": "mine"}, settings=wandb.Settings(console="off", silent=True)) as own:
        result = train(Path("a"), *RUN)
        monkeypatch.setattr("graphmamba.runs.run.save_model", lambda *_: Path("absent").read_text())
        assert "absent" in refusal("train", *RUN, "run_dir=b")
        own.log({"after": 1})
        assert wandb.run is own and len(started) == 1
        assert own.summary["test/accuracy"] == result["test"]["accuracy"]
        assert (own.config["seed"], own.config["model.name"]) == ("mine", "mlp")


def test_a_resumed_run_continues_its_wandb_run_and_a_replaced_one_does_not(started):
    train(Path("a"), *RUN)
    Path("a/metrics.json").unlink()
    train(Path("a"), *RUN, "resume=true")
    train(Path("a"), *RUN, "overwrite=true")
    (first, _, _), resumed, replaced = started
    assert (resumed[0], resumed[2]) == (first, "allow")
    assert replaced[0] != first and replaced[2] is None
    assert metrics(Path("a"))["epochs"] == 2


def records(path):
    """A .wandb file is LevelDB's log: blocks of 32 KiB, in which a piece of kind 1 or 4 ends a record."""
    content, place, pieces = path.read_bytes(), 7, b""
    while place + 7 <= len(content):
        size, kind = struct.unpack_from("<4xHB", content, place)
        pieces, place = pieces + content[place + 7 : place + 7 + size], place + 7 + size
        place += (left := -place % 32768) * (left < 7)
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def logged(folder):
    """What the offline file of a run holds: its own record, its rows, its summary and its artifacts."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    found = SimpleNamespace(history={}, summary={}, artifacts=[], files=path.parent / "files")
    for record in records(path):
        found.run = record.run if record.HasField("run") else getattr(found, "run", None)
        found.artifacts += [record.artifact] * record.HasField("artifact")
        for into, items in ((found.history, record.history.item), (found.summary, record.summary.update)):
            into |= {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
    return found


def table_of(found, key):
    table = json.loads((found.files / found.history[f"{key}.path"]).read_text())
    return pd.DataFrame(table["data"], columns=table["columns"])


def test_a_sweep_is_named_by_what_differs_and_its_report_is_logged_beside_it(started, monkeypatch):
    Image.new("L", (2, 2)).save("dot.png")
    figures = {"a dot": Picture(Path("dot.png").read_bytes(), b"")}
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: figures)
    sweep, compare = (line[2:] for line in commands_of("docs/runs.md") if "logger=wandb" in line)
    command("train", *sweep, *TINY, "seed=0")
    command("compare", *compare)
    runs = {
        x.run.display_name: (x, metrics(folder)) for folder in Path("runs/models").glob("*/") for x in [logged(folder)]
    }
    assert sorted(runs) == ["model=gcn seed=0", "model=mlp seed=0"]
    found, result = runs["model=gcn seed=0"]
    assert found.run.run_group == "model=gcn (dataset=generated nodes=40 edges=160 hidden_channels=4 max_epochs=2)"
    assert {x.key: x.value_json for x in found.run.config.update}["model.name"] == '"gcn"'
    assert found.history["epoch"] == 2
    assert not [x for x in found.artifacts if x.type == "model"]

    counts = table_of(found, "confusion_test_table").pivot(index="Actual", columns="Predicted")["nPredictions"]
    assert counts.sum(axis=1).to_dict() == {name: x["test"] for name, x in result["classes"].items()}
    assert (
        counts.to_numpy().trace() / counts.sum().sum() == result["test"]["accuracy"] == found.summary["test/accuracy"]
    )

    report = logged("report")
    assert (report.run.display_name, report.run.tags, found.run.tags) == ("report on models", ["models"], ["models"])
    assert table_of(report, "summary").set_index("arm")["test_mean"]["model=gcn"] == result["test"]["accuracy"]
    assert table_of(report, "tables/1-generated")["arm"].tolist()[-1] == "rule: majority"
    assert report.history["figures/01-generated-a-dot.caption"] == "generated: a dot"


@pytest.mark.draws
def test_the_forecast_plot_is_logged_and_the_artifact_is_a_model_that_loads(started):
    series = "dataset=generated_series", "dataset.nodes=2", "dataset.steps=100", "model=ridge"
    command("train", *series, "logger=wandb", "logger.save_model=true")
    (folder,) = Path("runs").iterdir()
    found = logged(folder)
    assert found.run.display_name == "dataset=generated_series nodes=2 steps=100 model=ridge seed=0"
    assert (found.files / found.history["forecast.path"]).read_bytes() == (folder / "forecast.png").read_bytes()
    (artifact,) = found.artifacts
    Path("downloaded").mkdir()
    for entry in artifact.manifest.contents:
        shutil.copy(entry.local_path, Path("downloaded", entry.path))
    assert artifact.type == "model" and graphmamba.load("downloaded").model.metadata.nodes == ["s0", "s1"]


def label(job, typed):
    """Of the ``job`` of a sweep that was ``typed``."""
    grid = grid_of(typed.split())
    config = {"dataset": {"name": "cora"}, "task": {"name": "node"}, "seed": 3}
    return sweep_label(config, job.split(), grid, swept_keys(grid, {"params": {"model.heads": "1,2"}}), "a/b")


def test_a_group_is_one_arm_whatever_the_seeds_and_the_launcher_are():
    first = label("model=gat seed=3", "-m model=gcn,gat seed=3,4")
    assert first == ("model=gat seed=3", "model=gat (dataset=cora)", ("b",))
    assert first == label("model=gcn model=gat plot=false", "model=gcn,gat plot=false hydra/launcher=joblib")
    assert first.group != label("model=gat optimizer.lr=1", "model=gcn,gat optimizer.lr=1").group
    assert label("seed=3", "seed=3,4")[:2] == ("seed=3", "dataset=cora")


@pytest.mark.parametrize(
    ("job", "typed", "name"),
    [
        ("optimizer.lr=0.012345678901234 test=false", "optimizer.lr=interval(0.01,0.1)", "lr=0.0123457"),
        ("model.dropout=0 task.dropout=0.5", "model.dropout=0,1 task.dropout=0.5", "model.dropout=0"),
        ("optimizer.name=adam", "optimizer.name=adam,muon", "optimizer.name=adam"),
        ("preset=best/${dataset}_${task}_${model}", "preset=best,none", "preset=best"),
        ("model.heads=2", "", "heads=2"),
    ],
)
def test_a_name_is_short_and_says_which_key_it_means(job, typed, name):
    assert label(job, typed).name == f"{name} seed=3"


def test_groups_that_are_too_long_for_wandb_stay_apart():
    first, second = (fitted("é" * 200 + end) for end in "ab")
    assert first != second and len(first.encode()) <= 128
