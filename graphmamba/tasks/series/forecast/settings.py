"""The keys of a config that a forecast reads."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from graphmamba.tasks.series.settings import Protocol, SeriesSettings


class ForecastSettings(SeriesSettings):
    name: Literal["forecast"]
    steps: PositiveInt | None
    serving: Literal["window", "state"]
    anchor: Literal["auto", "profiles", "last_value", "seasonal", "ridge", "none"]
    calendar: bool
    time_embedding: NonNegativeInt
    scale: Literal["node", "global"]
    loss: Literal["auto", "mae", "mse"]
    batch_size: PositiveInt | None
    max_val_windows: PositiveInt
    robust: bool
    cycles: list[Annotated[int, Field(ge=1, le=1000)]] | None
    faults: float | None = Field(ge=0, lt=1)
    disturbed: float = Field(ge=0, le=1)
    season_blocks: Literal["model", "small"]
    adaptation: float = Field(ge=0, le=2)
    blend: bool | None


class ForecastProtocol(Protocol):
    """Also what is forecast, and how it is scored."""

    lookback: PositiveInt
    horizon: PositiveInt
    mape: bool
