"""Scores a pair of nodes at a time, by a network, a rule, or their blend."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphmamba.tasks.events.blends import RULES, TIE_BREAK, Blend, Share
from graphmamba.tasks.events.continuous.events import DistinctEvents, Queries
from graphmamba.tasks.events.continuous.features import PairFeatures
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.network import NetworkSettings, PairNetwork
from graphmamba.tasks.events.continuous.state import EventChunk, LogState
from graphmamba.validation import call_with

TGN = "tgn"
DECAYS = {"activity": 0.7, "pair_counts": 0.97}  # per DECAY_EVENTS
DECAY_EVENTS, FOR_EVER = 100, 1e12


class NextEventSettings(NetworkSettings):
    name: Literal["next_event"]
    select_by: Literal["average_precision", "auroc", "mrr"]
    cooccurrence: int = Field(ge=0, le=255)
    negatives: int = Field(ge=1, le=1000)
    historical_weight: NonNegativeFloat
    new_pair_weight: PositiveFloat
    ranking_weight: NonNegativeFloat
    max_queries: PositiveInt | None
    max_val_queries: PositiveInt
    calibrate: bool | None


class Rules:
    """A scorer with a column for each rule, or for the one that is named.

    ``edgebank``: the source has had an event to the target, within the latest ``window`` of all events if that share is
    given. ``activity``: the target's decayed count of events. ``pair_counts``: the pair's, either way round, with
    activity to break ties.
    """

    def __init__(
        self, metadata: ContinuousMetadata, name: str = "", decay: Share | None = None, window: Share | None = None
    ) -> None:
        self._times, self.names, self.window = metadata.times, (name,) if name else RULES, window
        decays = DECAYS | ({name: decay} if decay and name in DECAYS else {})
        self._scales = [DECAY_EVENTS / -math.log(each) if each < 1 else FOR_EVER for each in decays.values()]

    def start(self) -> LogState:
        return LogState([*self._scales, FOR_EVER, FOR_EVER], self._times, False, 1)

    def __call__(self, chunk: EventChunk, asked: PairFeatures) -> Tensor:
        age = FOR_EVER / asked["pair_sent_recency_events"].double() - 1  # in events; infinite for never
        scores = {
            "edgebank": (age.round() <= (self.window or 1) * asked["tick"]).float(),
            "activity": asked.count("target", 0),
            "pair_counts": asked.count("pair", 1) + TIE_BREAK * asked.count("target", 0),
        }
        return torch.stack([scores[name] for name in self.names], 1)


class Popularity:
    """A scorer with a column for each of a network's scales: the target's decayed count of events received."""

    def __init__(self, metadata: ContinuousMetadata) -> None:
        self._metadata, self.decays = metadata, [math.exp(-DECAY_EVENTS / scale) for scale in metadata.scales]

    def start(self) -> LogState:
        return LogState(self._metadata.scales, self._metadata.times, False, 1)

    def __call__(self, chunk: EventChunk, asked: PairFeatures) -> Tensor:
        return torch.stack([asked[f"target_received_count_{scale}"] for scale in range(len(self.decays))], 1)


class Blends:
    """A scorer with a column for each blend of a network and a rule."""

    def __init__(self, network: PairNetwork, blends: Sequence[Blend]) -> None:
        self.network, self.rules, self.blends = network, Rules(network.metadata), blends

    def start(self) -> LogState:
        state = self.network.start()
        state.of_rules = self.rules.start()
        return state

    def __call__(self, chunk: EventChunk, asked: PairFeatures) -> Tensor:
        assert asked.of_rules is not None
        own, rules = self.network(chunk, asked)[:, 0].cpu(), self.rules(chunk, asked.of_rules)
        return torch.stack([blend.of(own, rules[:, RULES.index(blend.rule)]) for blend in self.blends], 1)


class NextEventModel(nn.Module):
    """Scores pairs of nodes at given times from the events before those, for ``task=next_event``.

    A state carries all that it knows from one chunk of events to the next::

        events, state = events_of(log, model.metadata.table).distinct(), model.start()
        for rows in events.chunks(512):
            scores = model(state, events[rows], queries=events[rows])
    """

    def __init__(self, metadata: ContinuousMetadata, settings: NextEventSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings, self.name = metadata, settings, model["name"]
        self.can_blend = self.name not in (*RULES, TGN)
        self.scorer: Any
        if self.name in RULES:
            self.scorer = call_with(Rules, model, "model", metadata=metadata)
        elif self.name == TGN:
            from graphmamba.tasks.events.next_event import tgn

            options = {key: value for key, value in model.items() if key != "name"}
            self.scorer = call_with(tgn.TGN, options, "model", metadata=metadata, partners=settings.partners)
        else:
            self.scorer = PairNetwork(metadata, settings, model, also=(*RULES, TGN), window=settings.cooccurrence)

    @property
    def served(self) -> Any:
        """The ``scorer``, or its blend with a rule."""
        return self.scorer if self.metadata.blend is None else Blends(self.scorer, [self.metadata.blend])

    def start(self) -> LogState:
        """The state before any event."""
        return self.served.start()

    def forward(self, state: LogState, events: DistinctEvents, queries: Queries) -> Tensor:
        """A logit for each query, from the events before its time. ``state`` takes in ``events``, which follow it."""
        return self.served(*state.read(events, queries))[:, 0]
