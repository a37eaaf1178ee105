"""Runs a Hydra entry point so that whatever a user can mend is one message, with no traceback."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from omegaconf import DictConfig

from graphmamba.cli.startup import lasting_imports
from graphmamba.errors import MENDABLE
from graphmamba.runs.config import CONF, check_overrides, with_clear_errors, with_recipes


@contextmanager
def _exit_with_message() -> Iterator[None]:
    try:
        yield
    except MENDABLE as error:
        sys.exit(f"Error: {error}")
    except BrokenExecutor:
        sys.exit(
            "Error: A worker process was killed, perhaps for lack of memory. Finished runs are kept: "
            "send the command again with fewer jobs at once."
        )
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _help_as_text() -> Iterator[None]:
    """Hydra 1.3 gives argparse an object as the help of ``--shell-completion``, on which Python 3.14 crashes."""
    parser: Any = argparse.ArgumentParser
    add_argument = parser.add_argument

    def with_text(self: Any, *names: str, **options: Any) -> Any:
        if "--shell-completion" in names:
            options["help"] = "Install or uninstall shell completion"
        return add_argument(self, *names, **options)

    parser.add_argument = with_text
    try:
        yield
    finally:
        parser.add_argument = add_argument


@_help_as_text()
def run_command(
    name: str, main: Callable[[DictConfig], object], prepare: Callable[[list[str]], list[str]] = list
) -> None:
    """``prepare`` may rewrite the command's ``option=value`` overrides before Hydra reads them."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and does not print
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    arguments = get_args_parser().parse_intermixed_args()
    with _exit_with_message():
        with lasting_imports():
            overrides = prepare(arguments.overrides)
            check_overrides(name, overrides, own_configs=arguments.config_dir is not None)
        overrides = with_recipes(overrides)
        sys.argv[1:] = [*overrides, *(flag for flag in sys.argv[1:] if flag not in arguments.overrides)]
        with with_clear_errors(name, overrides):
            # Hydra adds a line that names the failed job, which only a sweep needs.
            job = main if arguments.multirun else _exit_with_message()(main)
            hydra.main(str(CONF), name, version_base="1.3")(job)()
