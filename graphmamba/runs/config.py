"""From command-line overrides to a plain config, through Hydra, with its errors made clear."""

import json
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

from data_pipelines.errors import did_you_mean
from graphmamba.errors import SettingError, unknown_choice
from graphmamba.runs.model_defaults import store_model_defaults
from graphmamba.tasks.registry import task_spec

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
OR_YOUR_OWN = {
    "model": ", or the import path of your own class",
    "task": ", or the import path of your own TaskSpec",
    "study": ", or your own .yaml file",
}


def plain(config: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def resolve(config: DictConfig, hydra: Any) -> dict[str, Any]:
    """A training config as plain values, with the preset that went into it and the keys that were set."""
    preset = hydra.runtime.choices.get("preset") or ""
    kind, _, name = preset.rpartition("/")
    if kind in RECIPES and name not in _options(f"preset/{kind}"):
        others = ", ".join(sorted(_options(f"preset/{kind}")))
        raise SettingError(f"There is no preset={kind} for {name}. There is for: {others}.")
    applied = kind in RECIPES or preset in _options("preset") - {"none"}
    typed = OmegaConf.to_container(hydra.overrides.task) or ()  # unresolved, because a recipe holds ${dataset}
    keys = sorted({str(item).partition("=")[0].lstrip("+~") for item in typed})
    return plain(config) | {"applied_preset": preset if applied else None, "overrides": keys}


def with_recipes(overrides: Sequence[str]) -> list[str]:
    """Spells ``preset=best`` out as ``best/<dataset>_<task>_<model>``, which Hydra fills in for each run."""
    recipe = re.compile(rf"(?<=[=,])({'|'.join(RECIPES)})(?=,|$)")
    return [recipe.sub(r"\1/${dataset}_${task}_${model}", x) if x.startswith("preset=") else x for x in overrides]


def compose_training(overrides: Sequence[str]) -> dict[str, Any]:
    """The config that ``python -m graphmamba.train`` makes of these overrides."""
    check_overrides("train", overrides)
    overrides = with_recipes(overrides)
    with with_clear_errors("train", overrides):
        config = _compose("train", overrides)
        return resolve(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]), config.hydra)


def _compose(name: str, overrides: Sequence[str]) -> DictConfig:
    # The caller may be a Hydra application itself.
    theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return compose(name, list(overrides), return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = theirs


def _options(group: str) -> set[str]:
    return {path.stem for path in (CONF / group).glob("*.yaml")}


def parse_override(item: str) -> Override:
    try:
        return OverridesParser.create().parse_override(item)
    except HydraException as error:
        key, equals, value = item.partition("=")
        if not equals:
            raise SettingError(f'"{item}" is not of the form option=value.') from error
        raise SettingError(
            f"Cannot read {item}. Quote a value with accents, brackets or other signs twice: \"{key}='{value}'\""
        ) from error


def spelled(value: Any) -> str:
    """A Python value as an override spells it. Text stays text, also where it looks like an interpolation."""
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(spelled, value))}]"
    if hasattr(value, "tolist"):  # of NumPy, pandas or torch
        return spelled(value.tolist())
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value))
    return QuotedString(text, Quote.single).with_quotes()


def _values(override: Override) -> list[str]:
    return list(override.sweep_string_iterator()) if override.is_choice_sweep() else [str(override.value())]


def is_fixed(item: str) -> bool:
    """Whether an override gives one value, and not several to sweep."""
    return not parse_override(item).is_sweep_override()


def check_overrides(name: str, overrides: Sequence[str], own_configs: bool = False) -> None:
    """Refuses unknown choices of a group, and makes a user's own model or task, given by import path, a choice."""
    own_datasets: set[str] = set()
    parsed = sorted(map(parse_override, overrides), key=lambda x: x.key_or_group != "task")
    for override in parsed:
        group = override.key_or_group
        if group not in GROUPS[name] or override.is_delete() or isinstance(override.value(), dict):
            continue
        choices = _options(group) | set(RECIPES if group == "preset" else ())
        for value in _values(override):
            if group == "model" and "." in value:
                ConfigStore.instance().store(value, {"name": value}, group="model")
            elif group == "task" and "." in value:
                own = task_spec(value)
                keys = {key: None if x.is_required() else x.default for key, x in own.settings.model_fields.items()}
                ConfigStore.instance().store(value, keys | {"name": value}, group="task")
                for dataset in own.datasets.keys() - _options("dataset"):
                    ConfigStore.instance().store(dataset, {"name": dataset}, group="dataset")
                    own_datasets.add(dataset)
                if (
                    not own_configs
                    and own.datasets.keys() <= own_datasets
                    and all(x.key_or_group != "dataset" for x in parsed)
                ):
                    raise SettingError(f"task={value} needs a dataset. Choose from: {', '.join(own.datasets)}.")
            elif group == "dataset" and value in own_datasets:
                continue
            elif value not in choices and not own_configs and (group, value) != ("study", OWN_STUDY):
                choices |= own_datasets if group == "dataset" else set()
                raise unknown_choice(group, value, choices, OR_YOUR_OWN.get(group, ""))
    if name == "train":
        store_model_defaults()  # last, because it imports torch


@contextmanager
def with_clear_errors(name: str, overrides: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        first_line = str(error).strip().splitlines()[0]
        parsed = list(map(parse_override, overrides))
        for override in parsed:
            key = override.key_or_group
            if first_line.startswith(f"Could not override '{key}'") and key not in (*GROUPS[name], *PLUGINS):
                chosen = [x for x in parsed if x.key_or_group in (*GROUPS[name], *PLUGINS)]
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
    if section in ("dataset", "model") and set(siblings) == {"name"} and siblings.name not in _options(section):
        return SettingError(f'No config file lists "{key}". To pass it to your own code, write +{key}=<value>.')
    names = sorted(f"{section}.{name!s}".lstrip(".") for name in siblings if name != "hydra")
    if key in names:
        return SettingError(f'"{key}" is not an option of every choice in this sweep. Run those choices apart.')
    inner = [
        f"{top!s}.{name}"
        for top in config
        if top != "hydra" and isinstance(config[top], DictConfig)
        for name in config[top]
    ]
    hint = did_you_mean(key, [*names, *inner])
    return SettingError(f'Unknown option "{key}".{hint} Choose from: {", ".join(names)}.')
