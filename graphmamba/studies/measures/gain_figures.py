"""The figure of a study's gains."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphmamba.drawing import drawing
from graphmamba.studies.measures.finding import colour_of
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown
from graphmamba.studies.reports.figures import STYLE, Picture, say_what_bars_are, wrapped
from graphmamba.studies.reports.intervals import paired

COLOURS = {"effect": "tab:orange", "equivalent": "tab:blue", "inconclusive": "0.5"}
COLUMNS, WIDTH = 5, 12


def draw_gains(
    study: Study, verdicts: pd.DataFrame, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]
) -> Picture:
    """A panel per case: the arms by level or, without a primary contrast or without levels, every contrast.

    Controls are left out where there are other cases.
    """
    primary = verdicts[verdicts["primary"]]
    by_level = len(primary) > 0 and primary["level"].notna().all()
    cases = {str(case): table for case, table in (primary if by_level else verdicts).groupby("case", sort=False)}
    cases = {case: table for case, table in cases.items() if not study.cases[case].must_find} or cases
    columns, rows = min(len(cases), COLUMNS), math.ceil(len(cases) / COLUMNS)
    height = 2.8 if by_level else 0.8 + 0.25 * max(map(len, cases.values()))
    with drawing(STYLE):
        figure = Figure(figsize=(WIDTH, 0.4 + height * rows), layout="constrained")
        panels = figure.subplots(rows, columns, squeeze=False, sharey=not by_level).flatten()
        legend: dict[str, Any] = {}
        for axes, (case, table) in zip(panels, cases.items(), strict=False):
            title = wrapped(shown(study.cases[case].title or case), 135 // columns)
            if by_level:
                legend |= _by_level(axes, table.iloc[0], study, comparisons[case], arms)
                title += f"\n{verdict_text(table.iloc[0])}"
            else:
                legend |= _by_contrast(axes, table, comparisons[case])
            axes.set_title(title, loc="left", fontweight="bold", fontsize=9)
        for axes in panels[len(cases) :]:
            axes.remove()
        figure.legend(legend.values(), map(shown, legend), loc="outside lower center", ncols=min(len(legend), 7))
        say_what_bars_are(figure, "95 % confidence interval, paired over seeds. Band: the margin")
        return Picture.of(figure)


def verdict_text(row: Any) -> str:
    direction = (": gain" if row["gain"] > 0 else ": loss") * (row["verdict"] == "effect")
    return row["verdict"] + direction + f" ({row['failed']} failed)" * bool(row["failed"])


def _gain_name(comparison: Comparison) -> str:
    return f"{'gain' if comparison.direction > 0 else 'fall'} in {comparison.metric}"


def _by_level(axes: Axes, row: Any, study: Study, comparison: Comparison, arms: dict[Cell, Arm]) -> dict[str, Any]:
    """Each arm's gain over the one that the primary contrast ``row`` is set against. Returns the lines by name."""
    case, against, sign = row["case"], row["against"], comparison.direction
    levels, relative = study.levels(case), study.cases[case].relative
    names = [name for name in study.arms if name == row["arm"] or name not in (against, study.baseline)]
    margin = row["margin"] * (100 / abs(row["against_score"]) if relative else 1)
    axes.axhspan(-margin, margin, color="0.88", linewidth=0)
    axes.axhline(0, color="0.3", linewidth=0.8)
    lines = {}
    for index, name in enumerate(names):
        points = []
        for place, level in enumerate(levels):
            if (ours := arms.get(Cell(case, level, name))) and (theirs := arms.get(Cell(case, level, against))):
                gain = paired(sign * comparison.scores(ours), sign * comparison.scores(theirs))
                unit = abs(comparison.scores(theirs).mean()) / 100 if relative else 1
                points.append((place + 0.07 * index, gain.mean / unit, (gain.high - gain.mean) / unit))
        if points:
            look: dict[str, Any] = {"linewidth": 2, "zorder": 3} if name == row["arm"] else {"linewidth": 0.9}
            x, y, half = zip(*points, strict=True)
            lines[name] = axes.errorbar(x, y, half, fmt="o-", markersize=3.5, color=colour_of(name, study), **look)
    axes.set_xticks(range(len(levels)), map(shown, levels))
    name = f"{_gain_name(comparison)}{', %' * relative},\nagainst {shown(against)}"
    axes.set(xlabel=shown(study.level_name_of(case)), ylabel=name, xlim=(-0.3, len(levels) - 0.5))
    return lines


def _by_contrast(axes: Axes, table: pd.DataFrame, comparison: Comparison) -> dict[str, Any]:
    """Returns a marker for each verdict."""
    places, labels = range(len(table)), []
    axes.barh(places, 2 * table["margin"], 1, -table["margin"], color="0.9")
    axes.axvline(0, color="0.3", linewidth=0.8)
    for place, row in enumerate(table.to_dict("records")):
        colour = COLOURS[row["verdict"]]
        axes.errorbar(row["gain"], place, xerr=row["high"] - row["gain"], fmt="o", color=colour, capsize=3)
        labels.append(f"{row['arm']} against {row['against']}" + f", {row['level']}" * pd.notna(row["level"]))
    axes.set_yticks(places, [wrapped(shown(label)) for label in labels])
    axes.use_sticky_edges = False
    axes.set(xlabel=_gain_name(comparison), ylim=(len(table) - 0.5, -0.5))
    return {name: axes.plot([], [], "o", color=colour)[0] for name, colour in COLOURS.items()}
