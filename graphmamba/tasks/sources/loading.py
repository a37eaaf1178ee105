"""Calls a loader with a config's options."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from typing import Any

from data_pipelines.errors import did_you_mean
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError
from graphmamba.validation import call_with

USERS_TABLES = ("csv", "python", "events", "graph_csv", "smiles", "recordings")
Stage = Callable[..., Any]
Loader = Stage | tuple[Stage, ...]
"""A function, or several in turn, of which the later ones get the result so far as ``data``."""


def split_format(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that say how a table is written, and the others."""
    names = {field.name for field in fields(TableFormat)}
    return {k: x for k, x in options.items() if k in names}, {k: x for k, x in options.items() if k not in names}


def saved_format(dataset: Mapping[str, Any]) -> dict[str, Any]:
    """How a model is to read tables."""
    return {field.name: dataset.get(field.name) for field in fields(TableFormat)}


def load_with(
    loader: Loader, config: Mapping[str, Any], given: Mapping[str, Any], others: Collection[str], start: Any = None
) -> Any:
    """Each stage gets the keys that it names. Any other key that is set is refused, unless it is among ``others``.

    ``given`` holds the objects that ``fit`` was called with, under the keys of the files that they stand for.
    ``start`` is the metadata of the model that training starts from.
    """
    stages = loader if isinstance(loader, tuple) else (loader,)
    named = [inspect.signature(stage).parameters for stage in stages]
    reading, options = split_format({k: x for k, x in config["dataset"].items() if k != "name" and k not in given})
    usable = set(others).union(*named)
    for key in [*given, *(key for key, value in options.items() if value is not None and value is not False)]:
        if key not in usable:
            raise SettingError(
                f"dataset.{key} has no use with dataset={config['dataset']['name']} and task={config['task']['name']}."
                + (did_you_mean(key, usable) or " Leave it out.")
            )
    known = {"seed": config["seed"], "format": call_with(TableFormat, reading, "dataset"), **given}
    # A user's own loader may have a config key of either name.
    regression = {"regression": True, "classification": False}.get(config.get("task", {}).get("objective"))
    ours = {"regression": regression, "start": start, "init_from": config.get("init_from")}
    known |= {} if "." in config.get("task", {}).get("name", "") else ours
    for stage, names in zip(stages, named, strict=True):
        known["data"] = call_with(stage, {key: x for key, x in options.items() if key in names}, "dataset", **known)
    return known["data"]
