"""The baselines of both engines, and a network's blend with a rule that would beat it on validation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from pydantic import Field
from torch import Tensor

from graphmamba.validation import Settings

HEAD_ALONE = "head"  # the model that has no scan
RULES = ("edgebank", "activity", "pair_counts")
TIE_BREAK = 1e-3  # the weight of activity in pair_counts
OF_RULE = "beside_"  # starts the keys under which a stream saves the counts of a blend's rule
SHARES = (0.5, 0.8, 0.95, 0.999, 1.0)
LEAST = 1e-30  # of a rule's score, under its logarithm
Share = Annotated[float, Field(gt=0, le=1)]
Scores = Mapping[str, float]


class Blend(Settings):
    """``(1 − share)·network + share·log(rule)``"""

    rule: str
    share: Share

    def of(self, network: Tensor, rule: Tensor) -> Tensor:
        return (1 - self.share) * network + self.share * rule.clamp(min=LEAST).log()

    @property
    def described(self) -> str:
        return "that rule" if self.share == 1 else f"their blend, {100 * self.share:g} % of it the rule"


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
