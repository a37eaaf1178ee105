"""A run resumes with the settings that it recorded, whatever the defaults have become since."""

from collections.abc import Mapping
from typing import Any

from graphmamba.runs.identity import essentials, flatten, nested

NEVER_A_DEFAULT = ("seed", "dataset.name", "task.name", "model.name")


def changed_defaults(config: Mapping[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded values of the keys that differ from ``config`` although neither command set them.

    A key that the run did not record has None. Runs of another seed, data set, task, model or recipe share nothing.
    """
    then, now = record["settings"], essentials(config)
    chosen = {*(record["overrides"] or ()), *(config.get("overrides") or ())}
    other_recipe = record["preset"] != config["applied_preset"] and ("preset" in chosen or "/" in str(record["preset"]))
    if other_recipe or any(then.get(key) != now[key] for key in NEVER_A_DEFAULT):
        return {}
    return {key: then.get(key) for key in then | now if then.get(key) != now.get(key) and key not in chosen}


def is_same_command(config: Mapping[str, Any], record: Mapping[str, Any]) -> bool:
    """Whether the recorded run differs from ``config`` in its defaults alone.

    If the record does not say which keys were set, any of them may have been.
    """
    then, now = record["settings"], essentials(config)
    if record["overrides"] is not None:
        now |= changed_defaults(config, record)
    return all(then.get(key) == now.get(key) for key in then | now)


def as_recorded(config: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """``config`` with the run's own defaults, and without the keys that a user's own class has gained since."""
    changed = changed_defaults(config, record)
    gained = changed.keys() - record["settings"].keys()
    return nested({key: value for key, value in (flatten(config) | changed).items() if key not in gained})
