"""The keys of a config that a forecast reads."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from graphmamba.tasks.series.edges import EdgeRules
from graphmamba.tasks.series.stated_bounds import StatedBounds
from graphmamba.validation import Settings


class ForecastSettings(Settings):
    name: Literal["forecast"]
    steps: PositiveInt | None
    serving: Literal["window", "state"]
    anchor: Literal["auto", "profiles", "last_value", "seasonal", "ridge", "none"]
    calendar: bool
    node_embedding: NonNegativeInt
    time_embedding: NonNegativeInt
    scale: Literal["node", "global"]
    loss: Literal["auto", "mae", "mse"]
    batch_size: PositiveInt | None
    batches_per_epoch: PositiveInt | None
    max_val_windows: PositiveInt
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] | None = Field(max_length=99)
    robust: bool
    bounds: StatedBounds
    seasons: list[Annotated[int, Field(ge=2)]] | None = Field(max_length=4)
    cycles: list[Annotated[int, Field(ge=1, le=1000)]] | None
    faults: float | None = Field(ge=0, lt=1)
    disturbed: float = Field(ge=0, le=1)
    season_blocks: Literal["model", "small"]
    adaptation: float = Field(ge=0, le=2)
    blend: bool | None


class Protocol(EdgeRules):
    """The keys of a data set's config that say what is forecast, how it is scored, and how edges are made."""

    lookback: PositiveInt
    horizon: PositiveInt
    mape: bool
    val_start: str | float | None = None
    test_start: str | float | None = None
