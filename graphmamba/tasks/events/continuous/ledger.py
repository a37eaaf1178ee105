"""What is known of each node and pair without any weights: decayed counts, latest times and latest partners."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_pipelines.events.sequence import Events, Queries
from graphmamba.tasks.events.continuous import ledger_kernels as kernels
from graphmamba.tasks.events.continuous.ledger_kernels import FEATURES, PAIR, PAIR_AGES, PLACES, SCALES
from graphmamba.tasks.events.continuous.store import Store

NODE_COLUMNS, PAIR_COLUMNS = ("counts", "marks", "partners", "partner_ticks", "partner_counts"), ("counts", "marks")


@dataclass(frozen=True)
class Answers:
    """``[queries, ·]`` on the CPU, with the columns that ``ledger_kernels`` names. ``beside`` are a rule's answers."""

    features: Tensor
    places: Tensor
    beside: "Answers | None" = None

    def __getitem__(self, rows: slice | Tensor) -> Self:
        if isinstance(rows, slice):
            return type(self)(self.features[rows], self.places[rows])
        return type(self)(self.features.index_select(0, rows), self.places.index_select(0, rows))

    @property
    def met(self) -> Tensor:
        """Whether the two nodes had an event before, either way round."""
        return self.features[:, PAIR_AGES + 1] + self.features[:, PAIR_AGES + 3] > 0

    def latest_only(self) -> Self:
        """Keeps the age of the latest event of the source, the target and the pair, and which way the pair's went."""
        features = torch.zeros_like(self.features)
        for ages in (kernels.SOURCE + 3 * SCALES, kernels.TARGET + 3 * SCALES, PAIR_AGES):
            features[:, ages : ages + 2] = torch.maximum(*self.features[:, ages : ages + 4].chunk(2, 1))
        features[:, kernels.SAME_WAY] = self.features[:, kernels.SAME_WAY]
        return type(self)(features, self.places)

    def pair_count(self, scale: int) -> Tensor:
        return self.features[:, PAIR + scale] + self.features[:, PAIR + SCALES + scale]

    def target_count(self, kind: int, scale: int) -> Tensor:
        return self.features[:, kernels.TARGET + kind * SCALES + scale]


@dataclass(frozen=True)
class Passage:
    """Some events that the ledger has just taken in.

    Attributes:
        before: What it knew of each just before its time.
        elapsed: ``[events, 3]``, the time since the previous event of the source, the target and the pair, on a log
            scale.
    """

    events: Events
    before: Answers
    elapsed: Tensor


class Ledger:
    """An event costs a constant time, and an answer reads only the events before its time.

    A network keeps its states in further columns of ``nodes`` and ``pairs``. A rule that is blended with it has
    a ledger of its own, ``beside`` this one, which takes in the same events.

    Args:
        scales: For each of the ``SCALES`` counts, the number of events in the log over which it decays to ``1/e``.
        times: The shortest and the longest time that ages tell apart.
        in_seconds: Whether the times count seconds, so that hours, days and weeks have a meaning.
        partners: The length of each node's list of its latest partners, through which walks are counted.
    """

    def __init__(self, scales: Sequence[float], times: Sequence[float], in_seconds: bool, partners: int) -> None:
        self.clock, self.tick = np.array([*scales, *times, in_seconds], np.float64), 0
        self.nodes, self.pairs = Store(), Store()
        self.nodes.column("counts", torch.zeros(0, 3, SCALES, dtype=torch.float32))
        self.nodes.column("marks", torch.zeros(0, kernels.NODE_MARKS, dtype=torch.float64))
        self.nodes.column("partners", torch.zeros(0, partners, dtype=torch.int32))
        self.nodes.column("partner_ticks", torch.zeros(0, partners, dtype=torch.float64))
        self.nodes.column("partner_counts", torch.zeros(0, partners, dtype=torch.float32))
        self.pairs.column("counts", torch.zeros(0, 2, SCALES, dtype=torch.float32))
        self.pairs.column("marks", torch.zeros(0, kernels.PAIR_MARKS, dtype=torch.float64))
        self.pairs.column("key", torch.zeros(0, dtype=torch.long))
        self.pairs.reserve(1)
        self.pairs.size = 1  # row 0 stays empty, for all the pairs that have not met
        self._table, self._reach = np.zeros((0, 2), np.int64), np.zeros((0, 4), np.float32)
        self._notes = np.zeros((0, kernels.NOTES))
        self.beside: Ledger | None = None

    def read(self, events: Events, queries: Queries) -> tuple[Passage, Answers]:
        """Takes in ``events``, which must be later than all before, and answers ``queries`` along the way."""
        source, target, time = (
            np.concatenate([getattr(events, key), getattr(queries, key)], dtype=kind)
            for key, kind in (("source", np.int64), ("target", np.int64), ("time", np.float64))
        )
        self._make_room(source, target)
        pair_rows, count = self._pair_rows(events), len(events)
        answers = Answers(
            torch.zeros(len(time), FEATURES, dtype=torch.float32), torch.zeros(len(time), PLACES, dtype=torch.long)
        )
        elapsed = torch.zeros(count, 3, dtype=torch.float32)
        nodes = tuple(self.nodes.columns[name].numpy() for name in NODE_COLUMNS)
        pairs = *(self.pairs.columns[name].numpy() for name in PAIR_COLUMNS), self._table
        kernels.read(
            nodes, pairs, self._reach, self._notes, self.clock, self.tick, source, target, time, count, pair_rows,
            answers.features.numpy(), answers.places.numpy(), elapsed.numpy(),
        )  # fmt: skip
        self.tick += count
        beside = None if self.beside is None else self.beside.read(events, queries)[1]
        return Passage(events, answers[:count], elapsed), replace(answers[count:], beside=beside)

    @contextmanager
    def undoing(self, events: Events) -> Iterator[None]:
        """Whatever of ``events`` is taken in within this block is forgotten after it."""
        self._make_room(events.source, events.target)
        nodes, pairs = torch.from_numpy(np.union1d(events.source, events.target)), self._pair_rows(events)
        copies = [
            (store, rows, store.copy_of(rows))
            for store, rows in ((self.nodes, nodes), (self.pairs, torch.from_numpy(np.unique(pairs))))
        ]
        tick = self.tick
        try:
            with nullcontext() if self.beside is None else self.beside.undoing(events):
                yield
        finally:
            self.tick = tick
            for store, rows, copy in copies:
                store.put_back(rows, copy)

    def latest_partners(self, nodes: Tensor, most: int) -> Tensor:
        """``[*nodes.shape, most]`` or fewer, the latest first. -1 is no node, in ``nodes`` too."""
        partners, ticks = (self.nodes.columns[name][nodes, :most] for name in ("partners", "partner_ticks"))
        return partners.long().where((ticks > 0) & (nodes >= 0)[..., None], -1)

    def has_seen(self, node: int) -> bool:
        return node < self.nodes.size and bool(self.nodes.columns["marks"][node, kernels.FIRST_TICK])

    def stores(self) -> dict[str, Store]:
        beside = {} if self.beside is None else {f"beside_{name}": x for name, x in self.beside.stores().items()}
        return {"nodes": self.nodes, "pairs": self.pairs} | beside

    def pairs_met(self) -> Tensor:
        """``[2, pairs]``, the lower node of each first."""
        columns = self.pairs.used()
        keys = columns["key"][columns["marks"][:, kernels.CELL] > 0]
        return torch.stack([keys >> 32, keys & 0xFFFFFFFF])

    def activity(self, nodes: Tensor) -> Tensor:
        """``[nodes, SCALES]``, the logarithm of each node's decayed count of events now."""
        marks, counts = self.nodes.columns["marks"][nodes], self.nodes.columns["counts"][nodes, :2].sum(1)
        age = self.tick - marks[:, [kernels.TICK, 2 + kernels.TICK]].amax(1, keepdim=True)
        return counts.log() - age / torch.from_numpy(self.clock[:SCALES])

    def _make_room(self, source: np.ndarray, target: np.ndarray) -> None:
        self.nodes.size = max(self.nodes.size, int(max(source.max(initial=-1), target.max(initial=-1))) + 1)
        self.nodes.reserve(self.nodes.size)
        if len(self._reach) < self.nodes.room:
            self._reach = np.zeros((self.nodes.room, 4), np.float32)
            self._notes = np.zeros((self.nodes.room, kernels.NOTES))

    def _pair_rows(self, events: Events) -> np.ndarray:
        pairs, most = self.pairs, self.pairs.size + len(events)
        pairs.reserve(most)
        if len(self._table) < 2 * most:
            self._table = np.zeros((1 << (2 * most).bit_length(), 2), np.int64)
            known = pairs.columns["key"][1 : pairs.size].numpy()
            kernels.enter(self._table, known, 1, np.zeros_like(known))
        low, high = np.sort(np.stack([events.source, events.target], dtype=np.int64), 0)
        keys, rows = (low << 32) + high, np.zeros(len(events), np.int64)
        pairs.size = kernels.enter(self._table, keys, pairs.size, rows)
        pairs.columns["key"].numpy()[rows] = keys
        return rows
