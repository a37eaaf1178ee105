"""What makes two runs the same run."""

import hashlib
import json
from collections.abc import Mapping
from functools import reduce
from typing import Any

# These say where a run is kept and how it is shown. They change none of its numbers.
INCIDENTAL = (
    "run_dir",
    "resume",
    "overwrite",
    "plot",
    "trust_code",
    "logger.",
    "applied_preset",
    "overrides",
    "trainer.progress_bar",
    "trainer.checkpoint_seconds",
)
ACCELERATOR = "trainer.accelerator"


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The config with keys as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of ``flatten``."""
    config: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        reduce(lambda outer, inner: outer.setdefault(inner, {}), sections, config)[name] = value
    return config


def essentials(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that can change a run's numbers. ``auto`` counts as ``cpu``, which it may well be."""
    flat = {key: value for key, value in flatten(config).items() if not key.startswith(INCIDENTAL)}
    if flat.get("trainer.devices") == flat.get("trainer.num_machines") == 1:
        flat.pop("trainer.split_batches", None)
    return flat | {ACCELERATOR: "cpu"} if flat.get(ACCELERATOR) == "auto" else flat


def identity(config: Mapping[str, Any]) -> str:
    """Settings that are null do not count, so a new option that starts as null renames no run."""
    given = {key: value for key, value in essentials(config).items() if value is not None}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:12]
