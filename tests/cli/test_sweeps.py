import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from filelock import FileLock
from joblib import cpu_count

import graphmamba
from data_pipelines.graphs.generated import communities
from graphmamba.cli.sweeps import threads_under, with_search_defaults
from graphmamba.runs.jobs import share_of_cores
from graphmamba.studies.reports.records import find_records
from tests.commands import QUICK, command, metrics, refusal, train

GRAPH = ("dataset.nodes=40", "dataset.edges=160", *QUICK)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)  # for workers
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def results():
    return {path: path.read_bytes() for path in Path("runs/sweep").glob("*/metrics.json")}


def test_a_sweep_names_its_runs_by_their_settings_and_skips_finished_ones():
    words = "-m", *GRAPH, "model=mlp,ggsnn"
    command("train", *words, "seed=0")
    first = results()
    command("train", *words, "seed=0,1", "trainer.checkpoint_seconds=9")
    assert (len(first), len(results())) == (2, 4)
    assert first.items() <= results().items()
    assert all(path.parent.name == json.loads(content)["identity"] for path, content in first.items())
    assert "hydra.sweep.dir" in refusal("train", *words, "run_dir=a")


def test_a_sweep_over_a_group_takes_the_keys_that_only_its_choices_have():
    words = "-m", "model=last_value", "task.loss=mse", "plot=false"
    command("train", *words, "dataset=generated_series,delayed_copy")
    records = find_records(["runs/sweep"])
    found = sorted((x.settings["dataset.name"], x.settings["task.loss"]) for x in records)
    assert found == [("delayed_copy", "mse"), ("generated_series", "mse")]
    assert "not an option of every choice" in refusal("train", *words, "dataset=generated_series,generated")


def test_a_failed_job_loses_no_other_is_listed_and_resumes_when_sent_again(capsys):
    words = "-m", *GRAPH, "model=tests.own_layers.Broken,mlp", "trainer.checkpoint_seconds=0"
    Path("broken").touch()
    assert "model=tests.own_layers.Broken" in refusal("train", *words)
    assert len(results()) == 1
    capsys.readouterr()
    command("compare", "runs=runs")
    assert "ZeroDivisionError: <b>it broke</b>" in capsys.readouterr().out

    (failed,) = (record.folder for record in find_records(["runs"]) if record.problem)
    Path("broken").unlink()
    command("train", *words)
    assert [record.problem for record in find_records(["runs"])] == [None, None]
    assert "Resumed" in (failed / "train.log").read_text()


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_parallel_jobs_share_the_cores_survive_a_bad_one_and_give_the_same_numbers(launcher, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    words = "-m", *GRAPH, "model=mlp", "model.dropout=2,0.5", *f"hydra/launcher={launcher}".split()
    assert "model.dropout=2" in refusal("train", *words)
    failed, finished = sorted(find_records(["runs"]), key=lambda record: record.problem is None)
    assert "below 1" in failed.problem
    assert finished.metrics["threads"] <= max(cpu_count() // 2, 1)
    assert metrics(finished.folder)["test"] == pytest.approx(train(tmp_path / "alone", *GRAPH, "model=mlp")["test"])


def test_a_job_waits_for_its_twin_and_then_skips():
    words = "-m", *GRAPH, "model=mlp"
    command("train", *words)
    ((path, content),) = results().items()
    lock = FileLock(path.parent / ".lock", thread_local=False)
    with ThreadPoolExecutor() as twin:
        twin.submit(lock.acquire)
    threading.Timer(1, lock.release).start()
    command("train", *words)
    assert not lock.is_locked
    assert results() == {path: content}


def test_each_job_gets_its_share_of_the_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    assert [share_of_cores(jobs) for jobs in (1, 3, 20)] == [8, 2, 1]
    assert [threads_under(x) for x in ({}, {"cpus_per_task": None}, {"cpus_per_task": 4})] == [None, 1, 4]


def test_optuna_searches_on_the_validation_score_and_repeats_when_sent_again():
    words = "-m", *QUICK, "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "optimizer.lr=interval(0.001,0.5)"
    command("train", *words)
    first, records = results(), find_records(["runs"])
    assert len(records) == 4
    assert not any("test.accuracy" in record.metrics for record in records)
    found = yaml.safe_load(Path("runs/sweep/optimization_results.yaml").read_text())
    scores = {record.settings["optimizer.lr"]: record.metrics["val.accuracy"] for record in records}
    assert found["best_value"] == scores[found["best_params"]["optimizer.lr"]] == max(scores.values())
    assert min(scores.values()) < max(scores.values())
    command("train", *words)
    assert results() == first


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("hydra.sweeper.n_jobs=4", ("joblib", "4", "4")),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=4", ("joblib", "4", "4")),
        ("hydra/launcher=joblib", ("joblib", None, "2")),  # each of Optuna's two trials gets half of the cores
        ("hydra/launcher=submitit_slurm hydra.sweeper.n_jobs=4", ("submitit_slurm", "4", None)),
        ("hydra.sweeper.n_jobs=1", (None, "1", None)),
    ],
)
def test_either_n_jobs_runs_that_many_trials_at_once(given, expected):
    found = dict(item.split("=") for item in with_search_defaults(["hydra/sweeper=optuna", *given.split()]))
    assert tuple(map(found.get, ("hydra/launcher", "hydra.sweeper.n_jobs", "hydra.launcher.n_jobs"))) == expected


def test_a_search_minimises_a_forecasts_error():
    assert "hydra.sweeper.direction=minimize" in with_search_defaults(["hydra/sweeper=optuna", "dataset=losloop"])


def test_matching_brings_the_arms_near_one_number_of_parameters():
    command("train", "-m", *GRAPH, "model.update=mamba,gru,none", "match_parameters=4000")
    command("compare", "runs=runs")
    assert pd.read_csv("report/summary.csv")["parameters"].tolist() == pytest.approx([4000] * 3, rel=0.05)
    records = find_records(["runs"])
    assert len({record.metrics["hidden_channels"] for record in records}) == 3
    assert len(graphmamba.load(records[0].folder).predict(communities(40, 80))) == 40
    assert "model=ridge does not have" in refusal(
        "train", "dataset=generated_series", "model=ridge", "match_parameters=9"
    )
