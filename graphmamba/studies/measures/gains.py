"""A study's verdicts as sections of its report."""

import math

import pandas as pd

from graphmamba.studies.measures.finding import Finding
from graphmamba.studies.measures.gain_figures import draw_gains, verdict_text
from graphmamba.studies.plan import Cell, Level, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown
from graphmamba.studies.reports.figures import Picture
from graphmamba.studies.reports.report import Section
from graphmamba.studies.reports.tables import decimals_for, shown_p, with_interval
from graphmamba.studies.verdicts import control_warnings, judge

RULE = (
    "A gain is signed so that more is better. The verdict is equivalent if its interval lies within ± the margin, "
    "effect if the interval leaves out zero and the mean reaches the margin, and otherwise inconclusive."
)


def gains(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    verdicts = judge(study, comparisons, arms)
    picture = draw_gains(study, verdicts, comparisons, arms)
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
        rows.append(
            {
                "case": shown(row["case"]),
                "claim": shown(row["claim"]),
                "contrast": shown(f"{row['arm']} against {row['against']}"),
                study.level_name: _level(study, row["case"], row["level"]),
                "metric": f"{row['part']} {row['metric']}",
                "gain (95 %)": with_interval(row["gain"], row["low"], row["high"], decimals),
                "p": shown_p(row["p"]),
                "p (Holm)": shown_p(row["p_holm"]),
                "margin": "" if math.isnan(row["margin"]) else f"{row['margin']:.{decimals}f}",
                "verdict": verdict_text(row),
                "the claim": row["outcome"],
                "growth (95 %)": with_interval(row["growth"], row["growth_low"], row["growth_high"], decimals),
            }
        )
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def _level(study: Study, case: str, level: Level) -> str:
    own_name = study.cases[case].level_name
    return "" if pd.isna(level) else shown(level if own_name is None else f"{own_name}: {level}")
