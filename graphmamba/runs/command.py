"""Runs a Hydra entry point so that whatever a user can mend is one message, with no traceback."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import hydra
from hydra._internal.utils import get_args_parser
from omegaconf import DictConfig

from data_pipelines.errors import DataError
from graphmamba.errors import RunError, SettingError
from graphmamba.runs.config import CONF, check_words, in_our_words


@contextmanager
def _exit_with_message() -> Iterator[None]:
    try:
        yield
    except (DataError, RunError, SettingError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def run_command(name: str, main: Callable[[DictConfig], None]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and does not print
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    arguments = get_args_parser().parse_intermixed_args()
    with _exit_with_message():
        check_words(name, arguments.overrides, own_configs=arguments.config_dir is not None)
        with in_our_words(name, arguments.overrides):
            # Hydra adds a line that names the failed job, which only a sweep needs.
            job = main if arguments.multirun else _exit_with_message()(main)
            hydra.main(str(CONF), name, version_base="1.3")(job)()
