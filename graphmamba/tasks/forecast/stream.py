"""Forecasts from one snapshot at a time."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import Sources
from data_pipelines.series.edges import edges_by_step, no_edges
from data_pipelines.series.series import Edges, Series
from data_pipelines.series.snapshot import read_snapshot, snapshot_time
from data_pipelines.series.times import future_times, grid_steps
from data_pipelines.series.user_files import TableFormat, read_edges
from data_pipelines.tables.reading import Source
from graphmamba.nn.mamba import State
from graphmamba.tasks.forecast.model import Forecaster
from graphmamba.tasks.forecast.new_nodes import with_nodes
from graphmamba.tasks.forecast.serving import forecast_after
from graphmamba.tasks.forecast.tables import (
    check_known,
    forecast_table,
    with_new_nodes,
    without_faults,
)
from graphmamba.tasks.series.matching import aligned
from graphmamba.tasks.series.tables import with_covariates
from graphmamba.tasks.stream_state import read_state, with_prefix, write_state

MAX_GAP = 10_000  # steps


class Stream:
    """Keeps the scan's state and the steps that the model can use, so an update's cost does not grow with time."""

    def __init__(
        self, model: Forecaster, format: TableFormat, sentinels: Sequence[float], saved: str | Path | None
    ) -> None:
        self._trained = self._model = model  # the latter gains the nodes that are new
        self._format, self._sentinels = format, sentinels
        self._recent: Series | None = None
        self._known: Tensor | None = None  # at the steps of the latter
        self._state: State = {}
        if saved is not None:
            self._restore(Path(saved))

    def update(
        self,
        time: Any,
        readings: Mapping[Any, Any] | pd.Series | pd.DataFrame,
        edges: Source | None = None,
        known: Sources | None = None,
    ) -> pd.DataFrame:
        """Takes one snapshot and returns the forecast after it, as ``predict`` would.

        Skipped steps and absent nodes count as missing. A snapshot that is refused changes nothing.

        Args:
            time: Its time, later than the last.
            readings: A value for each node's name, or a DataFrame of nodes by variables.
            edges: This step's ``source, target[, weight]``, for a model whose edges change.
            known: The known values, from one look-back before this step to the end of the horizon.
        """
        metadata, clock = self._model.metadata, self._model.metadata.clock
        if (edges is None) != (metadata.num_edges is not None):
            raise DataError("Give edges with each snapshot if the model's edges change with time, and only then.")
        start = pd.Timestamp("1700", tz=clock.timezone) if isinstance(clock.period, str) else -float("inf")
        last = start if self._recent is None else self._recent.times[-1]
        times = snapshot_time(time, last, clock, self._format)
        if times[0] <= last:
            raise DataError(f"The snapshot's time, {times[0]}, is not after the last one, {last}.")

        snapshot = read_snapshot(
            readings, times, clock.period, self._format, metadata.variables[metadata.num_targets :]
        )
        model = with_new_nodes(self._model, snapshot, "The snapshot")
        snapshot = aligned(replace(snapshot, edges=edges_by_step([no_edges()])), model.metadata, "The snapshot")
        links = read_edges(edges, model.metadata.nodes, times, self._format, "the model")
        series = self._joined(replace(snapshot.without(self._sentinels), edges=edges_by_step([links])))
        reporting = ~series.values[-metadata.lookback :].isnan().all(2).all(0)
        series = self._with_earlier_known(with_covariates(series, model.metadata, known, self._format, self._sentinels))
        check_known(series, model, reporting)
        return forecast_table(model, series, self._advance(model, series))

    def start_after(self, model: Forecaster, series: Series) -> None:
        """Takes the steps before the first snapshot, which ``ForecastPredictor.prepare`` has checked."""
        if model.metadata.num_edges is not None:
            series = replace(series, edges=edges_by_step([no_edges()]))
        self._advance(model, series)

    def _advance(self, model: Forecaster, series: Series) -> Tensor:
        """The forecast after ``series``, which holds the kept steps and then new ones."""
        start = 0 if self._recent is None else len(self._recent.times)
        state = {name: _padded(x, 0, len(model.metadata.nodes), 0) for name, x in self._state.items()}
        forecast = forecast_after(model, without_faults(series, model, start), state, start)
        kept = model.history + 1  # whether the oldest reading is wild depends on the one before it
        self._model, self._state, self._recent = model, state, _last_steps(series, kept)
        if series.known is not None and model.reader is not None:
            self._known = series.known.values[: len(series.times)][-kept:].clone()
        return forecast

    def _with_earlier_known(self, series: Series) -> Series:
        """Before the look-back, the known values are those that earlier updates gave."""
        if series.known is None or self._known is None:
            return series
        earlier = self._known[: max(len(series.times) - self._model.metadata.lookback - 1, 0)]
        width = max(earlier.shape[1], series.known.values.shape[1])
        earlier = earlier if earlier.shape[1] == 1 else _padded(earlier, 1, len(series.nodes), torch.nan)
        values = series.known.values.expand(-1, len(series.nodes) if width > 1 else 1, -1).clone()
        values[: len(earlier)] = earlier.where(earlier.isfinite(), values[: len(earlier)])
        return replace(series, known=replace(series.known, values=values))

    def _joined(self, snapshot: Series) -> Series:
        """The recent steps, any skipped ones, and the snapshot."""
        recent, period = self._recent, self._model.metadata.clock.period
        if recent is None:
            return snapshot
        times, skipped = snapshot.times, 0
        if self._model.metadata.clock.even:
            steps = grid_steps(recent.times[-1:].append(times), period)
            if steps is None or steps[-1] > MAX_GAP:
                raise DataError(
                    f"The snapshot's time, {times[0]}, must be a whole number of steps of {period}, at most "
                    f"{MAX_GAP:,}, after the last one, {recent.times[-1]}."
                )
            skipped = int(steps[-1]) - 1
            times = future_times(recent.times[-1], period, skipped).append(times) if skipped else times
        blank = snapshot.values.new_full((skipped, *snapshot.values.shape[1:]), torch.nan)
        old, new = recent.edges, snapshot.edges
        assert old.step is not None and new.step is not None
        step = torch.cat([old.step, new.step + len(recent.times) + skipped])
        edges = Edges(torch.cat([old.index, new.index], 1), torch.cat([old.weight, new.weight]), step)
        values = torch.cat([_padded(recent.values, 1, len(snapshot.nodes), torch.nan), blank, snapshot.values])
        return replace(snapshot, values=values, times=recent.times.append(times), edges=edges)

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        tensors, times = {f"state.{name}": x for name, x in self._state.items()}, []
        if self._known is not None:
            tensors["known"] = self._known
        if self._recent is not None:
            tensors |= {"values": self._recent.values} | {
                f"edges.{name}": x for name, x in vars(self._recent.edges).items()
            }
            times = [x.isoformat() if isinstance(x, pd.Timestamp) else x for x in self._recent.times.tolist()]
        new = self._model.metadata.nodes[len(self._trained.metadata.nodes) :]
        notes = {"times": json.dumps(times), "new_nodes": json.dumps(new)}
        write_state(Path(path), self._trained, self._trained.metadata.nodes, tensors, notes)

    def _restore(self, path: Path) -> None:
        tensors, notes = read_state(path, self._trained, self._trained.metadata.nodes)
        if new := json.loads(notes.get("new_nodes", "[]")):
            self._model = with_nodes(self._trained, new)
        self._state = {name: x.to(self._model.mean.device) for name, x in with_prefix(tensors, "state.").items()}
        self._known = tensors.get("known")
        times = pd.Index(json.loads(notes["times"]))
        if len(times):
            metadata, clock = self._model.metadata, self._model.metadata.clock
            if isinstance(clock.period, str):
                times = pd.to_datetime(times, format="ISO8601", utc=True).tz_convert(clock.timezone)
            edges = Edges(*(tensors[f"edges.{name}"] for name in ("index", "weight", "step")))
            names = tuple(metadata.nodes), tuple(metadata.variables)
            self._recent = Series(
                tensors["values"], *names, metadata.num_targets, times, clock.period, edges, metadata.past_targets
            )


def _padded(x: Tensor, axis: int, size: int, value: float) -> Tensor:
    shape = [size - length if dimension == axis else length for dimension, length in enumerate(x.shape)]
    return torch.cat([x, x.new_full(shape, value)], axis)


def _last_steps(series: Series, count: int) -> Series:
    edges, dropped = series.edges, max(len(series.times) - count, 0)
    assert edges.step is not None
    kept = edges.step >= dropped
    edges = Edges(edges.index[:, kept], edges.weight[kept], edges.step[kept] - dropped)
    values, times = series.values[dropped:].clone(), series.times[dropped:]
    return replace(series, values=values, times=times, edges=edges, known=None)
