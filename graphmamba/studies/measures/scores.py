"""Each arm's score, beside the one that the SDF paper published."""

import math
from importlib.resources import files
from typing import Any

import pandas as pd

from graphmamba.studies.measures.finding import Finding, table_of
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, as_text
from graphmamba.studies.reports.plots import Panels, dots_in_rows, lines_over_levels
from graphmamba.studies.results import Results

METHOD = "Scores are means over seeds. Where settings were searched, the validation score chose among them."


def scores(results: Results) -> Finding:
    # Zhou et al., "GNNs, you can be stronger, deeper and faster": test accuracy in per cent.
    with (files(__package__) / "published.csv").open() as file:
        paper = pd.read_csv(file, keep_default_na=False, na_values={"layers": [""]})
    study, rows = results.study, dict[Cell, dict[str, Any]]()
    for cell, arm in results.arms.items():
        values, comparison = results.scores(cell), results.comparisons[cell.case]
        metric = f"{comparison.part} {comparison.metric}"
        published = _published(paper, study, cell, arm) if metric == "test accuracy" else math.nan
        row = {"chosen": results.chosen[cell] or None, "metric": metric, "seeds": len(values), "mean": values.mean()}
        rows[cell] = row | {"std": values.std(), "published": published, "difference": values.mean() - published}
    table, colours = table_of(rows.items()), results.colours(cell.arm for cell in rows if cell.level is not None)

    height = 3.2 if colours else 0.8 + 0.22 * table["case"].value_counts().max()
    panels = Panels({cell.case: cell.case for cell in rows}, height)
    for case, axes in panels.items():
        own = [(cell, row) for cell, row in rows.items() if cell.case == case]
        if study.cases[case].levels:
            ours = [(cell.arm, cell.level, row["mean"], row["std"]) for cell, row in own]
            theirs = [(cell.arm, cell.level, row["published"], math.nan) for cell, row in own]
            lines_over_levels(axes, study.levels(case), ours, colours)
            lines_over_levels(axes, study.levels(case), theirs, colours, "x")
            axes.set(xlabel=study.level_name, ylabel=own[0][1]["metric"])
        else:
            dots_in_rows(axes, [(as_text(cell.arm), row["mean"], row["std"], "tab:blue") for cell, row in own])
            axes.plot([row["published"] for _, row in own], range(len(own)), "x", color="0.2")
            axes.set(xlabel=own[0][1]["metric"])
    picture = panels.picture(colours.items(), "± one standard deviation over seeds")
    caption = "Mean ± deviation" + "; a cross is the published score" * bool(table["published"].notna().any())
    return Finding.of(study, table, picture, METHOD, caption)


def _published(paper: pd.DataFrame, study: Study, cell: Cell, arm: Arm) -> float:
    backbone, method = study.arms[cell.arm].published or (None, None)
    wanted = {"table": study.published, "dataset": arm.settings.get("dataset.name"), "backbone": backbone}
    wanted |= {"method": method}
    if study.published == "by_depth":
        wanted["layers"] = arm.settings.get("model.num_layers")
    found = paper[(paper[list(wanted)] == pd.Series(wanted)).all(axis=1)]
    return found["accuracy"].iloc[0] / 100 if len(found) else math.nan
