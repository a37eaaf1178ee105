"""Scores a pair of nodes at a time, by a network or by a rule."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from graphmamba.tasks.events.continuous.metadata import LogMetadata
from graphmamba.tasks.events.continuous.network import PairNetwork
from graphmamba.tasks.events.next_event.rules import RULES, Blended, Rules
from graphmamba.tasks.events.next_event.settings import NextEventSettings
from graphmamba.validation import call_with

TGN = "tgn"


class NextEventModel(nn.Module):
    """Its ``scorer`` has ``start()``, which gives an empty ledger. Called with that ledger and with what its ``read``
    has just returned, it gives ``[queries, 1]`` scores.
    """

    def __init__(self, metadata: LogMetadata, settings: NextEventSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings, self.name = metadata, settings, model["name"]
        self.scorer: Any
        if self.name in RULES:
            self.scorer = call_with(Rules, model, "model", metadata=metadata)
        elif self.name == TGN:
            from graphmamba.tasks.events.next_event import tgn

            options = {key: value for key, value in model.items() if key != "name"}
            self.scorer = call_with(tgn.TGN, options, "model", metadata=metadata, partners=settings.partners)
        else:
            self.scorer = PairNetwork(metadata, settings, model, also=(*RULES, TGN))

    @property
    def served(self) -> Any:
        """The ``scorer``, or its blend with a rule."""
        blend = self.metadata.table.blend
        return self.scorer if blend is None else Blended(self.scorer, [blend])
