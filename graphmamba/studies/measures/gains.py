"""A study's verdicts as sections of its report."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphmamba.drawing import drawing
from graphmamba.studies.measures.finding import Finding
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown
from graphmamba.studies.reports.figures import STYLE, Picture, say_what_bars_are, wrapped
from graphmamba.studies.reports.report import Section
from graphmamba.studies.reports.tables import decimals_for, shown_p, with_interval
from graphmamba.studies.verdicts import control_warnings, judge

COLOURS = {"effect": "tab:orange", "equivalent": "tab:blue", "inconclusive": "0.5"}
COLUMNS = 4
RULE = (
    "A gain is signed so that more is better. The verdict is equivalent if its interval lies within ± the margin, "
    "effect if the interval leaves out zero and the mean reaches the margin, and otherwise inconclusive."
)


def gains(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    verdicts = judge(study, comparisons, arms)
    picture = draw_gains(study, verdicts, comparisons)
    return Finding(verdicts, picture, verdict_sections(study, verdicts, picture))


def verdict_sections(study: Study, verdicts: pd.DataFrame, picture: Picture) -> list[Section]:
    """The primary contrast first, if there is one, and then all the others."""
    primary, others = verdicts[verdicts["primary"]], verdicts[~verdicts["primary"]]
    first = Section(
        "Verdicts",
        _table(study, primary if len(primary) else others),
        f"{study.question} {RULE}".strip(),
        control_warnings(study, verdicts),
        {"Gains with 95 % intervals; the band is the margin": picture},
    )
    note = "These describe, and were not chosen to decide. Growth is the gain less that at the level before."
    return [first] + ([Section("Other contrasts", _table(study, others), note)] if len(primary) and len(others) else [])


def _table(study: Study, verdicts: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for row in verdicts.to_dict("records"):
        decimals = decimals_for(row["against_score"])
        direction = (": gain" if row["gain"] > 0 else ": loss") * (row["verdict"] == "effect")
        rows.append(
            {
                "case": shown(row["case"]),
                "claim": shown(row["claim"]),
                "contrast": shown(f"{row['arm']} against {row['against']}"),
                study.level_name: "" if pd.isna(row["level"]) else shown(row["level"]),
                "metric": f"{row['part']} {row['metric']}",
                "gain (95 %)": with_interval(row["gain"], row["low"], row["high"], decimals),
                "p": shown_p(row["p"]),
                "p (Holm)": shown_p(row["p_holm"]),
                "margin": "" if math.isnan(row["margin"]) else f"{row['margin']:.{decimals}f}",
                "verdict": row["verdict"] + direction + f" ({row['failed']} failed)" * bool(row["failed"]),
                "the claim": row["outcome"],
                "growth (95 %)": with_interval(row["growth"], row["growth_low"], row["growth_high"], decimals),
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def draw_gains(study: Study, verdicts: pd.DataFrame, comparisons: dict[str, Comparison]) -> Picture:
    """A panel per case: the primary contrast by level or, without one or without levels, every contrast."""
    primary = verdicts.merge(verdicts.loc[verdicts["primary"], ["case", "arm", "against"]])
    by_level = len(primary) > 0 and primary["level"].notna().all()
    cases = list((primary if by_level else verdicts).groupby("case", sort=False))
    columns, rows = min(len(cases), COLUMNS), math.ceil(len(cases) / COLUMNS)
    height = 2.6 if by_level else 0.8 + 0.25 * max(len(table) for _, table in cases)
    with drawing(STYLE):
        figure = Figure(figsize=(10, 0.4 + height * rows), layout="constrained")
        panels = figure.subplots(rows, columns, squeeze=False, sharey=not by_level).flatten()
        for axes, (case, table) in zip(panels, cases, strict=False):
            comparison = comparisons[str(case)]
            name = f"{'gain' if comparison.direction > 0 else 'fall'} in {comparison.metric}"
            (_by_level if by_level else _by_contrast)(axes, table, study, name)
            axes.set_title(wrapped(shown(case), 96 // columns), loc="left", fontweight="bold", fontsize=9)
        for axes in panels[len(cases) :]:
            axes.remove()
        handles = [panels[0].plot([], [], "o", color=colour)[0] for colour in COLOURS.values()]
        figure.legend(handles, COLOURS, loc="outside lower center", ncols=len(COLOURS))
        say_what_bars_are(figure, "95 % confidence interval, paired over seeds. Band: the margin")
        return Picture.of(figure)


def _by_level(axes: Axes, table: pd.DataFrame, study: Study, gain_name: str) -> None:
    places = range(len(table))
    axes.bar(places, 2 * table["margin"], 1, -table["margin"], color="0.9")
    axes.axhline(0, color="0.3", linewidth=0.8)
    for place, row in enumerate(table.to_dict("records")):
        axes.errorbar(place, row["gain"], row["high"] - row["gain"], fmt="o", color=COLOURS[row["verdict"]], capsize=3)
    axes.set_xticks(places, map(shown, table["level"]))
    axes.use_sticky_edges = False
    axes.set(xlabel=study.level_name, ylabel=gain_name, xlim=(-0.5, len(table) - 0.5))


def _by_contrast(axes: Axes, table: pd.DataFrame, study: Study, gain_name: str) -> None:
    places, labels = range(len(table)), []
    axes.barh(places, 2 * table["margin"], 1, -table["margin"], color="0.9")
    axes.axvline(0, color="0.3", linewidth=0.8)
    for place, row in enumerate(table.to_dict("records")):
        colour = COLOURS[row["verdict"]]
        axes.errorbar(row["gain"], place, xerr=row["high"] - row["gain"], fmt="o", color=colour, capsize=3)
        labels.append(f"{row['arm']} against {row['against']}" + f", {row['level']}" * pd.notna(row["level"]))
    axes.set_yticks(places, [wrapped(shown(label)) for label in labels])
    axes.use_sticky_edges = False
    axes.set(xlabel=gain_name, ylim=(len(table) - 0.5, -0.5))
