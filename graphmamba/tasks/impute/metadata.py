"""What a model that fills gaps keeps of its training data."""

from graphmamba.tasks.series.metadata import SeriesMetadata


class ImputeMetadata(SeriesMetadata):
    """Its ``lookback`` is the steps of a window, and it has no horizon.

    Attributes:
        coordinates: Two numbers for each node, or None for one without a place. Empty if no table gave any.
        on_earth: Whether they are latitude and longitude.
    """

    coordinates: list[list[float] | None] = []
    on_earth: bool = False
