"""What is known of each node and pair after the events so far: decayed counts, latest times and latest partners."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphmamba.tasks.events.blends import OF_RULE
from graphmamba.tasks.events.continuous import kernels
from graphmamba.tasks.events.continuous.cooccurrences import Cooccurrences
from graphmamba.tasks.events.continuous.events import DistinctEvents, Queries
from graphmamba.tasks.events.continuous.features import COLUMNS, PLACES, SCALES, PairFeatures
from graphmamba.tasks.events.node_states import NodeStates
from graphmamba.tasks.events.tastes import AFFINITIES


@dataclass(frozen=True)
class EventChunk:
    """Some events that a ``state`` has just taken in.

    Attributes:
        before: What it knew of each just before its time.
        elapsed: ``[events, 3]``, the time since the previous event of the source, the target and the pair, on a log
            scale.
    """

    state: "LogState"
    events: DistinctEvents
    before: PairFeatures
    elapsed: Tensor


class LogState:
    """An event costs a constant time, and a query's features read only the events before its time.

    A network keeps its states in further columns of ``nodes`` and ``pairs``. Rules that are blended with it have a
    state of their own, ``of_rules``, which takes in the same events.

    Args:
        scales: For each of the ``SCALES`` counts, the number of events in the log over which it decays to ``1/e``.
        times: The shortest and the longest time that ages tell apart.
        in_seconds: Whether the times count seconds, so that hours, days and weeks have a meaning.
        partners: The length of each node's list of its latest partners, through which walks are counted.
        window: That of the ``Cooccurrences`` of a bipartite log. Above 0, a query has ``AFFINITIES`` and no walks.
    """

    def __init__(
        self, scales: Sequence[float], times: Sequence[float], in_seconds: bool, partners: int, window: int = 0
    ) -> None:
        self.clock, self.tick = np.array([*scales, *times, in_seconds], np.float64), 0
        self.nodes = NodeStates(
            counts=torch.zeros(0, 3, SCALES, dtype=torch.float32),
            marks=torch.zeros(0, kernels.NODE_MARKS, dtype=torch.float64),
            partners=torch.zeros(0, partners, dtype=torch.int32),
            partner_ticks=torch.zeros(0, partners, dtype=torch.float64),
            partner_counts=torch.zeros(0, partners, dtype=torch.float32),
        )
        self.pairs = NodeStates(
            counts=torch.zeros(0, 2, SCALES, dtype=torch.float32),
            marks=torch.zeros(0, kernels.PAIR_MARKS, dtype=torch.float64),
            key=torch.zeros(0, dtype=torch.long),
        )
        self.pairs.grow(1)  # row 0 stays empty, for all the pairs that have not met
        self._table, self._reach = np.zeros((0, 2), np.int64), np.zeros((0, 4), np.float32)
        self._notes = np.zeros((0, kernels.NOTES))
        self.cooccurrences, self._weights = Cooccurrences(window), np.zeros((partners, len(AFFINITIES)))
        self.of_rules: LogState | None = None

    def read(self, events: DistinctEvents, queries: Queries) -> tuple[EventChunk, PairFeatures]:
        """Takes in ``events``, which must be later than all before, and describes ``queries`` along the way."""
        source, target, time = (
            np.concatenate([getattr(events, key), getattr(queries, key)], dtype=kind)
            for key, kind in (("source", np.int64), ("target", np.int64), ("time", np.float64))
        )
        self._make_room(source, target)
        pair_rows, count = self._pair_rows(events), len(events)
        values = torch.zeros(len(time), len(COLUMNS), dtype=torch.float32)
        places, elapsed = torch.zeros(len(time), len(PLACES), dtype=torch.long), values.new_zeros(count, 3)
        affinities = values.new_zeros(len(time), len(AFFINITIES) * (self.cooccurrences.window > 0))
        nodes = tuple(self.nodes[x].numpy() for x in ("counts", "marks", "partners", "partner_ticks", "partner_counts"))
        pairs = self.pairs["counts"].numpy(), self.pairs["marks"].numpy(), self._table
        with self.cooccurrences.counting(count) as together:
            kernels.read(
                nodes, pairs, self._reach, self._notes, self.clock, self.tick, source, target, time, count, pair_rows,
                values.numpy(), places.numpy(), elapsed.numpy(), affinities.numpy(), (*together, self._weights),
            )  # fmt: skip
        self.tick += count
        of_rules = None if self.of_rules is None else self.of_rules.read(events, queries)[1]
        chunk = EventChunk(self, events, PairFeatures(values[:count], places[:count], affinities[:count]), elapsed)
        return chunk, PairFeatures(values[count:], places[count:], affinities[count:], of_rules)

    @contextmanager
    def undoing(self, events: DistinctEvents) -> Iterator[None]:
        """Whatever of ``events`` is taken in within this block is forgotten after it."""
        self._make_room(events.source, events.target)
        nodes, pairs, tick = np.union1d(events.source, events.target), np.unique(self._pair_rows(events)), self.tick
        of_rules = nullcontext() if self.of_rules is None else self.of_rules.undoing(events)
        with self.nodes.restoring(torch.from_numpy(nodes)), self.pairs.restoring(torch.from_numpy(pairs)), of_rules:
            try:
                with self.cooccurrences.undoing():
                    yield
            finally:
                self.tick = tick

    def latest_partners(self, nodes: Tensor, most: int | None) -> Tensor:
        """``[*nodes.shape, most]`` or fewer, the latest first. -1 is no node, in ``nodes`` too."""
        partners, ticks = (self.nodes[name][nodes, :most] for name in ("partners", "partner_ticks"))
        return partners.long().where((ticks > 0) & (nodes >= 0)[..., None], -1)

    def has_seen(self, node: int) -> bool:
        return node < self.nodes.size and bool(self.nodes["marks"][node, kernels.FIRST_TICK])

    def tables(self) -> dict[str, NodeStates | Cooccurrences]:
        """All that a stream saves, by name."""
        of_rules = {} if self.of_rules is None else {OF_RULE + name: x for name, x in self.of_rules.tables().items()}
        return {"nodes": self.nodes, "pairs": self.pairs, "cooccurrences": self.cooccurrences, **of_rules}

    def pairs_met(self) -> Tensor:
        """``[2, pairs]``, the lower node of each first."""
        keys = self.pairs["key"][self.pairs["marks"][:, kernels.CELL] > 0]
        return torch.stack([keys >> 32, keys & 0xFFFFFFFF])

    def degrees(self) -> np.ndarray:
        """Each node's number of partners."""
        return self.nodes["marks"][:, kernels.DEGREE].numpy()

    def activity(self, nodes: Tensor) -> Tensor:
        """``[nodes, SCALES]``, the logarithm of each node's decayed count of events now."""
        marks, counts = self.nodes["marks"][nodes], self.nodes["counts"][nodes, : kernels.NEW_PARTNERS].sum(1)
        age = self.tick - marks[:, [kernels.TICK, 2 + kernels.TICK]].amax(1, keepdim=True)
        return counts.log() - age / torch.from_numpy(self.clock[:SCALES])

    def _make_room(self, source: np.ndarray, target: np.ndarray) -> None:
        self.nodes.grow(int(max(source.max(initial=-1), target.max(initial=-1))) + 1)
        if len(self._reach) < self.nodes.room:
            self._reach = np.zeros((self.nodes.room, 4), np.float32)
            self._notes = np.zeros((self.nodes.room, kernels.NOTES))

    def _pair_rows(self, events: DistinctEvents) -> np.ndarray:
        pairs, most = self.pairs, self.pairs.size + len(events)
        pairs.grow(pairs.size, spare=len(events))
        if len(self._table) < 2 * most:
            self._table = np.zeros((1 << (2 * most).bit_length(), 2), np.int64)
            known = pairs["key"][1 : pairs.size].numpy()
            kernels.enter(self._table, known, 1, np.zeros_like(known))
        low, high = np.sort(np.stack([events.source, events.target], dtype=np.int64), 0)
        keys, rows = (low << 32) + high, np.zeros(len(events), np.int64)
        pairs.grow(kernels.enter(self._table, keys, pairs.size, rows))
        pairs["key"].numpy()[rows] = keys
        return rows
