"""Freezes what a checkout computes on small data, and checks another checkout against that.

    PYTHONPATH=<one checkout> python scripts/freeze.py write <folder> [pattern ...]
    PYTHONPATH=<another> python scripts/freeze.py check <folder> [pattern ...]

It uses the public interface alone, so it runs on earlier releases too.
"""

import argparse
import contextlib
import io
import json
import shutil
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import graphmamba

# Python puts this file's folder on the import path.
from frozen_cases import CASES, Case, write_inputs  # isort: skip

COMMON = "trainer.max_epochs=2 trainer.progress_bar=false plot=false"
STATE = "stream.safetensors"


class Stopped(BaseException):
    """Ends a run as a kill would."""


def _command(name: str, words: str) -> None:
    with mock.patch.object(sys, "argv", [name, *words.split()]), mock.patch("warnings.formatwarning"):
        import_module(f"graphmamba.{name}").command()


def _graphs(kind: str) -> list[Any]:
    from torch_geometric.data import Data

    random, graphs = torch.Generator().manual_seed(0), []
    for number in range(40):
        x, edges = torch.randn(5, 2, generator=random), torch.randint(5, (2, 4 + number % 5), generator=random)
        labels = {"classes": (x[:1, 0] > 0).long(), "flags": (x[:1] > 0).float(), "amounts": x[:1, 0].abs()}
        graphs.append(Data(x, edges, y=labels[kind]))
    return graphs


def train(case: Case, run: Path, more: str = "") -> None:
    words = f"{case.train} {COMMON} {more}"
    if case.graphs:
        graphmamba.fit(_graphs(case.graphs), *words.split(), run_dir=run)
    else:
        _command("train", f"{words} run_dir={run}")


def _feed(stream: Any, case: Case, first: bool) -> pd.DataFrame:
    """Gives a stream the first part of its table, or the rest, and returns what it then predicts."""
    table = pd.read_csv(f"inputs/{case.stream}.csv")
    if case.stream == "series":
        rows = table.set_index("time")[-40:-2] if first else table.set_index("time")[-2:]
        forecasts = [stream.update(time, row) for time, row in rows.iterrows()]
        return stream.scores if case.alerts else forecasts[-1]
    answer = stream.update(table[(table["time"] < "2024-03-04") == first])
    return answer if isinstance(answer, pd.DataFrame) else stream.predict()


def predict(case: Case, run: Path, out: Path, state: Path | None = None) -> None:
    """Writes all that the model of ``run`` gives into ``out``. Its stream goes on from ``state``, if that is given."""
    out.mkdir(parents=True, exist_ok=True)
    if case.graphs:
        graphmamba.load(run).predict(_graphs(case.graphs)).to_csv(out / "predicted.csv", index=False)
        return
    if case.predict is not None:
        _command("predict", f"run_dir={run} out={out}/predicted.csv {case.predict.replace('OUT', str(out))}")
    if case.backtest:
        _command("backtest", f"run_dir={run} out={out}/backtest.csv every=12")
    if case.stream:
        model = graphmamba.load(run)
        if state is None:
            asked = {"history": pd.read_csv("inputs/series.csv")[:-40], "false_alarms": 1} if case.alerts else {}
            _feed(stream := model.stream(**asked), case, first=True)
            stream.save(state := out / STATE)
        _feed(model.stream(state), case, first=False).to_csv(out / "streamed.csv", index=False)
    for picture in out.glob("*.png"):
        picture.unlink()


def write(case: Case, folder: Path) -> None:
    """A finished run, its predictions, and the same run stopped after its first epoch."""

    def stop(*_: Any) -> None:
        if (folder / "unfinished/checkpoint.ckpt").exists():
            raise Stopped

    train(case, folder / "run")
    predict(case, folder / "run", folder)
    if (folder / "run/checkpoint.ckpt").exists():
        (folder / "run/checkpoint.ckpt").unlink()
        with register_optimizer_step_post_hook(stop), contextlib.suppress(Stopped):
            train(case, folder / "unfinished")


def _same_tables(frozen: Path, new: Path) -> None:
    for file in frozen.glob("*.csv"):
        tables = pd.read_csv(new / file.name), pd.read_csv(file)
        pd.testing.assert_frame_equal(*tables, check_dtype=False, rtol=2e-3, atol=1e-4, obj=file.name)


def _same_losses(frozen: Path, new: Path, tolerance: float = 1e-4) -> None:
    if (frozen / "epochs.csv").exists():
        losses = (pd.read_csv(run / "epochs.csv")["train/loss"] for run in (new, frozen))
        pd.testing.assert_series_equal(*losses, rtol=tolerance)


def _same_scores(frozen: Path, new: Path) -> None:
    keys = "val", "test", "references", "parameters"
    old, now = (json.loads((run / "metrics.json").read_text()) for run in (frozen, new))
    old, now = (pd.json_normalize({key: x[key] for key in keys}).iloc[0].astype(float) for x in (old, now))
    pd.testing.assert_series_equal(now[old.index], old, rtol=2e-3, atol=1e-5)


def check_opens(case: Case, frozen: Path, new: Path) -> None:
    """The frozen model and stream predict what they did."""
    predict(case, frozen / "run", new, frozen / STATE)
    _same_tables(frozen, new)


def check_resumes(case: Case, frozen: Path, new: Path, tolerance: float = 1e-4) -> None:
    """The frozen unfinished run goes on with the losses of the finished one."""
    if (frozen / "unfinished").exists():
        train(case, shutil.copytree(frozen / "unfinished", new / "run"), "resume=true")
        assert "Resumed" in (new / "run/train.log").read_text()
        _same_losses(frozen / "run", new / "run", tolerance)


def check_trains(case: Case, frozen: Path, new: Path) -> None:
    """A new run gives the frozen scores and predictions."""
    train(case, new / "run")
    _same_losses(frozen / "run", new / "run")
    _same_scores(frozen / "run", new / "run")
    predict(case, new / "run", new)
    _same_tables(frozen, new)


CHECKS: dict[str, Callable[[Case, Path, Path], None]] = {
    "opens": check_opens,
    "resumes": check_resumes,
    "trains": check_trains,
}


def _passes(name: str, work: Callable[[], None]) -> bool:
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            work()
    except (Exception, SystemExit):
        print(f"{name} FAILED\n{traceback.format_exc(-3)[-1500:]}", flush=True)
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=("write", "check"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="names of cases, such as 'forecast*'")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    given = parser.parse_args()
    if given.action == "write" and not (given.folder / "inputs").exists():
        write_inputs(given.folder / "inputs")
    passed = []
    with contextlib.chdir(given.folder), tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in CASES if any(fnmatch(name, x) for x in given.patterns)):
            if given.action == "write":
                passed.append(_passes(name, partial(write, CASES[name], Path(name))))
            elif Path(name).exists():
                for key in given.checks:
                    new = Path(scratch, name, key)
                    passed.append(_passes(f"{name} {key}", partial(CHECKS[key], CASES[name], Path(name), new)))
    print(f"{sum(passed)} of {len(passed)} passed, on {Path(graphmamba.__file__).parents[1]}")
    sys.exit(not passed or not all(passed))


if __name__ == "__main__":
    main()
