"""``python -m graphmamba.predict run_dir=runs/b series=latest.csv out=forecast.csv``"""

from omegaconf import DictConfig

from graphmamba.cli.command import run_command
from graphmamba.cli.startup import lasting_imports
from graphmamba.runs.config import plain


def main(config: DictConfig) -> None:
    with lasting_imports():
        from graphmamba.cli.prediction import write_predictions

    write_predictions(plain(config))


def command() -> None:
    run_command("predict", main)


if __name__ == "__main__":
    command()
