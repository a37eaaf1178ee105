"""Simple ways to fill a gap. Each gives ``z`` ``[nodes, targets, steps]``, and interpolates where it has nothing."""

from collections.abc import Callable

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.cues import Linear
from graphmamba.tasks.series.impute.departures import Departures
from graphmamba.tasks.series.impute.readings import Brackets, Readings
from graphmamba.tasks.series.impute.sensors import LEVELS, Sensors


def _interpolation(readings: Readings, sensors: Sensors, used: int) -> Tensor:
    values = readings.values[:, : sensors.targets]
    return sensors.scaled(Brackets.of(~values.isnan(), readings.position).interpolated(values))


def _seasonal(readings: Readings, sensors: Sensors, used: int) -> Tensor:
    z = sensors.encoded(readings.values[:, : sensors.targets])
    profiles = readings.profiles(z)
    return profiles[-1][0].where(profiles[0][1] > 0, torch.nan) if profiles else torch.zeros_like(z)


def _neighbours(readings: Readings, sensors: Sensors, used: int) -> Tensor:
    return sensors.around(sensors.encoded(readings.values[:, : sensors.targets]))[0]


def _ridge(readings: Readings, sensors: Sensors, used: int) -> Tensor:
    z = sensors.regressed(LEVELS, sensors.encoded(readings.values), None, used)[0]
    return z.where(~z.isnan(), _neighbours(readings, sensors, used))


SIMPLE: dict[str, Callable[[Readings, Sensors, int], Tensor]] = {
    "interpolation": _interpolation,
    "seasonal": _seasonal,
    "neighbours": _neighbours,
    "ridge": _ridge,
}
RULES = (*SIMPLE, "autoregression")


def by_rule(name: str, readings: Readings, departures: Departures, sensors: Sensors, used: int) -> Tensor:
    """By one of ``SIMPLE``. A node without any reading gets its mean, which is 0."""
    if name == "interpolation":  # it is fitted to nothing, and so reads any value whole
        return _interpolation(readings, sensors, used).nan_to_num(0)
    z = SIMPLE[name](departures.ordinary, sensors, used)
    return z.where(~z.isnan(), _interpolation(departures.ordinary, sensors, used)).nan_to_num(0) + departures.carried


def autoregression(readings: Readings, sensors: Sensors, used: int) -> Linear:
    z = sensors.encoded(readings.values)
    return Linear.of(z, readings.profiles(z), readings.position, sensors, used, None)
