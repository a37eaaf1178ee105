"""Runs the commands inside the test process, which saves their start-up, or in a process of their own."""

import json
import subprocess
import sys
from importlib import import_module
from unittest import mock

import pytest
from safetensors.torch import load_file

QUICK = ("trainer.max_epochs=2", "trainer.progress_bar=false")
TINY = ("dataset.nodes=40", "dataset.edges=160", "model.hidden_channels=4", *QUICK)
QUICK_SERIES = (*QUICK, "task.batches_per_epoch=3")


def command(name, *words):
    with (
        mock.patch.object(sys, "argv", [name, *map(str, words)]),
        mock.patch("warnings.formatwarning"),
        # Hydra composes each config one more time only to look for hydra.mode, which no config here sets.
        mock.patch("hydra._internal.hydra.Hydra.get_mode", return_value=None),
    ):
        import_module(f"graphmamba.{name}").command()


def train(folder, *words):
    """Returns the run's metrics."""
    command("train", *words, f"run_dir={folder}")
    return metrics(folder)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def weights(folder):
    return load_file(folder / "model" / "weights.safetensors")


def refusal(name, *words):
    """The message with which a command exits. Python prints it alone, and exits with status 1."""
    with pytest.raises(SystemExit) as stop:
        command(name, *words)
    assert isinstance(stop.value.code, str)
    assert "\n" not in stop.value.code
    return stop.value.code


def python(*arguments, **options):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
