"""The decision rule.

A gain is the difference of two arms' scores, paired by seed, and signed so that more is better. With its 95 %
interval and a margin that is fixed before the study runs, the verdict is

- ``equivalent`` if the whole interval lies within the margin on either side of zero;
- ``effect`` if the interval leaves out zero, and the mean gain or loss reaches the margin;
- ``inconclusive`` otherwise, and whenever a run of either arm has failed.
"""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from graphmamba.studies.plan import Cell, Contrast, Study
from graphmamba.studies.reports.intervals import Difference, holm, p_value, paired
from graphmamba.studies.results import Results


def verdict(gain: Difference, margin: float) -> str:
    if -margin < gain.low and gain.high < margin:
        return "equivalent"
    return "effect" if (gain.low > 0 or gain.high < 0) and abs(gain.mean) >= margin else "inconclusive"


def outcome(predicts: str, gain: Difference, margin: float) -> str:
    """Whether a prediction ``holds``, ``fails`` or stays ``open``."""
    found = verdict(gain, margin)
    rose, fell = (found == "effect" and sign * gain.mean > 0 for sign in (1, -1))
    holds, fails = {
        "gain": (rose, gain.high < margin),
        "loss": (fell, gain.low > -margin),
        "no_gain": (gain.high < margin, rose),
        "no_loss": (gain.low > -margin, fell),
        "equivalent": (found == "equivalent", rose or fell),
    }[predicts]
    return "holds" if holds else "fails" if fails else "open"


def judge(results: Results) -> pd.DataFrame:
    """A row for each case, contrast and level. Holm's correction takes the primary rows and the others apart."""
    contrasts = results.study.contrasts.values()
    table = pd.DataFrame(row for case in results.comparisons for x in contrasts for row in _rows(results, case, x))
    return table.assign(p_holm=table.groupby("primary")["p"].transform(lambda family: holm(family.tolist())))


def _rows(results: Results, case: str, contrast: Contrast) -> Iterator[dict[str, Any]]:
    study, comparison = results.study, results.comparisons[case]
    plan, sign, earlier = study.cases[case], comparison.direction, pd.Series(dtype=float)
    for level in study.levels(case):
        first, second = (results.arms.get(Cell(case, level, name)) for name in (contrast.arm, contrast.against))
        if first is None or second is None:
            continue
        ours, theirs = comparison.scores(first), comparison.scores(second)
        gains = sign * (ours - theirs)
        gain = results.gain(Cell(case, level, contrast.arm), Cell(case, level, contrast.against))
        over_seeds, growth, earlier = paired(sign * ours, sign * theirs), paired(gains, earlier), gains
        margin = (contrast.margin or plan.margin or 0) * (abs(theirs.mean()) if plan.relative else 1)
        failed = first.failed + second.failed
        # The seeds that are left are the lucky ones, so their interval decides nothing.
        judged = gain._replace(low=math.nan, high=math.nan) if failed else gain
        parts = {"seeds_low": over_seeds.low, "seeds_high": over_seeds.high, "variance_from_data": gain.from_data}
        yield {
            "case": case,
            "level": level,
            "arm": contrast.arm,
            "against": contrast.against,
            "primary": contrast is study.primary_of(case) and level == study.levels(case)[-1],
            "claim": contrast.claim,
            "metric": comparison.metric,
            "better": {1: "higher", -1: "lower"}.get(sign),
            "part": comparison.part,
            "score": ours.mean(),
            "against_score": theirs.mean(),
            "pairs": gain.pairs,
            "failed": failed,
            "gain": gain.mean,
            "low": gain.low,
            "high": gain.high,
            "margin": margin,
            "verdict": verdict(judged, margin),
            "outcome": outcome(contrast.predicts, judged, margin) if contrast.predicts else "",
            "growth": growth.mean,
            "growth_low": growth.low,
            "growth_high": growth.high,
            "update_share": first.values("update_share").mean(),
            "memory_length": first.values("memory_length").mean(),
            "p": p_value(judged),
        } | (parts if study.intervals == "seeds_and_data" else {})


def control_warnings(study: Study, verdicts: pd.DataFrame) -> list[str]:
    """A control is a case whose answer is known, so a wrong verdict on it speaks against all the others."""
    warnings = []
    for row in verdicts[verdicts["primary"]].itertuples():
        must, gained = study.cases[str(row.case)].must_find, row.verdict == "effect" and row.gain > 0
        if (must == "effect" and not gained) or (must == "no_effect" and row.verdict == "effect"):
            warnings.append(
                f"The control {row.case} must give {'a gain' if must == 'effect' else 'no effect'}, and did not. "
                "Do not trust this study's verdicts."
            )
    return warnings
