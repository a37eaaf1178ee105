"""Two measures of the course of training: how far it overfits, and how soon it is done."""

import pandas as pd
from matplotlib.axes import Axes

from graphmamba.studies.measures.finding import Finding, colour_of, panels, rows_of
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown

CURVES = (
    "The last values are means over the last tenth of the epochs. The rise is the last validation loss less its "
    "least, on the curve averaged over seeds and over 10 epochs. The training loss includes dropout."
)
EFFICIENCY = "Efficiency is the score divided by the seconds from the start of training to the best validation epoch."


def curves(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    rows, means = [], {}
    for cell, arm in arms.items():
        logged = [curve for record in arm.finished if "val/loss" in (curve := record.curves())]
        if not logged:
            continue
        means[cell] = mean = pd.concat(logged).groupby(level=0).mean().head(min(map(len, logged)))
        last, comparison = mean.tail(max(len(mean) // 10, 1)).mean(), comparisons[cell.case]
        least = mean["val/loss"].rolling(10, min_periods=1).mean().min()
        losses = {"last training loss": last["train/loss"], "last validation loss": last["val/loss"]}
        score = {f"{comparison.part} {comparison.metric}": comparison.scores(arm).mean()}
        rows.append(cell._asdict() | {"seeds": len(logged)} | losses | {"rise": last["val/loss"] - least} | score)
    table, places = rows_of(rows), list(dict.fromkeys(cell[:2] for cell in means))

    def draw(axes: Axes, place: int) -> None:
        for cell, mean in means.items():
            if cell[:2] == places[place]:
                colour = colour_of(cell.arm, study)
                axes.plot(mean["val/loss"], color=colour, label=shown(cell.arm), linewidth=1)
                axes.plot(mean["train/loss"], color=colour, linewidth=0.6, alpha=0.6)
        axes.set(xlabel="epoch", ylabel="loss")

    titles = [case + f", {study.level_name} {level}" * (level is not None) for case, level in places]
    return Finding.of(study, table, panels(titles, draw), CURVES, "Validation loss, and in thin lines training loss")


def efficiency(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    runs = []
    for cell, arm in arms.items():
        for record in arm.finished:
            if record.metrics and (best := record.metrics["best_epoch"]):
                score, seconds = comparisons[cell.case].scores(arm)[record.seed], record.curves()["seconds"][best]
                runs.append(cell._asdict() | {"score": score, "best epoch": best, "seconds": seconds})
    table = rows_of(runs).groupby(list(Cell._fields), sort=False, dropna=False).mean().reset_index()
    table["efficiency"] = table["score"] / table["seconds"]
    cases = [(str(case), part) for case, part in table.groupby("case", sort=False)]

    def draw(axes: Axes, place: int) -> None:
        for arm, rows in cases[place][1].groupby("arm", sort=False):
            levels, colour = rows["level"].map(shown), colour_of(str(arm), study)
            axes.plot(levels, rows["efficiency"], "o-", color=colour, label=shown(arm))
        axes.set(xlabel=study.level_name, ylabel="score per second", yscale="log")

    return Finding.of(study, table, panels([case for case, _ in cases], draw), EFFICIENCY, "Efficiency")
