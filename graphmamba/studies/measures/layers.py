"""Two measures of a trained network's layers: how alike they make the nodes, and how many the score depends on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib import colormaps

from graphmamba.errors import SettingError
from graphmamba.studies.measures.finding import Finding, table_of
from graphmamba.studies.reports.comparison import Arm, mean_over_seeds
from graphmamba.studies.reports.plots import Panels
from graphmamba.studies.results import Results

if TYPE_CHECKING:
    from graphmamba.tasks.graphs.node.training import NodeTask

SMOOTHNESS = (
    "SMV is the mean over pairs of nodes of half the distance between their outputs, each scaled to length 1. At 0 "
    "they are all alike. The table has a column for each group of degrees, and the layers that are powers of 2."
)
TOLERANCE = 0.01
EFFECTIVE_DEPTH = (
    "Layers are deleted from a trained model, in one block after the first layer or before the last, whichever harms "
    f"less. The effective depth is the fewest layers that keep the validation score within {TOLERANCE} of the whole "
    "model's. Changed is the share of validation nodes whose class differs with only half of the layers."
)


def smoothness(results: Results) -> Finding:
    from graphmamba.tasks.graphs.node.inspection import smoothness_by_degree

    study, means = results.study, {}
    for cell, arm in results.arms.items():
        if runs := [pd.DataFrame(smoothness_by_degree(task)) for task in _trained(arm, study.measure)]:
            mean = mean_over_seeds(runs).rename(index=lambda row: row + 1)
            means[cell] = mean.rename(columns=lambda low: f"degree {low}" + f"–{2 * low - 1}" * (low > 1))
    table = table_of((cell, {"layer": layer, **row}) for cell, mean in means.items() for layer, row in mean.iterrows())
    groups = [name for name in table.columns if name.startswith("degree")]
    colours = {group: colormaps["viridis"](index / len(groups)) for index, group in enumerate(groups)}

    panels = Panels({cell: f"{cell.case}, {cell.arm}{study.at_level(cell)}" for cell in means}, 2.6)
    for cell, mean in means.items():
        for group in mean:
            panels[cell].plot(mean[group], color=colours[group])
        panels[cell].set(xlabel="layer", ylabel="SMV", ylim=(0, None))
    table = table[table["layer"].map(int.bit_count) == 1]
    return Finding.of(study, table, panels.picture(colours.items()), SMOOTHNESS, "SMV by layer and degree")


def effective_depth(results: Results) -> Finding:
    from graphmamba.tasks.graphs.node.inspection import without_layers

    study, rows, means = results.study, {}, {}
    for cell, arm in results.arms.items():
        metric, part = results.comparisons[cell.case].metric, results.comparisons[cell.case].part
        if not (runs := [pd.DataFrame(without_layers(task, metric)).T for task in _trained(arm, study.measure)]):
            continue
        depths = pd.Series([run.index[run["score"] >= run["score"].iloc[-1] - TOLERANCE].min() for run in runs])
        means[cell] = mean = mean_over_seeds(runs)
        row = {"seeds": len(runs), "metric": metric, f"{part} score": results.scores(cell).mean()}
        row |= {"layers": mean.index[-1], "effective depth": depths.mean(), "least": depths.min(), "most": depths.max()}
        rows[cell] = row | {"changed": mean["changed"].loc[mean.index[-1] // 2 :].iloc[0]}
    table, colours = table_of(rows.items()), results.colours(cell.arm for cell in rows)

    panels = Panels({cell.case: cell.case for cell in rows})
    for cell, mean in means.items():
        panels[cell.case].plot(mean["score"], "o-", color=colours[cell.arm])
        panels[cell.case].set(xlabel="layers kept", ylabel=f"validation {rows[cell]['metric']}")
    caption = "The score with fewer layers, averaged over seeds"
    return Finding.of(study, table, panels.picture(colours.items()), EFFECTIVE_DEPTH, caption)


def _trained(arm: Arm, measure: str) -> Iterator["NodeTask"]:
    """Each finished run's model on its data, in evaluation mode."""
    from graphmamba.models.hooks import shows_layers
    from graphmamba.runs.building import reopen_task
    from graphmamba.tasks.graphs.node.training import NodeTask

    for record in arm.finished:
        task = reopen_task(record.folder)
        if not isinstance(task, NodeTask) or not shows_layers(task) or task.settings.batch_size is not None:
            raise SettingError(f"measure={measure} needs task=node on the whole graph, and a stack of layers.")
        yield task
