"""Damaged files are refused, a full disk loses nothing, and no output takes another file's place."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch.optim.optimizer import register_optimizer_step_post_hook

import graphmamba
from graphmamba.errors import RunError, SettingError
from graphmamba.files import read_tensors, save_tensors
from graphmamba.outputs import Output, check_outputs
from tests.commands import QUICK_SERIES, command, refusal, train, weights

SPEEDS = Path(__file__).parents[2] / "examples/speeds.csv"
RUN = (*QUICK_SERIES, "dataset=csv", "dataset.series=speeds.csv", "model.hidden_channels=4", "plot=false")
PREDICT = "predict", "run_dir=run", "series=speeds.csv"
WEIGHTS = Path("run/model/weights.safetensors")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    pd.read_csv(SPEEDS)[:150].to_csv(folder / "speeds.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        train(Path("run"), *RUN)
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))


def flip_a_bit(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_flipped_bit_changes_what_is_read():
    tensors, path = {"a": torch.randn(2, 2), "b": torch.tensor(True), "empty": torch.zeros(0, 3)}, Path("tensors")
    save_tensors(path, tensors, {"note": "kept"})
    refused = 0
    for place in range(size := path.stat().st_size):
        flip_a_bit(path, place)
        try:
            found, metadata = read_tensors(path)
            torch.testing.assert_close(found, tensors, rtol=0, atol=0)
            assert metadata["note"] == "kept"
        except RunError:
            refused += 1
        flip_a_bit(path, place)
    assert refused >= size - len("sha256")  # without its name, the checksum is a note like any other
    assert read_tensors(path)[1] == {"note": "kept"}


def test_damaged_weights_are_refused():
    flip_a_bit(WEIGHTS, -4)
    assert "weights.safetensors is damaged" in refusal(*PREDICT)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_without_a_checksum_open_if_they_are_finite(value):
    expected, tensors = (
        graphmamba.load("run").predict("speeds.csv"),
        {k: x.clone() for k, x in weights(Path("run")).items()},
    )
    save_file(tensors, WEIGHTS)
    pd.testing.assert_frame_equal(graphmamba.load("run").predict("speeds.csv"), expected)
    tensors["network.encoder.bias"][0] = value
    save_file(tensors, WEIGHTS)
    with pytest.raises(RunError, match=r"encoder\.bias holds numbers that are not finite"):
        graphmamba.load("run")


def test_a_checkpoint_with_a_damaged_tensor_is_refused():
    Path("run/metrics.json").unlink()
    checkpoint = Path("run/checkpoint.ckpt")
    tensor = weights(Path("run"))["network.encoder.weight"].numpy().tobytes()
    flip_a_bit(checkpoint, checkpoint.read_bytes().index(tensor))
    assert "checkpoint.ckpt is damaged" in refusal("train", *RUN, "run_dir=run", "resume=true")


@contextmanager
def disk_that_fills():
    """Gives a function after which no file can grow past a size. It holds for pytest's own files too."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("size", "file"), [(10_000, "checkpoint.ckpt"), (0, "epochs.csv")])
def test_a_run_on_a_full_disk_says_so_once_and_resumes(size, file, capsys):
    with disk_that_fills() as fill:
        hook = register_optimizer_step_post_hook(lambda *_: Path("full/checkpoint.ckpt").exists() and fill(size))
        with hook:
            message = refusal("train", *RUN, "run_dir=full")
    assert f"{file} cannot be written" in message and "Make room" in message and "resume=true" in message
    assert "Traceback" not in capsys.readouterr().err
    assert not list(Path("full").glob(".*partial"))
    train(Path("full"), *RUN, "resume=true")
    torch.testing.assert_close(weights(Path("full")), weights(Path("run")), rtol=0, atol=0)


@pytest.mark.draws
@pytest.mark.parametrize(
    "words", [PREDICT, (*PREDICT, "plot=a.png"), ("backtest", "run_dir=run"), ("compare", "runs=run")]
)
def test_a_full_disk_leaves_earlier_outputs_as_they_were(words, capsys, monkeypatch):
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    command(*words)
    before = contents()
    with disk_that_fills() as fill:
        fill(50)
        message = refusal(*words)
    assert "cannot be written" in message
    assert contents() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict explain=a.csv plot=./a.png", "plot=./a.png and explain=a.csv both name"),
        ("predict explain=a.csv.gz out=A_delta.csv.gz", "both name"),
        ("predict plot=speeds.csv", "plot=speeds.csv would overwrite an input"),
        ("predict out=run/epochs.csv", "the run's own"),
        ("predict explain=run/forecast.csv", "the run's own forecast.png"),
        ("predict out=run", "it is a folder"),
        ("predict plot=speeds.csv/a.png", "it is a file"),
        ("predict out=a.xls", "End a table's name in"),
        ("predict explain=a.parquet.gz", "End a table's name in"),
        ("predict plot=a.csv", "End a picture's name in"),
        ("backtest out=run/metrics.json", "the run's own"),
        ("backtest out=run/coverage.csv", "the run's own coverage.png"),
        ("backtest out=a.png", "End a table's name in"),
    ],
)
def test_no_output_takes_the_place_of_another_file_or_has_a_misleading_name(words, message):
    before = contents()
    assert message in refusal(*words.split(), *PREDICT[1:])
    assert contents() == before


@pytest.mark.draws
def test_every_file_that_a_run_writes_is_kept_from_the_outputs_of_other_runs():
    train(Path("other"), *RUN, "plot=true", "refit=true")
    shutil.copytree("other/model", "served")
    Path("link.csv").symlink_to("other/epochs.csv")
    written = [path for name in ("other", "served") for path in Path(name).rglob("[!.]*") if path.is_file()]
    assert {"other/refit/epochs.csv", "other/forecast.png"} < {path.as_posix() for path in written}
    for path in (*written, "link.csv"):
        with pytest.raises(SettingError, match="the run's own"):
            check_outputs([Output("out", path)], run=Path("run"))
    check_outputs([Output("out", name) for name in ("other/forecast.csv", "served/epochs.csv", "metrics.json")])


def test_the_training_files_are_kept_from_any_working_folder_and_after_a_move(tmp_path, monkeypatch):
    graphmamba.fit(Path("speeds.csv"), "model=last_value", "plot=false", run_dir="fitted")
    shutil.copy("speeds.csv", tmp_path / "later.csv")
    monkeypatch.chdir(tmp_path)
    Path("copy").rename("moved")
    for name, run in (("predict", "run"), ("predict", "fitted/model"), ("backtest", "fitted")):
        assert "overwrite an input" in refusal(name, f"run_dir=moved/{run}", "series=later.csv", "out=moved/speeds.csv")


def test_overwriting_a_run_keeps_the_users_files_in_its_folder():
    shutil.copy("speeds.csv", "run/model/speeds.csv")
    shutil.copy("speeds.csv", "run/epochs.csv")
    words, before = ("dataset=csv", "model=last_value", "plot=false", "overwrite=true"), contents()
    assert "overwrite an input" in refusal("train", *words, "dataset.series=run/epochs.csv", "run_dir=run")
    assert "be read as one" in refusal("train", *words, "dataset.series=*/*.csv", "run_dir=new")
    assert "not a run's" in refusal("train", *words, "dataset.series=speeds.csv", "run_dir=run/model")
    assert contents() == before
    train(Path("run"), *words, "dataset.series=run/model/speeds.csv")
    assert Path("run/model/speeds.csv").read_bytes() == Path("speeds.csv").read_bytes()
    assert not Path("run/checkpoint.ckpt").exists()


def test_a_stream_replaces_nothing_but_a_state(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    model = graphmamba.load("run")
    stream = model.stream(history="speeds.csv")
    shutil.copy(WEIGHTS, "weights.bin")
    before = contents()
    for name in (WEIGHTS, "run/checkpoint.ckpt", "speeds.csv", "weights.bin", "state.json"):
        with pytest.raises(SettingError, match=r"Choose another name|End the name"):
            stream.save(name)
    assert contents() == before
    for _ in range(2):
        stream.save("~/states/today.safetensors")
    Path("states/today.safetensors").write_bytes(b"cut short")
    stream.save("states/today.safetensors")
    model.stream("states/today.safetensors")


def test_a_report_replaces_an_earlier_one_unless_a_run_was_trained_on_it(monkeypatch):
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    command("compare", "runs=run")
    shutil.copy("speeds.csv", "report/runs.csv")
    graphmamba.fit("report/runs.csv", "model=last_value", "plot=false", run_dir="other")
    before = contents()
    assert "overwrite an input" in refusal("compare", "runs=other")
    assert contents() == before


def test_an_input_is_recognised_through_a_glob_a_sheet_and_a_link():
    Path("linked.csv").hardlink_to("speeds.csv")
    for out, given in (("speeds.csv", "sp*.csv"), ("linked.csv", "speeds.csv"), ("a.xlsx", "a.xlsx:May")):
        with pytest.raises(SettingError, match="would overwrite an input"):
            check_outputs([Output("out", out)], ["other.csv", given])
    check_outputs([Output("out", "new.csv")], ["speeds.csv"])
