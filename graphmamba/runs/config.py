"""From command-line words to a plain config, through Hydra, with its errors put into our words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from data_pipelines.errors import did_you_mean
from graphmamba.errors import SettingError, describe, unknown_choice
from graphmamba.runs.model_defaults import store_model_defaults

# A wheel holds the configs inside the package; a checkout, beside it.
CONF = next(path for path in (Path(__file__).parents[up] / "conf" for up in (1, 2)) if path.is_dir())
GROUPS = {
    "train": ("dataset", "logger", "model", "preset", "task", "trainer"),
    "predict": (),
    "backtest": (),
    "compare": ("logger",),
    "study": ("logger", "study"),
}
OWN_STUDY = "own"  # the name under which a user's study file is given to Hydra
RECIPES = ("best", "missing_features")  # folders of presets that apply only when they are asked for
PLUGINS = ("hydra/launcher", "hydra/sweeper")

store_model_defaults()


def plain(config: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def resolve(config: DictConfig, hydra: Any) -> dict[str, Any]:
    """A training config as plain values, with the name of the preset that went into it."""
    preset = hydra.runtime.choices.get("preset") or ""
    kind, _, name = preset.rpartition("/")
    if kind in RECIPES and name not in _options(f"preset/{kind}"):
        others = ", ".join(sorted(_options(f"preset/{kind}")))
        raise SettingError(f"There is no preset={kind} for {name}. There is for: {others}.")
    applied = kind in RECIPES or preset in _options("preset") - {"none"}
    return plain(config) | {"applied_preset": preset if applied else None}


def with_recipes(words: Sequence[str]) -> list[str]:
    """Spells ``preset=best`` out as ``best/<dataset>_<task>_<model>``, which Hydra fills in for each run."""
    recipe = re.compile(rf"(?<=[=,])({'|'.join(RECIPES)})(?=,|$)")
    return [recipe.sub(r"\1/${dataset}_${task}_${model}", x) if x.startswith("preset=") else x for x in words]


def compose_training(words: Sequence[str]) -> dict[str, Any]:
    """The config that ``python -m graphmamba.train`` makes of these words."""
    check_words("train", words)
    words = with_recipes(words)
    with in_our_words("train", words):
        config = _compose("train", words)
        return resolve(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]), config.hydra)


def _compose(name: str, words: Sequence[str]) -> DictConfig:
    # The caller may be a Hydra application itself.
    theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return compose(name, list(words), return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = theirs


def _options(group: str) -> set[str]:
    return {path.stem for path in (CONF / group).glob("*.yaml")}


def _parse(word: str) -> Override:
    try:
        return OverridesParser.create().parse_override(word)
    except HydraException as error:
        key, equals, value = word.partition("=")
        if not equals:
            raise SettingError(f'"{word}" is not of the form option=value.') from error
        raise SettingError(
            f"Cannot read {word}. Quote a value with accents, brackets or other signs twice: \"{key}='{value}'\""
        ) from error


def _values(override: Override) -> list[str]:
    return list(override.sweep_string_iterator()) if override.is_choice_sweep() else [str(override.value())]


def is_fixed(word: str) -> bool:
    """Whether a word gives one value, and not several to sweep."""
    return not _parse(word).is_sweep_override()


def as_text(words: list[str], option: str) -> list[str]:
    """Quotes the value of ``option``, which holds settings of its own, so that Hydra takes it as text."""

    def quoted(word: str) -> str:
        key, _, value = word.partition("=")
        if key != option or value == "null" or value.startswith(("'", '"')):
            return word
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"

    return list(map(quoted, words))


def with_own_study(words: list[str]) -> list[str]:
    """Makes ``study=<file>.yaml`` a choice like the built-in ones, from which its ``defaults`` can start."""
    for place, word in enumerate(words):
        key, _, value = word.partition("=")
        if key == "study" and (path := Path(value.strip("'\"")).expanduser()).suffix.lower() in (".yaml", ".yml"):
            try:
                content = OmegaConf.load(path)
            except (YAMLError, UnicodeError) as error:
                raise SettingError(f"{path} cannot be read as YAML in UTF-8: {describe(error)}") from error
            if not isinstance(content, DictConfig):
                raise SettingError(f"{path} is a list, and a study is a mapping of options.")
            ConfigStore.instance().store(OWN_STUDY, content, group="study")
            return [*words[:place], f"study={OWN_STUDY}", *words[place + 1 :]]
    return words


def check_words(name: str, words: Sequence[str], own_configs: bool = False) -> None:
    """Refuses unknown choices of a group, and makes a user's own model, given by import path, a choice."""
    for override in map(_parse, words):
        group = override.key_or_group
        if group not in GROUPS[name] or override.is_delete() or isinstance(override.value(), dict):
            continue
        choices = _options(group) | set(RECIPES if group == "preset" else ())
        for value in _values(override):
            if group == "model" and "." in value:
                ConfigStore.instance().store(value, {"name": value}, group="model")
            elif value not in choices and not own_configs and (group, value) != ("study", OWN_STUDY):
                more = {"model": ", or the import path of your own class", "study": ", or your own .yaml file"}
                raise unknown_choice(group, value, choices, more.get(group, ""))


@contextmanager
def in_our_words(name: str, words: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        first_line = str(error).strip().splitlines()[0]
        overrides = list(map(_parse, words))
        for override in overrides:
            key = override.key_or_group
            if first_line.startswith(f"Could not override '{key}'") and key not in (*GROUPS[name], *PLUGINS):
                chosen = [x for x in overrides if x.key_or_group in (*GROUPS[name], *PLUGINS)]
                groups = [f"{x.key_or_group}={_values(x)[0]}" for x in chosen]
                raise _unknown_option(key, _compose(name, groups)) from error
        if any(f"Could not find '{group}/" in first_line for group in PLUGINS):
            first_line += ". The joblib, submitit and optuna plugins come with: pip install '.[sweeps]' in a clone."
        if first_line.startswith("Ambiguous value"):
            first_line += ". Add -m to run each value, or quote the value twice if the comma belongs to it."
        raise SettingError(first_line) from error


def _unknown_option(key: str, config: DictConfig) -> SettingError:
    section = key.rpartition(".")[0]
    siblings = OmegaConf.select(config, section) if section else config
    if not isinstance(siblings, DictConfig):
        section, siblings = "", config
    names = sorted(f"{section}.{name!s}".lstrip(".") for name in siblings if name != "hydra")
    inner = [
        f"{top!s}.{name}"
        for top in config
        if top != "hydra" and isinstance(config[top], DictConfig)
        for name in config[top]
    ]
    hint = did_you_mean(key, [*names, *inner])
    return SettingError(f'Unknown option "{key}".{hint} Choose from: {", ".join(names)}.')
