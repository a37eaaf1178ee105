"""Runs the code of the docs, as it stands there."""

import os
import re
import runpy
import shlex
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch

import graphmamba
from tests.commands import command, metrics, python

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands_of(page):
    return [shlex.split(line) for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]


def run_commands(page):
    for _, _, module, *words in commands_of(page):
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


@pytest.mark.parametrize(("page", "file", "rows"), [("graphs", "classes.csv", 120), ("events", "partners.csv", 3 * 40)])
def test_the_examples_on_the_example_files_run(page, file, rows, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_commands(f"docs/{page}.md")
    exec(*blocks(f"docs/{page}.md", "python"), {})
    assert len(pd.read_csv(file)) == rows


@pytest.mark.draws
@pytest.mark.filterwarnings("ignore:.*no readings")
def test_the_nightly_job_runs_on_a_small_city(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, script, folder), *others = commands_of("docs/nightly.md")
    runpy.run_path(ROOT / script)["write_city"](Path(folder), sensors=10, days=40)
    for _, _, module, *words in others:
        brief = ["trainer.max_epochs=1", "task.batches_per_epoch=2", f"plot={'refit=true' not in words}"]
        command(module.removeprefix("graphmamba."), *words, *brief * module.endswith("train"))
    table = pd.read_csv("tomorrow.csv")
    assert table["time"].str.startswith("2026-01-01").sum() == 240 and (table["q0.1"] < table["q0.9"]).all()
    assert all(Path(name).stat().st_size > 10_000 for name in ("backtest.png", "runs/city/coverage.png"))
    assert metrics(Path("runs/city-2"))["refit"]


def test_the_examples_of_the_models_page_run(users_folder, monkeypatch):
    exec("\n".join(blocks("docs/models.md", "python")[:-1]), {})
    monkeypatch.syspath_prepend(users_folder)
    run_commands("docs/models.md")
    model = graphmamba.load("runs/own", trust_code=True).model
    assert [part.hidden_size for part in model.modules() if isinstance(part, torch.nn.RNN)] == [16]


@pytest.mark.parametrize("page", ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))])
def test_links_lead_somewhere(page):
    prose = re.sub("```.*?```", "", (ROOT / page).read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower(), anchor


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """A folder with the layer of the models page, and the example readings."""
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    (folder / "my_layers.py").write_text(blocks("docs/models.md", "python")[-1])
    shutil.copy(ROOT / "examples/speeds.csv", folder)
    monkeypatch.chdir(folder)
    return folder


def test_from_a_wheel_a_users_layer_goes_through_a_sweep_compare_and_predict(users_folder, tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    installed = partial(python, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert str(tmp_path / "site/graphmamba/conf") in installed("-m", "graphmamba.train", "--info", "searchpath")

    sweep, compare, predict = commands_of("docs/sweeps.md")
    installed(*sweep[1:], "task.batches_per_epoch=5", "plot=false")
    assert "6 of 6 runs finished" in installed(*compare[1:])
    run = pd.read_csv("report/runs.csv", dtype=str).query("arm == 'model.update=my_layers.Smooth'")["run"].iloc[0]
    installed(*(word.replace("<run>", run) for word in predict[1:]))
    assert pd.read_csv("forecast.csv")["forecast"].between(40, 120).tolist() == [True] * 6


def test_the_example_studies_run(users_folder, monkeypatch):
    monkeypatch.syspath_prepend(users_folder)
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    for name, text in zip(("mine", "my_bottleneck"), blocks("docs/studies.md", "yaml"), strict=True):
        Path(f"{name}.yaml").write_text(text)
        brief = "settings=trainer.max_epochs=1 task.batches_per_epoch=1", "study.search=[]", "seeds=2"
        command("study", f"study={name}.yaml", "cases=speeds", "jobs=1", *brief)
        assert pd.read_csv(f"runs/{name}/report/verdicts.csv").query("primary")["pairs"].tolist() == [2]
