"""``python -m graphmamba.compare runs=runs/sweep baseline=model.update=none out=report``"""

from omegaconf import DictConfig

from graphmamba.cli.command import run_command
from graphmamba.cli.overrides import as_text
from graphmamba.runs.config import plain


def main(config: DictConfig) -> None:
    from graphmamba.studies.reports.command import compare_runs

    compare_runs(plain(config))


def command() -> None:
    run_command("compare", main, lambda overrides: as_text(overrides, "baseline"))


if __name__ == "__main__":
    command()
