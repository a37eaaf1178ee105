"""A saved model that fills gaps, as users call it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from torch import Tensor

from data_pipelines.errors import listed
from data_pipelines.series.period import not_yet_open
from data_pipelines.series.places import node_names, with_places
from data_pipelines.series.rows import ROW_INDEX
from data_pipelines.series.series import Series
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.impute.batches import Query
from graphmamba.tasks.series.impute.graph import UNLINKED, with_new_nodes
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.plots import plot_filled
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.serving import estimate
from graphmamba.tasks.series.impute.suspects import suspicion
from graphmamba.tasks.series.reader import NewSeries
from graphmamba.tasks.series.tables import output_table
from graphmamba.tasks.serving.predictor import Predictor, Request
from graphmamba.validation import parse

FAULT_DAYS, FAULT_STEPS, MIN_FAULT_STEPS = 2, 48, 4  # the second, where steps do not divide a day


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
        matched, query = self._read(series, edges, nodes, known, past, reading)
        return self._filled_table(matched, query, self._fills(query))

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
        return self._suspects(*self._read(series, edges, nodes, known, past, reading), fault_steps)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        if request.series is None:
            raise SettingError("predict needs series=<the readings with their gaps>.")
        if request.suspects is None and (request.top or request.fault_steps):
            raise SettingError("top= and fault_steps= are for suspects=<file>. Add that, or leave them out.")
        tables = request.series, request.edges, request.nodes, request.known, request.past
        series, query = self._read(*tables, request.dataset)
        table = self._filled_table(series, query, fills := self._fills(query))
        summary = f"filled {int(table['filled'].sum()):,} of {len(table):,} readings"
        summary += f", from {series.times[0]} to {series.times[-1]}"
        if request.plot is not None:
            title = f"{series.variables[0]}: filled gaps"
            plot_filled(series.nodes, series.times, query, fills, title, Path(request.plot).expanduser())
        if request.suspects is not None:
            write_table(suspects := self._suspects(series, query, request.fault_steps)[: request.top], request.suspects)
            summary += f"; and {request.suspects}: {len(suspects):,} readings, the most suspect first"
        return table, summary

    def _read(
        self,
        source: Sources,
        edges: Sources | None,
        nodes: Sources | None,
        known: Sources | None,
        past: Sources | None,
        reading: Mapping[str, Any],
    ) -> tuple[Series, Query]:
        """A user's series in the model's order, with any new nodes last, and the query for all its gaps."""
        trained = self.model.metadata
        new = NewSeries.read(self, trained, source, None, past, reading)
        placed = [] if nodes is None else node_names(nodes, new.format)
        metadata = trained.with_nodes(sorted({*new.series.nodes, *placed} - set(trained.nodes)))
        series = new.matched(metadata, known)
        places = None if nodes is None else with_places(series, nodes, new.format, True, new.missing_values).places
        links = read_edges(edges, metadata.nodes, series.times, new.format, new.name, series.period)
        statistics = with_new_nodes(self.model.statistics, metadata, links, places)
        readings, notes, names = Readings.of(series, metadata), doubts(series, metadata), np.array(metadata.nodes)

        actual = readings.values[:, : trained.num_targets]
        silent = actual.isnan().all(2).all(1)
        if new.new_nodes(trained):
            notes.append(new.note_on_new_nodes(trained))
        if lost := names[(silent & statistics.familiar).numpy()].tolist():
            notes.append(f"{new.name} has no readings of {listed(lost)}: all are estimated.")
        if lost := names[(silent & ~statistics.linked & ~statistics.familiar).numpy()].tolist():
            notes.append(f"{listed(lost)}: {UNLINKED}.")
        for note in notes:
            warnings.warn(note, stacklevel=3)
        return series, Query(readings, statistics.for_readings(readings.values), actual.isnan(), actual)

    def _fills(self, query: Query) -> Tensor:
        """``[wanted cells, 1 + quantiles]``."""
        found = estimate(self.model, query)
        factor = _rounding(query).expand_as(query.wanted)[query.wanted][:, None]
        return found.gaps.limited((found.with_quantiles(self.model) * factor).round() / factor)

    def _filled_table(self, series: Series, query: Query, fills: Tensor) -> pd.DataFrame:
        """All columns of a reading that is present are that reading."""
        value, *quantiles = (query.actual.masked_scatter(query.wanted, x) for x in fills.T)
        levels = dict(zip(self.model.quantiles.names if self.model.quantiles else (), quantiles, strict=True))
        return _with_rows_as_written(self._table(series, value=value, filled=query.wanted, **levels), series)

    def _suspects(self, series: Series, query: Query, fault_steps: int | None) -> pd.DataFrame:
        day, factor = self.model.metadata.clock.steps_per_day, _rounding(query)
        fault_steps = fault_steps or (max(FAULT_DAYS * day, MIN_FAULT_STEPS) if day else FAULT_STEPS)
        expected, score = suspicion(self.model, query, fault_steps)
        table = self._table(series, value=query.actual, expected=(expected * factor).round() / factor, score=score)
        table = table[table["value"].notna()].sort_values("score", ascending=False, kind="stable", ignore_index=True)
        return table.round({"score": 3})

    def _table(self, series: Series, **columns: Tensor) -> pd.DataFrame:
        """Each column is ``[nodes, targets, steps]``."""
        metadata = self.model.metadata.replace(nodes=list(series.nodes))
        by_time = {name: x.permute(2, 0, 1) for name, x in columns.items()}
        return output_table(metadata, series.times, by_time, metadata.listed)


def _rounding(query: Query) -> Tensor:
    """``[nodes, targets, 1]``: the factor that rounds to about a ten-thousandth of each node's spread.

    Further digits would only fill the file.
    """
    knee, _, spread = query.statistics.scale[:, : query.statistics.targets].unbind(2)
    return (10 ** (4 - (spread * knee.where(knee > 0, 1)).log10().round()))[:, :, None]


def _with_rows_as_written(table: pd.DataFrame, series: Series) -> pd.DataFrame:
    """A table of filled gaps that has the readings between steps at their own times, and no hours before they opened.

    ``table`` has the columns of ``output_table``, then ``value``, ``filled`` and any quantiles.
    """
    has_readings = (~series.values.isnan()).flatten(1).any(1).numpy()
    if (closed := not_yet_open(series.times, has_readings, series.period)).any():
        table = table[~table["time"].isin(series.times[closed])].reset_index(drop=True)
    if series.strays is None or series.strays.empty:
        return table
    targets = series.strays.iloc[:, : series.num_targets].rename_axis(columns="variable")
    written = targets.reset_index().melt(list(ROW_INDEX), value_name="reading ").dropna()
    keys = [key for key in ("time", "node", "variable") if key in table.columns]
    written = written.rename(columns={"time": "written ", "step": "time"})[[*keys, "written ", "reading "]]
    table = table.merge(written, "left", on=keys)
    time, reading = table.pop("written "), table.pop("reading ")
    for name in table.columns[list(table.columns).index("value") :].drop("filled"):
        table[name] = reading.fillna(table[name])
    table["time"] = time.fillna(table["time"]).astype(table["time"].dtype if isinstance(series.period, str) else float)
    return table.sort_values("time", kind="stable", ignore_index=True)
