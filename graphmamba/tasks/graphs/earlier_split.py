"""Keeps the split of the model that training starts from, so that no score is taken on what it has learned."""

import warnings
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.content_hashes import identities
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.split_record import SplitRecord, kept_places
from data_pipelines.graphs.splits import PARTS, parts_from, places_in
from graphmamba.tasks.graphs.redrawn_split import redrawn_record, run_of

D = TypeVar("D", LabelledGraph, LabelledGraphs)
UNRECORDED = "The model of init_from does not say which {} it was trained on"


def with_earlier_split(data: D, start: Any = None, init_from: str | int | None = None) -> D:
    """``data`` with its ``record``. Nothing is in a later part than the model ``start`` had it in."""
    things = "nodes" if isinstance(data, LabelledGraph) else "graphs"
    if start is not None and start.split is None and init_from is not None:
        data = replace(data, record=redrawn_record(data, start, run_of(init_from)))
    earlier = earlier_record(start, data, torch.cat(list(data.parts.values()))[None], things, data.is_drawn)
    record, rows = earlier.extended(identities(data), by_position=data.is_drawn)
    now = places_in(data.parts, len(rows))
    kept = kept_places(now, record.places_of(rows), data.is_drawn)
    if moved := int((kept != now).sum()):
        data = replace(data, parts=kept_parts(kept, things))
    if moved and not data.is_drawn:
        warnings.warn(
            f"{moved:,} {things} stay in the part that init_from had them in. This split would score the model on "
            "what it has learned from.",
            stacklevel=2,
        )
    return replace(data, record=record.with_places(rows, kept))


def earlier_record(start: Any, data: D, members: Tensor, things: str, is_drawn: bool) -> SplitRecord:
    """What ``start`` has met. A column of ``members`` holds the rows of ``data`` that make up one of the ``things``.

    A model without a record, whose split could not be drawn again, may have met all but the nodes whose names it does
    not know. A drawn split trains on all of that, which must leave a fair share to score. For others, the user vouches.
    """
    if start is None or start.split is not None:
        return SplitRecord() if start is None else start.split
    if data.record is not None:
        return data.record
    known, names = getattr(start, "names", None), getattr(data, "names", None)
    met = float(torch.tensor(pd.Index(names).isin(known))[members].all(0).float().mean()) if known and names else 1
    if not is_drawn:
        if met:
            warnings.warn(f"{UNRECORDED.format(things)}. Make sure that val and test hold none.", stacklevel=2)
        return SplitRecord()
    if met > 0.5:
        own = "Give a split of your own, whose val and test it was not trained on."
        way = "Give init_from its run folder, with that run's own data." if things == "links" else own
        raise DataError(f"{UNRECORDED.format(things)}, so too few are sure to be new to it. {way}")
    return SplitRecord.trained_on(known or ())


def kept_parts(places: Tensor, things: str) -> dict[str, Tensor]:
    parts = parts_from(places)
    if empty := [part for part in PARTS if not len(parts[part])]:
        raise DataError(
            f"Once the {things} that the model of init_from has met keep their parts, none is left for {empty[0]}. "
            f"Use the split of that run, or add {things}."
        )
    return parts
