"""What a forecaster keeps of its training and its validation, beside its weights."""

from graphmamba.tasks.series.forecast.rules import Rule
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.validation import Settings


class Blend(Settings):
    """A simple rule's part in the forecast: ``network + share·(rule − network)``.

    Attributes:
        name: The name under which a run prints the rule.
        rule: None for ``last_value`` and ``seasonal``, which every forecaster can compute.
        share: 1 serves the rule alone.
        reach: ``[nodes][targets]``, the most that the difference counts; None is no limit. It is the largest that
            validation saw. A rule that won there may still know nothing of a new level, which the network follows.
        new_nodes: Whether it also serves nodes that validation did not see, for which it has no limit.
    """

    name: str
    rule: Rule | None
    share: float
    reach: list[list[float]] | None = None
    new_nodes: bool = False


class ForecastMetadata(SeriesMetadata):
    """What forecasts need beyond that of any series.

    Attributes:
        intermittent: ``[nodes][targets]``, or empty for none: the series that are often zero, and so are forecast by
            their mean.
        blends: The rules that validation found better than the network, each for other series.
        trained_until: The last time whose errors the training has made small. Intervals follow only later errors.
    """

    intermittent: list[list[bool]] = []
    blends: tuple[Blend, ...] = ()
    trained_until: str | float | None = None
