"""``fit`` with keywords, and ``build`` and ``save``. What they promise for every task is in test_contract.py."""

import json
from pathlib import Path
from typing import get_overloads, get_type_hints

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import graphmamba
from graphmamba.errors import RunError, SettingError
from graphmamba.runs.config import compose_training, spelled
from graphmamba.runs.identity import flatten
from graphmamba.runs.keywords import KEYS
from graphmamba.tasks.registry import TASKS, task_spec

TABLE = pd.read_csv(Path(__file__).parents[1] / "examples/speeds.csv")[:100]


def test_keywords_make_the_run_that_their_strings_make(tmp_path):
    start = pd.Timestamp(TABLE["time"][85])
    keywords = {"horizon": np.int64(3), "seed": 1, "quantiles": (0.1, 0.9), "test_start": start, "model": "ridge"}
    words = "dataset.horizon=3", "seed=1", "task.quantiles=[0.1,0.9]", f"dataset.test_start='{start}'", "model=ridge"
    typed = graphmamba.fit(TABLE, **keywords, run_dir=tmp_path / "it's ${typed}")
    graphmamba.fit(TABLE, *words, run_dir=tmp_path / "words")
    records = [json.loads((tmp_path / name / "run.json").read_text()) for name in ("it's ${typed}", "words")]
    assert records[0] == records[1] and records[0]["settings"]["dataset.horizon"] == 3
    assert isinstance(typed, graphmamba.tasks.ForecastPredictor)


def test_every_keyword_is_a_key_of_some_config():
    configs = [compose_training(x.split()) for x in ("dataset=csv", "dataset=events", "dataset=graph_csv")]
    assert set(KEYS.values()) - {key for x in configs for key in flatten(x)} == {"task", "dataset", "model", "preset"}


@settings(max_examples=3)
@given(st.lists(st.text(alphabet="a'\"\\${}[],=: é", min_size=1), min_size=20, unique=True))
def test_text_stays_text(texts):
    config = compose_training([f"+text{place}={spelled(text)}" for place, text in enumerate(texts)])
    assert [config[f"text{place}"] for place in range(len(texts))] == texts


def test_an_editor_is_told_the_predictor_that_each_task_returns():
    hints = [get_type_hints(overload) for overload in get_overloads(graphmamba.fit)]
    told = {x["task"].__args__[0]: x["return"] for x in hints[1:-1]}
    assert told == {task: task_spec(task).predictor for task in TASKS}


@pytest.mark.parametrize("package", [graphmamba, graphmamba.models, graphmamba.tasks])
def test_every_public_name_can_be_imported_and_has_a_docstring(package):
    assert all(getattr(package, name).__doc__ for name in package.__all__)


def test_a_keyword_that_is_misspelled_or_repeated_or_idle_is_refused():
    with pytest.raises(TypeError, match='Did you mean "horizon"'):
        graphmamba.fit(TABLE, horizn=3)
    with pytest.raises(SettingError, match="set twice"):
        graphmamba.fit(TABLE, "dataset.horizon=2", horizon=3)
    with pytest.raises(SettingError, match=r"optimizer\.lr=0\.1 has no effect on build"):
        graphmamba.build(TABLE, lr=0.1)


def test_save_fits_the_intervals_and_replaces_nothing_unasked(tmp_path):
    settings = {"model": "ridge", "quantiles": [0.1, 0.9]}
    task, fitted = graphmamba.build(TABLE, **settings), graphmamba.fit(TABLE, **settings, run_dir=tmp_path / "run")
    graphmamba.save(task, tmp_path / "own")
    pd.testing.assert_frame_equal(graphmamba.load(tmp_path / "own").predict(TABLE), fitted.predict(TABLE))
    with pytest.raises(RunError, match="not empty"):
        graphmamba.save(task, tmp_path / "own")
    with pytest.raises(RunError, match="belongs to a run"):
        graphmamba.save(task, tmp_path / "run/model", overwrite=True)
    graphmamba.save(task, tmp_path / "own", overwrite=True)
