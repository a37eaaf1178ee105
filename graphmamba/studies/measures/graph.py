"""Answers "does the graph help?" in a sentence, from the gains of the true edges over none and over shuffled ones."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from graphmamba.errors import RunError
from graphmamba.studies.graph_check import NONE, SHUFFLED, TRUE
from graphmamba.studies.measures.finding import Finding
from graphmamba.studies.measures.gains import VERDICT_COLOURS, by_contrast, verdict_text
from graphmamba.studies.plan import Cell
from graphmamba.studies.reports.comparison import Comparison, as_text
from graphmamba.studies.reports.plots import Panels, Picture
from graphmamba.studies.reports.report import Section
from graphmamba.studies.reports.rules import rule_warnings
from graphmamba.studies.reports.tables import decimals_for, number, text_table, with_interval
from graphmamba.studies.results import Results
from graphmamba.studies.verdicts import judge

Row = Mapping[Any, Any]  # of the verdicts
MOST_UNCHANGED = 0.5  # of the edges, beyond which a shuffle is no control
METHOD = (
    "The same model was trained with the true edges, with none, and with shuffled ones, in which each node keeps its "
    "number of edges. A gain is signed so that more is better, and the margin is the least that matters. Its interval "
    "covers both the seeds and the choice of the scored data. Those further down cover the seeds alone."
)


def graph(results: Results) -> Finding:
    verdicts = judge(results)
    sections: list[Section] = []
    picture = _figure(results, verdicts)
    for case, comparison in results.comparisons.items():
        _require_same_data(comparison)
        own = verdicts["case"] == case
        rows = {row["against"]: row for row in verdicts[own].to_dict("records") if row["arm"] == TRUE}
        is_blind = results.scores(Cell(case, None, TRUE)).equals(results.scores(Cell(case, None, NONE)))
        unchanged = results.arms[Cell(case, None, SHUFFLED)].values("edges_unchanged").mean()
        answer, sentence = answered(rows[NONE], rows[SHUFFLED], is_blind, unchanged)
        if answer != "yes":
            sentence = f"{sentence} {_without_edges(comparison.arms[0].settings)}".strip()
        verdicts.loc[own, ["answer", "sentence"]] = answer, sentence
        warnings = rule_warnings(comparison)
        if unchanged > MOST_UNCHANGED:
            warnings.append(f"The graph is too small or too dense to shuffle: {unchanged:.0%} of its edges stayed.")
        sections.append(
            Section(
                results.study.question + f" ({comparison.title})" * (len(results.comparisons) > 1),
                text_table(map(_cells, rows.values())),
                METHOD,
                warnings,
                {} if sections else {"The gain of the true edges": picture},
                answer=sentence,
            )
        )
    return Finding(verdicts, picture, sections)


def _require_same_data(comparison: Comparison) -> None:
    read = {(record.seed, record.data) for arm in comparison.arms for record in arm.finished}
    if len(read) > len(dict(read)):
        raise RunError("The files have changed between the study's runs. Add overwrite=true, or choose other runs=.")


def answered(none: Row, shuffled: Row, is_blind: bool = False, unchanged: float = 0) -> tuple[str, str]:
    """The answer in a word, and why. ``is_blind`` says that removing the edges changed no seed's score."""
    if none["failed"] or shuffled["failed"]:
        return "unclear", "Unclear: some runs failed, and those that are left may be the lucky ones."
    if none["better"] == "higher" and none["against_score"] == 1:
        return "no", f"No, the graph is not needed: the {none['part']} {none['metric']} is 1 without any edges."
    if is_blind:
        return "unclear", (
            "Unclear: the scores are exactly the same without edges. Either this model's outputs do not depend on "
            "them, or the task is too hard for it."
        )
    figures = f"The {none['part']} {none['metric']} is {none['score']:.{decimals_for(none['score'])}f} with the true "
    figures += f"edges: {_gain(none, 'with none')}, and {_gain(shuffled, 'with shuffled ones')}."
    if math.isnan(none["low"]):
        return "unclear", f"Unclear: the {none['part']} part is too small to give an interval. {figures}"
    if none["verdict"] == "effect" and none["gain"] < 0:
        return "no", f"No, the graph does harm. {figures}"
    if none["high"] < none["margin"]:
        return "no", f"No, any gain is too small to matter. {figures}"
    if none["low"] <= 0:
        return "unclear", f"Unclear: there may be no gain, or one that matters. {figures} {_advice(none)}"
    if none["verdict"] != "effect":
        return "slightly", f"Slightly: there is a gain, but it is probably too small to matter. {figures}"
    if shuffled["low"] > 0 or unchanged > MOST_UNCHANGED:
        return "yes", f"Yes, the graph helps. {figures}"
    if shuffled["high"] < shuffled["margin"]:
        return "partly", f"Partly: edges help, but shuffled ones do as well. {figures}"
    return "partly", f"Partly: edges help, but shuffled ones may do as well. {figures} {_advice(shuffled)}"


def _gain(row: Row, other: str) -> str:
    """Such as "12.0 % better than with none (95 % interval of the gain: +9.1 % to +14.9 %)"."""
    # An error is read as a share of itself. A score such as r2 may be near zero.
    unit, form = (100 / row["against_score"], "{:{}z.1f} %") if _is_error(row) else (1, "{:{}z.3f}")
    text = f"{form.format(abs(row['gain']) * unit, '')} {'better' if row['gain'] >= 0 else 'worse'} than {other}"
    low, high = (form.format(row[end] * unit, "+") for end in ("low", "high"))
    return text if math.isnan(row["low"]) else f"{text} (95 % interval of the gain: {low} to {high})"


def _is_error(row: Row) -> bool:
    return row["better"] == "lower" and row["against_score"] > 0


def _advice(row: Row) -> str:
    if row["variance_from_data"] > 0.5:
        return f"More {row['part']} data would narrow it, and more seeds hardly."
    return f"More seeds would narrow it: try seeds={min(3 * row['pairs'], 1000)}."


def _without_edges(settings: Mapping[str, Any]) -> str:
    """What the arm without edges can still learn of other nodes."""
    from graphmamba.tasks.graphs.datasets import MOLECULES

    if settings["model.name"] == "pretrained":
        return "Without edges, this model still reads the mean of all nodes, so the gain is what edges add to that."
    if settings["task.name"] == "impute":
        return (
            "Without edges, this model still reads the series that are most like each node's, so the gain is what "
            "edges add to those."
        )
    if settings["dataset.name"] in MOLECULES:
        return "Without edges, an atom's features still say how it is bonded, so the gain is what edges add to those."
    return ""


def _cells(row: Row) -> dict[str, str]:
    decimals, score = decimals_for(row["against_score"]), f"{row['part']} {row['metric']}"
    return {
        "against": _spelled(row["against"]),
        f"its {score}": number(row["against_score"], f".{decimals}f"),
        "with true edges": number(row["score"], f".{decimals}f"),
        "gain (95 %)": with_interval(row["gain"], row["low"], row["high"], decimals),
        "over seeds alone": with_interval(row["gain"], row["seeds_low"], row["seeds_high"], decimals).partition(" ")[2],
        "margin": number(row["margin"], f".{decimals}f"),
        "verdict": verdict_text(row),
    }


def _spelled(arm: str) -> str:
    return as_text(arm).replace("_", " ")


def _figure(results: Results, verdicts: pd.DataFrame) -> Picture:
    panels = Panels({case: x.title for case, x in results.comparisons.items()}, 1.7, columns=1)
    for case, axes in panels.items():
        rows = verdicts[verdicts["case"] == case]
        better = f"gain in {rows['part'].iloc[0]} {rows['metric'].iloc[0]} (to the right, the true edges are better)"
        by_contrast(axes, rows.assign(arm=rows["arm"].map(_spelled), against=rows["against"].map(_spelled)), better)
    return panels.picture(VERDICT_COLOURS.items(), results.bars)
