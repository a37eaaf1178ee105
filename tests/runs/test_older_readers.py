"""Models of earlier readers hold names and grids as those read them. The cases are edited copies of the samples."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import graphmamba
from graphmamba.files import read_tensors
from graphmamba.runs.formats import read_config, read_description
from graphmamba.tasks.serving.stream_state import write_state
from tests.commands import QUICK_SERIES, refusal

SAMPLES = Path(__file__).parents[1] / "formats"


def edited(sample, tmp_path, *replacements):
    folder = shutil.copytree(SAMPLES / sample, tmp_path / "model")
    text = (folder / "model.json").read_text()
    for pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, text)
        assert count
    (folder / "model.json").write_text(text)
    return folder


@pytest.mark.parametrize(("number", "written", "today"), [(3, "1002.0", "1002"), (2, "A\xa0 17", "A 17")])
def test_a_forecaster_and_its_stream_find_a_node_that_is_now_spelled_otherwise(number, written, today, tmp_path):
    sample, folder = SAMPLES / str(number), edited(f"{number}/forecast", tmp_path, ("A-17", written))
    trained, expected = graphmamba.load(folder), pd.read_csv(sample / "forecast.csv").replace("A-17", today)
    table = pd.read_csv(sample / "latest.csv", index_col="time").rename(columns={"A-17": written})
    nodes = json.loads((folder / "model.json").read_text())["data"]["nodes"]
    tensors, notes = read_tensors(sample / "stream.safetensors")
    del notes["model"]
    write_state(tmp_path / "stream.safetensors", trained.model, nodes, tensors, notes)

    streamed = trained.stream(tmp_path / "stream.safetensors").update(table.index[-1], table.iloc[-1])
    for found in (trained.predict(table), streamed):
        assert found["node"].tolist() == expected["node"].tolist()
        assert found["forecast"].tolist() == pytest.approx(expected["forecast"].tolist(), rel=1e-4)


def test_a_stream_of_events_keeps_the_nodes_that_are_now_spelled_otherwise(tmp_path):
    trained, expected = graphmamba.load(SAMPLES / "3/future_link"), pd.read_csv(SAMPLES / "3/future_link.csv")
    tensors, notes = read_tensors(SAMPLES / "3/events.safetensors")
    name = expected["source"][0]
    notes = {key: text.replace(f'"{name}"', '"1002.0"') for key, text in notes.items()}
    write_state(tmp_path / "events.safetensors", trained.model, None, tensors, notes)
    found = trained.stream(tmp_path / "events.safetensors").predict(top=1)
    assert sorted(found["source"]) == sorted(expected["source"].replace(name, "1002"))


def test_categories_and_classes_lose_their_decimals_and_no_two_names_become_one(tmp_path):
    variables = '"variables": ["value", "code=\N{MINUS SIGN}1.0", "code=2", "code=2.0"'
    folder = edited("3/forecast", tmp_path / "series", (r'"variables": \[\s*"value"', variables))
    found = read_description(folder / "model.json")["data"]["variables"]
    assert found == ["value", "code=\N{MINUS SIGN}1", "code=2", "code=2.0"]

    changes = ('"suspect"', '"1.0"'), ('"categories": null', '"categories": ["1.0", "a  b"]'), ("balance", "2024.0")
    data = read_description(edited("3/table", tmp_path / "graph", *changes) / "model.json")["data"]
    assert data["classes"] == ["ordinary", "1"]
    assert (data["columns"][1]["name"], data["columns"][1]["categories"]) == ("2024", ["1", "a  b"])


def test_a_forecaster_of_the_first_reader_keeps_its_steps_at_their_minute(tmp_path):
    trained = graphmamba.load(edited("2/forecast", tmp_path, ("T08:00:00", "T08:57:00")))
    table = pd.read_csv(SAMPLES / "2/latest.csv", index_col="time", parse_dates=True)
    found = trained.predict(table.shift(freq="57min"))
    assert found["time"][0] == table.index[-1] + pd.Timedelta("1h 57min")


def test_a_run_of_the_first_reader_learns_no_opening_hours(tmp_path):
    sample = SAMPLES / "2/node"
    (tmp_path / "config.yaml").write_text((sample / "config.yaml").read_text().replace("name: generated", "name: csv"))
    assert read_config(tmp_path / "config.yaml", sample / "run.json")["dataset"]["service_calendar"] is False
    assert graphmamba.load(SAMPLES / "2/forecast").reading["service_calendar"] is False


def test_an_unfinished_run_whose_table_now_gives_other_inputs_is_refused(tmp_path):
    folder = shutil.copytree(SAMPLES / "3/unfinished", tmp_path / "run")
    checkpoint = torch.load(folder / "checkpoint.ckpt", weights_only=True)
    for weights in (checkpoint["state_dict"], checkpoint["callbacks"]["Epochs"]["best_weights"]):
        weights.update({name: x[:, 1:] for name, x in weights.items() if x.dim() == 2})
    torch.save(checkpoint, folder / "checkpoint.ckpt")
    words = (SAMPLES / "3/node.txt").read_text().split()
    assert "do not fit the model that the data now give" in refusal("train", *words, "resume=true", f"run_dir={folder}")


def test_init_from_reads_words_by_the_variables_of_its_model(tmp_path):
    """The first reader left words out, and so its model has no flags."""
    table = pd.read_csv(SAMPLES / "3/latest.csv").melt("time", var_name="node").assign(sky=["sun", "rain"] * 600)
    with pytest.warns(UserWarning, match='left out "sky"'):
        trained = graphmamba.fit(table, f"init_from={SAMPLES / '2/forecast'}", *QUICK_SERIES, run_dir=tmp_path)
    assert trained.model.metadata.variables == ["value"]
