import dataclasses
import pkgutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import graphmamba
from data_pipelines.graphs.generated import communities
from graphmamba.errors import RunError
from graphmamba.runs.folder import RunFolder
from graphmamba.tasks.graphs.node.training import NodeTask
from graphmamba.tasks.registry import task_spec
from tests.commands import QUICK, QUICK_SERIES, command, metrics, refusal, train, weights

SMALL = (*QUICK, "dataset.nodes=200", "dataset.edges=1000")
SMALL_SERIES = (*QUICK_SERIES, "dataset=generated_series", "dataset.nodes=5", "dataset.steps=150", "task.anchor=ridge")


def same_weights(a, b):
    a, b = weights(a), weights(b)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_the_default_job_learns_from_the_graph_and_fills_its_folder(tmp_path, monkeypatch, capsys, no_network):
    monkeypatch.chdir(tmp_path)
    command("train", "trainer.max_epochs=60")
    (folder,) = (tmp_path / "runs").iterdir()
    printed, result, epochs = capsys.readouterr(), metrics(folder), pd.read_csv(folder / "epochs.csv")
    assert f"Run folder: runs/{folder.name}" in printed.out
    assert "/60" in printed.err
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        *["breakdown.json", "checkpoint.ckpt", "config.yaml", "epochs.csv"],
        *["metrics.json", "model", "run.json", "train.log"],
    ]
    assert (result["backend"], result["seed"], result["epochs"]) == ("cpu", 0, 60)
    assert result["update_share"] > 0.01
    assert result["val"]["accuracy"] == epochs["val/accuracy"].max()
    assert epochs["lr"].iloc[-1] == pytest.approx(0.01 * 0.1)
    blind = train(tmp_path / "mlp", "model=mlp", "trainer.max_epochs=60")
    assert result["test"]["accuracy"] > blind["test"]["accuracy"] + 0.2


@pytest.mark.parametrize(
    "words",
    [
        *(f"model={name}" for name in ("graphmamba", "original", "mlp", "gcn", "gat", "gatv2", "gin")),
        "model=gcn model.residual=sdf model.num_layers=4 optimizer.name=adamw",
        "model=original model.norm=mixed model.skip=false model.self_path=true model.aggr=attention",
        "model.history=depth model.num_layers=3 model.share_weights=true model.backend=reference",
        "model.gate=per_node task.batch_size=8",
        "trainer.precision=bf16-mixed trainer.gradient_clip=1",
    ],
)
def test_the_saved_model_gives_the_reported_scores(words, tmp_path):
    result, graph = train(tmp_path, *SMALL, *words.split()), communities(200, 1000)
    table = graphmamba.load(tmp_path).predict(Data(graph.x, graph.edge_index))
    probabilities, nodes = torch.tensor(table.filter(like="probability").to_numpy()), graph.parts["test"]
    tolerance = 0.05 if "batch_size" in words else 1e-5  # other batches draw other neighbours
    assert -probabilities[nodes, graph.y[nodes]].log().mean() == pytest.approx(result["test"]["loss"], abs=tolerance)
    assert result["backend"] == ("reference" if "reference" in words else "cpu")


def test_mini_batches_learn_about_as_well_as_the_whole_graph(tmp_path):
    whole = train(tmp_path / "a", "trainer.max_epochs=40")
    batched = train(tmp_path / "b", "trainer.max_epochs=10", "task.batch_size=25")
    assert batched["test"]["accuracy"] > whole["test"]["accuracy"] - 0.06 > 0.6


def test_the_seed_decides_the_numbers(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(tmp_path / name, *SMALL, f"seed={seed}")
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert not same_weights(tmp_path / "a", tmp_path / "c")


def test_test_labels_change_no_weight_and_are_read_once(tmp_path, monkeypatch):
    before, graph, parts = train(tmp_path / "a", *SMALL), communities(200, 1000), []
    spoiled = dataclasses.replace(graph, y=graph.y.index_fill(0, graph.parts["test"], 0))
    monkeypatch.setitem(task_spec("node").datasets, "generated", lambda nodes, edges, classes, channels: spoiled)
    scores = NodeTask.scores
    monkeypatch.setattr(NodeTask, "scores", lambda self, part, **k: parts.append(part) or scores(self, part, **k))
    after = train(tmp_path / "b", *SMALL)
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert before["test"] != after["test"]
    assert "test" not in train(tmp_path / "c", *SMALL, "test=false")
    assert parts.count("test") == 1


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    words = "trainer.max_epochs=200", "trainer.patience=3", "task.select_by=loss", "optimizer.lr=0.1"
    result, epochs = train(tmp_path, *SMALL, *words), pd.read_csv(tmp_path / "epochs.csv")
    assert result["epochs"] == result["best_epoch"] + 3 == len(epochs) < 200
    assert result["val"]["loss"] == pytest.approx(epochs["val/loss"].min())


def test_the_mamba_blocks_have_their_own_rate(tmp_path):
    # Adam's first step moves every weight by its rate, and the block's output starts at zero.
    train(tmp_path, *SMALL, "trainer.max_epochs=1", "optimizer.update_lr=1e-4", "optimizer.gate_lr=1e-3")
    saved = weights(tmp_path)
    assert saved["network.layers.0.update.block.out_proj.weight"].abs().max() == pytest.approx(1e-4, rel=0.01)
    assert saved["network.history.blend.gate.weight"].abs().max() == pytest.approx(1e-3, rel=0.01)
    assert (saved["network.layers.0.update.block.D"] == 1).all()  # no gradient yet, and no weight decay


def test_a_killed_run_resumes_to_the_same_numbers(tmp_path):
    words = (*SMALL, "trainer.max_epochs=80", "trainer.threads=1", "trainer.checkpoint_seconds=0.2")
    folder, deadline = tmp_path / "killed", time.monotonic() + 300
    with subprocess.Popen([sys.executable, "-m", "graphmamba.train", *words, f"run_dir={folder}"]) as process:
        while not (folder / "checkpoint.ckpt").exists() or (folder / "epochs.csv").read_text().count("\n") < 15:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resume=true to go on" in refusal("train", *words, f"run_dir={folder}")
    assert "seed=0, not 1" in refusal("train", *words, f"run_dir={folder}", "resume=true", "seed=1")

    assert train(folder, *words, "resume=true")["test"] == train(tmp_path / "whole", *words)["test"]
    assert same_weights(folder, tmp_path / "whole")
    logs = [pd.read_csv(path / "epochs.csv").drop(columns="seconds") for path in (folder, tmp_path / "whole")]
    pd.testing.assert_frame_equal(*logs)
    assert "Resumed" in (folder / "train.log").read_text()


@pytest.mark.parametrize("words", [SMALL, SMALL_SERIES])
@pytest.mark.parametrize(
    ("place", "calls"),
    [
        ("folder.OmegaConf.save", 0),
        ("epochs.torch.save", 0),
        ("epochs.torch.save", 1),
        ("run.save_model", 0),
        ("run.write_json", 0),
    ],
)
def test_a_run_that_dies_at_any_write_resumes(words, place, calls, tmp_path, monkeypatch):
    expected, left = train(tmp_path / "whole", *words), iter(range(calls))
    original = pkgutil.resolve_name(f"graphmamba.runs.{place}")

    def dying(*arguments):
        if next(left, None) is None:
            raise OSError("the disk is full")
        original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(f"graphmamba.runs.{place}", dying)
        assert "the disk is full" in refusal("train", *words, f"run_dir={tmp_path / 'broken'}")
    assert not (tmp_path / "broken" / "metrics.json").exists()
    assert train(tmp_path / "broken", *words, "resume=true")["test"] == expected["test"]


def test_a_finished_run_is_replaced_only_when_asked(tmp_path, capsys):
    train(tmp_path, *SMALL)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    assert "holds a finished run" in refusal("train", *SMALL, f"run_dir={tmp_path}")
    assert "Unknown aggr" in refusal("train", *SMALL, f"run_dir={tmp_path}", "overwrite=true", "model.aggr=x")
    train(tmp_path, *SMALL, "resume=true")
    assert "Already finished" in capsys.readouterr().out
    assert contents(tmp_path) == before
    assert train(tmp_path, *SMALL, "overwrite=true", "seed=5")["seed"] == 5
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_same_command_twice_takes_two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        command("train", *SMALL)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 2


def test_other_folders_are_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "not a run's" in refusal("train", *SMALL, f"run_dir={tmp_path}", "overwrite=true")
    assert contents(tmp_path) == {tmp_path / "config.yaml": b"mine"}
    with RunFolder(tmp_path / "busy").locked():
        assert "Another run" in refusal("train", *SMALL, f"run_dir={tmp_path / 'busy'}")


def test_a_path_with_accents_can_be_quoted(tmp_path):
    assert "Quote a value" in refusal("train", f"run_dir={tmp_path}/Zürich (1)")
    command("train", *SMALL, f"run_dir='{tmp_path}/Zürich (1)'")
    assert (tmp_path / "Zürich (1)" / "metrics.json").exists()


def test_a_loss_that_is_not_a_number_stops_the_run(tmp_path, monkeypatch):
    loss = NodeTask.loss
    monkeypatch.setattr(NodeTask, "loss", lambda self, step: loss(self, step) * [1, torch.nan][self.current_epoch])
    assert "loss became nan in epoch 2" in refusal("train", *SMALL, f"run_dir={tmp_path}")
    assert not (tmp_path / "metrics.json").exists()
    assert "Stopped: The loss became nan" in (tmp_path / "train.log").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "model.update=tests.own_layers.Average +model.update_options.keep=0.9",
        "model.aggr=tests.own_layers.Neighbours",
        "model=tests.own_layers.Linear +model.bias=false",
    ],
)
def test_outside_code_is_imported_only_when_trusted(words, tmp_path, monkeypatch):
    train(tmp_path, *SMALL, *words.split())
    monkeypatch.delitem(sys.modules, "tests.own_layers")
    with pytest.raises(RunError, match="trust_code"):
        graphmamba.load(tmp_path)
    assert "tests.own_layers" not in sys.modules
    assert len(graphmamba.load(tmp_path, trust_code=True).predict(communities(40, 80))) == 40


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dataset=pubmd", 'Did you mean "pubmed"? Choose from: aqi36, beijing_metro'),
        ("model=gnc", "gat, gatv2, gcn"),
        ("preset=nome", 'Did you mean "none"'),
        ("model.num_layer=3", 'Did you mean "model.num_layers"'),
        ("max_epochs=3", 'Did you mean "trainer.max_epochs"'),
        ("model=gcn model.history=time", "Choose from: model.alpha, model.backend"),
        ("+model.width=3", 'Unknown model option "width"'),
        ("+trainer.epochs=3", 'Unknown option "trainer.epochs"'),
        ("model.aggr=avg", "attention, gcn, gine, max, mean, none, sum"),
        ("model.num_layers=two", "model.num_layers=two is not valid: it should be a valid integer"),
        ("model=gcn model.gate=table", "encoder, per_node, unsampled"),
        ("dataset=generated_series model=original model.norm=batch", "see the future"),
        ("model.dropout=1.5", "below 1"),
        ("model.history=time", "no meaning on a static graph"),
        ("model.backend=mamba_ssm", "mamba_ssm"),
        ("optimizer.name=sgd", "'adam', 'adamw', 'radam' or 'muon'"),
        ("optimizer.lr=-1", "greater than 0"),
        ("trainer.max_epochs=0", "trainer.max_epochs=0"),
        ("trainer.accelerator=gpu trainer.devices=99", "CUDA"),
        ("trainer.devices=2", "one process"),
        ("dataset.nodes=1000000000", "20,000,000"),
        ("seed=0,1", "Add -m"),
        ("pubmed", "option=value"),
        ("resume=true overwrite=true", "contradict"),
        ("model=dcrnn", "cannot do task=node. Choose from: appnp"),
        ("task=forecast", "cannot serve task=forecast"),
        ("dataset=cora", "GRAPHMAMBA_DATA"),
        ("dataset=csv", "dataset.series"),
        ("dataset=csv dataset.series=absent.csv", "absent.csv"),
        ("dataset=generated_series model=gcn", "last_value"),
        ("dataset=generated_series model.history=hops", "for static graphs"),
        ("dataset=generated_series model=stid task.serving=state", "history=time"),
        ("dataset=generated_series dataset.steps=20", "too few"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(words, message, tmp_path, no_network, capsys):
    assert message in refusal("train", *words.split(), f"run_dir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()
    assert not capsys.readouterr().err


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "epochs", "least"), [("cora", 60, 0.75), ("citeseer", 40, 0.65), ("pubmed", 40, 0.7)])
def test_planetoid_presets_learn(name, epochs, least, tmp_path):
    result = train(
        tmp_path, f"dataset={name}", f"trainer.max_epochs={epochs}", "optimizer.final_lr_ratio=1", "test=false"
    )
    assert result["val"]["accuracy"] > least
    assert f"applied_preset: {name}_node_graphmamba" in (tmp_path / "config.yaml").read_text()
