"""The pretrained model, as users call it."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import PositiveInt

from data_pipelines.errors import DataError
from data_pipelines.series.layouts import as_frame, index_nodes
from data_pipelines.series.series import Series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Source, Sources, is_table
from graphmamba.errors import SettingError
from graphmamba.ops.backends import choose_device
from graphmamba.tasks.series.datasets import users_series, users_series_with_unsensed, with_further_tables
from graphmamba.tasks.series.forecast.alerts.suspects import history_of
from graphmamba.tasks.series.forecast.predictor import ALERT_OPTIONS, ForecastPredictor
from graphmamba.tasks.series.forecast.stream import Stream
from graphmamba.tasks.series.impute.predictor import ImputePredictor
from graphmamba.tasks.series.reader import name_of
from graphmamba.tasks.serving.predictor import Request
from graphmamba.tasks.sources.loading import saved_format
from graphmamba.validation import call_with, parse
from graphmamba.zero_shot.models import check_horizon, forecaster, imputer, model_options
from graphmamba.zero_shot.stream import PretrainedStream

FORECAST_OPTIONS = (*ForecastPredictor.options, "horizon", "quantiles")
FILL_OPTIONS = ("series", "edges", "nodes", "known", "past", "plot", "quantiles", "fill")


class Pretrained:
    """What ``graphmamba.pretrained`` returns. It learns nothing, and keeps nothing from one call to the next."""

    def __init__(self, weights: str | Path | None, device: str | torch.device) -> None:
        self._options, self._device = model_options(None if weights is None else str(weights)), choose_device(device)

    def predict(
        self,
        series: Sources,
        horizon: int = 1,
        edges: Source | None = None,
        quantiles: Sequence[float] | None = None,
        *,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The forecast after the last reading: ``time, node, forecast``, and a column like ``q0.9`` for each quantile.

        Args:
            series: A file or a DataFrame of readings, wide or long.
            horizon: How many steps to forecast.
            edges: ``source, target[, weight]``.
            quantiles: Levels such as ``[0.1, 0.9]``.
            known: Covariates that reach to the end of the horizon: one table or several.
            past: Covariates that are known only up to the last row.
            reading: The ``dataset`` keys that say how to read a table, such as ``step``, ``missing_values`` and
                ``targets``.
        """
        with each_warning_once():
            predictor, series, edges = self._forecaster(series, horizon, edges, quantiles, known, past, reading)
            return predictor.predict(series, edges, known=known, past=past)

    def fill(
        self,
        series: Sources,
        edges: Source | None = None,
        quantiles: Sequence[float] | None = None,
        *,
        nodes: Sources | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """``time, node, value, filled`` for every step and node. Readings keep their values.

        ``nodes`` is a table of coordinates, which stand in for ``edges`` and may name places without a sensor. The
        other arguments are those of ``predict``.
        """
        with each_warning_once():
            predictor, series = self._imputer(series, edges, quantiles, nodes, known, past, reading)
            return predictor.predict(series, known=known, past=past)

    def suspects(
        self,
        series: Sources,
        edges: Source | None = None,
        *,
        false_alarms: float | None = None,
        start: Any = None,
        plot: str | Path | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The alerts that a stream would raise on ``series``. The arguments are as in ``ForecastPredictor``."""
        with each_warning_once():
            predictor, series, edges = self._watcher(series, start, edges, known, past, reading)
            asked = {"false_alarms": false_alarms, "start": start, "plot": plot}
            return predictor.suspects(series, edges, known=known, past=past, **asked)

    def stream(
        self,
        saved: str | Path | None = None,
        *,
        history: Sources | None = None,
        horizon: int | None = None,
        edges: Source | None = None,
        quantiles: Sequence[float] | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        false_alarms: float | None = None,
        **reading: Any,
    ) -> Stream:
        """Starts feeding one snapshot at a time after ``history``, or goes on from a file that ``Stream.save`` wrote.

        That file holds the settings and the weights. ``false_alarms`` turns alerts on, as in ``suspects``. The other
        arguments are those of ``predict``.
        """
        if saved is not None:
            if reading or any(x is not None for x in (history, horizon, edges, quantiles, known, past, false_alarms)):
                raise SettingError("A saved stream holds its history and its settings. Give the file alone.")
            return PretrainedStream.opened(saved, self._device)
        if history is None:
            raise SettingError("A stream of the pretrained model needs history=<the readings so far>, or a saved one.")
        with each_warning_once():
            horizon = 1 if horizon is None else horizon
            predictor, history, edges = self._forecaster(history, horizon, edges, quantiles, known, past, reading)
            stream = PretrainedStream(predictor)
            stream.start_after(*predictor.prepare(history, edges, known, past), false_alarms)
        return stream

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        """The table that the ``predict`` command writes, and a few words that describe it."""
        assert request.series is not None
        tables = request.known, request.past, request.dataset
        left_out: dict[str, Any] = {"edges": None, "nodes": None, "dataset": {}}
        predictor: ForecastPredictor | ImputePredictor
        with each_warning_once():
            if request.fill:
                predictor, _ = self._imputer(request.series, request.edges, request.quantiles, request.nodes, *tables)
            else:
                asked = request.horizon or 1, request.edges, request.quantiles
                predictor, _, left_out["edges"] = self._forecaster(request.series, *asked, *tables)
            if request.suspects is None:
                return predictor.answer(request.model_copy(update=left_out))
            table, summary = predictor.answer(request.model_copy(update=left_out | dict.fromkeys(ALERT_OPTIONS)))
            watching = self._watcher(request.series, request.start, request.edges, *tables)[0]
            return table, summary + watching.write_suspects(request.model_copy(update=left_out))

    def read(
        self, series: Any, horizon: int, edges: Any, known: Any, past: Any, reading: Mapping[str, Any]
    ) -> tuple[Series, dict[str, Any]]:
        """A series to be forecast, and the options with which a predictor reads it again."""
        check_horizon(parse(PositiveInt, horizon, "horizon"))
        format, missing, targets, options = _split(series, reading)
        data = users_series(format, series, edges, targets, missing)
        return with_further_tables(data, format, horizon, missing, past, known), options

    def predictor_for(
        self, seen: Series, name: str, reading: Mapping[str, Any], horizon: int, quantiles: Any
    ) -> ForecastPredictor:
        """A predictor for the network of ``seen``, like that of a saved model."""
        return ForecastPredictor(forecaster(seen, name, self._options, horizon, quantiles), reading).to(self._device)

    def _forecaster(
        self,
        series: Any,
        horizon: Any,
        edges: Any,
        quantiles: Any,
        known: Any,
        past: Any,
        reading: Mapping[str, Any],
        seen: Callable[[Series], Series] = Series.up_to_last_reading,
    ) -> tuple[ForecastPredictor, Any, Any]:
        """For the ``seen`` part of a table. Also the table, and the edges if they change with time, to give it."""
        series, horizon = _as_table(series), horizon.item() if hasattr(horizon, "item") else horizon
        data, options = self.read(series, horizon, edges, known, past, reading)
        predictor = self.predictor_for(seen(data), name_of(series), options, horizon, quantiles)
        return predictor, series, None if data.edges.step is None else edges

    def _watcher(
        self, series: Any, start: Any, edges: Any, known: Any, past: Any, reading: Mapping[str, Any]
    ) -> tuple[ForecastPredictor, Any, Any]:
        """The same for alerts. Like a stream's, it knows only the history."""
        return self._forecaster(series, 1, edges, None, known, past, reading, partial(history_of, start=start))

    def _imputer(
        self, series: Any, edges: Any, quantiles: Any, nodes: Any, known: Any, past: Any, reading: Mapping[str, Any]
    ) -> tuple[ImputePredictor, Any]:
        format, missing, targets, options = _split(series := _as_table(series), reading)
        data = users_series_with_unsensed(format, series, edges, nodes, targets, missing)
        data = with_further_tables(data, format, 0, missing, past, known, nodes)
        return ImputePredictor(imputer(data, name_of(series), self._options, quantiles), options).to(
            self._device
        ), series


def pretrained(*, weights: str | Path | None = None, device: str | torch.device = "cpu") -> Pretrained:
    """The model that ships with the package. It forecasts and fills gaps with no training, and needs no network.

    Args:
        weights: A file from ``python -m graphmamba.pretraining``, in place of the shipped one.
        device: As in ``load``.
    """
    return Pretrained(weights, device)


def _as_table(series: Any) -> Any:
    series = [as_frame(part) for part in series] if isinstance(series, list) else as_frame(series)
    if not is_table(series):
        raise DataError(f"The pretrained model reads a DataFrame or a file, and not a {type(series).__name__}.")
    return series


def _split(series: Any, reading: Mapping[str, Any]) -> tuple[TableFormat, Any, Any, dict[str, Any]]:
    """The format, the missing values, the targets, and what a predictor keeps of these."""
    options = {key: value for key, value in reading.items() if value is not None}
    if levels := index_nodes(series[0] if isinstance(series, list | tuple) else series):
        options = {"node_column": levels} | options
    missing, targets = (options.pop(key, None) for key in ("missing_values", "targets"))
    missing = parse(list[float] | None, list(missing) if isinstance(missing, tuple) else missing, "missing_values")
    format = call_with(TableFormat, options, "dataset")
    return format, missing, targets, saved_format(options) | {"missing_values": missing}


@contextmanager
def each_warning_once() -> Iterator[None]:
    """A table is read twice: to describe it to the model, and then as any model reads it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for category, text in dict.fromkeys((x.category, str(x.message)) for x in caught):
        warnings.warn(text, category, stacklevel=4)
