"""Refuses a setting that the user typed and that cannot change the run."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from graphmamba.errors import SettingError
from graphmamba.runs.config import is_fixed
from graphmamba.runs.identity import flatten
from graphmamba.tasks.unused_keys import UNREAD_TABLES, unused_keys

DECIDING = ("model", "task", "dataset", "preset", "match_parameters")


def refuse_unused(config: Mapping[str, Any], overrides: Sequence[str], given: Mapping[str, Any]) -> None:
    """``overrides`` are the user's own, and may be a sweep's. ``given`` holds the objects that ``fit`` was given.

    A sweep's jobs share their settings, so one that sweeps other choices may set a key for only some of its jobs.
    """
    typed = {item.partition("=")[0].lstrip("+"): item for item in overrides if "=" in item}
    unused, values = unused_keys(config), flatten(config)
    if any(key.startswith(DECIDING) and key not in unused and not is_fixed(item) for key, item in typed.items()):
        return
    for key, item in typed.items():
        if key in unused and values.get(key) is not None:
            raise SettingError(f"{item} has no effect with {unused[key]}. Leave it out.")
    name, dataset = config["model"]["name"], config["dataset"]
    tables = UNREAD_TABLES.get(config["task"]["name"], {}).get(name, ()) if "series" in dataset else ()
    if unread := [table for table in tables if table in given or dataset.get(table)]:
        warnings.warn(f"model={name} is a baseline that does not read {' or '.join(unread)}.", stacklevel=1)
