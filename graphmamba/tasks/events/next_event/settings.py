"""The ``task`` section of the config."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from graphmamba.tasks.events.continuous.metadata import NetworkSettings


class NextEventSettings(NetworkSettings):
    name: Literal["next_event"]
    select_by: Literal["average_precision", "auroc", "mrr"]
    negatives: int = Field(ge=1, le=1000)
    historical_weight: NonNegativeFloat
    new_pair_weight: PositiveFloat
    ranking_weight: NonNegativeFloat
    max_queries: PositiveInt | None
    max_val_queries: PositiveInt
    calibrate: bool | None
