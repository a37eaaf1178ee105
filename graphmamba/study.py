"""``python -m graphmamba.study study=bottleneck size=quick``"""

from omegaconf import DictConfig

from graphmamba.cli.command import run_command
from graphmamba.cli.overrides import as_text, with_own_study, with_run_settings
from graphmamba.runs.config import plain


def main(config: DictConfig) -> None:
    from graphmamba.studies.command import run_study

    run_study(plain(config))


def command() -> None:
    run_command("study", main, lambda overrides: with_own_study(with_run_settings(as_text(overrides, "settings"))))


if __name__ == "__main__":
    command()
