"""What a model that fills gaps keeps of its training data."""

from graphmamba.tasks.series.metadata import SeriesMetadata


class ImputeMetadata(SeriesMetadata):
    """Its ``lookback`` is the steps of a window, and it has no horizon.

    Attributes:
        coordinates: Two numbers for each node, or None for one without a place. Empty if no table gave any.
        on_earth: Whether they are latitude and longitude.
        listed: The places among ``nodes`` in the order of the tables that are written. Empty is their own order.
        directions: ``[nodes][targets]``: 1 for a running total, -1 for a series that never rose, and else 0.
        blend: For each target, the rule that takes a share of the network's place, and that share. Empty is none.
        ratios: ``[kinds][targets]``: the median and the spread, on validation, of the logarithm of an error's
            scale over the nearby errors. Empty leaves the scales as they are.
    """

    coordinates: list[list[float] | None] = []
    on_earth: bool = False
    listed: list[int] = []
    directions: list[list[int]] = []
    blend: list[tuple[str, float]] = []
    ratios: list[list[tuple[float, float]]] = []
