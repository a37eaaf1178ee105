"""How alike the nodes of each degree have become, layer by layer."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from graphmamba.studies.measures.finding import Finding, panels, rows_of, title_of, trained_task
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison

METHOD = (
    "SMV is the mean over pairs of nodes of half the distance between their outputs, each scaled to length 1. At 0 "
    "they are all alike. The table has a column for each group of degrees, and the layers that are powers of 2."
)


def smoothness(study: Study, comparisons: dict[str, Comparison], arms: dict[Cell, Arm]) -> Finding:
    from graphmamba.tasks.graphs.node.inspection import smoothness_by_degree

    rows = [
        cell._asdict() | {"layer": layer} | {f"degree {low}–{2 * low - 1}": smv for low, smv in groups.items()}
        for cell, arm in arms.items()
        for record in arm.finished
        for layer, groups in enumerate(smoothness_by_degree(trained_task(record, study)), 1)
    ]
    keys = list(Cell._fields)
    table = rows_of(rows).groupby([*keys, "layer"], sort=False, dropna=False).mean().reset_index()
    table = table.rename(columns={"degree 1–1": "degree 1"})
    groups = [name for name in table.columns if name.startswith("degree")]
    parts = [part for _, part in table.groupby(keys, sort=False, dropna=False)]

    def draw(axes: Axes, place: int) -> None:
        for index, group in enumerate(groups):
            colour = colormaps["viridis"](index / len(groups))
            axes.plot(parts[place]["layer"], parts[place][group], color=colour, label=group)
        axes.set(xlabel="layer", ylabel="SMV", ylim=(0, None))

    cells = (part[keys].astype(object).where(pd.notna, None).iloc[0] for part in parts)
    picture = panels([title_of(Cell(*cell), study) for cell in cells], draw, 2.6)
    return Finding.of(study, table[table["layer"].map(int.bit_count) == 1], picture, METHOD, "SMV by layer and degree")
