"""The key ``task.bounds``, which forecasts and gaps share."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field


def _in_order(bounds: Any) -> Any:
    if isinstance(bounds, list) and None not in bounds and bounds[0] >= bounds[1]:
        raise ValueError("must be [lowest, highest]")
    return bounds


StatedBounds = Annotated[
    Literal["auto"] | Annotated[list[float | None], Field(min_length=2, max_length=2)] | None, AfterValidator(_in_order)
]
