"""What the streams of both engines share: reading new events, warning of them, and saving."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import EventRows, NodeIndex, Nodes
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import TableFormat
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.serving.stream_state import read_state, write_state

LOG_OPTIONS = ("source_column", "target_column", "missing_values")
NO_EVENTS = "There are no events to predict from."


def log_options(predictor: Predictor, reading: Mapping[str, Any]) -> tuple[Any, Any, Any, TableFormat]:
    """The ``LOG_OPTIONS`` and the format of a later table: as in training, unless ``reading`` has others."""
    source, target, missing = (predictor.reading.get(x) if reading.get(x) is None else reading[x] for x in LOG_OPTIONS)
    return source, target, missing, predictor.table_format({x: reading[x] for x in reading.keys() - LOG_OPTIONS})


class EventStream(ABC):
    """Follows a log as it arrives, from the state in the file ``saved`` if there is one.

    A few events after a long pause may have a mistyped time. An engine reads them, and also holds them apart from what
    is settled, so that the log can go on before them. They then wait until it reaches their time.
    """

    def __init__(self, predictor: Predictor, metadata: EventMetadata, saved: str | Path | None) -> None:
        self._predictor, self._model, self._metadata, self._axis = predictor, predictor.model, metadata, metadata.cut
        self._index = NodeIndex(Nodes.none(metadata.bipartite))
        if saved is not None:
            self._restore(*read_state(saved, self._model, self._identity()))

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        write_state(path, self._model, self._identity(), *self._saved())

    def _read(self, events: Any, reading: Mapping[str, Any]) -> EventRows:
        """``events`` is a table, a ``TemporalData``, or a dict that holds one event."""
        (source, target, missing, format), columns = log_options(self._predictor, reading), self._metadata.columns
        events = pd.DataFrame([events]) if isinstance(events, dict) else events
        rows = read_events(events, source, target, columns, format, self._axis)
        if len(rows) and (found := rows.features.shape[1]) != len(columns):
            raise DataError(f"{rows.name} has {found} features, and the model reads {len(columns)}.")
        return rows.without(missing)

    def _warn_of(self, rows: EventRows, pause: str | None, passed: str | None) -> None:
        """Names far features, a long ``pause``, and the held event that ``rows`` have ``passed``."""
        messages = self._metadata.far_features(rows) if rows.columns else []
        if pause:
            messages.append(f"{pause} It is used as it is. If its time is a mistake, correct it.")
        if passed:
            first = f"{rows.name}: the {rows.describe(int(rows.time.argmin()))}"
            messages.append(f"{first} is long before {passed}, which now waits until the log reaches it.")
        for message in messages:
            warnings.warn(message, stacklevel=3)

    def _nodes(self) -> Nodes:
        if not len(self._index):
            raise DataError(NO_EVENTS)
        return self._index.nodes()

    @abstractmethod
    def _identity(self) -> list[Any]:
        """What tells two models apart beside their weights, of which a rule has none."""

    @abstractmethod
    def _saved(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        """The state, as tensors and notes."""

    @abstractmethod
    def _restore(self, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
        """Takes what ``_saved`` gave."""
