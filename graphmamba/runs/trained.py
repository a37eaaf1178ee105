"""Saved models, as users call them."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.series.signals import from_signal
from data_pipelines.series.user_files import TableFormat, read_series
from data_pipelines.tables.reading import Source
from graphmamba.models.classifier import NodeClassifier
from graphmamba.models.forecaster import Forecaster
from graphmamba.nn.gates import TableGate
from graphmamba.nn.graph import check_edges
from graphmamba.runs.forecast_tables import aligned, forecast_table
from graphmamba.runs.saved import open_model
from graphmamba.runs.stream import Stream, advance
from graphmamba.validation import call_with


def load(path: str | Path, *, trust_code: bool = False) -> Any:
    """Opens the model of a run folder, or a copy of its ``model`` folder.

    A model with a user's own class in it imports that class, and so is opened only with ``trust_code``.
    """
    model, reading = open_model(Path(path).expanduser(), trust_code)
    return TrainedClassifier(model) if isinstance(model, NodeClassifier) else TrainedForecaster(model, reading)


class TrainedClassifier:
    def __init__(self, model: NodeClassifier) -> None:
        self._model = model

    @torch.no_grad()
    def predict(self, graph: Any) -> pd.DataFrame:
        """A row per node of a PyG ``Data``, or of anything with ``x`` and ``edge_index``.

        The columns are ``node``, ``prediction`` and ``probability_<class>``. Features are given as in training.
        """
        model, x = self._model, graph.x.float().cpu()
        if x.dim() != 2 or x.shape[1] != model.facts.in_channels or not x.isfinite().all():
            raise DataError(f"x must be [nodes, {model.facts.in_channels}] finite numbers; it is {list(x.shape)}.")
        if len(x) != model.facts.num_nodes and any(isinstance(part, TableGate) for part in model.modules()):
            raise DataError(
                f"The model's gate is a table for its {model.facts.num_nodes} training nodes, and this graph has "
                f"{len(x)}. Train with model.gate=encoder for new graphs."
            )
        check_edges(graph.edge_index, len(x), None, None)
        batches = GraphReader(model, x, graph.edge_index.cpu(), x.device).read_all(torch.arange(len(x)))
        probabilities = torch.cat([model(inputs)[rows] for inputs, rows in batches]).softmax(1).numpy()
        columns = {f"probability_{label}": column for label, column in enumerate(probabilities.T)}
        return pd.DataFrame({"node": range(len(x)), "prediction": probabilities.argmax(1), **columns})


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
        return Stream(self._model, self._format({}), saved)

    def _format(self, reading: dict[str, Any]) -> TableFormat:
        given = {key: value for key, value in reading.items() if value is not None}
        return call_with(TableFormat, self._reading | given, "dataset")

    def _forecast(self, source: Any, edges: Source | None, reading: dict[str, Any]) -> tuple[Series, Tensor]:
        facts = self._model.facts
        name = str(source) if isinstance(source, str | Path) else "The series"
        if isinstance(source, str | Path | pd.DataFrame):
            if edges is not None and facts.num_edges is not None:
                raise DataError("This model keeps the fixed edges that it was trained on. Leave edges out.")
            format, clock = self._format(reading), facts.clock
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
