"""``python -m graphmamba.train dataset=pubmed``"""

import sys
from collections.abc import Sequence
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from graphmamba.cli.command import run_command
from graphmamba.cli.startup import lasting_imports
from graphmamba.cli.sweeps import (
    grid_of,
    swept_keys,
    threads_under,
    with_first_choices,
    with_one_job_on_a_gpu,
    with_search_defaults,
)
from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.config import plain, resolve
from graphmamba.runs.default_model import with_default_model
from graphmamba.runs.inheritance import with_inherited
from graphmamba.runs.jobs import run_job
from graphmamba.runs.labels import sweep_label


def main(config: DictConfig, grid: Sequence[str] = ()) -> float | None:
    with lasting_imports("lightning"):
        from graphmamba.runs.run import execute

    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        job, threads = resolve(config, hydra), threads_under(plain(hydra.launcher))
        overrides: Any = OmegaConf.to_container(hydra.overrides.task)  # unresolved, because a recipe holds ${dataset}
        label = sweep_label(job, overrides, grid, swept_keys(grid, hydra.sweeper), hydra.sweep.dir)
        return run_job(job, hydra.sweep.dir, hydra.overrides.task, threads, label, grid)
    execute(resolve(config, hydra), grid=grid)
    return None


def _prepared(overrides: list[str]) -> list[str]:
    return with_first_choices(
        with_one_job_on_a_gpu(with_search_defaults(with_default_model(with_inherited(overrides))))
    )


def command() -> None:
    keep_freed_memory()
    grid = grid_of(sys.argv[1:])
    run_command("train", lambda config: main(config, grid), _prepared)


if __name__ == "__main__":
    command()
