"""One job of a sweep or a study."""

import sys
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from graphmamba.errors import MENDABLE, RunError, describe
from graphmamba.files import read_json
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.identity import identity
from graphmamba.runs.labels import Label
from graphmamba.tasks.metrics import direction, selecting_metric
from graphmamba.tasks.registry import task_spec


def run_job(
    config: dict[str, Any],
    sweep_dir: str,
    overrides: Sequence[str],
    threads: int | None,
    label: Label,
    grid: Sequence[str] = (),
) -> float:
    """Runs, resumes or skips a job, and returns its validation score. A failure is noted in its folder, and raised.

    ``threads`` is its share of the cores, if other jobs run beside it. The rest is as in ``execute``.
    """
    import torch

    from graphmamba.runs.allocator import keep_freed_memory
    from graphmamba.runs.run import execute

    keep_freed_memory()
    if threads is not None:
        torch.set_num_threads(min(threads, torch.get_num_threads()))  # OMP_NUM_THREADS may ask for fewer
        config = config | {"trainer": config["trainer"] | {"progress_bar": False}}
    try:
        folder = RunFolder(execute(config, sweep_dir, grid=grid, label=label))
    except Exception as error:
        if not isinstance(error, MENDABLE):
            traceback.print_exc()
        RunFolder(Path(sweep_dir) / identity(config)).note_failure(config, error)
        message = f"The job {' '.join(overrides)} failed: {describe(error)}"
        print(message, file=sys.stderr)
        # A plain error, because a user's own kind may not survive the way back from a worker process.
        raise RunError(f"{message} The other jobs were run; graphmamba.compare lists all that failed.") from None
    metrics, known = read_json(folder.metrics), task_spec(config["task"]["name"]).metrics
    # A search takes its direction from the config, and the labels may have chosen a score that points the other way.
    own, asked = selecting_metric(config["task"], metrics), selecting_metric(config["task"])
    return metrics["val"][own] * (direction(known, own) * direction(known, asked) or 1)


def share_of_cores(jobs: int) -> int:
    """Threads for each of ``jobs`` processes, counted as joblib does: -1 is one per core."""
    from joblib import cpu_count, effective_n_jobs

    return max(cpu_count() // effective_n_jobs(jobs), 1)


def jobs_at_once(jobs: int, settings: Iterable[tuple[str, str | None]]) -> int:
    """``jobs``, unless that asks for one per core and a run would take the GPU, whose memory they would all share.

    ``settings`` holds the runs' ``trainer.accelerator`` and ``model.backend``.
    """
    if jobs > 0 or all(x == "cpu" or (x, backend) == ("auto", "cpu") for x, backend in settings):
        return jobs
    from graphmamba.ops.backends import gpu_count
    from graphmamba.ops.gpus import usable_gpus

    if not usable_gpus(gpu_count())[0]:
        return jobs
    print("The runs take the GPU, one at a time. With trainer.accelerator=cpu, one would run on each core.")
    return 1
