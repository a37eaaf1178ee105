"""A saved forecaster, as users call it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import Sources, with_past
from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.times import future_times
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Source
from data_pipelines.tables.table import listed
from graphmamba.errors import SettingError
from graphmamba.tasks.series.forecast.explaining import ForecastExplanation, explained, write
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.new_hours import with_period
from graphmamba.tasks.series.forecast.plots import plot_ahead
from graphmamba.tasks.series.forecast.serving import forecast_after
from graphmamba.tasks.series.forecast.stream import Stream
from graphmamba.tasks.series.forecast.tables import (
    check_known,
    forecast_table,
    warn_of_doubts,
    with_new_nodes,
)
from graphmamba.tasks.series.matching import aligned, read_for
from graphmamba.tasks.series.tables import with_covariates
from graphmamba.tasks.serving.explanations import TOP, wants_explanation
from graphmamba.tasks.serving.predictor import Predictor, Request


class ForecastPredictor(Predictor):
    """``task=forecast``."""

    model: Forecaster
    options = "series", "edges", "known", "past", "plot", "explain", "explain_nodes", "top"
    default_out = "forecast.csv"

    def __init__(self, model: Forecaster, reading: Mapping[str, Any]) -> None:
        super().__init__(model, reading)
        self._sentinels = reading.get("missing_values") or ()

    @property
    def history(self) -> int:
        """How many of the latest steps a forecast can use. It needs only ``dataset.lookback`` of them."""
        return self.model.history

    def predict(
        self,
        series: Any,
        edges: Source | None = None,
        *,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The forecast after the last reading: ``time, node, forecast``, and a column like ``q0.9`` for each quantile.

        ``variable`` is a column too if several are forecast.

        Args:
            series: A file or a DataFrame like the training table, or a PyG Temporal signal.
            edges: A file or a DataFrame with a time column, for a model whose edges change.
            known: One table or several, like those of training, that reach to the end of the horizon.
            past: The same for the variables that are known only up to the last row.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        return forecast_table(*self._forecast(series, edges, known, past, reading))

    def explain(
        self,
        series: Any,
        edges: Source | None = None,
        *,
        nodes: Sequence[str] | None = None,
        top: int = TOP,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> ForecastExplanation:
        """The ``top`` readings that moved the forecast of each of ``nodes`` most; None stands for all nodes.

        The other arguments are those of ``predict``.
        """
        model, series, _ = self._forecast(series, edges, known, past, reading)
        return explained(model, series, nodes, top)

    def stream(
        self,
        saved: str | Path | None = None,
        *,
        history: Any = None,
        edges: Source | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
    ) -> Stream:
        """Starts feeding one snapshot at a time, or goes on from a file that ``Stream.save`` wrote.

        Args:
            saved: That file.
            history: The readings before the first snapshot, as ``predict`` takes them.
            edges: Those of ``history``, like ``known`` and ``past``.
            known: See ``edges``.
            past: See ``edges``.
        """
        if history is None and any(table is not None for table in (edges, known, past)):
            raise SettingError("edges, known and past describe history. Give that too, or pass them to update.")
        if history is not None and saved is not None:
            raise SettingError("A stream starts from a saved one or from history, not from both.")
        stream = Stream(self.model, self.table_format(), self._sentinels, saved)
        if history is not None:
            stream.start_after(*self.prepare(history, edges, known, past))
        return stream

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.series is None:
            raise SettingError("predict needs series=<the latest readings>.")
        explains = wants_explanation(request)
        model, series, forecast = self._forecast(
            request.series, request.edges, request.known, request.past, request.dataset
        )
        metadata = model.metadata
        times = future_times(series.times[-1], metadata.clock.period, metadata.horizon)
        if explains:
            write(explained(model, series, request.explain_nodes, request.top or TOP), request, series.times)
        if request.plot is not None:
            plot_ahead(series, times, forecast[:, :, 0], Path(request.plot).expanduser())
        summary = f"{len(metadata.nodes)} nodes, from {times[0]} to {times[-1]}"
        if model.reader is not None:
            summary += (
                f", from {min(len(series.times), model.history):,} of the {model.history:,} steps that it can use"
            )
        return forecast_table(model, series, forecast), summary

    def table_format(self, given: Mapping[str, Any] | None = None) -> TableFormat:
        """Further tables and snapshots are read with the order of day and month that training showed."""
        format = super().table_format(given)
        return format if format.day_first is not None else replace(format, day_first=self.model.metadata.day_first)

    def prepare(
        self,
        source: Any,
        edges: Source | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> tuple[Forecaster, Series]:
        """The model with any new nodes, and a table or a ``Series`` that is checked against it and put in its order."""
        metadata, name, format = self.model.metadata, _name_of(source), self.table_format(reading)
        inputs = metadata.variables[metadata.num_targets :]
        if not isinstance(series := source, Series):
            if edges is not None and metadata.num_edges is not None:
                raise DataError("This model keeps the fixed edges that it was trained on. Leave edges out.")
            series = read_for(metadata, source, edges, super().table_format(reading), self._sentinels)
            if series.day_first is not None:
                format = replace(format, day_first=series.day_first)
        if past is not None:
            series = with_past(series, past, format, self._sentinels, inputs)
        model = with_new_nodes(self.model, series, name)
        series = aligned(series, model.metadata, name)
        model = with_period(model, series.period)
        series = series.without(self._sentinels) if isinstance(source, Series) else series  # A table's are gone.
        if series.known is None or known is not None:
            series = with_covariates(series, model.metadata, known, format, self._sentinels)
        return model, series

    def _forecast(
        self, source: Any, edges: Source | None, known: Sources | None, past: Sources | None, reading: dict[str, Any]
    ) -> tuple[Forecaster, Series, Tensor]:
        if not isinstance(source, Source | list | tuple):
            # The last step of a converted signal holds only the target that is to be forecast.
            source = source if isinstance(source, Series) else from_signal(source, self.model.metadata.past_targets)
            source = replace(source, values=source.values[:-1], times=source.times[:-1])
        (model, series), name = self.prepare(source, edges, known, past, reading), _name_of(source)
        if not isinstance(source, Series):
            series = _up_to_last_reading(series, name)
        metadata, steps = model.metadata, len(series.times)
        if steps < metadata.lookback:
            raise DataError(f"{name} spans {steps} steps, but the model reads {metadata.lookback}. Add earlier rows.")
        if model.metadata.seasons and 2 * steps < min(model.input_steps, metadata.train_steps or 0):
            warnings.warn(
                f"{name} spans {steps:,} steps. The model can use {model.history:,}, and is more accurate with them.",
                stacklevel=3,
            )
        recent = series.values[-metadata.lookback :, :, : metadata.num_targets if metadata.past_targets else None]
        reporting = ~recent.isnan().all(2).all(0)
        if silent := [node for node, reports in zip(metadata.nodes, reporting, strict=True) if not reports]:
            warnings.warn(
                f"{name} has no readings of {listed(silent)} in its last {metadata.lookback} steps.", stacklevel=3
            )
        if unseen := self.model.metadata.unseen:
            warnings.warn(f"{listed(unseen)}: no readings in training, so forecast as typical nodes.", stacklevel=3)
        check_known(series, model, reporting)
        warn_of_doubts(series, model, 0 if model.carries_state else steps - metadata.lookback)
        return model, series, forecast_after(model, series)


def _up_to_last_reading(series: Series, name: str) -> Series:
    read = series.up_to_last_reading()
    if len(read.times) < len(series.times):
        cause = "no whole step" if series.unfinished or series.pattern else "no readings"
        warnings.warn(f"{name} has {cause} after {read.times[-1]}, so the forecast starts there.", stacklevel=4)
    return read


def _name_of(source: object) -> str:
    return str(source) if isinstance(source, str | Path) else "The series"
