"""Times and weighs pieces of work, so that they can be compared within one run."""

import io
import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch

from graphmamba.files import read_json
from graphmamba.runs.allocator import keep_freed_memory

Work = Callable[[], object]


class Row(NamedTuple):
    """One comparison: ``ratio`` is ``first / second``."""

    section: str
    case: str
    comparison: str
    first: float
    second: float
    unit: str

    @property
    def ratio(self) -> float:
        return self.first / self.second


def milliseconds(works: Mapping[str, Work], rounds: int = 15, budget: float = 5.0) -> dict[str, float]:
    """The median time of each work, after one call to warm it up.

    The works take turns, so that a busy moment hits them alike. One that has used ``budget`` seconds, in
    three calls at least, drops out.
    """
    times: dict[str, list[float]] = {name: [] for name in works}
    for turn in range(-1, rounds):
        for name, work in works.items():
            if turn < 3 or sum(times[name]) < budget:
                started = time.perf_counter()
                work()
                times[name] += [time.perf_counter() - started] * (turn >= 0)
    return {name: 1000 * median(taken) for name, taken in times.items()}


def timed_run(overrides: Sequence[str], folder: Path) -> tuple[dict[str, Any], int]:
    """Trains anew, silently and on one thread. Gives the run's metrics, and the CPU seconds that it took."""
    from graphmamba.runs.config import compose_training  # the benchmarks of kernels need no Lightning
    from graphmamba.runs.run import execute

    quiet = "overwrite=true", "trainer.threads=1", "trainer.progress_bar=false", "trainer.checkpoint_seconds=600"
    config, started = compose_training([*overrides, f"run_dir={folder}", *quiet]), time.process_time()
    with redirect_stdout(io.StringIO()):
        execute(config)
    return read_json(folder / "metrics.json"), round(time.process_time() - started)


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def peak_tensor_megabytes(work: Work) -> float:
    """The most memory that torch held at once for ``work``, from its record of every allocation."""
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = [x for x in profile.profiler.kineto_results.events() if x.name() == "[memory]"]
    changes = torch.tensor([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())])
    return int(changes.cumsum(0).max()) / 2**20


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    keep_freed_memory()
    result = function(*arguments)
    # Unlike ru_maxrss, this does not start from the parent's size.
    (line,) = (x for x in Path("/proc/self/status").read_text().splitlines() if x.startswith("VmHWM"))
    return result, int(line.split()[1]) / 2**20


def in_own_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the process's peak resident memory in GiB. Needs Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()
