"""``python -m graphmamba.backtest run_dir=runs/c out=backtest.csv``"""

from omegaconf import DictConfig

from graphmamba.cli.command import run_command
from graphmamba.cli.overrides import as_text
from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.config import plain


def main(config: DictConfig) -> None:
    from graphmamba.backtesting.command import run_backtest

    keep_freed_memory()
    run_backtest(plain(config))


def command() -> None:
    run_command("backtest", main, lambda overrides: as_text(overrides, "settings"))


if __name__ == "__main__":
    command()
