"""``python -m graphmamba.backtest run_dir=runs/c out=backtest.csv``"""

from omegaconf import DictConfig

from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.runs.command import run_command
from graphmamba.runs.config import as_text, plain


def main(config: DictConfig) -> None:
    from graphmamba.runs.backtest import run_backtest

    keep_freed_memory()
    run_backtest(plain(config))


def command() -> None:
    run_command("backtest", main, lambda words: as_text(words, "settings"))


if __name__ == "__main__":
    command()
