"""One job of a sweep, and what Hydra's launchers and sweepers need to be told."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphmamba.errors import MENDABLE, RunError, describe
from graphmamba.runs.config import compose_training, is_fixed
from graphmamba.runs.files import read_json
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.identity import identity
from graphmamba.runs.metrics import higher_is_better, selecting_metric

SEARCH = "hydra/sweeper=optuna"


def run_job(config: dict[str, Any], sweep_dir: str, words: Sequence[str], threads: int | None) -> float:
    """Runs, resumes or skips a job, and returns its validation score. A failure is noted in its folder, and raised.

    ``threads`` is its share of the cores, if other jobs run beside it.
    """
    import torch

    from graphmamba.runs.allocator import keep_freed_memory
    from graphmamba.runs.run import execute

    keep_freed_memory()
    if threads is not None:
        torch.set_num_threads(min(threads, torch.get_num_threads()))  # OMP_NUM_THREADS may ask for fewer
        config = config | {"trainer": config["trainer"] | {"progress_bar": False}}
    try:
        folder = RunFolder(execute(config, sweep_dir))
    except Exception as error:
        if not isinstance(error, MENDABLE):
            traceback.print_exc()
        RunFolder(Path(sweep_dir) / identity(config)).note_failure(config, error)
        message = f"The job {' '.join(words)} failed: {describe(error)}"
        print(message, file=sys.stderr)
        # A plain error, because a user's own kind may not survive the way back from a worker process.
        raise RunError(f"{message} The other jobs were run; graphmamba.compare lists all that failed.") from None
    return read_json(folder.metrics)["val"][selecting_metric(config["task"])]


def share_of_cores(jobs: int) -> int:
    """Threads for each of ``jobs`` processes, counted as joblib does: -1 is one per core."""
    from joblib import cpu_count, effective_n_jobs

    return max(cpu_count() // effective_n_jobs(jobs), 1)


def threads_under(launcher: Mapping[str, Any]) -> int | None:
    if "n_jobs" in launcher:
        return share_of_cores(launcher["n_jobs"])
    return (launcher["cpus_per_task"] or 1) if "cpus_per_task" in launcher else None


def with_search_defaults(words: list[str]) -> list[str]:
    """Points an Optuna search the right way, keeps it off the test part, and makes it repeat when sent again."""
    if SEARCH not in words:
        return words
    fixed = [word for word in words if word.startswith(("dataset=", "task=", "task.")) and is_fixed(word)]
    rising = higher_is_better(selecting_metric(compose_training(fixed)["task"]))
    defaults = {
        "hydra.sweeper.direction": "maximize" if rising else "minimize",
        "hydra.sweeper.max_failure_rate": "1.0",
        "test": "false",
    }
    if "hydra/sweeper/sampler=grid" not in words:
        defaults["hydra.sweeper.sampler.seed"] = "0"
    given = {word.partition("=")[0] for word in words}
    return [*words, *(f"{key}={value}" for key, value in defaults.items() if key not in given)]
