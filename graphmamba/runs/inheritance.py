"""Turns the settings of an earlier run back into overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphmamba.errors import RunError, SettingError
from graphmamba.runs.config import parse_override, spelled
from graphmamba.runs.formats import read_description
from graphmamba.runs.identity import essentials, flatten
from graphmamba.tasks.registry import task_spec

GROUPS = ("dataset", "task", "model")


def _overrides(settings: Mapping[str, Any], given: Sequence[str]) -> list[str]:
    """Flat ``settings`` as overrides, and then ``given``, which win."""
    named = {item.partition("=")[0].lstrip("+") for item in given}
    groups = [
        f"{group}={settings[f'{group}.name']}" for group in GROUPS if f"{group}.name" in settings and group not in named
    ]
    values = [
        f"++{key}={spelled(value)}"
        for key, value in settings.items()
        if key not in named and not key.endswith(tuple(f"{group}.name" for group in GROUPS))
        if key.partition(".")[0] not in named & {"model"}
    ]
    return [*groups, *values, *given]


def overrides_of(config: Mapping[str, Any], given: Sequence[str]) -> list[str]:
    """Overrides that make a run like that of ``config``, from new weights."""
    return _overrides({key: value for key, value in essentials(config).items() if key != "init_from"}, given)


def with_inherited(overrides: list[str], reads_tables: bool = False) -> list[str]:
    """With ``init_from=<run>``, that model's own settings are the defaults, so that its weights fit."""
    places = [parse_override(item) for item in overrides if item.startswith("init_from=")]
    if not places or places[-1].value() is None:
        return overrides
    path = Path(str(places[-1].value())).expanduser()
    description = next((x for x in (path / "model.json", path / "model/model.json") if x.is_file()), None)
    if description is None:
        raise RunError(f"init_from={path} holds no saved model.")
    saved = read_description(description)
    name = saved.get("task", {}).get("name", "")
    if "." in name and "trust_code=true" not in map(str.lower, overrides):
        raise RunError(f"The model in {path} imports {name}. If you trust that code, add trust_code=true.")
    if other := [item for item in overrides if item.startswith("task=") and item != f"task={name}"]:
        raise SettingError(f"init_from was trained for task={name}, and not for {other[0]}.")
    reads_tables = reads_tables or "dataset=csv" in overrides
    dataset = {} if (inherited := task_spec(name).inherited) is None else inherited(saved, reads_tables)
    return _overrides(flatten({"task": saved["task"], "model": saved["model"], "dataset": dataset}), overrides)
