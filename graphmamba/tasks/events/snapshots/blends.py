"""Serves a network together with a simple rule, where validation shows that the rule alone would beat it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import Field
from torch import Tensor

from graphmamba.tasks.loading import USERS_TABLES
from graphmamba.validation import Settings

SHARES = (0.5, 0.8, 0.95, 0.999, 1.0)
LEAST = 1e-30  # of a rule's score, under its logarithm
Scores = Mapping[str, float]


class Blend(Settings):
    """``(1 − share)·network + share·log(rule)``"""

    rule: str
    share: float = Field(gt=0, le=1)

    def of(self, network: Tensor, rule: Tensor) -> Tensor:
        return (1 - self.share) * network + self.share * rule.clamp(min=LEAST).log()

    @property
    def described(self) -> str:
        return "that rule" if self.share == 1 else f"their blend, {100 * self.share:g} % of it the rule"


def calibrates(setup: Any) -> bool:
    """A benchmark measures the network, so there it is served as it is."""
    return setup.dataset["name"] in USERS_TABLES if setup.task.calibrate is None else setup.task.calibrate


def choose_blend(
    own: Scores,
    rules: Mapping[str, Scores],
    signs: Mapping[str, int],
    score: Callable[[list[Blend]], Sequence[Scores]],
) -> Blend | None:
    """None if the network's ``own`` validation scores lose to no rule. Otherwise the blend whose worst lead is best.

    ``signs`` has the scores that count, with 1 where higher is better and else −1. ``score`` scores some blends.
    """
    best = {name: max(rules, key=lambda rule: sign * rules[rule][name]) for name, sign in signs.items()}

    def lead(scores: Scores, name: str) -> float:
        return signs[name] * (scores[name] - rules[best[name]][name])

    if not (winners := sorted({rule for name, rule in best.items() if lead(own, name) < 0})):
        return None
    blends = [Blend(rule=rule, share=share) for rule in winners for share in SHARES]
    leads = [min(lead(scores, name) for name in signs) for scores in (own, *score(blends))]
    # A rule alone reads no features and leaves many ties, so it is served only where every blend would still lose.
    ranks = [
        (x >= 0 and blend is not None and blend.share < 1, x) for blend, x in zip((None, *blends), leads, strict=True)
    ]
    return (None, *blends)[ranks.index(max(ranks))]


def blend_entry(blend: Blend | None, own: Scores, names: Sequence[str]) -> dict[str, Any]:
    """For ``metrics.json``, with the validation scores of the network alone."""
    return {} if blend is None else {"blend": blend.model_dump() | {"network": {name: own[name] for name in names}}}


def blend_remarks(metrics: Mapping[str, Any]) -> list[str]:
    if (blend := metrics.get("blend")) is None:
        return []
    alone = ", ".join(f"{name} {value:#.4g}" for name, value in blend["network"].items())
    served = Blend(rule=blend["rule"], share=blend["share"]).described
    return [f"The network alone (val {alone}) lost to {blend['rule']}. This run scores and serves {served}."]
