"""What a run on a series takes over from the model of ``init_from``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.series.splits import Parts, split_by_date
from data_pipelines.tables.table import fold
from data_pipelines.tables.time_zones import named_zone
from graphmamba.tasks.series.metadata import SeriesMetadata, steps_up_to


def inherited_reading(saved: Mapping[str, Any], reads_tables: bool) -> dict[str, Any]:
    """The ``dataset`` keys with which the saved model's tables were read."""
    if not reads_tables:
        return {}
    dataset = {key: value for key, value in saved["reading"].items() if value is not None}
    dataset["timezone"] = dataset.get("timezone") or named_zone(saved["data"]["clock"]["timezone"])
    return dataset | {"targets": saved["data"]["variables"][: saved["data"]["num_targets"]]}


def require_same_inputs(old: SeriesMetadata, new: SeriesMetadata) -> None:
    described = {
        "variables": lambda x: [fold(name) for name in x.variables],
        "targets": lambda x: x.num_targets,
        "known values": lambda x: [fold(column.name) for column in x.known],
        "static features": lambda x: x.static_channels,
        "even steps": lambda x: x.clock.even,
        "horizon": lambda x: x.horizon,
    }
    for what, of in described.items():
        if of(old) != of(new):
            raise DataError(f"init_from needs the same {what} as that model had: {of(old)}, not {of(new)}.")


def unseen_parts(
    series: Series, val_start: object, test_start: object, least: int, old: SeriesMetadata | None
) -> Parts:
    """The split in time. By default the test starts after all that ``old`` has seen, if ``least`` steps are left."""
    parts, steps = split_by_date(series, val_start, test_start), len(series.times)
    seen = 0 if old is None or test_start is not None else steps_up_to(series.times, old.seen_until)
    if parts["test"].start < seen <= steps - least:
        parts |= {"val": range(parts["val"].start, seen), "test": range(seen, steps)}
    return parts


def seen_test_period(times: pd.Index, test_start: int, old: SeriesMetadata | None) -> list[str]:
    """The warning that is due where no later test period is left, or the user has chosen this one."""
    if old is None or steps_up_to(times, old.seen_until) <= test_start:
        return []
    return [
        f"The model of init_from has seen data up to {old.seen_until}, and the test period starts at "
        f"{times[test_start]}, so its scores flatter. Add later rows, and test on those."
    ]
