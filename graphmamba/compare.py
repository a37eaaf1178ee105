"""``python -m graphmamba.compare runs=runs/sweep baseline=model.update=none out=report``"""

from omegaconf import DictConfig

from graphmamba.runs.command import run_command
from graphmamba.runs.config import as_text, plain


def main(config: DictConfig) -> None:
    from graphmamba.runs.reports.command import compare_runs

    compare_runs(plain(config))


def command() -> None:
    run_command("compare", main, lambda words: as_text(words, "baseline"))


if __name__ == "__main__":
    command()
