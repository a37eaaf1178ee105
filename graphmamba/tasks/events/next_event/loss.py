"""The negatives of training, and its loss."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.events.ties import changes
from graphmamba.devices import to_device
from graphmamba.tasks.events.continuous.events import DistinctEvents, Queries
from graphmamba.tasks.events.continuous.features import PairFeatures
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.state import LogState
from graphmamba.tasks.events.next_event.model import NextEventSettings
from graphmamba.tasks.training.parts import Part

ACTIVE_SCALE = 1  # the count whose decay says who is active now
RECENT_PAIRS = 0.1  # the mean age of a recent pair, as a share of all pairs so far
NEVER = -1e4  # a score that adds nothing to either loss


class SampledLoss:
    """Each event stands against other targets for its source, and against two pairs that have met before.

    The other targets are drawn from all nodes, from the source's latest partners and from those who are active now.
    Importance weights make them stand for all nodes alike, so the hard ones are seen often without biasing the scores.
    The loss is a binary cross-entropy, which makes the scores of different sources comparable, plus the cross-entropy
    of a softmax over one source's targets, which sharpens its ranking.
    """

    def __init__(self, events: DistinctEvents, metadata: ContinuousMetadata, settings: NextEventSettings) -> None:
        self.events, self.settings, self.bipartite = events, settings, metadata.table.bipartite
        self.scale, self.hard = metadata.scales[ACTIVE_SCALE], settings.negatives // 3
        self.uniform, self.historical = settings.negatives - 2 * self.hard, 2 * (settings.historical_weight > 0)
        self.targets = np.unique(events.target if self.bipartite else [events.source, events.target])
        self.firsts = np.sort(np.unique((events.source << 32) + events.target, return_index=True)[1])

    def queries(self, rows: slice) -> Queries:
        """For each event in turn: the pairs that have met, the event itself, and the other targets."""
        events, chunk = self.events, self.events[rows]
        before = np.searchsorted(events.time, chunk.time)[:, None]

        def random(count: int) -> np.ndarray:
            return torch.rand(len(chunk), count, dtype=torch.float64).numpy()

        pairs = np.searchsorted(self.firsts, before)
        shares = np.concatenate([random(1), 1 + RECENT_PAIRS * np.log1p(-random(1))], 1)[:, : self.historical]
        earlier = self.firsts[(pairs * shares).astype(int).clip(0, np.maximum(pairs - 1, 0))]
        anyone = self.targets[(random(self.uniform) * len(self.targets)).astype(int)]
        partner = -((self.settings.partners + 1) ** random(self.hard)).astype(int)
        recent = before - 1 + (self.scale * np.log1p(-random(self.hard))).astype(int)
        as_target = self.bipartite | (random(self.hard) < 0.5)
        active = np.where(as_target, events.target[recent.clip(0)], events.source[recent.clip(0)])
        active[recent < 0] = -self.settings.partners - 1  # no node has that many partners listed

        target = np.concatenate([events.target[earlier], chunk.target[:, None], anyone, partner, active], 1)
        source = chunk.source[:, None].repeat(target.shape[1], 1)
        source[:, : self.historical] = events.source[earlier]
        return Queries(source.flatten(), target.flatten(), chunk.time.repeat(target.shape[1]))

    def __call__(self, scorer: Any, state: LogState, rows: slice, part: Part) -> Tensor:
        """Takes the events of ``rows`` into ``state``, and scores those of ``part``."""
        events, settings, own = self.events[rows], self.settings, self.historical
        chunk, asked = state.read(events, self.queries(rows))
        target = asked["target"].view(len(events), -1)
        # Whom a source reached at the same time is no negative.
        sender = torch.from_numpy(changes(events.time, events.source).cumsum())[:, None] << 32
        usable = target >= 0
        usable[:, own + 1 :] &= ~torch.isin(sender + target[:, own + 1 :], sender + target[:, own, None])
        usable[:, :own] &= asked.met.view(usable.shape)[:, :own]
        usable[: part.rows.start] = usable[part.rows.stop :] = False

        kept = usable.flatten().nonzero()[:, 0]
        found = scorer(chunk, asked.only(kept))[:, 0]
        weights = self._weights(asked).view(usable.shape)[:, own + 1 :]
        count = torch.from_numpy(events.count).to(found.dtype)
        kept, weights, count, met = to_device((kept, weights, count, chunk.before.met), found.device)
        scores = found.new_full((usable.numel(),), NEVER).index_copy(0, kept, found).view(usable.shape)
        earlier, true, others = scores.split([own, 1, settings.negatives], 1)
        wrong = (weights * F.softplus(others)).sum(1) + settings.historical_weight * F.softplus(earlier).sum(1) / 2
        ranked = torch.cat([true, others + (weights * len(self.targets)).log()], 1).logsumexp(1) - true[:, 0]
        stress = torch.where(met, 1.0, settings.new_pair_weight).to(found)
        right = stress * (F.softplus(-true[:, 0]) + settings.ranking_weight * ranked)
        terms = count[part.rows].sum()
        return part.weighted((count * (right + wrong))[part.rows].sum() / terms, terms)

    def _weights(self, asked: PairFeatures) -> Tensor:
        """The share of all targets that each drawn one stands for: its share over how often it is drawn."""
        partners = self.settings.partners
        as_partner = (asked["target_rank"] / partners).log1p() / np.log(partners + 1)
        as_active = asked.count("target", ACTIVE_SCALE) / (self.scale * (1 if self.bipartite else 2))
        return 1 / (self.uniform + len(self.targets) * self.hard * (as_partner + as_active))
