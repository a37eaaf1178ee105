"""A comparison's numbers: in full for a spreadsheet, and rounded for reading."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from graphmamba.studies.reports.comparison import Arm, Comparison, as_text
from graphmamba.studies.reports.intervals import paired
from graphmamba.studies.reports.rules import Rule, rules_of

COSTS = ("seconds", "parameters", "update_share", "memory_length")
ARROWS = {1: " ↑", -1: " ↓", 0: ""}
IN_LATEX = {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "<": "$<$", ">": "$>$"}


def _row(comparison: Comparison, arm: Arm) -> dict[str, Any]:
    row: dict[str, Any] = {"protocol": comparison.title, "arm": arm.label, "metric": comparison.metric}
    row |= {"count": len(arm.finished), "failed": arm.failed}
    for part in ("val", "test"):
        scores = arm.values(f"{part}.{comparison.metric}")
        row |= {f"{part}_mean": scores.mean(), f"{part}_std": scores.std()}
    difference = comparison.difference(arm) or (0, math.nan, math.nan, math.nan)
    row |= {"baseline": arm.baseline and arm.baseline.label, "part": comparison.part}
    row |= dict(zip(("pairs", "difference", "low", "high"), difference[:4], strict=True))
    row |= {key: arm.values(key).mean() for key in COSTS} | {"preset": arm.records[0].preset}
    row |= dict(zip(("p", "p_holm"), comparison.p_values.get(arm, (math.nan, math.nan)), strict=True))
    return row | {"name": arm.name, "better": {1: "higher", -1: "lower"}.get(comparison.direction)}


def _rule_row(comparison: Comparison, rule: Rule) -> dict[str, Any]:
    """It is set against the baseline, if the arms have but one."""
    row: dict[str, Any] = {"protocol": comparison.title, "rule": rule.key, "metric": comparison.metric}
    for part in ("val", "test"):
        scores = rule.scores(part, comparison.metric)
        row |= {f"{part}_mean": scores.mean(), f"{part}_std": scores.std() if scores.nunique() > 1 else math.nan}
    baselines = {arm.baseline for arm in comparison.arms if arm.baseline} or {x for x in comparison.arms if x.finished}
    baseline = baselines.pop() if len(baselines) == 1 else None
    theirs = pd.Series(dtype=float) if baseline is None else comparison.scores(baseline)
    difference = paired(rule.scores(comparison.part, comparison.metric), theirs)
    row |= {"baseline": baseline and baseline.label, "part": comparison.part}
    row |= dict(zip(("pairs", "difference", "low", "high"), difference[:4], strict=True))
    return row | {"as_in": rule.arm.label if rule.varies else None}


def rules_table(comparisons: list[Comparison]) -> pd.DataFrame:
    return pd.DataFrame(_rule_row(comparison, rule) for comparison in comparisons for rule in rules_of(comparison))


def summary_table(comparisons: list[Comparison]) -> pd.DataFrame:
    """A row per arm, with every setting that differs within any comparison."""
    keys = ["dataset.name", *dict.fromkeys(key for comparison in comparisons for key in comparison.differing)]
    return pd.DataFrame(
        _row(comparison, arm) | {key: _cell(arm.settings.get(key)) for key in keys}
        for comparison in comparisons
        for arm in comparison.arms
    )


def _cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, list | bool) else value


def runs_table(comparisons: list[Comparison]) -> pd.DataFrame:
    """A row per run: the numbers behind the means."""
    rows = []
    for comparison in comparisons:
        scores = {part: f"{part}.{comparison.metric}" for part in ("val", "test")}
        keys = scores | {key: key for key in ("best_epoch", "epochs", *COSTS)}
        for arm in comparison.arms:
            for record in arm.records:
                row = {"protocol": comparison.title, "arm": arm.label, "seed": record.seed, "metric": comparison.metric}
                row |= {name: (record.metrics or {}).get(key) for name, key in keys.items()}
                split = {} if record.split is None else {"split": record.split}
                rows.append(row | {"run": record.folder.name, "problem": record.problem} | split)
    return pd.DataFrame(rows)


def decimals_for(size: float) -> int:
    """How many decimals give a number of this size four digits."""
    return min(max(3 - math.floor(math.log10(abs(size))), 0), 12) if math.isfinite(size) and size else 4


def number(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def with_interval(mean: float, low: float, high: float, decimals: int) -> str:
    centre, left, right = (f"{x:+z.{decimals}f}" for x in (mean, low, high))
    return "" if math.isnan(mean) else centre if math.isnan(low) else f"{centre} ({left}, {right})"


def p_as_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p, ".3f")


def rounded_table(comparison: Comparison) -> pd.DataFrame:
    """The arms, and below them the simple rules."""
    rows = [_row(comparison, arm) for arm in comparison.arms]
    decimals = decimals_for(pd.Series([row["val_mean"] for row in rows]).median())
    baselines = {arm.baseline.label for arm in comparison.arms if arm.baseline}

    heading = f"{comparison.part} difference (95 %)"

    def scores(row: dict[str, Any]) -> dict[str, str]:
        return {
            f"{part} {comparison.metric}{ARROWS[comparison.direction]}": " ± ".join(
                filter(None, (number(row[f"{part}_{key}"], f".{decimals}f") for key in ("mean", "std")))
            )
            for part in ("val", "test")
        }

    def rule_text(rule: Rule) -> dict[str, str]:
        row = _rule_row(comparison, rule)
        low = row["low"] if row["high"] - row["low"] > 10**-decimals else math.nan  # no width is no certainty
        difference = with_interval(row["difference"], low, row["high"], decimals)
        return {"arm": rule.name, **scores(row), heading: difference}

    def text(arm: Arm, row: dict[str, Any]) -> dict[str, str]:
        count = row["count"] if comparison.samples == "seeds" else len({record.split for record in arm.finished})
        cells = {"arm": arm.name, comparison.samples: f"{count}" + f" ({row['failed']} failed)" * bool(row["failed"])}
        cells |= scores(row)
        difference = with_interval(row["difference"], row["low"], row["high"], decimals)
        if difference and row["pairs"] < count:
            difference += f", {row['pairs']} paired"
        elif row["baseline"] and row["count"] and not row["pairs"]:
            difference = "no seed in common"
        cells[heading] = difference or "baseline" * (row["arm"] in baselines)
        cells |= {"p": p_as_text(row["p"]), "p (Holm)": p_as_text(row["p_holm"])}
        cells["from"] = arm.baseline.name if arm.baseline and len(baselines) > 1 else ""
        forms = zip(COSTS, (".1f", ",.0f", ".3g", ".2f"), strict=True)
        return cells | {key.replace("_", " "): number(row[key], form) for key, form in forms}

    return text_table([*map(text, comparison.arms, rows), *map(rule_text, rules_of(comparison))])


def text_table(rows: Iterable[dict[str, str]]) -> pd.DataFrame:
    """Without the columns that are empty."""
    table = pd.DataFrame(rows).fillna("")
    return table.loc[:, (table != "").any()]


def as_markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_markdown(table: pd.DataFrame) -> str:
    safe = table.map(as_markdown_text).rename(columns=as_markdown_text)
    return safe.to_markdown(index=False, disable_numparse=True)


def as_latex(table: pd.DataFrame, title: str) -> str:
    """Needs ``booktabs``."""
    style = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    text = style.to_latex(hrules=True, column_format="l" + "r" * (table.shape[1] - 1))
    return f"% {title}\n" + text.translate(str.maketrans(IN_LATEX))


def as_terminal(table: pd.DataFrame) -> str:
    return table.to_markdown(index=False, tablefmt="simple", disable_numparse=True)
