"""What is known of a pair of nodes at some time without any weights, as named columns. None is negative.

A count is decayed over each of ``SCALES`` numbers of events. A recency falls with an age, in time or in later events
of the log, and is 0 for never. A lag is the recency of the pair's latest event as seen from a node's latest. A rank is
the length of a node's list of latest partners over the other's place in it. A rhythm peaks after whole periods.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

SCALES = 4
_WAYS = ("sent", "received")
_RECENCIES = [f"{way}_recency_{unit}" for way in _WAYS for unit in ("time", "events")]


def _counts(*kinds: str) -> list[str]:
    return [f"{kind}_count_{scale}" for kind in kinds for scale in range(SCALES)]


NODE_COLUMNS = (*_counts(*_WAYS, "new_partners"), *_RECENCIES, "first_recency_events", "degree", "daily_rhythm")
COLUMNS = (
    *(f"{end}_{name}" for end in ("source", "target") for name in NODE_COLUMNS),
    *(f"pair_{name}" for name in (*_counts(*_WAYS), *_RECENCIES)),
    *("source_sent_lag", "target_sent_lag", "source_lag", "target_lag"),
    *("target_rank", "source_rank", "same_way", "is_loop"),
    *("pair_daily_rhythm", "pair_weekly_rhythm", "pair_hourly_rhythm"),
    *(f"{weight}{name}_walks" for name in ("two_step", "shared_partner", "three_step") for weight in ("", "recent_")),
    "across_sides",
)
PLACES = ("source", "target", "pair", "source_cell", "target_cell", "pair_cell", "tick")
"""A query's rows in the state, their latest cells in the chunk, negative if before it, and the events so far."""


@dataclass(frozen=True)
class PairFeatures:
    """``values`` ``[queries, COLUMNS]`` and ``places`` ``[queries, PLACES]``, on the CPU. A name gives its column.

    ``affinities`` are ``[queries, AFFINITIES]``, and have no columns unless the state counts co-occurrences.
    ``of_rules`` are the same queries' features for the rules that a network is blended with.
    """

    values: Tensor
    places: Tensor
    affinities: Tensor
    of_rules: "PairFeatures | None" = None

    def __getitem__(self, name: str) -> Tensor:
        return self.places[:, PLACES.index(name)] if name in PLACES else self.values[:, COLUMNS.index(name)]

    def only(self, rows: Tensor) -> Self:
        values, places, affinities = (x.index_select(0, rows) for x in (self.values, self.places, self.affinities))
        return type(self)(values, places, affinities)

    @property
    def met(self) -> Tensor:
        """Whether the two nodes had an event before, either way round."""
        return self["pair_sent_recency_events"] + self["pair_received_recency_events"] > 0

    def count(self, of: str, scale: int) -> Tensor:
        """Of the events of the ``source``, the ``target`` or the ``pair``, either way."""
        return self[f"{of}_sent_count_{scale}"] + self[f"{of}_received_count_{scale}"]

    def latest_only(self) -> Self:
        """Keeps how recent the source's, the target's and the pair's latest event is, and which way the pair's went."""
        kept = type(self)(torch.zeros_like(self.values), self.places, self.affinities[:, :0])
        for name in (name for name in COLUMNS if "sent_recency" in name):
            kept[name].copy_(self[name].maximum(self[name.replace("sent", "received")]))
        kept["same_way"].copy_(self["same_way"])
        return kept
