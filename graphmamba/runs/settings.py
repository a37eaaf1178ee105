"""The checked form of a training config."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from graphmamba.runs.tracking import LoggerSettings
from graphmamba.tasks.training.ablation import Kind
from graphmamba.tasks.training.task import OptimizerSettings
from graphmamba.validation import Settings


class TrainerSettings(Settings):
    max_epochs: PositiveInt
    patience: PositiveInt | None
    gradient_clip: PositiveFloat | None
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt
    num_machines: PositiveInt
    split_batches: bool
    precision: Literal["32-true", "bf16-mixed"]
    threads: PositiveInt | None
    progress_bar: bool
    checkpoint_seconds: NonNegativeFloat

    @property
    def processes(self) -> int:
        return self.devices * self.num_machines


class RunSettings(Settings):
    seed: int = Field(ge=0, lt=1 << 32)
    run_dir: str | int | None
    resume: bool
    overwrite: bool
    test: bool
    plot: bool
    match_parameters: int | None = Field(gt=0, le=10**9)
    ablate_edges: Kind | None
    refit: bool
    init_from: str | int | None
    trust_code: bool
    applied_preset: str | None
    overrides: list[str] | None
    optimizer: OptimizerSettings
    trainer: TrainerSettings
    logger: LoggerSettings
    task: dict[str, Any]
    dataset: dict[str, Any]
    model: dict[str, Any]
