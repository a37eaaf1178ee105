"""The checked form of a training config, and a run's identity."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from graphmamba.tasks.task import OptimizerSettings
from graphmamba.validation import Settings

# These say where a run is kept and how it is shown. They change none of its numbers.
INCIDENTAL = (
    "run_dir",
    "resume",
    "overwrite",
    "logger.",
    "applied_preset",
    "trainer.progress_bar",
    "trainer.checkpoint_seconds",
)


class TrainerSettings(Settings):
    max_epochs: PositiveInt
    patience: PositiveInt | None
    gradient_clip: PositiveFloat | None
    accelerator: Literal["cpu", "gpu"]
    devices: PositiveInt
    num_machines: PositiveInt
    precision: Literal["32-true", "bf16-mixed"]
    threads: PositiveInt | None
    progress_bar: bool
    checkpoint_seconds: NonNegativeFloat

    @property
    def processes(self) -> int:
        return self.devices * self.num_machines


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"]
    project: str = "graphmamba"
    entity: str | None = None
    group: str | None = None
    offline: bool = False


class RunSettings(Settings):
    seed: int = Field(ge=0, lt=1 << 32)
    run_dir: str | int | None
    resume: bool
    overwrite: bool
    test: bool
    applied_preset: str | None
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    logger: LoggerSettings
    task: dict[str, Any]
    dataset: dict[str, Any]
    model: dict[str, Any]


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The config with keys as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def essentials(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not key.startswith(INCIDENTAL)}


def identity(config: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(essentials(config), sort_keys=True).encode()).hexdigest()[:12]
