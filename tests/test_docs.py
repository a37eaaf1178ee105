"""Runs the code of the manual as it stands there, and builds the site. Blocks marked ``text`` need other data."""

import json
import os
import re
import runpy
import shlex
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import torch
import write_reference
import yaml
from hatchling.build import build_wheel
from nbclient import NotebookClient
from torch.optim.optimizer import register_optimizer_step_post_hook

import graphmamba
from data_pipelines.series.generated import ring
from data_pipelines.series.series import Places
from graphmamba.errors import RunError, SettingError
from graphmamba.runs.config import CONF, compose_training
from graphmamba.runs.identity import flatten
from graphmamba.tasks import task_spec
from graphmamba.tasks.registry import TASKS
from tests.commands import command, metrics, python, refusal, train

ROOT = Path(__file__).parents[1]
BRIEF_FORECAST = "trainer.max_epochs=1 task.batches_per_epoch=1 task.calendar=false plot=false"
NO_COLLECTOR = "import gc; gc.disable()"  # in a new process, it would walk the imports' objects again and again
PRICES = "examples.prices.SPEC"


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands_of(page):
    """The lines of a page's shell blocks, without the leading ``python``."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("python ")]


def run(line, *more):
    _, module, *overrides = line
    command(module.removeprefix("graphmamba."), *overrides, *(more if module.endswith("train") else ()))


def run_python_of(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    return names


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    """The current folder has the examples, and the module of the page on one's own code."""
    folder = tmp_path / "clone"
    shutil.copytree(ROOT / "examples", folder / "examples")
    (layer,) = (block for block in blocks("docs/extending.md", "python") if block.startswith("# my_layers.py"))
    (folder / "my_layers.py").write_text(layer, encoding="utf-8")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    yield
    sys.modules.pop("my_layers", None)


@pytest.fixture
def five_days():
    """Shortens the example readings, where a test does not need their seasons."""
    pd.read_csv("examples/speeds.csv", nrows=120).to_csv("examples/speeds.csv", index=False)


def test_the_notebook_leads_to_a_plotted_forecast_that_beats_the_simple_rules(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # a user's own profiles and kernels have no say
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read("examples/forecast.ipynb", as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(NO_COLLECTOR))
    NotebookClient(notebook, resources={"metadata": {"path": "examples"}}).execute()
    assert any("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))
    result = metrics(Path("runs/notebook"))
    rules = [scores["mae"] for name, scores in result["references"]["test"].items() if name != "model_alone"]
    assert result["test"]["mae"] < min(rules)


def test_the_commands_and_the_python_of_the_pretrained_model_agree(five_days):
    lines = commands_of("docs/pretrained.md")
    assert commands_of("README.md") == lines[:1]
    for line in lines:
        run(line, "trainer.max_epochs=1")
    names, written = run_python_of("docs/pretrained.md"), pd.read_csv("forecast.csv")
    for table in (names["forecast"], names["latest"]):
        assert table["q0.9"].tolist() == pytest.approx(written["q0.9"].tolist(), rel=1e-5)
    assert names["filled"]["value"].tolist() == pd.read_csv("filled.csv")["value"].tolist()


def test_the_example_of_alerts_finds_its_failed_sensor(five_days, monkeypatch):
    monkeypatch.setattr("graphmamba.tasks.series.forecast.predictor.plot_alerts", lambda *_: None)
    run(*commands_of("docs/alerts.md"))
    alerts = run_python_of("docs/alerts.md")["alerts"]
    assert alerts[["node", "kind", "value"]].values.tolist() == [["Bridge", "sensor", 0]]
    assert list(pd.read_csv("alerts.csv").columns) == list(alerts.columns)


def test_the_commands_and_the_stream_of_the_first_forecast_agree():
    first = commands_of("docs/forecasting.md")[:2]
    for line in first:
        run(line, "trainer.max_epochs=1", "task.batches_per_epoch=2")
    assert Path("forecast.png").stat().st_size > 10_000
    names, written = run_python_of("docs/forecasting.md"), pd.read_csv("forecast.csv")
    assert list(written.columns) == ["time", "node", "forecast", "q0.1", "q0.9"]
    for table in (names["forecast"], names["latest"]):
        assert table["forecast"].tolist() == pytest.approx(written["forecast"].tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("page", "brief", "rows"),
    [
        ("gaps", ["task.batches_per_epoch=1", "plot=false"], {"filled.csv": 120 * 6, "suspects.csv": 20}),
        ("graphs", [], {"classes.csv": 120, "embeddings.csv": 120, "why.csv": 10}),
        ("molecules", [], {"scores.csv": 5}),
        ("recordings", [], {"scores.csv": 3}),
        ("events", [], {"partners.csv": 3 * 40, "next_week.csv": 3 * 40, "films.csv": 10 * 80}),
    ],
)
def test_the_examples_on_the_example_files_run(page, brief, rows, five_days):
    for line in commands_of(f"docs/{page}.md"):
        run(line, "trainer.max_epochs=1", *brief)
    run_python_of(f"docs/{page}.md")
    assert {file: len(pd.read_csv(file)) for file in rows} == rows


@pytest.mark.draws
def test_the_nightly_job_runs_on_a_small_city():
    (script, folder), *others = commands_of("docs/forecasting.md")[2:]
    city, degrees = ring(nodes=10, steps=20 * 24), torch.rand(10, 2).double()
    times = pd.date_range(end="2022-09-25 23:00", periods=len(city.times), freq="h")
    city = replace(city, times=times, places=Places("", degrees, degrees, True))
    runpy.run_path(ROOT / script)["write_city"](city, Path(folder))
    for line in others:
        run(line, "trainer.max_epochs=1", "task.batches_per_epoch=2", f"plot={'refit=true' not in line}")
    table = pd.read_csv("tomorrow.csv")
    assert table["time"].str.startswith("2022-09-26").sum() == 240 and (table["q0.1"] < table["q0.9"]).all()
    assert all(
        Path(name).stat().st_size > 10_000
        for name in ("backtest.png", "runs/city/coverage.png", "runs/city/forecast.png")
    )
    assert metrics(Path("runs/city-2"))["refit"]


@pytest.mark.parametrize("page", ["README.md", "docs/models.md"])
def test_the_examples_of_the_model_run(page):
    assert run_python_of(page)["out"].shape == (100, 12, 3)


def test_a_users_loop_saves_the_weights_that_it_trained():
    trained = run_python_of("docs/extending.md")["task"].model
    saved = graphmamba.load("my_model").model
    torch.testing.assert_close(dict(saved.named_parameters()), dict(trained.named_parameters()))


def test_a_users_layer_trains_with_its_options():
    run(commands_of("docs/extending.md")[0], "trainer.max_epochs=2")
    model = graphmamba.load("runs/own", trust_code=True).model
    assert [part.hidden_size for part in model.modules() if isinstance(part, torch.nn.RNN)] == [16]


class Stopped(BaseException):
    pass


def test_a_users_task_trains_resumes_predicts_and_is_compared():
    _, (_, data), training, *others = commands_of("docs/extending.md")
    runpy.run_path(f"{data.replace('.', '/')}.py", run_name="__main__")
    folder, steps = Path("runs/prices/graphmamba"), []

    def stop_after_a_checkpoint(*_):
        if (folder / "checkpoint.ckpt").exists():
            raise Stopped

    with register_optimizer_step_post_hook(stop_after_a_checkpoint), pytest.raises(Stopped):
        run(training)
    houses = pd.read_csv("houses.csv")
    original = Path("houses.csv").read_bytes()
    houses.assign(price=houses["price"] + 1).to_csv("houses.csv", index=False)
    assert "data" in refusal("train", *training[2:])
    Path("houses.csv").write_bytes(original)
    with register_optimizer_step_post_hook(lambda *_: steps.append(None)):
        run(training)
    resumed = metrics(folder)
    assert len(steps) == resumed["epochs"] - 1
    assert resumed["test"] == train(Path("unbroken"), *training[2:])["test"]

    with pytest.raises(RunError, match=r"imports examples\.prices\.SPEC"):
        graphmamba.load(folder)
    for line in others:
        run(line)
    errors = (pd.read_csv("prices.csv")["price"] - houses["price"])[:60]
    assert errors.pow(2).mean() == pytest.approx(resumed["test"]["mse"], rel=1e-4)
    # The neighbour's size, which the MLP cannot see, has a variance of 1.
    scores = pd.read_csv("report/summary.csv", index_col="arm")["test_mean"]
    assert scores["model=graphmamba"] < 0.2 < 0.7 < scores["model=mlp"]


@pytest.mark.parametrize(
    ("overrides", "way_out"),
    [
        ([], "needs a dataset. Choose from: town."),
        (["dataset=twn"], 'Did you mean "town"?'),
        (["dataset=town", "dataset.nodes=houses.csv"], "write +dataset.nodes=<value>"),
    ],
)
def test_a_slip_in_the_command_of_a_users_task_gets_the_way_out(overrides, way_out):
    assert way_out in refusal("train", f"task={PRICES}", *overrides)


def test_a_users_loader_must_return_what_a_run_can_hash():
    spec = replace(task_spec(PRICES), datasets={"town": lambda: {"x": torch.ones(3)}})
    with pytest.raises(SettingError, match=r"returns a dict.*data class"):
        spec.load_data({"dataset": {"name": "town"}, "seed": 0})


# One process runs all the commands, which spares each the import of torch.
AS_INSTALLED = """
import csv, json, runpy, sys

import graphmamba.studies.reports.report as report

report.comparison_figures = lambda _: {}
for _, module, *overrides in json.loads(sys.argv[1]):
    if module.endswith("predict"):
        del sys.modules["my_layers"]
        rows = csv.DictReader(open("report/runs.csv"))
        run = next(row["run"] for row in rows if row["arm"] == "model.update=my_layers.Smooth")
        overrides = [item.replace("<run>", run) for item in overrides]
    sys.argv[1:] = overrides
    runpy.run_module(module, run_name="__main__", alter_sys=True)
"""


def test_from_a_wheel_a_users_layer_goes_through_a_sweep_compare_and_predict(five_days, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.chdir(ROOT)
        name = build_wheel(str(tmp_path))
    with zipfile.ZipFile(tmp_path / name) as wheel:
        wheel.extractall(tmp_path / "site")
    sweep, compare, predict, *_ = commands_of("docs/runs.md")
    # In a new folder, the fused kernels would be compiled again.
    brief = *BRIEF_FORECAST.split(), "model.backend=reference"
    lines = [*sweep[:2], "--info", "searchpath"], [*sweep, *brief], compare, predict
    printed = python(
        "-c", NO_COLLECTOR + AS_INSTALLED, json.dumps(lines), env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    assert str(tmp_path / "site/graphmamba/conf") in printed
    assert "6 of 6 runs finished" in printed
    assert pd.read_csv("forecast.csv")["forecast"].between(40, 120).tolist() == [True] * 6


def test_the_example_studies_run(five_days):
    for name, text in zip(("mine", "my_bottleneck"), blocks("docs/runs.md", "yaml"), strict=True):
        Path(f"{name}.yaml").write_text(text)
        brief = f"settings={BRIEF_FORECAST}", "study.search=[]", "seeds=2"
        two_arms = (
            []
            if name == "mine"
            else ["+study.cases.speeds.only=[mamba,mamba_reset]", "+study.arms.mamba_reset.last_level_only=true"]
        )
        command("study", f"study={name}.yaml", "cases=speeds", "jobs=1", *brief, *two_arms)
        assert pd.read_csv(f"runs/{name}/report/verdicts.csv").query("primary")["pairs"].tolist() == [2]


def test_the_site_builds_and_the_readme_links_to_every_page_and_to_nothing_that_is_missing(tmp_path):
    python("-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site", cwd=ROOT)  # fails on a broken link
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", text_of("README.md"))
    for target, anchor in links:
        assert (ROOT / target).exists(), target
        assert not anchor or f'id="{anchor}"' in text_of(tmp_path / f"site/{Path(target).stem}.html"), anchor
    assert {ROOT / target for target, _ in links} >= set(ROOT.glob("docs/*.md"))


def test_the_committed_reference_is_current():
    for path, text in write_reference.pages().items():
        assert text_of(path) == text, f"Run `make docs` to write {path.name} anew."


def test_the_api_reference_has_every_predictor_and_describes_every_name():
    page = text_of("docs/api.md")
    for task in TASKS:
        assert re.search(rf"`tasks\.{task_spec(task).predictor.__name__}`.*\n(    .*\n)*    - `\.predict", page), task
    assert not re.findall(r"^.*: $", page, re.MULTILINE)


def test_the_config_page_shows_the_choices_and_the_defaults_that_hydra_composes():
    page = text_of("docs/config.md")
    config = flatten(compose_training(["preset=none", "~model_on_task", "dataset=csv", "task=node"]))
    for key, value in config.items():
        if key not in ("applied_preset", "overrides") and not key.endswith(".name"):
            default = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            assert f"`{key}`** (`{default}`)" in page
    for path in (*CONF.glob("model/*.yaml"), *CONF.glob("dataset/*.yaml")):
        assert re.search(rf"[`=]{path.stem}\b", page), path


def test_the_package_the_changelog_and_the_citation_state_one_version():
    latest = re.search(r"^## (.*)", text_of("CHANGELOG.md"), re.MULTILINE)[1]
    assert graphmamba.__version__ == latest == yaml.safe_load(text_of("CITATION.cff"))["version"]
