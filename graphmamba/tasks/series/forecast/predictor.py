"""A saved forecaster, as users call it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.steps import future_times
from data_pipelines.tables.reading import Source, Sources
from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.models.detector.network import KINDS
from graphmamba.outputs import Output, check_outputs
from graphmamba.tasks.series.forecast.alerts.suspects import plot_alerts, verdicts_on
from graphmamba.tasks.series.forecast.checks import check_latest, up_to_last_reading, with_new_nodes
from graphmamba.tasks.series.forecast.explaining import ForecastExplanation, explained, write
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.plots import plot_forecasts
from graphmamba.tasks.series.forecast.serving import forecast_after, forecast_table
from graphmamba.tasks.series.forecast.stream import Stream
from graphmamba.tasks.series.reader import NewSeries, name_of
from graphmamba.tasks.serving.explanations import TOP, wants_explanation
from graphmamba.tasks.serving.predictor import Predictor, Request

ALERT_OPTIONS = "suspects", "false_alarms", "start"
PLOTTED_STEPS, PLOTTED_HORIZONS = 48, 4  # of readings before a forecast, whichever is more


class ForecastPredictor(Predictor):
    """``task=forecast``."""

    model: Forecaster
    options = "series", "edges", "known", "past", "plot", "explain", "explain_nodes", "top", *ALERT_OPTIONS
    default_out = "forecast.csv"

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
        model, latest = self._latest(series, edges, known, past, reading)
        return forecast_table(model, latest, forecast_after(model, latest))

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
        return explained(*self._latest(series, edges, known, past, reading), nodes, top)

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
        """The alerts that a stream would raise on ``series``, in the order of time and as ``Stream.alerts`` has them.

        The other arguments are those of ``predict``.

        Args:
            false_alarms: For each sensor and month, or for numbered steps in 1,000 of them. None is 1, but no more than
                one in 200 steps.
            start: The rows before this time are the stream's history. With None the first rows are, and get alerts too.
            plot: A picture to write.
        """
        if plot is not None:
            check_outputs([Output(f"plot={plot}", plot, "picture")])
        model, matched = self.prepare(series, edges, known, past, reading)
        verdicts = verdicts_on(model, matched := matched.up_to_last_reading(), false_alarms, start)
        if plot is not None:
            plot_alerts(verdicts, matched, Path(plot).expanduser())
        return verdicts.alerts(model.metadata)

    def stream(
        self,
        saved: str | Path | None = None,
        *,
        history: Any = None,
        edges: Source | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        false_alarms: float | None = None,
    ) -> Stream:
        """Starts feeding one snapshot at a time, or goes on from a file that ``Stream.save`` wrote.

        Args:
            saved: That file.
            history: The readings before the first snapshot, as ``predict`` takes them.
            edges: Those of ``history``, like ``known`` and ``past``.
            known: See ``edges``.
            past: See ``edges``.
            false_alarms: Turns alerts on, with so many false ones for each sensor and month, as in ``suspects``.
        """
        if history is None and false_alarms is not None:
            raise SettingError("false_alarms needs history=, which shows what is usual. A saved stream keeps its rate.")
        if history is None and any(table is not None for table in (edges, known, past)):
            raise SettingError("edges, known and past describe history. Give that too, or pass them to update.")
        if history is not None and saved is not None:
            raise SettingError("A stream starts from a saved one or from history, not from both.")
        stream = Stream(self, saved)
        if history is not None:
            stream.start_after(*self.prepare(history, edges, known, past), false_alarms)
        return stream

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.series is None:
            raise SettingError("predict needs series=<the latest readings>.")
        if request.suspects is None and (request.false_alarms, request.start) != (None, None):
            raise SettingError("false_alarms= and start= are for suspects=<file>. Add that, or leave them out.")
        explains = wants_explanation(request)
        model, series = self._latest(request.series, request.edges, request.known, request.past, request.dataset)
        forecast, metadata, steps = forecast_after(model, series), model.metadata, len(series.times)
        times = future_times(series.times[-1], metadata.clock.period, metadata.horizon)
        if explains:
            write(explained(model, series, request.explain_nodes, request.top or TOP), request, series.times)
        if request.plot is not None:
            shown = torch.arange(steps)[-max(PLOTTED_STEPS, PLOTTED_HORIZONS * len(times)) :]
            plot_forecasts(series, shown, times, forecast, "forecast", Path(request.plot).expanduser())
        summary = f"{len(metadata.nodes)} nodes, from {times[0]} to {times[-1]}"
        if model.reader is not None:
            summary += f", from {min(steps, model.history):,} of the {model.history:,} steps that it can use"
        if request.suspects is not None:
            summary += self.write_suspects(request)
        return forecast_table(model, series, forecast), summary

    def write_suspects(self, request: Request) -> str:
        """Writes the alerts and their picture, and gives a few words on them."""
        assert request.series is not None and request.suspects is not None
        options = request.model_dump(include={"false_alarms", "start", "known", "past"}) | request.dataset
        alerts = self.suspects(request.series, request.edges, plot=request.beside_suspects, **options)
        write_table(alerts, request.suspects)
        counts = " and ".join(f"{(alerts['kind'] == kind).sum():,} {kind}" for kind in KINDS)
        return f"; and {request.suspects} with {request.beside_suspects}: {counts} alerts"

    def prepare(
        self,
        source: Any,
        edges: Source | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> tuple[Forecaster, Series]:
        """The model with any new nodes, and a table or a ``Series`` that is checked against it and put in its order."""
        new = NewSeries.read(self, self.model.metadata, source, edges, past, reading)
        model = with_new_nodes(self.model, new)
        series = new.matched(model.metadata, known)
        return model.on_period(series.period), series

    def _latest(
        self, source: Any, edges: Source | None, known: Sources | None, past: Sources | None, reading: dict[str, Any]
    ) -> tuple[Forecaster, Series]:
        """Like ``prepare``, up to the step that the forecast starts from."""
        if isinstance(source, Source | list | tuple):
            model, series = self.prepare(source, edges, known, past, reading)
            series = up_to_last_reading(series, name_of(source))
        else:  # The last step of a converted signal holds only the target that is to be forecast.
            signal = source if isinstance(source, Series) else from_signal(source, self.model.metadata.past_targets)
            signal = replace(signal, values=signal.values[:-1], times=signal.times[:-1])
            model, series = self.prepare(signal, edges, known, past, reading)
        check_latest(model, series, name_of(source), self.model.metadata.unseen)
        return model, series
