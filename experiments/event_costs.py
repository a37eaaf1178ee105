"""What the tasks on events cost, in CPU seconds on one thread.

python -m experiments.event_costs epochs serving large
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Trainer

import graphmamba
from data_pipelines.events.benchmarks import UCI, dyglib
from data_pipelines.events.generated import friendships
from experiments.measure import in_own_process
from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute
from graphmamba.runs.settings import RunSettings

QUIET = "trainer.threads=1", "trainer.progress_bar=false", "test=false"
ONE_NEGATIVE = "task.negatives=1", "task.historical_weight=0"
LARGE = (
    "dataset=generated_events task=next_event dataset.nodes=500000 dataset.events=10000000 "
    "task.chunk=4096 task.negatives=3 task.max_queries=10 trainer.max_epochs=1"
)
STREAMED = 100  # events
REPEATS = 3  # of a timing, of which the shortest counts
SIZES = 2_500, 25_000  # nodes, with ten events each


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _epoch(*words: str) -> float:
    task = build_task(RunSettings(**compose_training(["dataset=uci", *words])))
    task.fit_closed_forms()
    task.loss(0).backward()  # loads the kernels
    trainer = Trainer(accelerator="cpu", max_epochs=1, gradient_clip_val=1.0, barebones=True)
    return _seconds(partial(trainer.fit, task))


def epochs() -> None:
    """An epoch on UCI without its validation, with this task's negatives and with the one that is usual for TGN."""
    for case, words in (("default negatives", ()), ("one negative", ONE_NEGATIVE)):
        ours, tgn = _epoch(*words), _epoch("model=tgn", *words)
        print(f"UCI, {case}: graphmamba {ours:.1f} s, tgn {tgn:.1f} s, ratio {tgn / ours:.1f}")


def _trained(log: pd.DataFrame, *words: str) -> Any:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        brief = "trainer.max_epochs=2", "task.max_queries=10", "task.calibrate=false"
        return graphmamba.fit(log, "dataset=events", *QUIET, *brief, *words, run_dir=folder)


def _top_ten(case: str, trained: Any, log: pd.DataFrame) -> float:
    stream = trained.stream()
    stream.update(log)
    seconds = min(_seconds(stream.predict) for _ in range(REPEATS))
    print(
        f"{case}: the top 10 of all nodes {seconds:.2f} s, "
        f"recall {stream.recall(sample=100):.3f}, of new pairs {stream.recall(sample=100, new_only=True):.3f}"
    )
    return seconds


def _one_event(trained: Any, log: pd.DataFrame) -> float:
    stream, last = trained.stream(), log[-STREAMED:].to_dict("records")
    stream.update(log[:-STREAMED])
    return _seconds(lambda: [stream.update(event) for event in last]) / STREAMED


def serving() -> None:
    """Models that trained for two epochs, on UCI and on the smaller of two generated logs."""
    messages = dyglib(UCI).log.frame()
    _top_ten("next_event, UCI", _trained(messages, "task=next_event"), messages)
    trained, logs = _growth("next_event")
    for nodes, log in zip(SIZES, logs, strict=True):
        print(f"next_event, {nodes:,} nodes: one more event {1000 * _one_event(trained, log):.1f} ms")
    links()


def links() -> None:
    """The part of ``serving`` for ``future_link``."""
    _growth("future_link", "dataset.period=1")


def _growth(task: str, *words: str) -> tuple[Any, list[pd.DataFrame]]:
    logs = [friendships(nodes, 10 * nodes).frame() for nodes in SIZES]
    trained = _trained(logs[0], f"task={task}", *words)
    small, large = (_top_ten(f"{task}, {x:,} nodes", trained, log) for x, log in zip(SIZES, logs, strict=True))
    print(f"{task}: {large / small:.1f} times as long on ten times the log")
    return trained, logs


def _train_large() -> float:
    with tempfile.TemporaryDirectory() as folder:
        return _seconds(partial(execute, compose_training([*LARGE.split(), *QUIET]) | {"run_dir": folder}))


def large() -> None:
    """A whole run of one epoch, with its validation scores and those of the rules."""
    seconds, peak = in_own_process(_train_large)
    print(f"10,000,000 events, 500,000 nodes: {seconds:.0f} s, {peak:.1f} GiB")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (epochs, serving, links, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=sections)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    keep_freed_memory()
    for name in parser.parse_args().sections:
        sections[name]()
