"""A study's verdicts as the tables and the figure of its report."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from graphmamba.studies.measures.finding import Finding
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import as_text
from graphmamba.studies.reports.plots import Panels, Picture, dots_in_rows, lines_over_levels, wrapped
from graphmamba.studies.reports.report import Section
from graphmamba.studies.reports.tables import decimals_for, number, p_as_text, text_table, with_interval
from graphmamba.studies.results import Results
from graphmamba.studies.verdicts import control_warnings, judge

RULE = (
    "A gain is signed so that more is better. The verdict is equivalent if its interval lies within ± the margin, "
    "effect if the interval leaves out zero and the mean reaches the margin, and otherwise inconclusive."
)
VERDICT_COLOURS = {"effect": "tab:orange", "equivalent": "tab:blue", "inconclusive": "0.5"}


def gains(results: Results) -> Finding:
    """The primary contrast first, if there is one, and then all the others."""
    study, verdicts = results.study, judge(results)
    picture = _figure(results, verdicts)
    primary = [_row(study, row) for row in verdicts.to_dict("records") if row["primary"]]
    others = [_row(study, row) for row in verdicts.to_dict("records") if not row["primary"]]
    figures = {"Gains with 95 % intervals; the band is the margin": picture}
    text, warnings = f"{study.question} {RULE}".strip(), control_warnings(study, verdicts)
    sections = [Section("Verdicts", text_table(primary or others), text, warnings, figures)]
    if primary and others:
        note = "These describe, and were not chosen to decide. Growth is the gain less that at the level before."
        sections.append(Section("Other contrasts", text_table(others), note))
    return Finding(verdicts, picture, sections)


def _row(study: Study, row: Any) -> dict[str, str]:
    decimals, own_name = decimals_for(row["against_score"]), study.cases[row["case"]].level_name
    level = row["level"] if own_name is None else f"{own_name}: {row['level']}"
    return {
        "case": as_text(row["case"]),
        "claim": as_text(row["claim"]),
        "contrast": as_text(f"{row['arm']} against {row['against']}"),
        study.level_name: "" if pd.isna(row["level"]) else as_text(level),
        "metric": f"{row['part']} {row['metric']}",
        "gain (95 %)": with_interval(row["gain"], row["low"], row["high"], decimals),
        "p": p_as_text(row["p"]),
        "p (Holm)": p_as_text(row["p_holm"]),
        "margin": number(row["margin"], f".{decimals}f"),
        "verdict": verdict_text(row),
        "the claim": row["outcome"],
        "growth (95 %)": with_interval(row["growth"], row["growth_low"], row["growth_high"], decimals),
    }


def verdict_text(row: Any) -> str:
    direction = (": gain" if row["gain"] > 0 else ": loss") * (row["verdict"] == "effect")
    return row["verdict"] + direction + f" ({row['failed']} failed)" * bool(row["failed"])


def _figure(results: Results, verdicts: pd.DataFrame) -> Picture:
    """A panel per case: the arms by level or, without a primary contrast or without levels, every contrast.

    Controls are left out where there are other cases.
    """
    plans, primary = results.study.cases, verdicts[verdicts["primary"]]
    by_level = len(primary) > 0 and primary["level"].notna().all()
    cases = {str(case): table for case, table in (primary if by_level else verdicts).groupby("case", sort=False)}
    cases = {case: table for case, table in cases.items() if not plans[case].must_find} or cases
    height = 2.8 if by_level else 0.8 + 0.25 * max(map(len, cases.values()))
    same_rows = not by_level and len({tuple(_labels(table)) for table in cases.values()}) == 1
    panels = Panels({case: plans[case].title or case for case in cases}, height, 5, width=12, sharey=same_rows)
    legend: dict[str, Any] = {} if by_level else VERDICT_COLOURS
    for case, table in cases.items():
        comparison = results.comparisons[case]
        name = f"{'gain' if comparison.direction > 0 else 'fall'} in {comparison.metric}"
        if by_level:
            legend |= _by_level(panels[case], results, table.iloc[0], name)
        else:
            by_contrast(panels[case], table, name)
    return panels.picture(legend.items(), results.bars)


def _by_level(axes: Axes, results: Results, row: Any, gain_name: str) -> dict[str, Any]:
    """Each arm's gain over the one that the primary contrast ``row`` is set against. Returns the arms' colours."""
    study, case, against = results.study, row["case"], row["against"]
    relative, points = study.cases[case].relative, []
    for name in (name for name in study.arms if name == row["arm"] or name not in (against, study.baseline)):
        for level in study.levels(case):
            ours, theirs = Cell(case, level, name), Cell(case, level, against)
            if ours in results.arms and theirs in results.arms:
                gain = results.gain(ours, theirs)
                unit = abs(results.scores(theirs).mean()) / 100 if relative else 1
                points.append((name, level, gain.mean / unit, (gain.high - gain.mean) / unit))
    margin = row["margin"] * (100 / abs(row["against_score"]) if relative else 1)
    axes.axhspan(-margin, margin, color="0.88", linewidth=0)
    axes.axhline(0, color="0.3", linewidth=0.8)
    colours = results.colours(name for name, *_ in points)
    lines_over_levels(axes, study.levels(case), points, colours)[row["arm"]].set(linewidth=2, zorder=3)
    axes.set_title(f"{axes.get_title('left')}\n{verdict_text(row)}")
    axes.set_xlabel(as_text(study.level_name_of(case)))
    axes.set_ylabel(f"{gain_name}{', %' * relative},\nagainst {as_text(against)}")
    return colours


def _labels(table: pd.DataFrame) -> list[str]:
    labels = (f"{x.arm} against {x.against}" + f", {x.level}" * pd.notna(x.level) for x in table.itertuples())
    return [wrapped(as_text(label)) for label in labels]


def by_contrast(axes: Axes, table: pd.DataFrame, gain_name: str) -> None:
    axes.barh(range(len(table)), 2 * table["margin"], 1, -table["margin"], color="0.9")
    axes.axvline(0, color="0.3", linewidth=0.8)
    errors, colours = table["high"] - table["gain"], table["verdict"].map(VERDICT_COLOURS)
    dots_in_rows(axes, list(zip(_labels(table), table["gain"], errors, colours, strict=True)))
    axes.use_sticky_edges = False
    axes.set_xlabel(gain_name)
