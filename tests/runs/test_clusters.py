"""What a scheduler does to a run: signals, restarts and environment variables."""

import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from submitit.core.job_environment import SignalHandler
from torch.optim.optimizer import register_optimizer_step_post_hook

from graphmamba.errors import SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import TrainerSettings
from graphmamba.runs.trainer import build_trainer, on_this_machine
from tests.commands import TINY, command, metrics, train, weights

# Three batches an epoch. Unless a signal comes, only the first epoch and the last are saved.
RUN = (
    *("dataset=generated_series", "dataset.nodes=3", "dataset.steps=150", "model.hidden_channels=4", "plot=false"),
    *(
        "task.batches_per_epoch=3",
        "trainer.max_epochs=4",
        "trainer.checkpoint_seconds=999",
        "trainer.progress_bar=false",
    ),
)


@contextmanager
def after_batches(actions):
    """Calls ``actions[n]`` after the n-th batch, and gives a counter that is one ahead of the batches."""
    batches = count(1)
    with register_optimizer_step_post_hook(lambda *_: actions.get(next(batches), int)()):
        yield batches


def terminate():
    signal.raise_signal(signal.SIGTERM)


def saved_epochs(folder):
    return len(torch.load(folder / "checkpoint.ckpt")["callbacks"]["Epochs"]["rows"])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder, *RUN)
    return weights(folder)


@pytest.mark.parametrize(
    ("signalled", "stopped", "saved"),
    [
        pytest.param(4, 4, 1, id="at once where the last epoch is saved"),
        pytest.param(7, 9, 3, id="else after the epoch"),
        pytest.param(12, 12, 4, id="in the last batch"),
    ],
)
def test_sigterm_saves_fails_and_resumes_to_the_same_weights(signalled, stopped, saved, unbroken, tmp_path, capsys):
    handler = signal.getsignal(signal.SIGTERM)
    with after_batches({signalled: terminate}) as batches, pytest.raises(SystemExit) as stop:
        train(tmp_path, *RUN)
    assert (stop.value.code, next(batches) - 1, saved_epochs(tmp_path)) == (143, stopped, saved)
    assert "resume=true" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGTERM) == handler
    assert not (tmp_path / "metrics.json").exists()
    train(tmp_path, *RUN, "resume=true")
    torch.testing.assert_close(weights(tmp_path), unbroken, rtol=0, atol=0)


def test_a_preempted_submitit_job_saves_waits_to_be_requeued_and_resumes(unbroken, tmp_path, monkeypatch):
    def requeue():
        raise SystemExit(-1)  # as submitit's handler of SIGUSR2 ends

    sweep = "-m", *RUN, "overwrite=true", f"hydra.sweep.dir={tmp_path}"
    earlier = signal.signal(signal.SIGTERM, SignalHandler(None, None, None).bypass)
    try:
        with after_batches({4: terminate, 8: requeue}), pytest.raises(SystemExit, match="-1"):
            command("train", *sweep)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    (folder,) = (path.parent for path in tmp_path.glob("*/run.json"))
    assert saved_epochs(folder) == 2

    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    with after_batches({}) as batches:
        command("train", *sweep)
    assert next(batches) - 1 == 6
    torch.testing.assert_close(weights(folder), unbroken, rtol=0, atol=0)


def under_slurm(monkeypatch, tasks, per_node, nodes=1, **more):
    variables = {"NTASKS": tasks, "NTASKS_PER_NODE": per_node, "NNODES": nodes, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in ({f"SLURM_{name}": x for name, x in variables.items() if x is not None} | more).items():
        monkeypatch.setenv(name, str(value))


def trainer_settings(**changes):
    return TrainerSettings(**compose_training([])["trainer"] | {"threads": torch.get_num_threads()} | changes)


@pytest.mark.parametrize(
    ("slurm", "machines", "starter"),
    [
        ({"tasks": 1, "per_node": None}, 1, LightningEnvironment),
        ({"tasks": 2, "per_node": 2, "ENVIRONMENT": "BATCH"}, 1, LightningEnvironment),
        ({"tasks": 2, "per_node": 2, "ENVIRONMENT": "BATCH", "SLURM_STEP_ID": 0}, 1, SLURMEnvironment),
        ({"tasks": 4, "per_node": 2, "nodes": 2}, 2, SLURMEnvironment),
        ({"tasks": 4, "per_node": 4}, 1, None),
        ({"tasks": 2, "per_node": None}, 1, None),
        ({"tasks": 2, "per_node": 1, "nodes": 2}, 2, None),
        ({"tasks": 1, "per_node": 1}, 2, None),
    ],
)
def test_under_slurm_a_run_has_the_processes_that_it_asks_for_or_is_refused(slurm, machines, starter, monkeypatch):
    under_slurm(monkeypatch, **slurm)
    settings = trainer_settings(accelerator="cpu", devices=2, num_machines=machines)
    if starter is None:
        with pytest.raises(SettingError, match=f"srun --nodes={machines} --ntasks-per-node=2"):
            build_trainer(settings, Path())
    else:
        trainer = build_trainer(settings, Path())
        trainer.strategy.set_world_ranks()
        assert (type(trainer.strategy.cluster_environment), trainer.world_size) == (starter, 2 * machines)


def test_one_process_ignores_slurms_tasks_and_stray_checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hpc_ckpt_1.ckpt").write_text("of another program")
    under_slurm(monkeypatch, 4, 4, SLURM_PROCID=3, SLURM_LOCALID=3)
    train(tmp_path / "run", *TINY, "model=mlp")
    assert metrics(tmp_path / "run")["epochs"] == 2


def test_processes_share_the_cores_unless_told_otherwise(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)

    def threads(asked):
        return on_this_machine(trainer_settings(devices=2, threads=asked), None).threads

    assert (threads(None), threads(3)) == (4, 3)
    under_slurm(monkeypatch, 2, 2, SLURM_CPUS_PER_TASK=8)
    assert threads(None) == 8


def test_the_threads_hold_after_lightnings_launcher_has_chosen_its_own(tmp_path, monkeypatch, two_threads):
    monkeypatch.setattr("graphmamba.tasks.training.task.Task.on_fit_start", lambda _: torch.set_num_threads(2))
    assert train(tmp_path, *TINY, "model=mlp", "trainer.threads=1")["threads"] == 1
