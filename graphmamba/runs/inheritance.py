"""Turns the settings of an earlier run back into words of the command line."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from graphmamba.errors import RunError, SettingError
from graphmamba.runs.files import read_json
from graphmamba.runs.identity import essentials, flatten

GROUPS = ("dataset", "task", "model")


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    return QuotedString(value, Quote.single).with_quotes() if isinstance(value, str) else json.dumps(value)


def _words(settings: Mapping[str, Any], given: Sequence[str]) -> list[str]:
    """Flat ``settings`` as words, and then ``given``, which win."""
    named = {word.partition("=")[0].lstrip("+") for word in given}
    groups = [
        f"{group}={settings[f'{group}.name']}" for group in GROUPS if f"{group}.name" in settings and group not in named
    ]
    values = [
        f"++{key}={_spelled(value)}"
        for key, value in settings.items()
        if key not in named and not key.endswith(tuple(f"{group}.name" for group in GROUPS))
        if key.partition(".")[0] not in named & {"model"}
    ]
    return [*groups, *values, *given]


def words_of(config: Mapping[str, Any], given: Sequence[str]) -> list[str]:
    """Words that make a run like that of ``config``, from new weights."""
    return _words({key: value for key, value in essentials(config).items() if key != "init_from"}, given)


def with_inherited(words: list[str]) -> list[str]:
    """With ``init_from=<run>``, that model's own settings are the defaults, so that its weights fit."""
    places = [word.partition("=")[2].strip("'\"") for word in words if word.startswith("init_from=")]
    if not places or places[-1] == "null":
        return words
    path = Path(places[-1]).expanduser()
    description = next((x for x in (path / "model.json", path / "model/model.json") if x.is_file()), None)
    if description is None:
        raise RunError(f"init_from={path} holds no saved model.")
    saved = read_json(description)
    if saved.get("task", {}).get("name") != "forecast":
        raise SettingError(f"init_from goes on from a forecaster, and {path} is none.")
    dataset = {key: saved["data"][key] for key in ("lookback", "horizon")}
    if "dataset=csv" in words:
        dataset |= {key: value for key, value in saved["reading"].items() if value is not None}
        dataset["targets"] = saved["data"]["variables"][: saved["data"]["num_targets"]]
    return _words(flatten({"task": saved["task"], "model": saved["model"], "dataset": dataset}), words)
