"""The keys of a config that filling gaps reads."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from graphmamba.tasks.series.edges import EdgeRules
from graphmamba.tasks.series.stated_bounds import StatedBounds
from graphmamba.validation import Settings


class ImputeSettings(Settings):
    name: Literal["impute"]
    steps: int = Field(ge=2, le=10_000)
    seasons: list[Annotated[int, Field(ge=2)]] | None = Field(max_length=4)
    peers: int = Field(ge=1, le=32)
    node_embedding: NonNegativeInt
    hidden_share: float = Field(gt=0, lt=1)
    left_out: list[str | int] | None
    loss: Literal["mae", "mse"]
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] | None = Field(max_length=99)
    batch_cells: PositiveInt
    batches_per_epoch: PositiveInt | None
    readings_only: bool
    bounds: StatedBounds
    node_order: Literal["readings", "name"]


class Protocol(EdgeRules):
    """The keys of a data set's config that say how it is split, and how edges are made."""

    val_start: str | float | None = None
    test_start: str | float | None = None
    # A data set's config has these for forecasting.
    lookback: Any = None
    horizon: Any = None
    mape: Any = None
