"""Reads a user's new tables for a saved model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from data_pipelines.errors import DataError, did_you_mean, listed
from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import read_series_for
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources
from graphmamba.tasks.series.matching import aligned, trained_on
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.serving.predictor import Predictor


@dataclass(frozen=True)
class NewSeries:
    """A series that is read for a model, and not yet matched with it.

    Attributes:
        series: With the nodes and variables of its own table.
        name: What messages call it.
        format: How to read the tables that go with it.
        missing_values: The numbers that stand for no reading.
    """

    series: Series
    name: str
    format: TableFormat
    missing_values: tuple[float, ...]

    @classmethod
    def read(
        cls,
        predictor: Predictor,
        metadata: SeriesMetadata,
        source: Sources | Series,
        edges: Sources | None = None,
        past: Sources | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> Self:
        """Reads ``source`` as the training table was read, but for the options in ``reading``."""
        options = dict(reading or {})
        stated = options.pop("missing_values", None)
        missing = tuple((predictor.reading.get("missing_values") if stated is None else stated) or ())
        format = predictor.table_format(options)
        if isinstance(source, Series):
            series = source.without(missing)
        elif edges is not None and metadata.num_edges is not None:
            raise DataError("This model keeps the fixed edges that it was trained on. Leave edges out.")
        else:
            series = read_series_for(trained_on(metadata), source, edges, format, missing)
            format = format if format.day_first is not None else replace(format, day_first=series.day_first)
        format = metadata.dated_like(format)
        if past is not None:
            series = with_past(series, past, format, missing, metadata.inputs)
        return cls(series, name_of(source), format, missing)

    def new_nodes(self, metadata: SeriesMetadata) -> list[str]:
        """Those that the model lacks."""
        return _without(self.series.nodes, metadata.nodes)

    def note_on_new_nodes(self, metadata: SeriesMetadata) -> str:
        """For a warning, if there are ``new_nodes``."""
        new = self.new_nodes(metadata)
        hint = did_you_mean(new[0], _without(metadata.nodes, self.series.nodes))
        return f"{self.name} has {listed(new)}, which the model was not trained on.{hint}"

    def matched(self, metadata: SeriesMetadata, known: Sources | None = None) -> Series:
        """The series in the model's order, with its known values. A node that ``metadata`` lacks is refused."""
        series = aligned(self.series, metadata, self.name)
        return series if series.known is not None and known is None else self.with_known(series, metadata, known)

    def with_known(self, series: Series, metadata: SeriesMetadata, known: Sources | None) -> Series:
        """``series`` with the known values that the model reads."""
        if not metadata.known:
            if known is not None:
                raise DataError("This model was trained without known values. Leave known out.")
            return series
        if known is None:
            names = listed([column.name for column in metadata.known])
            reach = " through the horizon," * bool(metadata.horizon)
            raise DataError(f"This model reads known values: {names}. Give them{reach} with known=<file>.")
        return with_known(series, known, metadata.horizon, self.format, self.missing_values, metadata.known)


def name_of(source: object) -> str:
    return str(source) if isinstance(source, str | Path) else "The series"


def _without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    left_out = set(others)
    return [name for name in names if name not in left_out]
