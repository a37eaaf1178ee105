"""``python -m graphmamba.train dataset=pubmed``"""

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.command import run_command
from graphmamba.runs.config import plain, resolve
from graphmamba.runs.inheritance import with_inherited
from graphmamba.runs.sweeps import run_job, threads_under, with_search_defaults


def main(config: DictConfig) -> float | None:
    from graphmamba.runs.run import execute

    hydra = HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        threads = threads_under(plain(hydra.launcher))
        return run_job(resolve(config, hydra), hydra.sweep.dir, hydra.overrides.task, threads)
    keep_freed_memory()
    execute(resolve(config, hydra))
    return None


def command() -> None:
    run_command("train", main, lambda words: with_search_defaults(with_inherited(words)))


if __name__ == "__main__":
    command()
