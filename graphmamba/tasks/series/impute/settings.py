"""The keys of a config that filling gaps reads."""

from typing import Literal

from pydantic import Field, PositiveInt

from graphmamba.tasks.series.settings import SeriesSettings


class ImputeSettings(SeriesSettings):
    name: Literal["impute"]
    steps: int = Field(ge=2, le=10_000)
    peers: int = Field(ge=1, le=32)
    hidden_share: float = Field(gt=0, lt=1)
    left_out: list[str | int] | None
    loss: Literal["mae", "mse"]
    batch_cells: PositiveInt
    readings_only: bool
    node_order: Literal["readings", "name"]
