"""Splits a series in time."""

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.tables.times import parse_time

Parts = dict[str, range]


def step_at(series: Series | pd.Index, time: object, option: str, after: bool = False) -> int:
    """The first step from ``time`` on, or ``after`` it. The user gave the time as ``option``."""
    times = series.times if isinstance(series, Series) else series
    try:
        return int(times.searchsorted(parse_time(time, times[0]), "right" if after else "left"))
    except DataError as error:
        kind = "such as 2024-03-01" if isinstance(times, pd.DatetimeIndex) else "a number"
        raise DataError(f"{option}={time} is not a time like the series', {kind}.") from error


def training_steps(times: pd.Index, val_start: object = None, test_start: object = None) -> int:
    """How many of the steps at ``times`` are for training."""
    if val_start is not None:
        return step_at(times, val_start, "dataset.val_start")
    if test_start is not None:
        return step_at(times, test_start, "dataset.test_start") * 7 // 8
    return len(split_steps(len(times))["train"])


def split_steps(steps: int) -> Parts:
    train, val = int(0.7 * steps), int(0.8 * steps)
    return {"train": range(train), "val": range(train, val), "test": range(val, steps)}


def split_by_date(series: Series, val_start: object, test_start: object) -> Parts:
    """Where one is not given, validation keeps its usual size beside the part that it is cut from."""
    steps = len(series.times)
    if val_start is None and test_start is None:
        return split_steps(steps)
    val = None if test_start is None else step_at(series, test_start, "dataset.test_start")
    train = training_steps(series.times, val_start, test_start)
    val = train + (steps - train) // 3 if val is None else val
    if not 0 < train < val < steps:
        raise DataError(
            f"dataset.val_start and dataset.test_start must come in that order, after {series.times[0]} and by "
            f"{series.times[-1]}, the span of the series."
        )
    return {"train": range(train), "val": range(train, val), "test": range(val, steps)}
