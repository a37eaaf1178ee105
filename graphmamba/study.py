"""``python -m graphmamba.study study=bottleneck size=quick``"""

from omegaconf import DictConfig

from graphmamba.runs.command import run_command
from graphmamba.runs.config import as_text, plain, with_own_study


def main(config: DictConfig) -> None:
    from graphmamba.runs.studies.command import run_study

    run_study(plain(config))


def command() -> None:
    run_command("study", main, lambda words: with_own_study(as_text(words, "settings")))


if __name__ == "__main__":
    command()
