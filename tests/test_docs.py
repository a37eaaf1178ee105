"""Runs the code of the docs, as it stands there."""

import os
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch

import graphmamba
from tests.commands import command, metrics, python

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_commands(page):
    for block in blocks(page, "sh"):
        _, _, module, *words = shlex.split(block.replace("\\\n", ""))
        command(module.removeprefix("graphmamba."), *words)


@pytest.mark.draws
def test_the_tutorial_leads_to_a_plotted_forecast_that_beats_the_simple_rules(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_commands("docs/tutorial.md")
    result = metrics(tmp_path / "runs/speeds")
    assert result["test"]["mae"] < min(scores["mae"] for scores in result["references"]["test"].values())
    assert all((tmp_path / name).stat().st_size > 10_000 for name in ("forecast.png", "runs/speeds/forecast.png"))
    names = {}
    exec(*blocks("docs/tutorial.md", "python"), names)
    assert names["forecast"]["forecast"].tolist() == pytest.approx(pd.read_csv("forecast.csv")["forecast"].tolist())


def test_the_examples_of_the_models_page_run(tmp_path, monkeypatch):
    *examples, own_file = blocks("docs/models.md", "python")
    exec("\n".join(examples), {})
    (tmp_path / "my_layers.py").write_text(own_file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_commands("docs/models.md")
    model = graphmamba.load("runs/own", trust_code=True)._model
    assert [part.hidden_size for part in model.modules() if isinstance(part, torch.nn.RNN)] == [16]


@pytest.mark.parametrize("page", ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower(), anchor


def test_a_wheel_holds_its_configs_and_runs_from_any_folder(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "elsewhere").mkdir()
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    words = "-m", "graphmamba.train", "dataset=generated_series", "model=ridge", "run_dir=run"
    assert str(tmp_path / "site/graphmamba/conf") in python(
        *words, "--info", "searchpath", cwd=tmp_path / "elsewhere", env=environment
    )
    assert "Run folder: run" in python(*words, cwd=tmp_path / "elsewhere", env=environment)
