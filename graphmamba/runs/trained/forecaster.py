"""A saved forecaster, as users call it."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.reading import Source
from graphmamba.models.forecaster import Forecaster
from graphmamba.runs.trained.forecast_tables import aligned, forecast_table
from graphmamba.runs.trained.reading import table_format
from graphmamba.runs.trained.stream import Stream, advance


class TrainedForecaster:
    def __init__(self, model: Forecaster, reading: dict[str, Any]) -> None:
        self._model = model
        self._reading = reading | {"timezone": reading["timezone"] or model.facts.clock.timezone}

    def predict(self, series: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """The forecast after the last row, as ``time, node, forecast``, with ``variable`` if there are several.

        Args:
            series: A file or a DataFrame like the training table, or a PyG Temporal signal.
            edges: A file or a DataFrame with a time column, for a model whose edges change.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        return forecast_table(self._model.facts, *self._forecast(series, edges, reading))

    def stream(self, saved: str | Path | None = None) -> Stream:
        """Starts feeding one snapshot at a time, or goes on from a file that ``Stream.save`` wrote."""
        return Stream(self._model, table_format(self._reading, {}), saved)

    def _forecast(self, source: Any, edges: Source | None, reading: dict[str, Any]) -> tuple[Series, Tensor]:
        facts = self._model.facts
        name = str(source) if isinstance(source, str | Path) else "The series"
        if isinstance(source, str | Path | pd.DataFrame):
            if edges is not None and facts.num_edges is not None:
                raise DataError("This model keeps the fixed edges that it was trained on. Leave edges out.")
            format, clock = table_format(self._reading, reading), facts.clock
            series = read_series(source, edges, format=format, period=clock.period, uneven=not clock.even)
        else:
            # The last step of a converted signal holds only the target that is to be forecast.
            series = source if isinstance(source, Series) else from_signal(source, facts.past_targets)
            series = replace(series, values=series.values[:-1], times=series.times[:-1])
        series = aligned(series, facts, name)
        if len(series.times) < facts.lookback:
            raise DataError(
                f"{name} spans {len(series.times)} steps, but the model reads {facts.lookback}. Add earlier rows."
            )
        recent = series.values[-facts.lookback :].isnan().all(2).all(0)
        if silent := [node for node, is_silent in zip(facts.nodes, recent, strict=True) if is_silent]:
            shown = ", ".join(silent[:10]) + (f" and {len(silent) - 10} more" if len(silent) > 10 else "")
            warnings.warn(f"{name} has no readings of {shown} in its last {facts.lookback} steps.", stacklevel=3)
        return series, advance(self._model, series, len(series.times), {})[0]
