"""What Hydra's launchers and sweepers need to be told."""

from collections.abc import Mapping
from typing import Any

from graphmamba.runs.config import compose_training, is_fixed
from graphmamba.runs.jobs import share_of_cores
from graphmamba.tasks.metrics import direction, selecting_metric
from graphmamba.tasks.registry import task_spec

SEARCH = "hydra/sweeper=optuna"


def threads_under(launcher: Mapping[str, Any]) -> int | None:
    if "n_jobs" in launcher:
        return share_of_cores(launcher["n_jobs"])
    return (launcher["cpus_per_task"] or 1) if "cpus_per_task" in launcher else None


def with_search_defaults(overrides: list[str]) -> list[str]:
    """Points an Optuna search the right way, keeps it off the test part, and makes it repeat when sent again."""
    if SEARCH not in overrides:
        return overrides
    fixed = [item for item in overrides if item.startswith(("dataset=", "task=", "task.")) and is_fixed(item)]
    task = compose_training(fixed)["task"]
    rising = direction(task_spec(task["name"]).metrics, selecting_metric(task)) > 0
    defaults = {
        "hydra.sweeper.direction": "maximize" if rising else "minimize",
        "hydra.sweeper.max_failure_rate": "1.0",
        "test": "false",
    }
    if "hydra/sweeper/sampler=grid" not in overrides:
        defaults["hydra.sweeper.sampler.seed"] = "0"
    given = {item.partition("=")[0] for item in overrides}
    return [*overrides, *(f"{key}={value}" for key, value in defaults.items() if key not in given)]
