"""``python -m graphmamba.train dataset=pubmed``"""

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from graphmamba.runs.command import run_command
from graphmamba.runs.config import resolve


def main(config: DictConfig) -> None:
    from graphmamba.runs.allocator import keep_freed_memory
    from graphmamba.runs.run import execute

    hydra = HydraConfig.get()
    keep_freed_memory()
    execute(resolve(config, hydra), sweep_dir=hydra.sweep.dir if hydra.mode == RunMode.MULTIRUN else None)


if __name__ == "__main__":
    run_command("train", main)
