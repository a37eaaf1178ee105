"""Forecasts from one snapshot at a time."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.edges import edges_by_step, no_edges
from data_pipelines.series.recent import Recent, padded, with_snapshot
from data_pipelines.series.rows import ROW_INDEX
from data_pipelines.series.series import Edges, RowPattern, Series
from data_pipelines.series.snapshot import read_snapshot, snapshot_time
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.reading import Source, Sources
from graphmamba.errors import SettingError
from graphmamba.models.detector.network import Detector
from graphmamba.nn.block import State
from graphmamba.tasks.series.doubts import warn_of_doubts
from graphmamba.tasks.series.forecast.alerts.monitor import Monitor, Verdicts
from graphmamba.tasks.series.forecast.building import with_nodes
from graphmamba.tasks.series.forecast.checks import check_known, with_new_nodes
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.rules import CYCLES
from graphmamba.tasks.series.forecast.serving import RollingForecasts, forecast_table
from graphmamba.tasks.series.matching import aligned, trained_on
from graphmamba.tasks.series.reader import NewSeries
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.serving.stream_state import read_state, with_prefix, write_state


class Stream:
    """Keeps the scan's state and the steps that the model can use, so an update's cost does not grow with time.

    One that was started with ``false_alarms`` also judges each reading. That changes no reading and no forecast.
    """

    def __init__(self, predictor: Predictor, saved: str | Path | None = None) -> None:
        self._trained: Forecaster = predictor.model
        self._model, self._reading = self._trained, predictor.reading  # that model gains the nodes that are new
        self._format = self._model.metadata.dated_like(predictor.table_format())
        self._missing = tuple(self._reading.get("missing_values") or ())
        self._recent: Recent | None = None
        self._state: State = {}  # after the settled steps
        self._monitor: Monitor | None = None
        self._verdicts: Verdicts | None = None  # of the last update
        if saved is not None:
            self._restore(saved)

    @property
    def alerts(self) -> pd.DataFrame:
        """Those that the last update raised: ``time, node, kind, value, expected, sensor_score, area_score``.

        ``kind`` is ``sensor`` if that sensor is wrong, or ``area`` if its neighbours have changed too. A score above 0
        is past its threshold. A fault that lasts raises one alert.
        """
        return self._latest_verdicts().alerts(self._model.metadata)

    @property
    def scores(self) -> pd.DataFrame:
        """The same for every reading of the last step. ``kind`` stays while a fault lasts, and else is ``sound``."""
        verdicts = self._latest_verdicts().since(-1)
        return verdicts.table(self._model.metadata, verdicts.readings.isfinite())

    def _latest_verdicts(self) -> Verdicts:
        if self._monitor is None or self._recent is None:
            raise SettingError("This stream raises no alerts. Start one with history= and false_alarms=1.")
        return self._verdicts or Verdicts.none(self._recent.series.times)

    def update(
        self,
        time: Any,
        readings: Mapping[Any, Any] | pd.Series | pd.DataFrame,
        edges: Source | None = None,
        known: Sources | None = None,
    ) -> pd.DataFrame:
        """Takes one snapshot and returns the forecast after it, as ``predict`` would.

        Skipped steps and absent nodes count as they do in a table. A snapshot that is refused changes nothing.

        Args:
            time: Its time. If that is before the last snapshot's, the last one waits until its time has come.
            readings: A value for each node's name, or a DataFrame of nodes by variables.
            edges: This step's ``source, target[, weight]``, for a model whose edges change.
            known: The known values, from one look-back before this step to the end of the horizon.
        """
        metadata, clock, format = self._model.metadata, self._model.metadata.clock, self._format
        if (edges is None) != (metadata.num_edges is not None):
            raise DataError("Give edges with each snapshot if the model's edges change with time, and only then.")
        start = pd.Timestamp("1700", tz=clock.timezone) if isinstance(clock.period, str) else -float("inf")
        last, trained = start if self._recent is None else self._recent.series.times[-1], trained_on(metadata)
        times = snapshot_time(time, last, format, trained.step)

        snapshot = read_snapshot(readings, times, format, trained, self._missing)
        new = NewSeries(replace(snapshot, edges=edges_by_step([no_edges()])), "The snapshot", format, self._missing)
        grown = with_new_nodes(self._model, new)
        snapshot = aligned(new.series, grown.metadata, new.name)
        links = edges_by_step([read_edges(edges, grown.metadata.nodes, times, format, "the model")])
        recent = with_snapshot(self._recent, replace(snapshot, times=times, edges=links), format, trained)

        model = grown.on_period(recent.series.period)
        series = _with_earlier_known(new.with_known(recent.series, metadata, known), recent.known, metadata.lookback)
        read = series.up_to_last_reading()
        check_known(model, read, ~read.values[-metadata.lookback :].isnan().all(2).all(0))
        warn_of_doubts(read, model.metadata, len(series.times) - 1)
        first, (recent, state) = recent.settled, self._settled(model, replace(recent, series=series))
        # Steps that are settled and yet after the last reading leave no state to start from.
        begun = (dict(state), recent.settled) if recent.settled < len(read.times) else (None, 0)
        rolling = RollingForecasts(model, read)
        ((output, columns),) = rolling.columns(torch.tensor([len(read.times) - 1]), *begun)
        table = forecast_table(model, read, columns[0].cpu())
        if self._monitor is not None:
            judged = series.until(max(len(read.times), recent.settled))
            monitor, self._verdicts = self._monitor.after(model, judged, first, recent.settled, self._state_for(model))
            from_last_step = len(judged.times) == len(read.times)
            self._monitor = monitor.expecting(rolling.blended(output)[0, 0]) if from_last_step else monitor
        self._keep(grown, model.history, recent, state)
        return table

    def start_after(self, model: Forecaster, series: Series, false_alarms: float | None = None) -> None:
        """Takes the steps before the first snapshot, which ``ForecastPredictor.prepare`` has checked."""
        if model.metadata.num_edges is not None:
            series = replace(series, edges=edges_by_step([no_edges()]))
        if series.tail is not None and len(series.tail):  # Empty rows after those wait for their snapshots.
            series = series.until(int(series.times.searchsorted(series.tail.index.unique("step").max(), "right")))
        warn_of_doubts(series, model.metadata)
        grown = with_nodes(self._trained, model.metadata.nodes[len(self._trained.metadata.nodes) :])
        recent, state = self._settled(model, Recent(series, 0))
        if false_alarms is not None:
            judged = series.until(max(len(series.up_to_last_reading().times), recent.settled))
            self._monitor = Monitor.calibrated(model, judged, false_alarms, recent.settled, Detector.read())[0]
        self._keep(grown, model.history, recent, state)

    def _state_for(self, model: Forecaster) -> State:
        return {name: padded(x, 0, len(model.metadata.nodes), 0) for name, x in self._state.items()}

    @torch.no_grad()
    def _settled(self, model: Forecaster, recent: Recent) -> tuple[Recent, State]:
        """``recent`` with more steps settled, and the state after those."""
        after, state = recent.settling(), self._state_for(model)
        if model.carries_state and after.settled > recent.settled:
            RollingForecasts(model, recent.series.until(after.settled)).carry(state, recent.settled, after.settled)
        return after, state

    def _keep(self, model: Forecaster, history: int, recent: Recent, state: State) -> None:
        """``history`` is what a forecast reads under the present opening hours."""
        known, metadata = recent.series.known, model.metadata
        recent = replace(recent, known=None if known is None else known.values[: len(recent.series.times)])
        cycles = max([CYCLES * bool(metadata.blends), *(season.cycles for season in metadata.seasons)])
        self._recent = recent.shortened(max(model.history, history), metadata.clock.period, cycles)
        self._model, self._state = model, state

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        tensors, nodes = {f"state.{name}": x for name, x in self._state.items()}, self._model.metadata.nodes
        notes: dict[str, Any] = {"times": [], "new_nodes": nodes[len(self._trained.metadata.nodes) :]}
        if (recent := self._recent) is not None:
            series = recent.series
            tensors |= {"values": series.values} | {f"edges.{name}": x for name, x in vars(series.edges).items()}
            tensors |= {} if recent.known is None else {"known": recent.known}
            zone, pattern = getattr(series.times, "tz", None), series.pattern
            notes |= {"times": _as_list(series.times), "settled": recent.settled}
            notes |= {"zone": zone and str(zone), "pattern": pattern and asdict(pattern)}
            if series.tail is not None:
                step, time, node = map(series.tail.index.get_level_values, ROW_INDEX)
                codes, times = step.append(time).factorize()
                places = torch.tensor([*codes, *pd.Index(nodes).get_indexer(node)], dtype=torch.int32).view(3, -1)
                tensors |= {"rows.places": places, "rows.values": torch.from_numpy(series.tail.to_numpy().copy())}
                notes["row_times"] = _as_list(pd.Index(times))
        notes["alerts"] = self._monitor and self._monitor.scanner.detector.options
        if self._monitor is not None:
            tensors |= {f"alerts.{name}": x for name, x in self._monitor.tensors().items()}
        more_tensors, more_notes = self.beside_state()
        texts = {name: json.dumps(value) for name, value in (notes | more_notes).items()}
        write_state(path, self._trained, self._trained.metadata.nodes, tensors | more_tensors, texts)

    def beside_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return {}, {}

    def _restore(self, path: str | Path) -> None:
        tensors, texts = read_state(path, self._trained, self._trained.metadata.nodes)
        notes = {key: json.loads(text) for key, text in texts.items() if key not in ("format", "model")}
        self._model = with_nodes(self._trained, notes["new_nodes"])
        self._state = {name: x.to(self._model.device) for name, x in with_prefix(tensors, "state.").items()}
        if notes["alerts"] is not None:
            self._monitor = Monitor.restored(with_prefix(tensors, "alerts."), notes["alerts"])
        if not notes["times"]:
            return
        metadata, clock = self._model.metadata, self._model.metadata.clock

        def as_times(saved: list[Any]) -> pd.Index:
            if not isinstance(clock.period, str):
                return pd.Index(saved)
            return pd.to_datetime(saved, format="ISO8601", utc=True).tz_convert(notes["zone"])

        times, tail = as_times(notes["times"]), None
        if "row_times" in notes:
            (step, time, node), stamps = tensors["rows.places"].numpy(), as_times(notes["row_times"])
            levels = [stamps[step], stamps[time], pd.Index(metadata.nodes, dtype=object)[node]]
            index = pd.MultiIndex.from_arrays(levels, names=ROW_INDEX)
            tail = pd.DataFrame(tensors["rows.values"].numpy(), index, metadata.variables)
        edges = Edges(*(tensors[f"edges.{name}"] for name in ("index", "weight", "step")))
        names = tuple(metadata.nodes), tuple(metadata.variables)
        series = Series(tensors["values"], *names, metadata.num_targets, times, clock.period, edges)
        pattern = RowPattern(**notes["pattern"]) if notes["pattern"] else None
        series = replace(series, past_targets=metadata.past_targets, pattern=pattern, tail=tail)
        self._recent = Recent(series, notes["settled"], tensors.get("known"))


def _with_earlier_known(series: Series, earlier: Tensor | None, lookback: int) -> Series:
    """Before the look-back, and where these have none, the known values are those that earlier updates gave."""
    if series.known is None or earlier is None:
        return series
    width = len(series.nodes) if max(earlier.shape[1], series.known.values.shape[1]) > 1 else 1
    earlier = earlier if earlier.shape[1] == 1 else padded(earlier, 1, len(series.nodes), torch.nan)
    values = series.known.values.expand(-1, width, -1).clone()
    given = values[: len(earlier)]
    is_old = (torch.arange(len(earlier)) < len(series.times) - lookback - 1)[:, None, None]
    given.copy_(earlier.where(earlier.isfinite() & (is_old | given.isnan()), given))
    return replace(series, known=replace(series.known, values=values))


def _as_list(times: pd.Index) -> list[Any]:
    return [x.isoformat() if isinstance(x, pd.Timestamp) else x for x in times.tolist()]
