"""Reads a later log as a saved model's training log was read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.events.log import Rows
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import TableFormat
from graphmamba.tasks.events.snapshots.metadata import EventMetadata
from graphmamba.tasks.serving.predictor import Predictor

END_COLUMNS = ("source_column", "target_column")
MISSING = "missing_values"


def table_options(predictor: Predictor, reading: Mapping[str, Any]) -> tuple[Any, Any, TableFormat]:
    """The columns of the sources and the targets, and the format: as in training, unless ``reading`` differs."""
    source, target = (reading.get(key) or predictor.reading.get(key) for key in END_COLUMNS)
    others = {key: x for key, x in reading.items() if key not in (*END_COLUMNS, MISSING)}
    return source, target, predictor.table_format(others)


def missing_values(predictor: Predictor, reading: Mapping[str, Any]) -> list[float]:
    """The codes for a missing number: those of training, unless ``reading`` has others."""
    return list(predictor.reading.get(MISSING) or () if reading.get(MISSING) is None else reading[MISSING])


def read_later(predictor: Predictor, metadata: EventMetadata, events: Any, reading: Mapping[str, Any]) -> Rows:
    """``events`` is a table, a ``TemporalData``, or a dict that holds one event."""
    source, target, format = table_options(predictor, reading)
    events = pd.DataFrame([events]) if isinstance(events, dict) else events
    rows = read_events(events, source, target, metadata.columns, format, metadata.cut.style)
    if len(rows.time) and (found := rows.features.shape[1]) != len(metadata.columns):
        raise DataError(f"{rows.name} has {found} features, and the model reads {len(metadata.columns)}.")
    return rows.without(missing_values(predictor, reading))
