"""What a model has been trained and validated on, so that a run which starts from it is tested on none of that."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.graphs.splits import PARTS, UNUSED

SAMPLE = 64  # edges


@dataclass(frozen=True)
class Identities:
    """How the nodes or graphs of a data set can be recognised. All are 64-bit hashes.

    Attributes:
        ids: Of their names, or else their positions.
        contents: Of their features; 0 where those do not identify one.
        edges: Of the edges between positions. They tell whether two graphs number their nodes alike.
    """

    ids: np.ndarray
    contents: np.ndarray
    edges: np.ndarray
    named: bool = False

    @classmethod
    def by_name(cls, names: Sequence[str], contents: np.ndarray, edges: np.ndarray) -> Self:
        return cls(pd.util.hash_array(np.array(names, dtype=object)), contents, edges, named=True)

    @classmethod
    def by_position(cls, contents: np.ndarray, edges: np.ndarray) -> Self:
        return cls(np.arange(len(contents), dtype=np.uint64), contents, edges)


@dataclass(frozen=True)
class SplitRecord:
    """A row for each node or graph that a model or those before it have met. The arrays are packed as text.

    Attributes:
        places: The earliest part that each row has been in.
        edges: The smallest of ``Identities.edges``.
        links: For each part of ``task=link``, its pairs of rows. Commas set the parts apart.
    """

    ids: str = ""
    contents: str = ""
    places: str = ""
    edges: str = ""
    links: str = ",,"

    @classmethod
    def trained_on(cls, names: Sequence[str]) -> Self:
        nothing = np.zeros(len(names), np.uint64)
        record, rows = cls().extended(Identities.by_name(names, nothing, nothing[:0]), by_position=True)
        return record.with_places(rows, torch.zeros(len(names)))

    def extended(self, keys: Identities, by_position: bool) -> tuple[Self, np.ndarray]:
        """The record with a row for each of ``keys``, and which rows those are.

        A name counts before features, and features before a position. Without ``by_position``, a position counts
        only where most of the recorded edges are still there.
        """
        ids, contents, places, sample = map(_unpacked, (self.ids, self.contents, self.places, self.edges))
        by_position = by_position or 2 * np.isin(sample, keys.edges).sum() > len(sample)
        ways = [(ids + 1, keys.ids + 1), (contents, keys.contents)]
        rows, free = np.full(len(keys.ids), -1), np.ones(len(ids), bool)
        for then, now in ways if keys.named else ways[::-1][: 1 + by_position]:
            usable = np.flatnonzero(free & (then != 0))
            usable, wanted = usable[~pd.Index(then[usable]).duplicated()], rows < 0
            rows[wanted] = np.append(usable, -1)[pd.Index(then[usable]).get_indexer(pd.Index(now[wanted]))]
            free[rows[rows >= 0]] = False
        new = int(np.count_nonzero(rows < 0))
        rows[rows < 0] = len(ids) + np.arange(new)
        ids, contents, places = (np.pad(x, (0, new), constant_values=UNUSED) for x in (ids, contents, places))
        ids[rows], contents[rows] = keys.ids, keys.contents
        sample = keys.edges if len(keys.edges) <= SAMPLE else np.partition(keys.edges, SAMPLE)[:SAMPLE]
        arrays = {"ids": ids, "contents": contents, "places": places, "edges": np.sort(sample)}
        return replace(self, **{name: _packed(x) for name, x in arrays.items()}), rows

    def places_of(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(_unpacked(self.places)[rows].astype(np.int64))

    def with_places(self, rows: np.ndarray, now: Tensor) -> Self:
        places = _unpacked(self.places)
        places[rows] = np.minimum(places[rows], now.numpy().astype(np.uint64))
        return replace(self, places=_packed(places))

    def places_of_links(self, rows: np.ndarray, pairs: Tensor) -> Tensor:
        """A pair of nodes that were both trained on counts as trained on too."""
        keys, places = _pair_keys(rows, pairs), np.full(pairs.shape[1], UNUSED)
        for place in reversed(range(len(PARTS))):
            places[np.isin(keys, _unpacked(self.links.split(",")[place]).cumsum())] = place
        return torch.from_numpy(places).masked_fill((self.places_of(rows)[pairs] == 0).all(0), 0)

    def with_links(self, rows: np.ndarray, joined: Mapping[str, Tensor]) -> Self:
        """Sorted keys are kept as their differences, which pack into a few bytes each."""
        keys = (
            np.union1d(_unpacked(then).cumsum(), _pair_keys(rows, joined[part]))
            for part, then in zip(PARTS, self.links.split(","), strict=True)
        )
        return replace(self, links=",".join(_packed(np.diff(x, prepend=np.uint64(0))) for x in keys))


def kept_places(now: Tensor, then: Tensor, is_drawn: bool) -> Tensor:
    """A drawn split gives way to the earlier one. One that was given does only where it would leak."""
    if is_drawn:
        return then.where((then < UNUSED) & (now < UNUSED), now)
    kept = now.minimum(then).where(now < UNUSED, now)
    if ((now == 1) & (kept == 0)).any():  # what validated before makes up for what validation loses
        kept[(now == 0) & (then == 1)] = 1
    return kept


def _pair_keys(rows: np.ndarray, pairs: Tensor) -> np.ndarray:
    ends = rows[pairs.numpy()].astype(np.uint64)
    return ends.min(0) << np.uint64(32) | ends.max(0)


def _packed(numbers: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(numbers.astype("<u8").tobytes(), 1)).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)) if text else b"", "<u8").copy()
