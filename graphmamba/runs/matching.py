"""Chooses a model's width by its number of parameters."""

import warnings
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from graphmamba.errors import SettingError
from graphmamba.runs.settings import RunSettings

MAX_WIDTH = 4096
TOLERANCE = 0.1


def matched(settings: RunSettings, parameters_of: Callable[[RunSettings], int]) -> RunSettings:
    """The settings with the ``model.hidden_channels`` that comes nearest to ``match_parameters``."""
    goal, name = settings.match_parameters, settings.model["name"]
    assert goal is not None
    if "hidden_channels" not in settings.model:
        raise SettingError(f"match_parameters sets model.hidden_channels, which model={name} does not have.")

    def with_width(width: int) -> RunSettings:
        return settings.model_copy(update={"model": settings.model | {"hidden_channels": width}})

    @cache
    def count(width: int) -> int:
        return parameters_of(with_width(width))

    # Doubling first keeps every model that is built near the size that was asked for.
    step = top = settings.model.get("heads", 1)
    while count(top) < goal:
        top *= 2
        if top > MAX_WIDTH:
            raise SettingError(f"model={name} has fewer than match_parameters={goal} at any width up to {MAX_WIDTH}.")
    widths = range(step, top + 1, step)
    above = bisect_left(widths, goal, key=count)
    width = min(widths[max(above - 1, 0) : above + 1], key=lambda width: abs(count(width) - goal))
    if abs(count(width) - goal) > TOLERANCE * goal:
        warnings.warn(f"The nearest to match_parameters={goal} is {count(width)}, at width {width}.", stacklevel=1)
    return with_width(width)
