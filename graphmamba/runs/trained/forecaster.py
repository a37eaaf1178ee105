"""A saved forecaster, as users call it."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import Sources, with_past
from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.reading import Source
from data_pipelines.tables.table import listed
from graphmamba.models.forecast.forecaster import Forecaster
from graphmamba.runs.trained.forecast_tables import aligned, forecast_table, knowing, welcoming
from graphmamba.runs.trained.reading import table_format
from graphmamba.runs.trained.stream import Stream, advance


class TrainedForecaster:
    def __init__(self, model: Forecaster, reading: dict[str, Any]) -> None:
        self._model = model
        self._reading = reading | {"timezone": reading["timezone"] or model.facts.clock.timezone}
        self._sentinels = reading.get("missing_values") or ()
        self._reading.pop("missing_values", None)

    def predict(
        self,
        series: Any,
        edges: Source | None = None,
        *,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """The forecast after the last row: ``time, node, forecast``, and a column such as ``q0.9`` for each quantile.

        ``variable`` is a column too if several are forecast.

        Args:
            series: A file or a DataFrame like the training table, or a PyG Temporal signal.
            edges: A file or a DataFrame with a time column, for a model whose edges change.
            known: One table or several, like those of training, that reach to the end of the horizon.
            past: The same for the variables that are known only up to the last row.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        return forecast_table(*self._forecast(series, edges, known, past, reading))

    def stream(self, saved: str | Path | None = None) -> Stream:
        """Starts feeding one snapshot at a time, or goes on from a file that ``Stream.save`` wrote."""
        return Stream(self._model, table_format(self._reading, {}), self._sentinels, saved)

    def _read(
        self, source: Any, edges: Source | None, past: Sources | None, reading: dict[str, Any]
    ) -> tuple[Forecaster, Series, str]:
        """The model with any new nodes, the series in its order, and what messages call it."""
        facts, format = self._model.facts, table_format(self._reading, reading)
        name = str(source) if isinstance(source, str | Path) else "The series"
        if isinstance(source, str | Path | pd.DataFrame):
            if edges is not None and facts.num_edges is not None:
                raise DataError("This model keeps the fixed edges that it was trained on. Leave edges out.")
            clock = facts.clock
            series = read_series(
                source, edges, format=format, period=clock.period, uneven=not clock.even, day_first=facts.day_first
            )
        else:
            # The last step of a converted signal holds only the target that is to be forecast.
            series = source if isinstance(source, Series) else from_signal(source, facts.past_targets)
            series = replace(series, values=series.values[:-1], times=series.times[:-1])
        if past is not None:
            series = with_past(series, past, format, self._sentinels)
        model = welcoming(self._model, series, name)
        return model, aligned(series, model.facts, name).without(self._sentinels), name

    def _forecast(
        self, source: Any, edges: Source | None, known: Sources | None, past: Sources | None, reading: dict[str, Any]
    ) -> tuple[Forecaster, Series, Tensor]:
        model, series, name = self._read(source, edges, past, reading)
        facts = model.facts
        if len(series.times) < facts.lookback:
            raise DataError(
                f"{name} spans {len(series.times)} steps, but the model reads {facts.lookback}. Add earlier rows."
            )
        recent = series.values[-facts.lookback :, :, : facts.num_targets if facts.past_targets else None]
        heard = ~recent.isnan().all(2).all(0)
        if silent := [node for node, is_heard in zip(facts.nodes, heard, strict=True) if not is_heard]:
            warnings.warn(
                f"{name} has no readings of {listed(silent)} in its last {facts.lookback} steps.", stacklevel=3
            )
        if unseen := self._model.facts.unseen:
            warnings.warn(f"{listed(unseen)}: no readings in training, so forecast as typical nodes.", stacklevel=3)
        series = knowing(series, model, known, table_format(self._reading, reading), self._sentinels, heard)
        return model, series, advance(model, series, len(series.times), {})[0]
