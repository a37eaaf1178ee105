"""The keys of a config that a forecast reads."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from graphmamba.validation import Settings


class ForecastSettings(Settings):
    name: Literal["forecast"]
    steps: PositiveInt | None
    serving: Literal["window", "state"]
    anchor: Literal["last_value", "seasonal", "ridge", "none"]
    calendar: bool
    node_embedding: NonNegativeInt
    time_embedding: NonNegativeInt
    scale: Literal["node", "global"]
    loss: Literal["mae", "mse"]
    batch_size: PositiveInt
    batches_per_epoch: PositiveInt
    max_val_windows: PositiveInt
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] | None = Field(None, max_length=99)


class Protocol(Settings):
    """The keys of a data set's config that say what is forecast, how it is scored, and how edges are made."""

    lookback: PositiveInt
    horizon: PositiveInt
    mape: bool
    val_start: str | float | None = None
    test_start: str | float | None = None
    neighbours: PositiveInt | None = None
    radius: PositiveFloat | None = None
    correlation: float | None = Field(None, gt=0, le=1)
