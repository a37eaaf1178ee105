"""A default may improve: a new run takes the new one, and an old run keeps its own."""

import shutil
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from graphmamba.errors import RunError
from graphmamba.runs.config import compose_training
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.formats import read_record
from graphmamba.runs.identity import essentials
from graphmamba.runs.inheritance import overrides_of
from graphmamba.runs.recorded import is_same_command
from graphmamba.runs.run import execute
from tests.commands import TINY, metrics

SAMPLE = Path(__file__).parents[1] / "formats/2"


def improved(*overrides):
    """What these overrides would compose to if two defaults had changed, and a key had been added."""
    config = compose_training(overrides)
    config["optimizer"]["lr"] = 0.3
    config["model"] |= {"expand": 3, "rotate": True}
    return config


def test_an_unfinished_run_of_the_last_release_resumes_to_its_own_numbers(tmp_path, capsys):
    folder = shutil.copytree(SAMPLE / "unfinished", tmp_path / "run")
    execute(improved(*(SAMPLE / "node.txt").read_text().split(), "resume=true", f"run_dir={folder}"))
    assert metrics(folder)["test"] == pytest.approx(metrics(SAMPLE / "node")["test"], rel=1e-3)
    assert "model.expand=1" in capsys.readouterr().out


def test_resume_finds_a_run_by_its_command_and_a_new_run_takes_the_new_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = execute(compose_training(TINY))
    assert execute(improved(*TINY, "resume=true")) == old
    for new in (improved(*TINY), improved(*TINY, "resume=true", "model.d_conv=2")):
        folder = execute(new)
        assert folder != old and OmegaConf.load(folder / "config.yaml").optimizer.lr == 0.3


def test_a_sweep_goes_on_with_its_runs_of_former_defaults_only_if_asked(tmp_path):
    old = execute(compose_training(TINY), str(tmp_path))
    assert execute(improved(*TINY, "resume=true"), str(tmp_path)) == old
    assert execute(improved(*TINY), str(tmp_path)) != old


def test_a_key_that_either_command_set_is_no_default(tmp_path):
    then = [*TINY, f"run_dir={tmp_path}"]
    execute(compose_training([*then, "optimizer.lr=0.1"]))
    for now, key in [([], "optimizer.lr"), (["optimizer.lr=0.1", "model.alpha=0.5"], "model.alpha")]:
        with pytest.raises(RunError, match=key):
            execute(compose_training([*then, *now, "resume=true"]))


def test_a_run_like_an_older_one_has_that_ones_behaviour_for_the_keys_that_came_later():
    config = RunFolder(SAMPLE / "node").read_config()
    assert "shared_decay" not in (SAMPLE / "node/config.yaml").read_text()
    assert compose_training(overrides_of(config, []))["model"]["shared_decay"] is False
    assert compose_training(overrides_of(config, ["model.shared_decay=true"]))["model"]["shared_decay"] is True


def test_a_run_that_does_not_say_which_keys_were_set_is_found_by_equal_settings_alone():
    config = compose_training(["dataset=generated_series"])
    record = read_record(SAMPLE / "unfinished/run.json") | {"settings": essentials(config), "preset": None}
    assert is_same_command(config, record)
    record["settings"]["trainer.max_epochs"] = 14
    assert not is_same_command(config, record)
    assert is_same_command(config, record | {"overrides": []})
