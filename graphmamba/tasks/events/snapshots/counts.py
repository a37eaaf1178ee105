"""What each node and each pair has done so far, as decayed counts, and when it last did."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.events.log import EventLog
from data_pipelines.events.ties import changes
from graphmamba.tasks.events.blends import OF_RULE
from graphmamba.tasks.events.snapshots.decayed_sums import DecayedSums
from graphmamba.tasks.events.snapshots.timeline import EventTimeline

RATES = (0.001, 0.2, 0.7, 0.95, 1.0)  # per snapshot: from its last seventh to all time
FLOOR = 1e-3  # of a count, under its logarithm
LAG_COLUMNS = ("source_sent_lag", "source_lag", "target_sent_lag", "target_lag")
Saved = Mapping[str, Tensor]


def count_columns(features: Sequence[str] = ()) -> list[str]:
    """For what was sent and received: its count and the mean of each feature, at each of the ``RATES``."""
    return [f"{way}_{name}_{rate}" for way in ("sent", "received") for name in ("count", *features) for rate in RATES]


def scaled(counts: Tensor) -> Tensor:
    """0 for none, and about 1 for one."""
    return (counts / FLOOR).log1p() / 7


class Counts:
    """Counts of events sent and received, each decayed by all of ``rates`` per snapshot.

    Args:
        log: The events.
        rates: From 0 to 1. ``latest_partners`` needs a last one of 1.
        earlier: What ``saved`` gave for the events before these.
        features: ``[events, channels]`` to be summed for each node too. With them, an event decays from its own time
            on, and without them from the end of its snapshot.
    """

    def __init__(self, log: EventLog, rates: Sequence[float], earlier: Saved, features: Tensor | None = None) -> None:
        self._log, self._rates, self._earlier, self.nodes = log, torch.tensor(rates), earlier, len(log.nodes)
        self._features = log.features[:, :0].float() if features is None else features
        self._ones = self._rates ** ((1 - log.phase) * (features is not None))[:, None]
        self.of_rule: Counts | None = None  # those of a rule that is blended with the head, which are saved with these
        self.derived: dict[int, Any] = {}  # what a head has worked out for a step, and will need again

    @classmethod
    def for_head(cls, timeline: EventTimeline, earlier: Saved | None = None) -> "Counts":
        return cls(timeline.log, RATES, earlier or {}, timeline.features)

    def _sums(self, name: str, keys: Tensor, amounts: Tensor) -> DecayedSums:
        """``keys`` ``[2, events]`` are the sender's and the receiver's. Their amounts go to different channels."""
        both = torch.block_diag(amounts, amounts) if len(amounts) else amounts.repeat(1, 2)
        log, events = self._log, len(amounts)
        times = torch.full((2 * events, 2), -torch.inf, dtype=torch.float64)
        times[:events, 0] = times[events:, 1] = log.step + log.phase.double()
        entries = [keys.flatten(), log.step.repeat(2), both, times]
        if self._earlier:
            entries = [torch.cat([self._earlier[f"{name}.{index}"], x]) for index, x in enumerate(entries)]
        return DecayedSums(self._rates.repeat(both.shape[1] // len(self._rates)), *entries)

    @cached_property
    def _of_nodes(self) -> DecayedSums:
        amounts = torch.cat([self._ones, (self._features[:, :, None] * self._ones[:, None]).flatten(1)], 1)
        return self._sums("nodes", self._log.ends, amounts)

    @cached_property
    def _of_pairs(self) -> DecayedSums:
        return self._sums("pairs", (self._log.ends << 31) + self._log.ends.flip(0), self._ones)

    def activity(self, nodes: Tensor, step: Tensor | int) -> Tensor:
        """``[nodes, ·]`` before ``step``, with the ``count_columns`` of the log's features."""
        count, sums = self.of_nodes(nodes, step).tensor_split([1], 2)
        return torch.cat([scaled(count), sums / (1 + count)], 2).flatten(1)

    def of_nodes(self, nodes: Tensor, step: Tensor | int) -> Tensor:
        """``[nodes, sent or received, the count and then each feature, rates]`` before ``step``."""
        shape = 2, 1 + self._features.shape[1], len(self._rates)
        return self._of_nodes.before(nodes, step)[0].unflatten(1, shape)

    def of_pairs(self, source: Tensor, target: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """``[pairs, sent or received, rates]`` before ``step``, and the last step of each pair."""
        sums, last = self._of_pairs.before((source << 31) + target, step)
        return sums.unflatten(1, (2, len(self._rates))), last

    def lags(self, source: Tensor, target: Tensor, step: int) -> Tensor:
        """The ``LAG_COLUMNS``: for how many snapshots each end of a pair has gone on with others, before ``step``.

        For the source and then the target: from its last event to the other end until the last that it sent, and from
        the pair's last event until its own last, either way round. Without the first of the two, a lag is infinite.
        """
        pair = self._of_pairs.times_before((source << 31) + target, step)
        lags = []
        for node, sent in zip((source, target), pair.T, strict=True):
            own = self._of_nodes.times_before(node, step)
            lags += [own[:, 0] - sent, own.amax(1) - pair.amax(1)]
        return torch.stack(lags, 1).nan_to_num(torch.inf, torch.inf).float()

    def partners(self, nodes: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """Whom ``nodes`` met before ``step``, either way round: the place of the node among them, and the partner."""
        owner, keys = self._of_pairs.between(nodes << 31, (nodes + 1) << 31, step)
        return owner, keys & ((1 << 31) - 1)

    def latest_partners(self, nodes: Tensor, step: int, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """The ``most`` latest partners of each node but itself: the node, the partner, and the snapshots since.

        Of one time, those with more events come first. Those that are still tied are all kept, or else none of them.
        """
        owner, partner = self.partners(nodes, step)
        owner, partner = (x[nodes[owner] != partner] for x in (owner, partner))
        age = step - self._of_pairs.times_before((nodes[owner] << 31) + partner, step).amax(1)
        distinct, place = partner.unique(return_inverse=True)
        events = self.of_nodes(distinct, step)[:, :, 0, -1].sum(1)[place]
        keys = [x.numpy() for x in (-events, age, owner)]
        order = np.lexsort(keys)
        starts = np.flatnonzero(changes(*(key[order] for key in keys)))
        sizes = np.diff(starts, append=len(order))
        ahead = np.repeat(starts + sizes, sizes) - np.searchsorted(keys[2][order], keys[2][order])
        kept = torch.from_numpy(order[ahead <= most])
        return nodes[owner[kept]], partner[kept], age[kept]

    def pairs_by_age(self, step: int) -> tuple[Tensor, Tensor, Tensor]:
        """Of a bipartite log before ``step``: each pair's source and target, and the snapshots since they last met."""
        sources = self._log.nodes.can_be(target=False).nonzero()[:, 0]
        owner, target = self.partners(sources, step)
        return sources[owner], target, step - self._of_pairs.times_before((sources[owner] << 31) + target, step)[:, 0]

    def saved(self, prefix: str = "") -> dict[str, Tensor]:
        parts = {"nodes": self._of_nodes.latest(), "pairs": self._of_pairs.latest()}
        own = {f"{prefix}{name}.{index}": x for name, latest in parts.items() for index, x in enumerate(latest)}
        return own if self.of_rule is None else own | self.of_rule.saved(OF_RULE)
