"""wandb, offline."""

from pathlib import Path

import pytest
import wandb

from graphmamba.runs.tracking import sweep_group
from tests.commands import TINY, command, metrics, refusal, train

RUN = (*TINY, "model=mlp", "logger=wandb", "logger.offline=true")


@pytest.fixture(scope="module", autouse=True)
def one_service():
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


def test_two_sweeps_in_one_folder_get_two_groups_and_more_seeds_join_theirs(started):
    for overrides in (["seed=0"], ["seed=0,1", "trainer.checkpoint_seconds=1"], ["seed=0", "optimizer.lr=0.1"]):
        command("train", "-m", *RUN, *overrides)
    first, more_seeds, other = (group for _, group, _ in started)
    assert first == more_seeds != other
    assert first.startswith("sweep-")
    assert sweep_group("a/sweep", []) != sweep_group("b/sweep", [])
