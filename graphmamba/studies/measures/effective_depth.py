"""How many of a trained network's layers its score depends on."""

import pandas as pd
from matplotlib.axes import Axes

from graphmamba.studies.measures.finding import Finding, colour_of, panels, rows_of, trained_task
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown

TOLERANCE = 0.01
METHOD = (
    "Layers are deleted from a trained model, in one block after the first layer or before the last, whichever harms "
    f"less. The effective depth is the fewest layers that keep the validation score within {TOLERANCE} of the whole "
    "model's. Changed is the share of validation nodes whose class differs with only half of the layers."
)


def effective_depth(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    from graphmamba.tasks.graphs.node.inspection import without_layers

    rows, curves = [], {}
    for cell, arm in arms.items():
        comparison = comparisons[cell.case]
        runs = [pd.DataFrame(without_layers(trained_task(x, study), comparison.metric)).T for x in arm.finished]
        if not runs:
            continue
        depths = pd.Series([run.index[run["score"] >= run["score"].iloc[-1] - TOLERANCE].min() for run in runs])
        curves[cell] = mean = pd.concat(runs).groupby(level=0).mean()
        layers, score = mean.index[-1], {f"{comparison.part} score": comparison.scores(arm).mean()}
        row = {"seeds": len(runs), "metric": comparison.metric} | score | {"layers": layers}
        row |= {"effective depth": depths.mean(), "least": depths.min(), "most": depths.max()}
        rows.append(cell._asdict() | row | {"changed": mean["changed"].loc[layers // 2 :].iloc[0]})
    table, cases = rows_of(rows), list(dict.fromkeys(cell.case for cell in curves))

    def draw(axes: Axes, place: int) -> None:
        for cell, mean in curves.items():
            if cell.case == cases[place]:
                axes.plot(mean["score"], "o-", markersize=3, color=colour_of(cell.arm, study), label=shown(cell.arm))
        axes.set(xlabel="layers kept", ylabel=f"validation {comparisons[cases[place]].metric}")

    return Finding.of(study, table, panels(cases, draw), METHOD, "The score with fewer layers, averaged over seeds")
