"""Each arm's score, beside the one that the SDF paper published."""

import math
from importlib.resources import files

import pandas as pd
from matplotlib.axes import Axes

from graphmamba.studies.measures.finding import Finding, colour_of, panels
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown

METHOD = "Scores are means over seeds. Where settings were searched, the validation score chose among them."


def scores(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    # Zhou et al., "GNNs, you can be stronger, deeper and faster": test accuracy in per cent.
    with (files(__package__) / "published.csv").open() as file:
        paper = pd.read_csv(file, keep_default_na=False, na_values={"layers": [""]})
    rows = []
    for cell, arm in arms.items():
        comparison = comparisons[cell.case]
        values = comparison.scores(arm)
        row = cell._asdict() | {"chosen": arm.chosen or None, "metric": f"{comparison.part} {comparison.metric}"}
        row |= {"seeds": len(values), "mean": values.mean(), "std": values.std()}
        comparable = row["metric"] == "test accuracy"
        rows.append(row | {"published": _published(paper, study, cell, arm) if comparable else math.nan})
    table = pd.DataFrame(rows)
    table["difference"] = table["mean"] - table["published"]
    cases = [(str(case), part) for case, part in table.groupby("case", sort=False)]

    def draw(axes: Axes, place: int) -> None:
        part = cases[place][1]
        (_by_arm if part["level"].isna().all() else _by_level)(axes, part, study)

    height = 3.2 if table["level"].notna().any() else 0.8 + 0.22 * max(len(part) for _, part in cases)
    picture = panels([case for case, _ in cases], draw, height, "± one standard deviation over seeds")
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


def _by_level(axes: Axes, table: pd.DataFrame, study: Study) -> None:
    levels = list(table["level"].unique())
    for arm, rows in table.groupby("arm", sort=False):
        places, colour = [levels.index(level) for level in rows["level"]], colour_of(str(arm), study)
        axes.errorbar(places, rows["mean"], rows["std"], fmt="o-", color=colour, markersize=4, label=shown(arm))
        axes.plot(places, rows["published"], "x", color=colour)
    axes.set_xticks(range(len(levels)), map(shown, levels))
    axes.set(xlabel=study.level_name, ylabel=table["metric"].iloc[0])


def _by_arm(axes: Axes, table: pd.DataFrame, study: Study) -> None:
    places = range(len(table))
    axes.errorbar(table["mean"], places, xerr=table["std"], fmt="o", markersize=4)
    axes.plot(table["published"], places, "x", color="0.2")
    axes.set_yticks(places, map(shown, table["arm"]))
    axes.set(xlabel=table["metric"].iloc[0], ylim=(len(table) - 0.5, -0.5))
