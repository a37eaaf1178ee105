"""A saved model that fills gaps, as users call it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveInt
from torch import Tensor

from data_pipelines.errors import did_you_mean
from data_pipelines.series.covariates import Sources, with_past
from data_pipelines.series.places import node_names, with_places
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import read_edges
from data_pipelines.tables.table import listed
from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.new_nodes import linked
from graphmamba.tasks.series.impute.plots import plot_filled
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.sensors import UNLINKED, Sensors
from graphmamba.tasks.series.impute.serving import estimate
from graphmamba.tasks.series.impute.suspects import suspicion
from graphmamba.tasks.series.matching import aligned, read_for
from graphmamba.tasks.series.tables import long_table, with_covariates, with_rows_as_written
from graphmamba.tasks.serving.predictor import Predictor, Request
from graphmamba.validation import parse

FAULT_DAYS, FAULT_STEPS, MIN_FAULT_STEPS = 2, 48, 4  # the second, where steps do not divide a day


@dataclass(frozen=True)
class Prepared:
    """A user's series in the model's order, and what the model knows of its nodes."""

    metadata: ImputeMetadata
    series: Series
    readings: Readings
    sensors: Sensors

    @property
    def actual(self) -> Tensor:
        """``[nodes, targets, steps]``."""
        return self.series.values[..., : self.series.num_targets].permute(1, 2, 0)

    def table(self, columns: Tensor, names: list[str]) -> pd.DataFrame:
        """From ``[nodes, targets, steps, names]``."""
        nodes = self.metadata.nodes
        order = [*self.metadata.listed, *range(len(self.metadata.listed), len(nodes))]
        metadata = self.metadata.model_copy(update={"nodes": [nodes[place] for place in order]})
        return long_table(metadata, self.series.times, columns[order].permute(2, 0, 1, 3), names)


class ImputePredictor(Predictor):
    """``task=impute``."""

    model: Imputer
    options = ("series", "nodes", "edges", "known", "past", "plot", "suspects", "fault_steps", "top")
    default_out = "filled.csv"

    def predict(
        self,
        series: Sources,
        edges: Sources | None = None,
        *,
        nodes: Sources | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """``time, node, value, filled`` for every step and node, and a column such as ``q0.9`` for each quantile.

        ``filled`` is true where the value is the model's. ``variable`` is a column too if several are filled.

        Args:
            series: A file or a DataFrame like the training table.
            edges: The links of nodes that the model was not trained on.
            nodes: The names and coordinates of such nodes. One that ``series`` lacks is estimated from its neighbours.
            known: One table or several, like those of training.
            past: The same for ``dataset.past``.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        prepared = self._prepare(series, edges, nodes, known, past, reading)
        return self._filled_table(prepared, self._filled(prepared))

    def suspects(
        self,
        series: Sources,
        edges: Sources | None = None,
        *,
        nodes: Sources | None = None,
        known: Sources | None = None,
        past: Sources | None = None,
        fault_steps: int | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """``time, node, value, expected, score`` for every reading, the most suspect first.

        ``score`` is the distance between the value and what is expected, in units of the expected error.
        ``fault_steps`` is the longest fault that cannot vouch for itself; None is two days.
        The other arguments are those of ``predict``.
        """
        fault_steps = parse(PositiveInt | None, fault_steps, "fault_steps")
        return self._suspects(self._prepare(series, edges, nodes, known, past, reading), fault_steps)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.series is None:
            raise SettingError("predict needs series=<the readings with their gaps>.")
        if request.suspects is None and (request.top or request.fault_steps):
            raise SettingError("top= and fault_steps= are for suspects=<file>. Add that, or leave them out.")
        tables = request.series, request.edges, request.nodes, request.known, request.past
        prepared = self._prepare(*tables, request.dataset)
        columns, series, actual = self._filled(prepared), prepared.series, prepared.actual
        table = self._filled_table(prepared, columns)
        summary = f"filled {int(table['filled'].sum()):,} of {len(table):,} readings"
        summary += f", from {series.times[0]} to {series.times[-1]}"
        suspects = None if request.suspects is None else self._suspects(prepared, request.fault_steps)[: request.top]
        if request.plot is not None:
            shown = actual[:, 0], columns[:, 0].masked_fill(~actual[:, 0, :, None].isnan(), torch.nan), None
            title = f"{series.variables[0]}: filled gaps"
            plot_filled(series.nodes, series.times, *shown, title, Path(request.plot).expanduser())
        if suspects is not None and request.suspects is not None:
            write_table(suspects, request.suspects)
            summary += f"; and {request.suspects}: {len(suspects):,} readings, the most suspect first"
        return table, summary

    def _filled(self, prepared: Prepared) -> Tensor:
        """``[nodes, targets, steps, 1 + quantiles]``. All columns of a reading that is present are that reading."""
        missing = prepared.actual.isnan()
        found = estimate(self.model, prepared.readings, prepared.sensors, missing)
        estimated = torch.cat([found.value[:, None], found.quantiles(self.model)], 1)
        columns = prepared.actual[..., None].repeat(1, 1, 1, estimated.shape[1])
        columns[missing] = found.limits(_rounded(estimated, prepared.sensors, missing))
        return columns

    def _filled_table(self, prepared: Prepared, columns: Tensor) -> pd.DataFrame:
        filled, levels = prepared.actual.isnan()[..., None], self.model.quantiles.names if self.model.quantiles else ()
        columns = torch.cat([columns[..., :1], filled, columns[..., 1:]], 3)
        table = prepared.table(columns, ["value", "filled", *levels]).astype({"filled": bool})
        return with_rows_as_written(table, prepared.series)

    def _suspects(self, prepared: Prepared, fault_steps: int | None) -> pd.DataFrame:
        day, actual = self.model.metadata.clock.steps_per_day, prepared.actual
        fault_steps = fault_steps or (max(FAULT_DAYS * day, MIN_FAULT_STEPS) if day else FAULT_STEPS)
        expected, score = suspicion(self.model, prepared.readings, prepared.sensors, actual, fault_steps)
        present = ~actual.isnan()
        expected[present] = _rounded(expected[present][:, None], prepared.sensors, present)[:, 0]
        table = prepared.table(torch.stack([actual, expected, score], 3), ["value", "expected", "score"])
        table = table[table["value"].notna()].sort_values("score", ascending=False, kind="stable", ignore_index=True)
        return table.round({"score": 3})

    def _prepare(
        self,
        source: Sources,
        edges: Sources | None,
        nodes: Sources | None,
        known: Sources | None,
        past: Sources | None,
        reading: Mapping[str, Any],
    ) -> Prepared:
        trained, format = self.model.metadata, self.table_format(reading)
        name = str(source) if isinstance(source, str | Path) else "The series"
        inputs, sentinels = trained.variables[trained.num_targets :], self.reading.get("missing_values") or ()
        series = read_for(trained, source, None, format, sentinels)
        if format.day_first is None:
            format = replace(format, day_first=trained.day_first if series.day_first is None else series.day_first)
        if past is not None:
            series = with_past(series, past, format, sentinels, inputs)

        given = set(series.nodes)
        placed = [] if nodes is None else node_names(nodes, format)
        metadata = trained.with_nodes(new := sorted(given.union(placed) - set(trained.nodes)))
        series = aligned(series, metadata, name)
        series = with_covariates(series, trained, known, format, sentinels)

        places = None if nodes is None else with_places(series, nodes, format, True, sentinels).places
        links = read_edges(edges, metadata.nodes, series.times, format, name, series.period)
        sensors = linked(self.model.sensors, metadata, links, places)
        readings, notes = Readings.of(series, metadata), doubts(series, metadata)
        silent, unlinked = readings.values[:, : trained.num_targets].isnan().all(2).all(1), ~sensors.linked
        every = np.array(metadata.nodes)
        if strangers := [node for node in new if node in given]:
            hint = did_you_mean(strangers[0], set(trained.nodes) - given)
            notes.append(f"{name} has {listed(strangers)}, which the model was not trained on.{hint}")
        if (lost := silent & sensors.familiar).any():
            notes.append(f"{name} has no readings of {listed(every[lost.numpy()].tolist())}: all are estimated.")
        if (lost := silent & unlinked & ~sensors.familiar).any():
            notes.append(f"{listed(every[lost.numpy()].tolist())}: {UNLINKED}.")
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return Prepared(metadata, series, readings, sensors.for_readings(readings.values))


def _rounded(estimates: Tensor, sensors: Sensors, cells: Tensor) -> Tensor:
    """To about a ten-thousandth of each node's spread, since further digits would only fill the file."""
    knee, _, spread = sensors.scale[:, : sensors.targets].unbind(2)
    digits = 4 - (spread * knee.where(knee > 0, 1)).log10().round()
    factor = (10**digits)[:, :, None].expand_as(cells)[cells][:, None]
    return (estimates * factor).round() / factor
