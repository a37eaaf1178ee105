"""Overrides whose values Hydra cannot take as they are typed."""

import shlex
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf
from yaml import YAMLError

from graphmamba.errors import SettingError, describe
from graphmamba.runs.config import OWN_STUDY, parse_override, spelled

# The sections and keys of a training command that a study hands on to all its runs.
OF_A_RUN = ("dataset", "task", "model", "preset", "optimizer", "trainer", "test", "overwrite", "match_parameters")


def as_text(overrides: list[str], option: str) -> list[str]:
    """Quotes the value of ``option``, which holds settings of its own, so that Hydra takes it as text."""

    def quoted(item: str) -> str:
        key, _, value = item.partition("=")
        if key != option or value == "null" or value.startswith(("'", '"')):
            return item
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"

    return list(map(quoted, overrides))


def with_run_settings(overrides: list[str]) -> list[str]:
    """Moves the keys of a training command, such as ``dataset=csv``, to the end of a study's ``settings``."""
    moved = [item for item in overrides if item.lstrip("+~").partition("=")[0].partition(".")[0] in OF_A_RUN]
    if not moved:
        return overrides
    stated = [parse_override(item).value() for item in overrides if item.startswith("settings=")]
    settings = f"{(stated[-1] if stated else None) or ''} {shlex.join(moved)}".strip()
    return [
        *(x for x in overrides if x not in moved and not x.startswith("settings=")),
        f"settings={spelled(settings)}",
    ]


def with_own_study(overrides: list[str]) -> list[str]:
    """Makes ``study=<file>.yaml`` a choice like the built-in ones, from which its ``defaults`` can start."""
    for place, item in enumerate(overrides):
        key, _, value = item.partition("=")
        if key == "study" and (path := Path(value.strip("'\"")).expanduser()).suffix.lower() in (".yaml", ".yml"):
            try:
                content = OmegaConf.load(path)
            except (YAMLError, UnicodeError) as error:
                raise SettingError(f"{path} cannot be read as YAML in UTF-8: {describe(error)}") from error
            if not isinstance(content, DictConfig):
                raise SettingError(f"{path} is a list, and a study is a mapping of options.")
            ConfigStore.instance().store(OWN_STUDY, content, group="study")
            return [*overrides[:place], f"study={OWN_STUDY}", *overrides[place + 1 :]]
    return overrides
