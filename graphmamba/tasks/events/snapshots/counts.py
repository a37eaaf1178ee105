"""What each node and each pair has done so far, as decayed counts, and when it last did."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from data_pipelines.events.log import EventLog
from data_pipelines.events.sequence import changes
from data_pipelines.events.tally import Tally

Kept = dict[str, tuple[Tensor, ...]]
BESIDE = "beside_"


class Counts:
    """Counts of events sent and received, each decayed by all of ``rates`` per snapshot.

    Args:
        log: The events.
        rates: From 0 to 1. ``latest_partners`` needs a last one of 1.
        features: ``[events, channels]`` to be summed for each node too.
        timed: Whether an event decays from its own time on, and not from the end of its snapshot.
        earlier: What ``kept`` gave for the events before these.
    """

    def __init__(
        self,
        log: EventLog,
        rates: Sequence[float],
        features: Tensor | None = None,
        timed: bool = False,
        earlier: Kept | None = None,
    ) -> None:
        self._log, self._rates, self._earlier = log, torch.tensor(rates), earlier or {}
        self.nodes = len(log.nodes)
        self.beside: Counts | None = None  # other counts of the same events, which are kept with these
        self._features = log.features[:, :0].float() if features is None else features
        self._ones = self._rates ** ((1 - log.phase) * timed)[:, None]

    def _tally(self, name: str, keys: Tensor, amounts: Tensor) -> Tally:
        """``keys`` ``[2, events]`` are the sender's and the receiver's. Their amounts go to different channels."""
        both = torch.block_diag(amounts, amounts) if len(amounts) else amounts.repeat(1, 2)
        rates = self._rates.repeat(both.shape[1] // len(self._rates))
        log, events = self._log, len(amounts)
        times = torch.full((2 * events, 2), -torch.inf, dtype=torch.float64)
        times[:events, 0] = times[events:, 1] = log.step + log.phase.double()
        return Tally.after(self._earlier.get(name), (keys.flatten(), log.step.repeat(2), both, times), rates)

    @cached_property
    def _of_nodes(self) -> Tally:
        amounts = torch.cat([self._ones, (self._features[:, :, None] * self._ones[:, None]).flatten(1)], 1)
        return self._tally("nodes", self._log.ends, amounts)

    @cached_property
    def _of_pairs(self) -> Tally:
        return self._tally("pairs", (self._log.ends << 31) + self._log.ends.flip(0), self._ones)

    def of_nodes(self, nodes: Tensor, step: Tensor | int) -> Tensor:
        """``[nodes, sent or received, the count and then each feature, rates]`` before ``step``."""
        shape = 2, 1 + self._features.shape[1], len(self._rates)
        return self._of_nodes.before(nodes, step)[0].unflatten(1, shape)

    def of_pairs(self, source: Tensor, target: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """``[pairs, sent or received, rates]`` before ``step``, and the last step of each pair."""
        sums, last = self._of_pairs.before((source << 31) + target, step)
        return sums.unflatten(1, (2, len(self._rates))), last

    def lags(self, source: Tensor, target: Tensor, step: int) -> Tensor:
        """``[pairs, 4]``: for how many snapshots each end has gone on with others, as seen before ``step``.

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

    def kept(self) -> Kept:
        beside = {} if self.beside is None else {BESIDE + name: x for name, x in self.beside.kept().items()}
        return {"nodes": self._of_nodes.latest, "pairs": self._of_pairs.latest} | beside
