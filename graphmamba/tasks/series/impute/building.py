"""Makes a model for a series: its split, its graph, its seasons, and what is fitted in closed form."""

from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.faults import is_far
from data_pipelines.series.gaps import WithheldSeries
from data_pipelines.series.series import Edges, Places, Series
from graphmamba.errors import SettingError
from graphmamba.tasks.series.derived_edges import edges_by_correlation, edges_by_distance, edges_from_nearest
from graphmamba.tasks.series.edges import with_derived_edges
from graphmamba.tasks.series.impute.departures import Departures
from graphmamba.tasks.series.impute.limits import directions
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.readings import CYCLES, Brackets, Readings
from graphmamba.tasks.series.impute.sensors import Sensors, tempered_to, usual_of
from graphmamba.tasks.series.impute.settings import ImputeSettings, Protocol
from graphmamba.tasks.series.inheritance import unseen_parts
from graphmamba.tasks.series.seasons import MIN_CYCLES, Season, find_seasons

MIN_STEPS = 20
NEIGHBOURS = 8  # of each node, where the config asks for no edges
MIN_CORRELATION = 0.1
MIN_VARIATION = 1 / 3  # deviation over mean, from which a variable that is never negative is multiplicative


def parts_of(series: Series, protocol: Protocol, old: ImputeMetadata | None = None) -> dict[str, Tensor]:
    """``[steps]`` for each part, true at its steps. ``old`` is of the model of ``init_from``."""
    step = torch.arange(len(series.times))
    if isinstance(series, WithheldSeries):
        return {name: series.part == place for place, name in enumerate(PARTS)}
    if len(step) < MIN_STEPS:
        raise DataError(
            f"The series has {len(step)} steps: too few to train, validate and test. That takes {MIN_STEPS}."
        )
    parts = unseen_parts(series, protocol.val_start, protocol.test_start, MIN_STEPS, old)
    return {name: (step >= part.start) & (step < part.stop) for name, part in parts.items()}


def left_out_nodes(series: Series, settings: ImputeSettings) -> Tensor:
    """``[nodes]``, true for those of ``task.left_out``."""
    names = list(map(str, settings.left_out or ()))
    for name in names:
        if name not in series.nodes:
            hint = did_you_mean(name, series.nodes) + " Quote a name that looks like a number." * name.isdigit()
            raise SettingError(f'task.left_out names "{name}", which is no node of the series.{hint}')
    return torch.from_numpy(pd.Index(series.nodes).isin(names))


def graph_of(seen: Series, protocol: Protocol) -> Edges:
    """Fixed edges without self-loops: as given or asked for, or else by distance, or else by correlation."""
    sensed, places = ~seen.values[:, :, : seen.num_targets].isnan().all(2).all(0), seen.places
    if len(seen.edges.weight):
        seen = replace(seen, edges=both_ways(seen.edges, len(seen.nodes)))
    placed = 0
    if places is not None and places.coordinates is not None:
        # A place without readings has nothing to tell its neighbours.
        points = places.coordinates.where(sensed[:, None], torch.nan)
        seen, placed = replace(seen, places=replace(places, coordinates=points)), int(points.isfinite().all(1).sum())
    edges = with_derived_edges(seen, protocol, len(seen.times)).edges
    if not (len(edges.weight) or protocol.neighbours or protocol.radius or protocol.correlation):
        if placed > 1:
            edges = edges_by_distance(seen.places, NEIGHBOURS, None)
        else:
            edges = edges_by_correlation(seen.values[:, :, 0], MIN_CORRELATION, NEIGHBOURS)
    return edges if places is None else with_nearest(edges, places, sensed, ~sensed)


def with_nearest(edges: Edges, places: Places, sensed: Tensor, others: Tensor) -> Edges:
    """Each of ``others`` ``[nodes]`` that has a place and no edges gets some from the nearest of ``sensed``."""
    more = edges_from_nearest(places, sensed, others.index_fill(0, edges.index[1], False), NEIGHBOURS)
    return Edges(torch.cat([edges.index, more.index], 1), torch.cat([edges.weight, more.weight]))


def both_ways(edges: Edges, nodes: int) -> Edges:
    """A reading tells as much of the node upstream as of the one downstream. Changing edges get their mean weight."""
    steps = 1 if edges.step is None else len(edges.step.unique())
    index, weight = torch.cat([edges.index, edges.index.flip(0)], 1), edges.weight.repeat(2) / (2 * steps)
    kept = (index[0] != index[1]) & (weight > 0)
    matrix = torch.sparse_coo_tensor(index[:, kept], weight[kept], (nodes, nodes), check_invariants=True).coalesce()
    return Edges(matrix.indices(), matrix.values())


def describe(seen: Series, settings: ImputeSettings, train_end: int) -> ImputeMetadata:
    """``seen`` has no readings but those of training, the last of which comes before step ``train_end``."""
    metadata = ImputeMetadata.of(seen, train_end, train_end, settings.steps, 0, per_node=True, robust=True)
    if settings.seasons is None:
        lengths = find_seasons(seen, metadata.clock, train_end)
    elif settings.seasons and not metadata.clock.even:
        raise SettingError("task.seasons counts steps, and this series' steps are uneven. Set dataset.step.")
    else:
        lengths = [steps for steps in sorted(set(settings.seasons)) if MIN_CYCLES * steps <= train_end]
    mean, deviation = (x.sum(0) for x in metadata.scaler())
    never_negative = ~((seen.values < 0) & ~is_far(seen.values, metadata.ordinary_ranges()[0])).any(0).any(0)
    values, position = seen.values[..., : seen.num_targets].permute(1, 2, 0), torch.arange(train_end).double()
    changes: dict[str, Any] = {
        "seasons": tuple(Season(steps, CYCLES) for steps in lengths),
        "multiplicative": (never_negative & (mean > 0) & (deviation > MIN_VARIATION * mean)).tolist(),
        "directions": [directions(x, Brackets.of(~x.isnan(), position)).tolist() for x in values],
    }
    if seen.places is not None and seen.places.coordinates is not None:
        coordinates = [x.tolist() if x.isfinite().all() else None for x in seen.places.coordinates]
        changes |= {"coordinates": coordinates, "on_earth": seen.places.on_earth}
    return metadata.model_copy(update=changes)


def fitted(
    readings: Readings, edges: Edges, static: Tensor, metadata: ImputeMetadata, used: int
) -> tuple[Sensors, Readings]:
    """The closed forms, and the ordinary part of the readings, which they and the network are fitted to.

    That part depends on the fit, so the first fit is to the winsorised readings.
    """
    start = replace(readings, values=tempered_to(readings.values, usual_of(metadata)))
    sensors = Sensors.fit(start, edges, static, metadata, used)
    if (ordinary := Departures.of(readings, sensors, used).ordinary) is readings:
        return sensors, readings
    return Sensors.fit(ordinary, edges, static, metadata, used), ordinary
