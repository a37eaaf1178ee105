"""Two measures of the course of training: how far it overfits, and how soon it is done."""

import math

import pandas as pd
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from graphmamba.studies.measures.finding import Finding, table_of
from graphmamba.studies.reports.comparison import mean_over_seeds
from graphmamba.studies.reports.plots import Panels, lines_over_levels
from graphmamba.studies.results import Results

CURVES = (
    "The last values are means over the last tenth of the epochs. The rise is the last validation loss less its "
    "least, on the curve averaged over seeds and over 10 epochs. The training loss includes dropout."
)
EFFICIENCY = "Efficiency is the score divided by the seconds from the start of training to the best validation epoch."


def curves(results: Results) -> Finding:
    rows, means = {}, {}
    for cell, arm in results.arms.items():
        if not (logged := [curve for curve in arm.curves if "val/loss" in curve]):
            continue
        means[cell] = mean = mean_over_seeds(logged)
        last, comparison = mean.tail(max(len(mean) // 10, 1)).mean(), results.comparisons[cell.case]
        rows[cell] = {
            "seeds": len(logged),
            "last training loss": last["train/loss"],
            "last validation loss": last["val/loss"],
            "rise": last["val/loss"] - mean["val/loss"].rolling(10, min_periods=1).mean().min(),
            f"{comparison.part} {comparison.metric}": results.scores(cell).mean(),
        }
    table, colours = table_of(rows.items()), results.colours(cell.arm for cell in rows)

    panels = Panels({(cell.case, cell.level): cell.case + results.study.at_level(cell) for cell in rows})
    for cell, mean in means.items():
        axes = panels[cell.case, cell.level]
        axes.plot(mean["val/loss"], color=colours[cell.arm], linewidth=1)
        axes.plot(mean["train/loss"], color=colours[cell.arm], linewidth=0.6, alpha=0.6)
        axes.set(xlabel="epoch", ylabel="loss")
    caption = "Validation loss, and in thin lines training loss"
    return Finding.of(results.study, table, panels.picture(colours.items()), CURVES, caption)


def efficiency(results: Results) -> Finding:
    rows = {}
    for cell, arm in results.arms.items():
        runs = [
            {"score": results.scores(cell)[record.seed], "best epoch": best, "seconds": logged["seconds"][best]}
            for record, logged in zip(arm.finished, arm.curves, strict=True)
            if record.metrics and (best := record.metrics["best_epoch"])
        ]
        if runs:
            mean = pd.DataFrame(runs).mean().to_dict()
            rows[cell] = mean | {"efficiency": mean["score"] / mean["seconds"]}
    table, colours = table_of(rows.items()), results.colours(cell.arm for cell in rows)

    panels = Panels({cell.case: cell.case for cell in rows})
    for case, axes in panels.items():
        points = [(x.arm, x.level, row["efficiency"], math.nan) for x, row in rows.items() if x.case == case]
        lines_over_levels(axes, results.study.levels(case), points, colours)
        axes.set(xlabel=results.study.level_name, ylabel="score per second", yscale="log")
        # matplotlib's own labels of a log scale are formulas, which would be drawn as their source.
        axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=LogFormatter())
    return Finding.of(results.study, table, panels.picture(colours.items()), EFFICIENCY, "Efficiency")
