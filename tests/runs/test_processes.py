"""Two processes train the model that one does."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from graphmamba.runs.config import compose_training
from graphmamba.runs.formats import read_record
from graphmamba.runs.identity import essentials
from graphmamba.runs.recorded import as_recorded
from graphmamba.runs.settings import RunSettings
from graphmamba.studies.reports.records import read_run
from graphmamba.tasks.training.parts import Part
from tests.commands import metrics, train
from tests.tasks.test_contract import COMMON, EXAMPLES, VARIANTS

# One pair of processes trains every task, since starting them takes longer than the training.
WORKER = """
import json, os, pathlib, sys
import data_pipelines.graphs.benchmarks
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute
data_pipelines.graphs.benchmarks.fetch = lambda *_: pathlib.Path()
for folder, words in json.loads(sys.argv[1]):
    os.chdir(folder)
    execute(compose_training([*words, "trainer.devices=2", "run_dir=two"]))
"""
WITHOUT_NOISE = "trainer.max_epochs=2 model.dropout=0 model.input_dropout=0 model.head_dropout=0"
# Batches of odd sizes, some of them smaller than the number of processes.
OWN = {
    "node": "task.batch_size=17 task.fanouts=[2] model.gate=unsampled",
    "link": "task.batch_size=21 task.fanouts=[2] model.gate=unsampled",
    "graph": "task.batch_size=11 task.dropout=0 model.aggr_dropout=0 task.pooled_norm=false",
    "forecast": "task.batch_size=3",
    **dict.fromkeys(("future_link", "temporal_node", "next_event", "event_labels", "series_labels"), "task.dropout=0"),
}
TASK_OF = {make: name for name, make in EXAMPLES.items()} | VARIANTS


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """For each example, a folder with the runs ``one`` and ``two``."""
    root, jobs = tmp_path_factory.mktemp("processes"), []
    for make, task in TASK_OF.items():
        (folder := root / make.__name__).mkdir()
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            example = make()
            for target, value in example.patches.items():
                patch.setattr(target, value)
            own = OWN.get(make.__name__, "")
            words = f"task={task} {COMMON} {example.files} {example.settings} {WITHOUT_NOISE} {own}".split()
            train(Path("one"), *words)
        jobs.append((str(folder), words))

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    (root / "worker.py").write_text(WORKER)
    command = [sys.executable, root / "worker.py", json.dumps(jobs)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Run folder") == len(jobs)
    return root


@pytest.mark.parametrize("name", [make.__name__ for make in TASK_OF])
def test_two_processes_give_the_losses_and_scores_of_one(trained, name):
    folders = trained / name / "one", trained / name / "two"
    one, two = (pd.read_csv(folder / "epochs.csv").drop(columns="seconds") for folder in folders)
    if name == "recording":  # its readout always normalises over the batch, of which each process sees a part
        assert two["train/loss"].tolist() == pytest.approx(one["train/loss"].tolist(), rel=0.1)
        return
    pd.testing.assert_frame_equal(two, one, rtol=1e-3)
    assert metrics(folders[1])["test"] == pytest.approx(metrics(folders[0])["test"], rel=1e-3)
    found = (read_run(folder).breakdown("test") for folder in folders)
    tables = ((x.without_block, *x.by_node.values()) for x in found)
    for pair in zip(*tables, strict=True):
        pd.testing.assert_frame_equal(*(pd.DataFrame(x, dtype=float).filter(["mae", "loss"]) for x in pair), rtol=1e-3)


@pytest.mark.parametrize("size", [1, 2, 3, 10])
def test_the_parts_of_a_batch_average_to_its_mean(size):
    def strategy(rank):
        return SimpleNamespace(global_rank=rank, world_size=3, reduce=lambda *_, **__: torch.tensor(size / 3))

    x, parts = torch.randn(size), [Part(size, strategy(rank)) for rank in range(3)]
    assert sum(part.weighted(x[part.rows].mean()) for part in parts) / 3 == pytest.approx(x.mean())
    assert sum(len(x[part.rows]) for part in parts) == max(size, 3)


def test_a_run_whose_processes_drew_their_own_batches_resumes_so(tmp_path):
    config = compose_training(["trainer.devices=2"])
    then = {key: value for key, value in essentials(config).items() if key != "trainer.split_batches"}
    record = {"format": 2, "settings": then, "preset": config["applied_preset"]}
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert RunSettings(**config).trainer.split_batches
    assert not RunSettings(**as_recorded(config, read_record(tmp_path / "run.json"))).trainer.split_batches
