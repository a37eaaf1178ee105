"""Simple rules that need no training."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from data_pipelines.events.split_log import SplitLog
from graphmamba.tasks.events.continuous.ledger import Answers, Ledger, Passage
from graphmamba.tasks.events.continuous.ledger_kernels import NOW, PAIR_AGES, RECEIVED, SENT
from graphmamba.tasks.events.continuous.metadata import LogMetadata
from graphmamba.tasks.events.continuous.network import PairNetwork
from graphmamba.tasks.events.next_event.negatives import Contest, batches
from graphmamba.tasks.events.snapshots.blends import Blend

RULES = ("edgebank", "activity", "pair_counts")
DECAYS = {"activity": 0.7, "pair_counts": 0.97}  # per DECAY_EVENTS
DECAY_EVENTS, TIE_BREAK, FOR_EVER = 100, 1e-3, 1e12
Share = Annotated[float, Field(gt=0, le=1)]


class Rules(nn.Module):
    """A column of scores for each rule, or for the one that is named.

    ``edgebank``: the source has had an event to the target, within the latest ``window`` of all events if that share is
    given. ``activity``: the target's decayed count of events. ``pair_counts``: the pair's, either way round, with
    activity to break ties.
    """

    def __init__(
        self, metadata: LogMetadata, name: str = "", decay: Share | None = None, window: Share | None = None
    ) -> None:
        super().__init__()
        self.metadata, self.names, self.window = metadata, (name,) if name else RULES, window
        decays = DECAYS | ({name: decay} if decay and name in DECAYS else {})
        self._scales = [DECAY_EVENTS / -math.log(each) if each < 1 else FOR_EVER for each in decays.values()]

    def start(self) -> Ledger:
        return Ledger([*self._scales, FOR_EVER, FOR_EVER], self.metadata.times, False, 1)

    def forward(self, ledger: Ledger, passage: Passage, answers: Answers) -> Tensor:
        age = FOR_EVER / answers.features[:, PAIR_AGES + 1].double() - 1  # in events; infinite for never
        activity = answers.target_count(SENT, 0) + answers.target_count(RECEIVED, 0)
        scores = {
            "edgebank": (age.round() <= (self.window or 1) * answers.places[:, NOW]).float(),
            "activity": activity,
            "pair_counts": answers.pair_count(1) + TIE_BREAK * activity,
        }
        return torch.stack([scores[name] for name in self.names], 1)


class Blended:
    """A scorer with a column for each blend of a network and a rule."""

    def __init__(self, network: PairNetwork, blends: Sequence[Blend]) -> None:
        self.metadata, self.network, self.rules, self.blends = (
            network.metadata,
            network,
            Rules(network.metadata),
            blends,
        )

    def start(self) -> Ledger:
        ledger = self.network.start()
        ledger.beside = self.rules.start()
        return ledger

    def __call__(self, ledger: Ledger, passage: Passage, answers: Answers) -> Tensor:
        own, rules = self.network(ledger, passage, answers)[:, 0].cpu(), self.rules(ledger, passage, answers.beside)
        return torch.stack([blend.of(own, rules[:, RULES.index(blend.rule)]) for blend in self.blends], 1)


def batched_edgebank(data: SplitLog, contest: Contest, window: float | None) -> np.ndarray:
    """``[2, events]``, EdgeBank's scores of a contest's events and of their negatives, as DyGLib computes them.

    That differs from the rule above: its memory holds whole earlier batches, and no training event of a hidden node.
    """
    (source, target), time, nodes = data.log.ends.numpy(), data.log.time.numpy(), len(data.log.nodes)
    history = np.concatenate([data.rows("train"), np.flatnonzero(data.log.step.numpy() > 0)])
    asked = np.stack([source[contest.rows] * nodes + target[contest.rows], contest.source * nodes + contest.target])
    keys, pair = np.unique(np.append(source[history] * nodes + target[history], asked), return_inverse=True)
    asked, time, latest = pair[len(history) :].reshape(2, -1), time[history], np.full(len(keys), -np.inf)
    scores, taken = np.zeros(asked.shape), 0
    for batch in batches(len(contest.rows)):
        end = int(np.searchsorted(history, contest.rows[batch][0]))
        np.maximum.at(latest, pair[taken:end], time[taken:end])
        since = time[0] if window is None else np.quantile(time[:end], 1 - window)
        scores[:, batch], taken = latest[asked[:, batch]] >= since, end
    return scores
