"""The keywords of ``fit`` and ``build``. Each but the tables stands for the config key of its name."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypedDict

from data_pipelines.errors import did_you_mean
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.runs.config import GROUPS, spelled


class Tables(TypedDict, total=False):
    edges: Source | None
    known: Source | Sequence[Source] | None
    past: Source | Sequence[Source] | None
    nodes: Source | None
    labels: Source | None
    splits: Any


class RunKeys(TypedDict, total=False):
    run_dir: str | Path | None
    model: str
    preset: str
    seed: int
    resume: bool
    overwrite: bool
    test: bool
    plot: bool
    refit: bool
    init_from: str | Path | None
    trust_code: bool


class DatasetKeys(TypedDict, total=False):
    horizon: int
    lookback: int
    targets: str | Sequence[str] | None
    label: str | Sequence[str] | None
    features: str | Sequence[str] | None
    val_start: str | float | date | None
    test_start: str | float | date | None
    time_column: str | int | Sequence[str] | None
    node_column: str | int | Sequence[str] | None
    step: str | float | None
    step_rule: Literal["mean", "sum", "last"] | None
    timezone: str | None
    period: str | float | None
    missing_values: Sequence[float] | None


class TaskKeys(TypedDict, total=False):
    quantiles: Sequence[float] | None
    seasons: Sequence[int] | None
    bounds: Literal["auto"] | Sequence[float | None] | None
    objective: Literal["classification", "regression"] | None
    batch_size: int | None


class ModelKeys(TypedDict, total=False):
    hidden_channels: int
    num_layers: int
    history: str
    update: str
    aggr: str
    residual: str
    num_hops: int
    dropout: float
    d_state: int


class OptimizerKeys(TypedDict, total=False):
    lr: float
    weight_decay: float


class TrainerKeys(TypedDict, total=False):
    max_epochs: int
    patience: int | None
    accelerator: Literal["auto", "cpu", "gpu"]
    progress_bar: bool


class Keywords(Tables, RunKeys, DatasetKeys, TaskKeys, ModelKeys, OptimizerKeys, TrainerKeys, total=False):
    """All of them, but for ``task`` and ``dataset``, which decide the type of the result."""


SECTIONS = {
    "": RunKeys,
    "dataset.": DatasetKeys,
    "task.": TaskKeys,
    "model.": ModelKeys,
    "optimizer.": OptimizerKeys,
    "trainer.": TrainerKeys,
}
KEYS = {"task": "task", "dataset": "dataset"} | {
    name: prefix + name for prefix, section in SECTIONS.items() for name in section.__annotations__
}


def split_keywords(settings: Sequence[str], keywords: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """``settings`` and the keywords as overrides, and the tables that were given."""
    overrides, tables = list(settings), {}
    typed = {item.partition("=")[0].lstrip("+~") for item in settings}
    for name, value in keywords.items():
        if name in Tables.__annotations__:
            tables[name] = value
        elif name not in KEYS:
            hint = did_you_mean(name, [*KEYS, *Tables.__annotations__])
            raise TypeError(f'There is no keyword {name}.{hint} Any config key can be given as "key=value".')
        elif value is None and name in ("task", "dataset", "run_dir", "init_from"):
            continue
        elif KEYS[name] in typed:
            raise SettingError(f"{KEYS[name]} is set twice, as a string and as the keyword {name}. Leave one out.")
        else:
            overrides.append(f"{KEYS[name]}={value if name in GROUPS['train'] else spelled(value)}")
    return overrides, {name: table for name, table in tables.items() if table is not None}
