"""The keys of a config that the tasks on a series share."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from graphmamba.validation import Settings, parse


def _in_order(bounds: Any) -> Any:
    if isinstance(bounds, list) and None not in bounds and bounds[0] >= bounds[1]:
        raise ValueError("must be [lowest, highest]")
    return bounds


StatedBounds = Annotated[
    Literal["auto"] | Annotated[list[float | None], Field(min_length=2, max_length=2)] | None, AfterValidator(_in_order)
]


class SeriesSettings(Settings):
    """Of the ``task`` section."""

    seasons: list[Annotated[int, Field(ge=2)]] | None = Field(max_length=4)
    node_embedding: NonNegativeInt
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] | None = Field(max_length=99)
    bounds: StatedBounds
    batches_per_epoch: PositiveInt | None

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value that ``bounds`` states; infinite where it states none."""
        low, high = self.bounds if isinstance(self.bounds, list) else (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high


class Protocol(Settings):
    """Of the ``dataset`` section: how a series is split, and how its edges are made. A benchmark may have none."""

    val_start: str | float | None = None
    test_start: str | float | None = None
    neighbours: PositiveInt | None = None
    radius: PositiveFloat | None = None
    correlation: float | None = Field(default=None, gt=0, le=1)

    @classmethod
    def of(cls, dataset: Mapping[str, Any]) -> Self:
        return parse(cls, {key: value for key, value in dataset.items() if key in cls.model_fields}, "dataset")

    @property
    def derives_edges(self) -> bool:
        return bool(self.neighbours or self.radius or self.correlation)


FORECAST_KEYS = ("lookback", "horizon", "mape")  # The config of every series has these, whatever the task.
