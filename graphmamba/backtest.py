"""``python -m graphmamba.backtest run_dir=runs/c out=backtest.csv``"""

from omegaconf import DictConfig

from graphmamba.cli.command import run_command
from graphmamba.cli.overrides import as_text
from graphmamba.cli.startup import lasting_imports
from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.config import plain


def main(config: DictConfig) -> None:
    keep_freed_memory()
    with lasting_imports():
        from graphmamba.backtesting.command import run_backtest

    run_backtest(plain(config))


def command() -> None:
    run_command("backtest", main, lambda overrides: as_text(overrides, "settings"))


if __name__ == "__main__":
    command()
