"""What a run on a series takes over from the model of ``init_from``."""

from collections.abc import Mapping
from typing import Any

from data_pipelines.errors import DataError
from data_pipelines.tables.table import fold
from data_pipelines.tables.time_zones import named_zone
from graphmamba.tasks.series.metadata import SeriesMetadata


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
