"""The simple rules that runs score beside their model, as rows of a comparison."""

from dataclasses import dataclass

import pandas as pd

from graphmamba.studies.reports.comparison import Arm, Comparison, as_text

OF_THE_MODEL = ("model_alone", "network", "without labels")  # references that are the run's own model, less a blend


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule as the runs of ``arm`` scored it.

    Attributes:
        varies: Whether other arms scored it otherwise, as when it reads their edges. It does best in this one.
    """

    key: str
    arm: Arm
    varies: bool

    @property
    def name(self) -> str:
        return f"rule: {as_text(self.key)}" + f", as in {self.arm.name}" * self.varies

    def scores(self, part: str, metric: str) -> pd.Series:
        return self.arm.values(f"references.{part}.{self.key}.{metric}")


def rules_of(comparison: Comparison) -> list[Rule]:
    """The best on validation first. One that was also run as a model is left to its arm."""
    if not comparison.has_one_protocol:
        return []
    start, end, sign = "references.val.", f".{comparison.metric}", comparison.direction
    entries = (key for arm in comparison.arms for record in arm.finished for key in record.metrics or ())
    keys = dict.fromkeys(x[len(start) : -len(end)] for x in entries if x.startswith(start) and x.endswith(end))
    models, rules = {arm.settings.get("model.name") for arm in comparison.arms}, {}
    for key in (key for key in keys if key not in (*OF_THE_MODEL, *models)):
        by_seed = pd.DataFrame({place: arm.values(start + key + end) for place, arm in enumerate(comparison.arms)})
        if not by_seed.empty:
            merit = sign * by_seed.mean()
            varies = (by_seed.max(axis=1) - by_seed.min(axis=1) > 1e-4 * by_seed.abs().max(axis=1)).any()
            place = merit.idxmax() if varies else by_seed.count().idxmax()
            rules[Rule(key, comparison.arms[int(place)], bool(varies))] = merit[place]
    return sorted(rules, key=lambda rule: -rules[rule])


def rule_warnings(comparison: Comparison) -> list[str]:
    """A difference between arms means little if none of them is as good as a rule."""
    sign, metric = comparison.direction, comparison.metric
    best = pd.Series([sign * arm.values(f"val.{metric}").mean() for arm in comparison.arms]).max()
    return [
        f"On validation, no arm is as good as the rule {as_text(rule.key)}."
        for rule in rules_of(comparison)[:1]
        if sign * rule.scores("val", metric).mean() > best + 1e-6 * abs(best)
    ]
