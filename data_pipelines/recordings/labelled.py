"""From a list of recordings to what a task trains on, and to what a trained model reads."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more, quote
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.content_hashes import numbered
from data_pipelines.graphs.encoding import Trained
from data_pipelines.graphs.pyg import Options, encoded, graphs_like
from data_pipelines.graphs.pyg_labels import output_count
from data_pipelines.graphs.split_record import Identities, SplitRecord, kept_places
from data_pipelines.graphs.splits import PARTS, parts_from, strata
from data_pipelines.recordings.collection import Recordings, packed
from data_pipelines.recordings.recording import Recording
from data_pipelines.recordings.scale import Scale, usual_gap
from data_pipelines.recordings.splits import extremes, split_places

EdgeList = tuple[tuple[str, str, float], ...]
OTHER_RATE = 1.5  # times the period of training, or that share of it


class TrainedOnRecordings(Trained, Protocol):
    scale: Scale
    unread: tuple[str, ...]
    edges: EdgeList | None
    split: SplitRecord | None
    group_split: SplitRecord


@dataclass(frozen=True, kw_only=True)
class LabelledRecordings(LabelledGraphs):
    """``edges`` are those that all recordings share, if a table said so. ``group_split`` is ``record`` for groups."""

    graphs: Recordings
    scale: Scale
    unread: tuple[str, ...]
    edges: EdgeList | None
    groups: tuple[str, ...] | None
    group_split: SplitRecord


@dataclass(frozen=True, kw_only=True)
class Listed:
    """Recordings with their labels, which are as in ``LabelledGraphs``. ``source`` is what messages call them.

    Attributes:
        stated: The part that the user has put each in.
        variables: The headings of the channels; ``unread`` are the other headings of their table.
    """

    recordings: Sequence[Recording]
    y: Tensor
    source: str
    classes: tuple[int, ...] | tuple[str, ...] | None = None
    names: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None
    stated: Tensor | None = None
    variables: tuple[str, ...] | None = None
    unread: tuple[str, ...] = ()
    edges: EdgeList | None = None
    unlabelled: int = 0
    features: Options | None = None
    """How to read PyG's attributes beside the readings."""


def labelled_recordings(
    data: Listed,
    split: int,
    folds: int | None = None,
    node_identity: bool | None = None,
    start: TrainedOnRecordings | None = None,
) -> LabelledRecordings:
    """Splits the recordings, and scales all as those of training show, or as the model ``start`` did."""
    if folds is not None and folds < 2:
        raise DataError(f"dataset.folds={folds} must be 2 or more.")
    if start is not None and node_identity is not None and node_identity != bool(start.scale.nodes):
        raise DataError("The model of init_from keeps the nodes that it knows. Leave dataset.node_identity out.")
    places = split_places(strata(data.y), data.groups, data.stated, split, folds, data.source)
    places, record, group_split = _with_earlier_split(data, places, data.stated is None and folds is None, start)
    parts = parts_from(places)
    options = data.features or Options(split=split, robust=True, edge_features=False, features=None, start=start)
    graphs, encoding = encoded([each.static() for each in data.recordings], options, parts["train"])
    if start is None:
        scale = Scale.fitted([data.recordings[x] for x in parts["train"].tolist()], node_identity, data.variables)
    else:
        _compare_with_training(data.recordings, data.variables, scale := start.scale)
    return LabelledRecordings(
        graphs=packed(data.recordings, graphs, scale, data.names),
        y=data.y,
        num_classes=len(data.classes) if data.classes else output_count(data.y),
        parts=parts,
        classes=data.classes,
        encoding=encoding,
        record=record,
        unlabelled=data.unlabelled,
        scale=scale,
        unread=data.unread,
        edges=data.edges,
        groups=data.groups,
        group_split=group_split,
    )


def recordings_like(
    given: Sequence[Recording],
    model: TrainedOnRecordings,
    names: tuple[str, ...] | None = None,
    variables: tuple[str, ...] | None = None,
) -> Recordings:
    """New recordings, read as those of training were."""
    _compare_with_training(given, variables, model.scale)
    return packed(given, graphs_like([each.static() for each in given], model.encoding), model.scale, names)


def _compare_with_training(given: Sequence[Recording], variables: tuple[str, ...] | None, scale: Scale) -> None:
    if scale.channels > 1 and (variables is None) != (scale.variables is None):
        kind = "tables" if scale.variables else "a list of Data"
        raise DataError(f"The model was trained on {kind}, so it can tell its channels apart only there. Give it that.")
    if scale.nodes and (new := sorted({name for each in given for name in each.node_names} - set(scale.nodes))):
        warnings.warn(
            f"The model knows its nodes by name, and not {quote(new[0])}{and_more(len(new))}. It reads such a node as "
            "an average one.",
            stacklevel=4,
        )
    short, gap, long = (usual_gap(given, share) for share in (0.1, 0.5, 0.9))
    if scale.period and short and long and not short / OTHER_RATE < scale.period < long * OTHER_RATE:
        warnings.warn(
            f"These steps are usually {gap:.4g} apart, and those of training were {scale.period:.4g}. If the times "
            "are in another unit, convert them.",
            stacklevel=4,
        )


def _with_earlier_split(
    data: Listed, now: Tensor, is_drawn: bool, start: TrainedOnRecordings | None
) -> tuple[Tensor, SplitRecord, SplitRecord]:
    """No recording and no group gets a later part than ``start`` had it in. Also gives the records of both."""
    nothing = np.zeros(0, np.uint64)
    contents = numbered(
        np.array([zlib.crc32(x.values[:, x.steps].astype("f4").tobytes()) for x in data.recordings], "u8")
    )
    keys = Identities.by_position(contents, nothing)
    keys = keys if data.names is None else Identities.by_name(data.names, contents, nothing)
    record, rows = ((start and start.split) or SplitRecord()).extended(keys, by_position=keys.named)
    group_split, then = SplitRecord() if start is None else start.group_split, record.places_of(rows)
    if data.groups is not None:
        codes, names = pd.factorize(np.array(data.groups, dtype=object))
        keys, group = Identities.by_name(names.tolist(), np.zeros(len(names), np.uint64), nothing), torch.tensor(codes)
        group_split, group_rows = group_split.extended(keys, by_position=True)
        then = extremes(then, group)[0].minimum(group_split.places_of(group_rows))[group]
    kept = kept_places(now, then, is_drawn)
    if empty := [part for place, part in enumerate(PARTS) if not (kept == place).any()]:
        raise DataError(
            f"Once the recordings and groups that the model of init_from has met keep their parts, none is left for "
            f"{empty[0]}. Use the split of that run, or add others."
        )
    if (moved := int((kept != now).sum())) and not is_drawn:
        warnings.warn(
            f"{moved:,} recordings stay in the part that init_from had them or their group in. This split would score "
            "the model on what it has learned from.",
            stacklevel=2,
        )
    if data.groups is not None:
        group_split = group_split.with_places(group_rows, extremes(kept, group)[0])
    return kept, record.with_places(rows, kept), group_split
