"""Makes a model for a series: its split, its seasons, where its weights start, and what is fitted in closed form."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.faults import is_far
from data_pipelines.series.series import Series
from graphmamba.errors import SettingError
from graphmamba.models.pretrained.weights import load_weights
from graphmamba.tasks.series.impute.extremes import Extremes
from graphmamba.tasks.series.impute.gaps import directions
from graphmamba.tasks.series.impute.graph import graph_of
from graphmamba.tasks.series.impute.linear import fitted
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.model import PRETRAINED, Imputer
from graphmamba.tasks.series.impute.node_statistics import NodeStatistics
from graphmamba.tasks.series.impute.readings import CYCLES, NearestReadings, Readings
from graphmamba.tasks.series.impute.settings import ImputeSettings
from graphmamba.tasks.series.node_order import order_by_readings, reordered
from graphmamba.tasks.series.rows import pretrained_seasons
from graphmamba.tasks.series.seasons import Season, find_seasons
from graphmamba.tasks.series.settings import Protocol

if TYPE_CHECKING:  # filling without training imports no Lightning
    from graphmamba.tasks.training.task import Setup


@dataclass(frozen=True)
class Split:
    """What a run sees of a series, and what it is scored on.

    Attributes:
        series: In the model's order of nodes, and without the readings of ``task.left_out``.
        truth: ``[steps, nodes, targets]``, with those readings.
        parts: ``[steps]`` for each part, true at its steps.
        left_out: ``[nodes]``, true for those of ``task.left_out``.
        listed: As in ``ImputeMetadata``.
    """

    series: Series
    truth: Tensor
    parts: dict[str, Tensor]
    left_out: Tensor
    listed: list[int]

    @classmethod
    def of(cls, series: Series, parts: dict[str, Tensor], left_out: list[str], reorder: bool) -> Self:
        """With ``reorder``, the nodes go by their training readings."""
        for name in left_out:
            if name not in series.nodes:
                hint = did_you_mean(name, series.nodes) + " Quote a name that looks like a number." * name.isdigit()
                raise SettingError(f'task.left_out names "{name}", which is no node of the series.{hint}')
        truth, listed = series.values[..., : series.num_targets], []
        hidden = torch.from_numpy(pd.Index(series.nodes).isin(left_out))
        series = replace(series, values=series.values.masked_fill(hidden[:, None], torch.nan))
        if reorder:
            order = order_by_readings(series, series.values[parts["train"]])
            series, truth, hidden = reordered(series, order), truth[:, order], hidden[order]
            listed = order.argsort().tolist()
        for name, part in parts.items():
            if series.values[part, :, : series.num_targets].isnan().all():
                first, last = series.times[part.numpy()][[0, -1]]
                raise DataError(f"The series has no readings from {first} to {last}, which is its {name} part.")
        return cls(series, truth, parts, hidden, listed)

    def within(self, steps: Tensor) -> Series:
        """The series without the readings and the known values of all other steps."""
        others, known = ~steps[:, None, None], self.series.known
        if known is not None:
            known = replace(known, values=known.values[: len(steps)].masked_fill(others, torch.nan))
        return replace(self.series, values=self.series.values.masked_fill(others, torch.nan), known=known)


def build_imputer(split: Split, protocol: Protocol, setup: "Setup") -> tuple[Imputer, NodeStatistics, Readings]:
    """A model; its statistics with all their folds; and the ordinary part of the readings, which it is fitted to."""
    trained = split.parts["train"] | setup.refit
    steps = trained.nonzero()[:, 0]
    seen = split.within(trained).until(int(steps[-1]) + 1)
    metadata = described(seen, setup.task, setup.model["name"], setup.init_from)
    edges = setup.ablation.of_series(graph_of(metadata.tempered(seen), protocol))
    model = Imputer(metadata.replace(num_edges=len(edges.weight), listed=split.listed), setup.task, setup.model)
    if setup.init_from is not None:
        _copy_weights(setup.init_from, model)
    elif model.method == PRETRAINED:
        load_weights(model.pretrained, setup.model["weights"])

    start = replace(model.statistics, edge_index=edges.index, edge_weight=edges.weight)
    start = start if seen.places is None else replace(start, static=seen.places.features)
    readings, multiplicative = Readings.of(seen, metadata).at(steps), torch.tensor(metadata.multiplicative)
    # The ordinary part depends on the fit, so the first fit is to the winsorised readings.
    statistics = fitted(start, replace(readings, values=start.tempered(readings.values)), multiplicative)
    if (ordinary := Extremes.of(readings, statistics).ordinary) is not readings:
        statistics = fitted(start, ordinary, multiplicative)
    model.keep(statistics)
    return model, statistics, ordinary


def described(seen: Series, settings: ImputeSettings, model: str, start: Imputer | None = None) -> ImputeMetadata:
    steps = len(seen.times)
    metadata = ImputeMetadata.of(seen, steps, steps, settings.steps, 0, per_node=True, robust=True)
    seasons = find_seasons(seen, metadata.clock, steps, settings.seasons)
    if start is None and (lost := set(settings.seasons or ()) - set(seasons)):
        raise SettingError(
            f"task.seasons has {max(lost)}, and the {steps} training steps do not hold that season twice. "
            "Leave it out, or add rows."
        )
    near = seen.values.masked_fill(is_far(seen.values, metadata.ordinary_ranges()[0]), torch.nan)
    values, position = seen.values[..., : seen.num_targets].permute(1, 2, 0), torch.arange(steps).double()
    metadata = metadata.replace(
        seasons=tuple(Season(length, CYCLES) for length in seasons),
        multiplicative=metadata.changes_by_factors(near),
        directions=[directions(x, NearestReadings.of(x, position)).tolist() for x in values],
    )
    if model == PRETRAINED:
        metadata = metadata.replace(seasons=pretrained_seasons(metadata.clock, seasons, settings.seasons))
    if seen.places is not None and seen.places.coordinates is not None:
        coordinates = [x.tolist() if x.isfinite().all() else None for x in seen.places.coordinates]
        metadata = metadata.replace(coordinates=coordinates, on_earth=seen.places.on_earth)
    return metadata if start is None else metadata.with_inputs_of(start.metadata)


@torch.no_grad()
def _copy_weights(old: Imputer, new: Imputer) -> None:
    """Nodes are matched by name. A new one starts with the embedding of an unfamiliar node, which is 0."""
    weights: dict[str, Tensor] = dict(old.named_parameters())
    if old.learns:
        places = old.metadata.places_of(new.metadata.nodes)
        weights["node_embedding"] = old.node_embedding[places] * ((places >= 0) & old.familiar.cpu()[places])[:, None]
    new.inherit(weights)
