"""What Hydra's launchers and sweepers need to be told."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from graphmamba.errors import SettingError
from graphmamba.runs.config import GROUPS, compose_training, is_fixed, parse_override
from graphmamba.runs.identity import INCIDENTAL
from graphmamba.runs.jobs import jobs_at_once, share_of_cores
from graphmamba.tasks.metrics import direction, selecting_metric
from graphmamba.tasks.registry import task_spec

SEARCH = "hydra/sweeper=optuna"
TRIALS, WORKERS = "hydra.sweeper.n_jobs", "hydra.launcher.n_jobs"


def threads_under(launcher: Mapping[str, Any]) -> int | None:
    if "n_jobs" in launcher:
        return share_of_cores(launcher["n_jobs"])
    return (launcher["cpus_per_task"] or 1) if "cpus_per_task" in launcher else None


def grid_of(arguments: Iterable[str]) -> list[str]:
    """The overrides that the user typed, but for the seeds and for those that change no run's numbers."""
    return [
        item for item in arguments if not item.lstrip("+").startswith((*INCIDENTAL, "seed=", "hydra", "logger", "-"))
    ]


def swept_keys(grid: Iterable[str], sweeper: Mapping[str, Any]) -> set[str]:
    """Those that get several values, on the command line or in the sweeper's ``params``."""
    items = [item for item in grid if "=" in item] + [f"{key}={x}" for key, x in (sweeper.get("params") or {}).items()]
    return {item.lstrip("+").partition("=")[0] for item in items if not is_fixed(item)}


def with_first_choices(overrides: list[str]) -> list[str]:
    """Puts ``dataset=a`` before ``dataset=a,b``, and likewise for any swept group.

    Hydra first composes a config without the swept overrides, and would refuse every key that only those groups bring.
    For the jobs, a grid takes the later of the two. A search would take the earlier, so it is left as it is.
    """
    if SEARCH in overrides:
        return overrides
    result = []
    for item in overrides:
        override = parse_override(item)
        if override.key_or_group in GROUPS["train"] and override.is_choice_sweep():
            result.append(f"{override.get_key_element()}={next(override.sweep_string_iterator())}")
        result.append(item)
    return result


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
    given = {key: value for key, _, value in (item.partition("=") for item in overrides)}
    defaults |= _parallel_trials(given)
    return [*overrides, *(f"{key}={value}" for key, value in defaults.items() if key not in given)]


def with_one_job_on_a_gpu(overrides: list[str]) -> list[str]:
    """joblib would start a process for each core, and each would open the same GPU."""
    given = {key.lstrip("+"): value for key, _, value in (item.partition("=") for item in overrides)}
    if given.get("hydra/launcher") != "joblib" or not re.fullmatch("-[0-9]+", given.get(WORKERS, "-1")):
        return overrides
    settings = given.get("trainer.accelerator", "auto"), given.get("model.backend")
    return [*overrides, f"{WORKERS}=1"] if jobs_at_once(-1, [settings]) == 1 else overrides


def _parallel_trials(given: Mapping[str, str]) -> dict[str, str]:
    """Makes either ``n_jobs`` run that many trials at once.

    The sweeper's only says how many trials it draws at a time, which is two, and the launcher's how many may run.
    """
    from joblib import effective_n_jobs

    asked = {key: given[key] for key in (TRIALS, WORKERS) if key in given}
    for key, value in asked.items():
        if not re.fullmatch("-?[1-9][0-9]*", value) or (key == TRIALS and int(value) < 0):
            raise SettingError(f"{key}={value} is not valid: give the number of trials to run at once.")
    launcher = given.get("hydra/launcher")
    if TRIALS in asked and launcher in (None, "joblib") and (launcher or int(asked[TRIALS]) > 1):
        return {"hydra/launcher": "joblib", WORKERS: asked[TRIALS]}
    if launcher == "joblib":
        return {TRIALS: str(effective_n_jobs(int(asked[WORKERS])))} if WORKERS in asked else {WORKERS: "2"}
    return {}
