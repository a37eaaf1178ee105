"""A run resumes with the settings that it recorded, whatever the defaults have become since."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import Any

from graphmamba.files import FORMER_PICTURES, read_json
from graphmamba.runs.identity import essentials

# What run.json did not hold before format 3.
BEFORE_FORMAT_3: dict[str, Any] = {
    "overrides": None,
    "pictures": FORMER_PICTURES,
    "metrics": [
        *([name, True] for name in ("accuracy", "auroc", "average_precision", "mrr", "hits_at_10")),
        *([name, False] for name in ("loss", "mae", "rmse", "mse", "mape", "width", "pinball")),
    ],
}
# The defaults of formats 1 and 2 that have changed since. Later runs record which keys were set, and need no entry.
FORMER_DEFAULTS: dict[str, list[Any]] = {
    "task.anchor": ["last_value"],
    "task.batch_size": [4],
    "task.loss": ["mae"],
    "task.batches_per_epoch": [50],
    "task.select_by": ["accuracy"],
}
# The same for the files of conf/model_on_task and conf/preset, by their names.
_LOSLOOP = {
    "task.steps": 6,
    "task.batches_per_epoch": 100,
    "model.hidden_channels": 48,
    "model.d_state": 4,
    "model.aggr": "gcn",
    "model.residual": "res",
    "optimizer.lr": 0.01,
}
FORMER_RECIPES: dict[str, dict[str, Any]] = {
    "node_graphmamba": {"model.self_path": False, "model.input_dropout": 0.0, "optimizer.update_lr": None},
    "graph_graphmamba": {
        "model.history": "hops",
        "model.num_layers": 2,
        "model.aggr": "gcn",
        "model.residual": "sdf",
        "model.aggr_norm": None,
        "model.dropout": 0.0,
        "model.aggr_dropout": None,
        "model.input_relu": True,
        "model.zero_init": False,
        "model.d_state": 8,
        "model.d_conv": 4,
        "optimizer.update_lr": None,
    },
    "forecast_graphmamba": {
        "model.num_layers": 2,
        "optimizer.name": "adam",
        "optimizer.lr": 0.005,
        "optimizer.weight_decay": 0.0,
        "optimizer.final_lr_ratio": 0.05,
        "trainer.max_epochs": 15,
        "trainer.gradient_clip": 5.0,
    },
    "losloop_forecast_graphmamba": _LOSLOOP
    | {"model.head_blocks": 1, "model.head_dropout": 0.15, "optimizer.final_lr_ratio": 0.03, "trainer.max_epochs": 14},
    "best/losloop_forecast_graphmamba": _LOSLOOP
    | {"model.head_blocks": 2, "model.head_dropout": 0.2, "optimizer.final_lr_ratio": 0.02, "trainer.max_epochs": 22},
}
BEFORE_FORMAT_4: dict[str, Any] = {"inputs": [], "started_in": None}
NEVER_A_DEFAULT = ("seed", "dataset.name", "task.name", "model.name")


def read_record(path: Path) -> dict[str, Any]:
    """A ``run.json`` of any format, in today's."""
    return BEFORE_FORMAT_3 | BEFORE_FORMAT_4 | read_json(path)


def comparable(hashes: dict[str, str], protocol: str, record: Mapping[str, Any]) -> dict[str, str]:
    """Those of the data's ``hashes`` that an unfinished run must have recorded too.

    Up to format 3 they covered features as the reader had clamped them, which it no longer does. Such a run goes on if
    its targets and its split are the same.
    """
    if record["format"] > 3 or record.get("protocol") != protocol or record.get("data") == hashes["data"]:
        return hashes
    warnings.warn(
        "The inputs differ from those that the run began with, either in the files or in how they are now read. Its "
        "targets and its split are the same, so it goes on.",
        stacklevel=1,
    )
    return {}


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
    """Whether the recorded run differs from ``config`` in its defaults alone."""
    then, changed = record["settings"], changed_defaults(config, record)
    if record["overrides"] is None:
        recipes = f"{then.get('task.name')}_{then.get('model.name')}", record["preset"]
        former = {key: [x] for name in recipes for key, x in FORMER_RECIPES.get(name, {}).items()}
        changed = {
            key: x for key, x in changed.items() if key not in then or x in (FORMER_DEFAULTS | former).get(key, ())
        }
    now = essentials(config) | changed
    return all(then.get(key) == now.get(key) for key in then | now)


def as_recorded(config: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """``config`` with the run's own defaults. A key that came later is left out, which means the old behaviour."""
    config = deepcopy(config)
    for key, value in changed_defaults(config, record).items():
        *sections, name = key.split(".")
        section = reduce(lambda outer, inner: outer.setdefault(inner, {}), sections, config)
        if key in record["settings"]:
            section[name] = value
        else:
            del section[name]
    return config
