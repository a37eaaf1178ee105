"""Files that earlier releases wrote must open whole. ``formats/README.md`` says how each sample was made."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import graphmamba
from data_pipelines.graphs.generated import communities
from graphmamba.runs.files import FORMAT
from tests.commands import metrics, train

SAMPLES = Path(__file__).parent / "formats"
EACH_FORMAT = pytest.mark.parametrize(
    "sample", [SAMPLES / str(number) for number in range(1, FORMAT + 1)], ids=lambda x: x.name
)


def assert_same(table, file, columns):
    expected = pd.read_csv(file)
    assert table["node"].tolist() == expected["node"].tolist()
    assert table.filter(like=columns).to_numpy() == pytest.approx(expected.filter(like=columns).to_numpy(), rel=1e-4)


@EACH_FORMAT
def test_a_saved_classifier_predicts_as_it_did(sample):
    assert_same(graphmamba.load(sample / "node").predict(communities(40, 160)), sample / "node.csv", "probability")


@EACH_FORMAT
def test_a_saved_forecaster_and_its_stream_predict_as_they_did(sample):
    trained, table = graphmamba.load(sample / "forecast"), pd.read_csv(sample / "latest.csv", index_col="time")
    assert_same(trained.predict(table), sample / "forecast.csv", "forecast")
    stream = trained.stream(sample / "stream.safetensors")
    assert_same(stream.update(table.index[-1], table.iloc[-1]), sample / "forecast.csv", "forecast")


@EACH_FORMAT
def test_an_unfinished_run_resumes_to_the_end_of_the_finished_one(sample, tmp_path):
    folder = shutil.copytree(sample / "unfinished", tmp_path / "run")
    result = train(folder, *(sample / "node.txt").read_text().split(), "resume=true")
    assert "Resumed" in (folder / "train.log").read_text()
    assert result["test"] == pytest.approx(metrics(sample / "node")["test"], rel=1e-3)
