"""Runs the code of the docs as it stands there, and builds the site."""

import inspect
import json
import os
import re
import runpy
import shlex
import shutil
import sys
import zipfile
from dataclasses import replace
from html import unescape
from importlib import import_module
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
import torch
from hatchling.build import build_wheel
from torch.optim.optimizer import register_optimizer_step_post_hook

import graphmamba
from data_pipelines.series.generated import ring
from data_pipelines.series.series import Places
from graphmamba.errors import RunError, SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.identity import flatten
from graphmamba.tasks import task_spec
from graphmamba.tasks.registry import TASKS
from tests.commands import command, metrics, python, refusal, train

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands_of(page):
    """The lines of a page's shell blocks, without the leading ``python``."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("python ")]


def run(line, *more):
    _, module, *overrides = line
    command(module.removeprefix("graphmamba."), *overrides, *(more if module.endswith("train") else ()))


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The current folder, with the modules and tables of the page on extending, and the example readings."""
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    shutil.copy(ROOT / "examples/speeds.csv", folder)
    monkeypatch.chdir(folder)
    for block in blocks("docs/extending.md", "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
        else:
            exec(block, {})
    monkeypatch.syspath_prepend(folder)
    yield folder
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.mark.draws
def test_the_tutorial_leads_to_a_plotted_forecast_that_beats_the_simple_rules(in_a_clone):
    tutorial = commands_of("docs/tutorial.md")
    for line in tutorial:
        run(line)
    result = metrics(Path("runs/speeds"))
    assert result["test"]["mae"] < min(scores["mae"] for scores in result["references"]["test"].values())
    assert all(Path(name).stat().st_size > 10_000 for name in ("forecast.png", "runs/speeds/forecast.png"))
    names = {}
    exec(*blocks("docs/tutorial.md", "python"), names)
    assert names["forecast"]["forecast"].tolist() == pytest.approx(pd.read_csv("forecast.csv")["forecast"].tolist())
    run(*commands_of("docs/explaining.md"))
    assert pd.read_csv("why.csv").groupby("node").size().tolist() == [10] * 6
    assert commands_of("README.md") == [[x for x in line if "max_epochs" not in x] for line in tutorial]


@pytest.mark.parametrize(
    ("page", "file", "rows"),
    [
        ("gaps", "filled.csv", 672 * 6),
        ("graphs", "classes.csv", 120),
        ("events", "partners.csv", 3 * 40),
        ("next-event", "partners.csv", 3 * 40),
    ],
)
def test_the_examples_on_the_example_files_run(page, file, rows, in_a_clone):
    for line in commands_of(f"docs/{page}.md"):
        run(line, "trainer.max_epochs=2")
    exec("\n".join(blocks(f"docs/{page}.md", "python")), {})
    assert len(pd.read_csv(file)) == rows


@pytest.mark.draws
def test_the_nightly_job_runs_on_a_small_city(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script, folder), *others = commands_of("docs/nightly.md")
    city, degrees = ring(nodes=10, steps=20 * 24), torch.rand(10, 2).double()
    times = pd.date_range(end="2022-09-25 23:00", periods=len(city.times), freq="h")
    city = replace(city, times=times, places=Places("", degrees, degrees, True))
    runpy.run_path(ROOT / script)["write_city"](city, Path(folder))
    for line in others:
        run(line, "trainer.max_epochs=1", "task.batches_per_epoch=2", f"plot={'refit=true' not in line}")
    table = pd.read_csv("tomorrow.csv")
    assert table["time"].str.startswith("2022-09-26").sum() == 240 and (table["q0.1"] < table["q0.9"]).all()
    assert all(Path(name).stat().st_size > 10_000 for name in ("backtest.png", "runs/city/coverage.png"))
    assert metrics(Path("runs/city-2"))["refit"]


@pytest.mark.parametrize("page", ["README.md", "docs/models.md", "docs/explaining.md"])
def test_the_examples_of_the_model_run(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["out"].shape == (100, 12, 3)


def test_a_users_layer_trains_with_its_options(users_folder):
    run(commands_of("docs/extending.md")[0], "trainer.max_epochs=2")
    model = graphmamba.load("runs/own", trust_code=True).model
    assert [part.hidden_size for part in model.modules() if isinstance(part, torch.nn.RNN)] == [16]


class Stopped(BaseException):
    pass


def test_a_users_task_trains_resumes_predicts_and_is_compared(users_folder, monkeypatch):
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    _, training, *others = commands_of("docs/extending.md")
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

    with pytest.raises(RunError, match=r"imports prices\.SPEC"):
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
def test_a_slip_in_the_command_of_a_users_task_gets_the_way_out(overrides, way_out, users_folder):
    assert way_out in refusal("train", "task=prices.SPEC", *overrides)


def test_a_users_loader_must_return_what_a_run_can_hash(users_folder):
    spec = replace(task_spec("prices.SPEC"), datasets={"town": lambda: {"x": torch.ones(3)}})
    with pytest.raises(SettingError, match=r"returns a dict.*data class"):
        spec.load_data({"dataset": {"name": "town"}, "seed": 0})


# One process runs all the commands, which spares each the import of torch.
AS_INSTALLED = """
import csv, json, runpy, sys

for _, module, *overrides in json.loads(sys.argv[1]):
    if module.endswith("predict"):
        del sys.modules["my_layers"]
        rows = csv.DictReader(open("report/runs.csv"))
        run = next(row["run"] for row in rows if row["arm"] == "model.update=my_layers.Smooth")
        overrides = [item.replace("<run>", run) for item in overrides]
    sys.argv[1:] = overrides
    runpy.run_module(module, run_name="__main__", alter_sys=True)
"""


def test_from_a_wheel_a_users_layer_goes_through_a_sweep_compare_and_predict(users_folder, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.chdir(ROOT)
        name = build_wheel(str(tmp_path))
    with zipfile.ZipFile(tmp_path / name) as wheel:
        wheel.extractall(tmp_path / "site")
    sweep, compare, predict = commands_of("docs/sweeps.md")[:3]
    # In a new folder, the fused kernels would be compiled again.
    brief = "task.batches_per_epoch=2", "plot=false", "model.backend=reference"
    lines = [*sweep[:2], "--info", "searchpath"], [*sweep, *brief], compare, predict
    printed = python("-c", AS_INSTALLED, json.dumps(lines), env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert str(tmp_path / "site/graphmamba/conf") in printed
    assert "6 of 6 runs finished" in printed
    assert pd.read_csv("forecast.csv")["forecast"].between(40, 120).tolist() == [True] * 6


def test_the_example_studies_run(users_folder, monkeypatch):
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    for name, text in zip(("mine", "my_bottleneck"), blocks("docs/studies.md", "yaml"), strict=True):
        Path(f"{name}.yaml").write_text(text)
        brief = "settings=trainer.max_epochs=1 task.batches_per_epoch=1", "study.search=[]", "seeds=2"
        two_arms = [] if name == "mine" else ["+study.cases.speeds.only=[mamba,mamba_reset]"]
        command("study", f"study={name}.yaml", "cases=speeds", "jobs=1", *brief, *two_arms)
        assert pd.read_csv(f"runs/{name}/report/verdicts.csv").query("primary")["pairs"].tolist() == [2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Reads a page of the site. Its strict build fails on a broken link or anchor, and on a key without a comment."""
    folder = tmp_path_factory.mktemp("site")
    python("-m", "mkdocs", "build", "--strict", "--site-dir", folder, cwd=ROOT)
    return lambda page: (folder / f"{page}.html").read_text(encoding="utf-8")


def test_the_readme_links_to_every_page_and_to_nothing_that_is_missing(site):
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]+)#?([^)"]*)', (ROOT / "README.md").read_text(encoding="utf-8"))
    for target, anchor in links:
        assert (ROOT / target).exists(), target
        assert not anchor or f'id="{anchor}"' in site(Path(target).stem), anchor
    assert {ROOT / target for target, _ in links} >= set(ROOT.glob("docs/*.md"))


def test_the_api_reference_has_every_public_name_and_every_predictor(site):
    public = {}
    for name in ("", ".nn", ".ops", ".data", ".errors", ".tasks"):
        module = import_module(f"graphmamba{name}")
        public |= {getattr(module, key): f"graphmamba{name}.{key}" for key in module.__all__}
    for predictor in (task_spec(task).predictor for task in TASKS):
        public[predictor] = f"{predictor.__module__}.{predictor.__name__}.predict"
        streams = inspect.signature(predictor.stream, eval_str=True).return_annotation
        for stream in get_args(streams) or [streams]:
            if stream.__module__.startswith("graphmamba."):
                public[stream] = f"{stream.__module__}.{stream.__name__}.update"
    assert not [name for name in public.values() if f'id="{name}"' not in site("api")]


def test_the_config_page_shows_the_keys_and_defaults_that_hydra_composes(site):
    text = unescape(re.sub(r"<[^>]+>", "", site("config")))
    config = flatten(compose_training(["preset=none", "~model_on_task"]))  # those have a table of their own
    no_settings = {
        "applied_preset",
        "overrides",
        *(f"{group}.name" for group in ("logger", "task", "dataset", "model")),
    }
    for key in config.keys() - no_settings:
        value = config[key] if isinstance(config[key], str) else json.dumps(config[key], separators=(",", ":"))
        assert f"\n{key}\n{value}\n" in text, key

    built = {name: x.default for name, x in inspect.signature(graphmamba.GraphMamba).parameters.items()}
    differing = [name for name, default in built.items() if config.get(f"model.{name}", default) != default]
    assert len(differing) == 8 and "these eight" in text
    assert all(f"\n{name}\n{built[name]!r}\n" in text for name in differing)
